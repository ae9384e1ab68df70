"""Scores from fits that did not see their rows. In wide data, training scores separate even random labels."""

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.splitter import make_folds
from sdrplug.fit import Fit
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.threads import serial_blas

FOLD_COUNT = 10


def compute_held_out_scores(fit: Fit, data: Data) -> Array:
    """Each row's scores (n, d) from a refit to the other folds; NaN for a row that no fold tests.

    A refit has a basis of its own. It is mapped to the fit's by least squares on the fold's training rows
    alone: matching the test rows would choose the signs that separate them.
    """
    with serial_blas:
        X = data.X.take()
        reference = fit.transform_block(X)
        scores = np.full(reference.shape, np.nan)
        for train_index, test_index in make_folds(data, FOLD_COUNT, 0):
            train = fit.select_inliers(data.take(train_index))
            if train.varies:
                refitted = fit.refit(train, 0).transform(X)
                design = np.column_stack([np.ones(len(X)), refitted / (refitted.std(axis=0) + 1e-300)])
                mapping = np.linalg.lstsq(design[train_index], reference[train_index], rcond=None)[0]
                scores[test_index] = design[test_index] @ mapping
    return scores
