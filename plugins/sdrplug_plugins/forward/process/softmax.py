"""Turns least-squares predictions of class indicators into calibrated probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from sdrplug import Data
from sdrplug.toolkit import Array, Record, normalize_log_weights
from sdrplug_plugins.forward.marginal_likelihood import (
    CovarianceSolution,
    factorize_covariance,
    minimize_objective,
    symmetrize_triangle,
)

SMOOTHING = 0.1  # indicators below about this share of the class's prior are noise
PRIOR_WEIGHTS = np.array([0.0, 1.0, 0.0])  # the predicted indicators, made positive
PRIOR_PRECISIONS = np.array([0.02, 1.0, 1.0])
# A leave-one-out mean falls with the row's own indicator. Negative weights would exploit that.
WEIGHT_LIMITS = np.array([0.0, 0.0, -np.inf]), np.full(3, np.inf)
MAX_STEPS = 50
SLOPE_PRECISION, SLOPE_NEWTON_STEPS = 0.1, 12


@dataclass(frozen=True, eq=False)
class SoftmaxCalibration(
    Record, stored_name="sdrplug_plugins:SoftmaxCalibration", stored_fields="priors term_weights prior_share"
):
    """A class's logit is a weighted sum of its predicted indicator, the log of that, and its log prior."""

    priors: Array  # (K,)
    term_weights: Array  # (3,)
    prior_share: float  # of the priors in every prediction: n rows cannot rule out a probability of 1 / n

    stored_layout = "priors(L)>=0 term_weights(3)"

    def compute_probabilities(self, indicators: Array) -> Array:
        logits = np.tensordot(self.term_weights, _compute_terms(indicators, self.priors), 1)
        logits[self.priors == 0] = -1e300
        normalize_log_weights(logits)
        return np.asarray((1 - self.prior_share) * logits.T + self.prior_share * self.priors)


def _compute_terms(indicators: Array, priors: Array) -> Array:
    """The terms (3, K, n) of the logits."""
    scores, priors = np.clip(indicators.T, -1, 2), np.maximum(priors, 1e-300)[:, None]
    positive = (scores + np.hypot(scores, 2 * SMOOTHING * priors)) / 2
    return np.array(
        [scores, np.log(np.maximum(positive, 1e-300)), np.broadcast_to(np.log(priors), scores.shape)]
    )


def compute_held_out_log_loss(weights: Array, covariance: Array, targets: Array) -> CovarianceSolution:
    """The leave-one-out log loss of standardized class indicators (n, K), and its gradient.

    It replaces the marginal likelihood, whose normal noise would reward interpolating most of the labels.
    The logits are the log priors plus the best multiple of the predictions.
    """
    inverse = symmetrize_triangle(lapack.dpotri(factorize_covariance(covariance), lower=1, overwrite_c=1)[0])
    precisions, dual, labels = inverse.diagonal(), inverse @ targets, targets.T > 0
    scores = np.ascontiguousarray((targets - dual / precisions[:, None]).T)
    offsets, observed = np.log(labels @ weights + 1e-300)[:, None], (scores * labels).sum(axis=0)

    def evaluate_slope(slope: float) -> tuple[float, Array]:
        probabilities = offsets + slope * scores
        value = weights @ (normalize_log_weights(probabilities) - slope * observed)
        return float(value + SLOPE_PRECISION * slope**2 / 2), probabilities

    slope = 0.0
    value, probabilities = evaluate_slope(slope)
    for _ in range(SLOPE_NEWTON_STEPS):
        means = (probabilities * scores).sum(axis=0)
        curvature = (probabilities * (scores - means) ** 2).sum(axis=0) @ weights + SLOPE_PRECISION
        step = (weights @ (observed - means) - SLOPE_PRECISION * slope) / curvature
        slope = max(slope + min(step, 1.0), slope / 2)
        value, probabilities = evaluate_slope(slope)
    by_score = (slope * (probabilities - labels) * weights / precisions).T
    diagonal = (by_score * dual).sum(axis=1) / precisions
    gradient = inverse @ (by_score @ dual.T - diagonal[:, None] * inverse)
    return CovarianceSolution(value, (gradient + gradient.T) / 2, dual, np.ones(len(labels)))


def fit_softmax_calibration(indicators: Array, sample: Data, priors: Array) -> SoftmaxCalibration:
    """Minimize the penalized log loss of the sample's held-out predictions `indicators` (n, K)."""
    weights = sample.weights / sample.weights.mean()
    terms = _compute_terms(indicators[:, priors > 0], priors[priors > 0])
    observed = np.einsum("tkn,nk,n->t", terms, sample.targets[:, priors > 0], weights)

    def evaluate_loss(term_weights: Array) -> tuple[float, Array]:
        probabilities, gaps = np.tensordot(term_weights, terms, 1), term_weights - PRIOR_WEIGHTS
        value = weights @ normalize_log_weights(probabilities) - observed @ term_weights
        gradient = np.tensordot(terms, probabilities * weights) - observed
        return float(value + PRIOR_PRECISIONS @ gaps**2 / 2), gradient + PRIOR_PRECISIONS * gaps

    term_weights = minimize_objective(evaluate_loss, PRIOR_WEIGHTS, MAX_STEPS, WEIGHT_LIMITS)[0]
    return SoftmaxCalibration(priors, term_weights, 1 / (len(sample) + 2))
