"""Pictures of fits. Each function draws on `ax` or `axes`, or on a new figure, and returns the Axes."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "sdrplug.plot needs matplotlib. In a checkout of sdrplug, run: pip install '.[plot]'"
    ) from error

from sdrplug.plot.diagnostics import assumptions, residuals
from sdrplug.plot.forecasts import posterior, predictions
from sdrplug.plot.importance import importances
from sdrplug.plot.joint import joint_posterior
from sdrplug.plot.scores import marginals, pairs, summary
from sdrplug.plot.selection import evidence
from sdrplug.plot.spectrum import eigenvalues, loadings

__all__ = [
    "assumptions",
    "eigenvalues",
    "evidence",
    "importances",
    "joint_posterior",
    "loadings",
    "marginals",
    "pairs",
    "posterior",
    "predictions",
    "residuals",
    "summary",
]
