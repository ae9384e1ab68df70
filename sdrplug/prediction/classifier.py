"""The link function for classes: a multinomial logistic model, fitted by penalized maximum likelihood.

A class's logit is a weighted sum of four terms: its linear discriminant, the smoothed indicator of the class
(flexible discriminant analysis), the logarithm of that, and its log prior. The four weights are shared by all
classes, so hundreds of classes cost little, and they are shrunk towards linear discriminant analysis.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from sdrplug.prediction.smoother import BasisOptions, Curve, ScoreTable, fit_curve
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.vector_math import normalize_log_weights

DISCRIMINANT_WEIGHTS = np.array([1.0, 0.0, 0.0, 1.0])
PRIOR_WEIGHTS = np.array([0.0, 0.0, 0.0, 1.0])
WEIGHT_PRECISIONS = np.array(
    [1.0, 0.1, 1.0, 1.0]
)  # of a normal prior; the indicator's term has a small range
MIN_RELATIVE_INDICATOR = 0.1  # a smoothed indicator below this share of the class's prior is noise
SUPPORTS = np.array(list(product([False, True], repeat=4)))
MAX_NEWTON_STEPS = 30
MAX_LOGIT_COUNT = 300_000  # rows times classes that estimate the four weights


@dataclass(frozen=True, eq=False)
class ClassLink(
    Curve, stored_name="sdrplug:ClassLink", stored_fields="discriminant priors term_weights prior_share"
):
    """The curve smooths the class indicators."""

    discriminant: Array  # (1 + d, K), on (1, standardized scores)
    priors: Array  # (K,)
    term_weights: Array  # (4,)
    prior_share: float  # of the priors in every prediction: n rows cannot rule out a chance of 1 / n

    stored_layout = "discriminant(1+I,L) priors(L)>=0 term_weights(4)"

    def compute_terms(self, scores: Array) -> Array:
        """The terms (4, K, n) of the logits."""
        points = self.standardize_scores(scores)
        indicators = self.compute_values(points, self.coefficients)
        return _compute_terms(points, indicators, self.discriminant, self.priors)

    def predict(self, scores: Array) -> Array:
        """The class probabilities (n, K)."""
        logits = np.tensordot(self.term_weights, self.compute_terms(scores), 1)
        logits[self.priors == 0] = -1e300
        normalize_log_weights(logits)
        return (1 - self.prior_share) * logits.T + self.prior_share * self.priors

    def refit_term_weights(self, terms: Array, targets: Array, weights: Array) -> "ClassLink":
        """The link with the weights that best predict targets (n, K) from held-out terms (4, K, n)."""
        present = self.priors > 0
        terms[3] = np.log(np.maximum(self.priors, 1e-300))[:, None]  # a fold may have lacked a class
        return replace(self, term_weights=_fit_term_weights(terms[:, present], targets.T[present], weights))


def fit_class_link(table: ScoreTable, min_penalty: float, options: BasisOptions) -> ClassLink:
    """Fit the link to rows, or to cells with their class shares."""
    (n, d), class_count, size = table.scores.shape, table.targets.shape[1], table.weights.sum()
    curve, residuals, _ = fit_curve(table, np.ones(class_count), min_penalty, options)
    points, shares = curve.standardize_scores(table.scores), table.weights / size
    priors = shares @ table.targets
    means = table.targets.T @ (shares[:, None] * points) / np.maximum(priors, 1e-300)[:, None]
    within = (shares * points.T) @ points - (priors * means.T) @ means
    slopes = np.linalg.solve(within + max(min_penalty, 1 / size) * np.eye(d), means.T)
    discriminant = np.vstack([-0.5 * np.einsum("kd,dk->k", means, slopes), slopes])
    term_weights, present = DISCRIMINANT_WEIGHTS, priors > 0
    if d:
        step = 1 + n * class_count // MAX_LOGIT_COUNT
        targets = table.targets[::step]
        terms = _compute_terms(points[::step], targets - residuals[::step], discriminant, priors)
        term_weights = _fit_term_weights(terms[:, present], targets.T[present], table.weights[::step])
    return ClassLink(
        **curve.get_fields(),
        discriminant=discriminant,
        priors=priors,
        term_weights=term_weights,
        prior_share=float(1 / (size + 2)),
    )


def _compute_terms(points: Array, indicators: Array, discriminant: Array, priors: Array) -> Array:
    """The terms (4, K, n) of the logits."""
    terms, priors = np.empty((4, len(priors), len(points))), np.maximum(priors, 1e-300)[:, None]
    terms[0] = (points @ discriminant[1:] + discriminant[0]).T
    terms[1] = np.clip(indicators.T, -1, 2)
    terms[2] = np.log(np.maximum(terms[1] / priors, MIN_RELATIVE_INDICATOR))
    terms[3] = np.log(priors)
    return terms


def _fit_term_weights(terms: Array, targets: Array, weights: Array) -> Array:
    """Minimize the penalized log loss of targets (K, n), by projected Newton steps. No weight is negative."""
    observed = np.einsum("tkn,kn,n->t", terms, targets, weights)

    def evaluate_loss(term_weights: Array) -> tuple[float, Array]:
        probabilities = np.ascontiguousarray(np.tensordot(term_weights, terms, 1))
        log_totals = normalize_log_weights(probabilities)
        penalty = WEIGHT_PRECISIONS @ (term_weights - DISCRIMINANT_WEIGHTS) ** 2 / 2
        return float(weights @ log_totals - observed @ term_weights + penalty), probabilities

    # Discriminants of overfitted scores are so steep that Newton's method would stall at them.
    term_weights = min(DISCRIMINANT_WEIGHTS, PRIOR_WEIGHTS, key=lambda start: evaluate_loss(start)[0])
    loss, probabilities = evaluate_loss(term_weights)
    for _ in range(MAX_NEWTON_STEPS):
        expected = np.einsum("tkn,kn->tn", terms, probabilities)
        deviations = ((terms - expected[:, None]) * np.sqrt(probabilities * weights)).reshape(4, -1)
        gradient = expected @ weights - observed + WEIGHT_PRECISIONS * (term_weights - DISCRIMINANT_WEIGHTS)
        hessian = deviations @ deviations.T + np.diag(WEIGHT_PRECISIONS)
        step = term_weights - _minimize_quadratic(hessian, hessian @ term_weights - gradient)
        if gradient @ step < 1e-12 * weights.sum():
            break
        for length in 0.5 ** np.arange(30):
            trial_loss, probabilities = evaluate_loss(term_weights - length * step)
            if trial_loss <= loss - 0.1 * length * (gradient @ step):
                break
        term_weights, loss = term_weights - length * step, trial_loss
    return term_weights


def _minimize_quadratic(hessian: Array, linear: Array) -> Array:
    """The w ≥ 0 that minimizes w'Hw / 2 - linear'w: the best feasible solution over all 16 supports."""
    matrices = np.where(SUPPORTS[:, None] & SUPPORTS[..., None], hessian, np.eye(4))
    solutions = np.linalg.solve(matrices, (SUPPORTS * linear)[..., None])[..., 0]
    feasible = solutions[(solutions >= 0).all(axis=1)]
    return feasible[(feasible @ linear).argmax()]
