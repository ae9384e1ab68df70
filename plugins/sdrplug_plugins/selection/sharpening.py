"""Chooses an average's posterior for its held-out log density, and calibrates its joint regions."""

from dataclasses import replace
from functools import cache

import numpy as np

from sdrplug import Data, PosteriorFit
from sdrplug.toolkit import Array, AveragedFit, DensityCandidates, make_folds, split_data
from sdrplug_plugins.selection.scoring import compute_log_densities, compute_t_statistic, fit_density_weights

MIN_ROWS = 500  # with fewer, a held-out fold cannot tell the candidates apart
QUICK_MAX_ROWS, THOROUGH_MAX_ROWS = 20_000, 100_000
MIN_TEST_ROWS, MAX_TEST_ROWS, USUAL_FOLD_COUNT = 150, 2000, 10
# The default keeps extra members, which slow `posterior` down, only for a clear gain.
MIN_GAIN, MIN_GAIN_T = 0.03, 2.0  # in nats, and in standard errors
DRAW_COUNT, MAX_CALIBRATION_ROWS, MAX_CALIBRATION_STEPS = 16, 1000, 6
DISPERSION_RANGE = (0.25, 100.0)


def sharpen_posterior(fit: AveragedFit, data: Data, thorough: bool, seed: int) -> AveragedFit:
    """The fit with a better posterior, if the method has candidates for one and the rows can show it."""
    if not isinstance(fit.spec, DensityCandidates) or (len(data) < MIN_ROWS and not thorough):
        return fit
    sample = data.subsample(THOROUGH_MAX_ROWS if thorough else QUICK_MAX_ROWS, seed).distinct
    if len(sample) >= MIN_ROWS:
        train, test = _split_rows(sample, seed)
        return _stack_candidates(fit, train, test, thorough, seed) if train.varies else fit
    if not thorough:
        return fit
    # A fold's model is worse than the fit, and more so the fewer rows there are.
    splits = split_data(sample, int(np.clip(MAX_TEST_ROWS // len(sample), 5, 20)), seed)
    folds = [(fit.refit(train, seed), test) for train, test in splits]
    return replace(fit, dispersion=calibrate_dispersion(folds, seed))


def _split_rows(sample: Data, seed: int) -> tuple[Data, Data]:
    test_size = np.clip(len(sample) // USUAL_FOLD_COUNT, MIN_TEST_ROWS, MAX_TEST_ROWS)
    # A fold count of the caller's would hold out too much, but their own folds must be respected.
    sample = sample if isinstance(sample.cv, tuple) else replace(sample, cv=None)
    train, test = make_folds(sample, len(sample) // test_size, seed)[-1]
    return sample.take(train), sample.take(test).subsample(MAX_TEST_ROWS, seed)


def _stack_candidates(fit: AveragedFit, train: Data, test: Data, thorough: bool, seed: int) -> AveragedFit:
    assert isinstance(fit.spec, DensityCandidates)
    shares = test.weights / test.weights.sum()

    @cache
    def compute_densities(candidate: PosteriorFit) -> Array:
        return compute_log_densities(candidate, test, train.target_scales)

    @cache
    def fit_baseline() -> AveragedFit:
        return fit.refit_distinct(train, seed)

    def evaluate(candidate: PosteriorFit) -> float:
        """The gain in mean held-out log density over the average."""
        return float(shares @ (compute_densities(candidate) - compute_densities(fit_baseline())))

    candidates = fit.spec.fit_density_candidates(train, evaluate, thorough, seed)
    if not candidates and not thorough:
        return fit
    table = np.array([compute_densities(candidate) for candidate in (fit_baseline(), *candidates)])
    weights = fit_density_weights(table, shares)
    gains = np.logaddexp.reduce(table[weights > 0] + np.log(weights[weights > 0, None])) - table[0]
    if not thorough and (shares @ gains < MIN_GAIN or compute_t_statistic(gains, shares) < MIN_GAIN_T):
        return fit

    def add_candidates(average: AveragedFit) -> AveragedFit:
        kept = np.flatnonzero(weights[1:])
        return replace(
            average,
            density_members=tuple(candidates[index].without_sample() for index in kept),
            density_weights=np.concatenate([weights[0] * average.shares, weights[1:][kept]]),
        )

    fold = add_candidates(fit_baseline()), test.subsample(MAX_CALIBRATION_ROWS, seed)
    return replace(add_candidates(fit), dispersion=calibrate_dispersion([fold], seed))


def calibrate_dispersion(folds: list[tuple[AveragedFit, Data]], seed: int) -> float:
    """The factor on the shapes at which a held-out y has more density than half of the posterior's draws.

    That share is uniform if every highest-density region has its nominal coverage. One model is too narrow,
    and an average of many too wide.
    """
    pairs = [
        (replace(fit.posterior_block(test.X.head(len(test))), bounds=fit.schema.bounds), test.y)
        for fit, test in folds
    ]
    weights = np.concatenate([test.weights for _, test in folds])
    shares, dispersion = weights / weights.sum(), 1.0
    slope = np.sqrt(folds[0][1].y.shape[1] / 2)  # of the mean level's logit in the log factor, for a Gaussian
    for step in range(MAX_CALIBRATION_STEPS):
        levels = []
        for posterior, y in pairs:
            scaled = replace(posterior, shapes=dispersion * posterior.shapes)
            densities = scaled.logpdf(np.hstack([y[:, None], scaled.sample(DRAW_COUNT, seed)]))
            levels.append((densities[:, 1:] > densities[:, :1]).mean(axis=1))
        excess = np.concatenate(levels) - 0.5
        if abs(compute_t_statistic(excess, shares)) < (0.5 if step else 1.0):
            break
        logit = 2 * np.arctanh(np.clip(2 * shares @ excess, -0.95, 0.95))
        dispersion = float(np.clip(dispersion * np.exp(logit / slope), *DISPERSION_RANGE))
    return dispersion
