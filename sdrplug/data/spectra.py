"""Recognizes predictors that are spectra."""

import numpy as np

from sdrplug.runtime.arrays import Array

MIN_SPECTRUM_COLUMNS = 31
MAX_SPECTRUM_ROUGHNESS = 0.05  # the variance of the difference of adjacent columns, over a column's


def is_spectral(X: Array) -> bool:
    """Whether the rows of X are smooth curves in one unit of measurement."""
    if X.shape[1] < MIN_SPECTRUM_COLUMNS:
        return False
    return bool(np.median(np.diff(X).var(axis=0)) < MAX_SPECTRUM_ROUGHNESS * np.median(X.var(axis=0)))
