"""Standard errors of the directions, by a sandwich estimator with a leverage correction."""

import numpy as np

from sdrplug.toolkit import Array
from sdrplug_plugins.forward.index_model.scoring import MIN_RETAINED_SHARE, Optimizer
from sdrplug_plugins.forward.index_model.search import Search
from sdrplug_plugins.forward.whitened import WhitenedData

STEP_COUNT = 15
MIN_CURVATURE_RATIO = 0.2  # half of what t with 2 degrees of freedom has; keeps the Hessian positive


def compute_standard_errors(whitened: WhitenedData, directions: Array) -> Array:
    """Return the standard errors (p, d) of unit directions in X's units, orthogonal to their span."""
    (p, d), whitening, sample = directions.shape, whitened.whitening, whitened.sample
    if d in (0, whitened.rank):
        return np.zeros((p, d))
    scales = whitening.scales[:, None]
    vectors = np.linalg.lstsq(scales * whitening.matrix, scales * directions, rcond=None)[0]
    basis, coordinates = np.linalg.qr(vectors)
    optimizer = Optimizer(Search(whitened, 0).problem, basis).run(STEP_COUNT, 0.0)
    row_effects, prior_effects = _compute_influences(optimizer)
    complement = whitening.coefficients(optimizer.last.frame[:, d:])
    span = np.linalg.qr(directions)[0]
    complement -= span @ (span.T @ complement)

    def sum_variances(effects: Array) -> Array:
        """Return the sum of the squared changes of `directions` that the rows of `effects` cause."""
        steps = (effects.reshape(len(effects), -1, d) @ coordinates).transpose(2, 0, 1)
        return np.column_stack([((complement @ (each.T @ each)) * complement).sum(axis=1) for each in steps])

    sampled_share = min(1.0, sample.n / whitened.data.n)
    if sample.groups is None:
        copy_counts = sample.weights[:, None] if sample.has_counts else 1.0
        variances = sampled_share * sum_variances(row_effects / np.sqrt(copy_counts))
    else:
        codes, group_count = sample.unit_codes, sample.unit_count
        if group_count < 2:
            raise ValueError("Standard errors need at least 2 groups, got 1.")
        group_effects = np.column_stack([np.bincount(codes, column) for column in row_effects.T])
        # The rows outside the sample reduce the variance within the groups only.
        variances = sum_variances(group_effects) - (1 - sampled_share) * sum_variances(row_effects)
        variances = np.maximum(variances, 0) * group_count / (group_count - 1)
    return np.asarray(np.sqrt(variances + sampled_share * sum_variances(prior_effects)))


def _compute_influences(optimizer: Optimizer) -> tuple[Array, Array]:
    """Return the change of the subspace's coordinates that each row causes, and that the priors cause.

    The residuals are divided by 1 - leverage, as in the jackknife (HC3).
    """
    last, problem = optimizer.last, optimizer.problem
    root = last.posterior.covariance_root
    scores, hessian, prior = np.zeros(last.jacobians[0].shape), np.eye(len(root)), np.eye(len(root))
    for k, regression in enumerate(last.regressions):
        jacobian = last.jacobians[k] @ root
        retained = np.maximum(1 - regression.leverages - optimizer.direction_leverages[k], MIN_RETAINED_SHARE)
        scores += jacobian * (regression.residuals / retained)[:, None]
        ratio = problem.family.compute_curvature_ratio(
            k, problem.response, optimizer.predictors, optimizer.shapes
        )
        information = jacobian.T @ jacobian
        hessian -= (1 - np.clip(ratio, MIN_CURVATURE_RATIO, 1.0)) * information
        prior -= information
    sensitivity = np.linalg.solve(hessian, root.T)
    values, axes = np.linalg.eigh(prior)
    return scores @ sensitivity, (axes * np.sqrt(np.maximum(values, 0))).T @ sensitivity
