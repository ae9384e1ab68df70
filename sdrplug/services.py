"""Implements `FitServices`. The package binds it to `Fit`, so that the core imports no later layer."""

from sdrplug.inference.diagnostics import check_assumptions, describe_failures
from sdrplug.prediction.calibration import calibrate_fit
from sdrplug.prediction.importances import compute_importances
from sdrplug.prediction.outliers import fit_outlier_model
from sdrplug.storage.files import save_fit

__all__ = [
    "calibrate_fit",
    "check_assumptions",
    "compute_importances",
    "describe_failures",
    "fit_outlier_model",
    "save_fit",
]
