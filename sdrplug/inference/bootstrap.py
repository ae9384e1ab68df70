"""The bootstrap of a linear fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrplug.data.scales import compute_reciprocals
from sdrplug.data.splitter import draw_resample
from sdrplug.fit import Fit
from sdrplug.options import check_integer, check_number
from sdrplug.reduction.linear_fit import LinearFit
from sdrplug.reduction.subspaces import subspace_distance
from sdrplug.runtime import progress
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.memory import require_memory
from sdrplug.runtime.threads import serial_blas, thread_map
from sdrplug.table import Report, Table, TableResult


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(TableResult):
    """The spread of a linear fit over resamples.

    table: the standardised loadings of `get_loadings`, with their standard errors and percentile intervals.
        Nothing in it depends on the units of X.
    directions, lower, upper, standard_errors: (p, d), the same in the units of `fit.directions`.
    samples: (resamples, p, d), each resample's basis in those units, rotated to match the estimate.
    distances: (resamples,), each resample's `subspace_distance` from the estimate, on standardised X.
    """

    feature_names: list[str]
    level: float
    table: Table
    directions: Array
    lower: Array
    upper: Array
    standard_errors: Array
    samples: Array
    distances: Array

    def summary(self) -> Report:
        median, upper = np.quantile(self.distances, [0.5, self.level])
        return Report(
            f"Standardised loadings from {len(self.samples)} resamples, with {self.level:.0%} intervals. "
            f"Distance of the subspace from the estimate: median {median:.3g}, and under {upper:.3g} in "
            f"{self.level:.0%} of resamples.",
            self.table,
        )


def bootstrap(
    fit: Fit,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    n_resamples: int = 200,
    level: float = 0.95,
    random_state: int = 0,
) -> Bootstrap:
    """Refit a linear fit to resamples of its training data X, y, with its sizes and options held fixed.

    With `groups`, or with replicates, whole groups are resampled.
    """
    if not isinstance(fit, LinearFit):
        raise TypeError(f"bootstrap needs a linear fit, with directions, not {fit!r}.")
    if fit.n_directions == 0:
        raise ValueError("The fit has no directions to resample: n_directions is 0.")
    check_integer("n_resamples", n_resamples, 2, 10**6)
    check_integer("random_state", random_state, 0, 2**63 - 1)
    check_number("level", level, 0, 1, "()")
    require_memory(3 * n_resamples * fit.directions.size, f"{n_resamples:,} resamples", "Use fewer.")
    data = fit.read_training_data(X, y, sample_weight, groups)
    method, X = fit.spec, data.keepsake.X.take()
    root = np.linalg.qr(X - X.mean(axis=0), mode="r")  # stands for the rows in any product of scores
    scores = root @ fit.directions * fit.loading_signs
    scores /= np.linalg.norm(scores, axis=0)

    def fit_resample(number: int) -> Array:
        resample = draw_resample(data, np.random.default_rng([random_state, number]))
        try:
            found = method.fit(resample, random_state).directions
        except ValueError as error:
            raise ValueError(
                f"Resample {number}, with {len(resample)} distinct rows, cannot be fitted: {error}"
            ) from error
        # Turn the resample's scores to match the estimate's, which does not depend on X's units.
        moved = root @ found
        sizes = np.linalg.norm(moved, axis=0)
        left, _, right = np.linalg.svd((moved / sizes).T @ scores)
        aligned = fit.scales[:, None] * (found / sizes @ left @ right)
        return aligned / np.linalg.norm(aligned, axis=0)

    work = float(n_resamples) * len(data) * fit.schema.n_features**2
    with progress.set_progress_mode(None), serial_blas:
        results = thread_map(fit_resample, range(n_resamples), work / 10)
        samples = np.array(list(progress.track_progress(results, "bootstrap", n_resamples)))
    estimate, (p, d) = fit.compute_loadings(), fit.directions.shape
    labels = {"direction": np.repeat(np.arange(1, d + 1), p), "predictor": fit.feature_names * d}
    columns = {"estimate": estimate} | _summarize_samples(samples, level)
    table = Table.from_columns(labels | {name: values.T.ravel() for name, values in columns.items()})
    distances = np.array([subspace_distance(each, estimate) for each in samples])
    # One factor for each loading, and not one for each resample, keeps estimate / error free of units.
    lengths = np.linalg.norm(fit.scales[:, None] * fit.directions, axis=0)
    samples *= np.outer(compute_reciprocals(fit.scales), lengths * fit.loading_signs)
    errors, lower, upper = _summarize_samples(samples, level).values()
    return Bootstrap(
        fit.feature_names, level, table, fit.directions, lower, upper, errors, samples, distances
    )


def _summarize_samples(samples: Array, level: float) -> dict[str, Array]:
    lower, upper = np.quantile(samples, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return {"std_error": samples.std(axis=0, ddof=1), "lower": lower, "upper": upper}
