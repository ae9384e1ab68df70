"""Index models and local linear regression, straight from the formulas."""

import numpy as np
from scipy.optimize import minimize_scalar


def compute_kernel(first, second):
    return np.exp(-np.square(first[:, None] - second).sum(axis=2) / 2)


def select_center_rows(points, count):
    rows = [np.argmin(np.linalg.norm(points, axis=1))]
    while len(rows) < count:
        rows.append(np.argmax(np.linalg.norm(points[:, None] - points[rows], axis=2).min(axis=1)))
    return rows


def compute_offset_moments(values, multipliers, points, centers):
    first, second = np.triu_indices(points.shape[1])
    offsets = centers - points[:, None]
    terms = np.concatenate(
        [np.ones((*values.shape, 1)), offsets, offsets[..., first] * offsets[..., second]], 2
    )
    return ((values * multipliers)[..., None] * terms).sum(axis=1)


def profile_student_loss(squares, counts, nu):
    def compute_loss(log_factor):
        return counts @ ((nu + 1) * np.log1p(squares / nu / np.exp(log_factor)) + log_factor) / 2

    result = minimize_scalar(compute_loss)
    return result.fun, np.exp(result.x)


def compute_prior_covariance(scores, center_scores, metric_root, log_variances, jitter):
    """The covariance of f at the scores: an intercept, a linear term, and the Nyström approximation."""
    points, centers = scores @ metric_root, center_scores @ metric_root
    cross = compute_kernel(points, centers)
    radial = cross @ np.linalg.solve(
        compute_kernel(centers, centers) + jitter * np.eye(len(centers)), cross.T
    )
    return 100 + np.exp(log_variances[0]) * scores @ scores.T + np.exp(log_variances[1]) * radial


def compute_negative_log_evidence(prior_covariance, precisions, targets):
    """Without the terms that depend only on the precisions."""
    covariance = prior_covariance + np.diag(1 / precisions)
    log_determinant = np.linalg.slogdet(covariance)[1] + np.log(precisions).sum()
    return (targets @ np.linalg.solve(covariance, targets) + log_determinant) / 2


def compute_local_slopes(Z, targets, kernel_weights, penalties):
    """The ridge-penalized weighted least-squares slopes (r, L) for each row of kernel_weights (m, n)."""
    design = np.column_stack([np.ones(len(Z)), Z])
    ridge = np.diag(np.append(0, penalties))
    return np.array(
        [
            np.linalg.solve((design.T * w) @ design + ridge, (design.T * w) @ targets)[1:]
            for w in kernel_weights
        ]
    )


def update_mave_directions(Z, y, kernel_weights, anchor_weights, directions):
    """One round of alternating least squares: the slopes given B, then B given the slopes."""
    slopes = compute_local_slopes(Z @ directions, y, kernel_weights, np.zeros(directions.shape[1]))
    rows, targets = [], []
    for w, anchor_weight, slope in zip(kernel_weights, anchor_weights, slopes, strict=True):
        shares = w / w.sum()
        roots = np.sqrt(anchor_weight * shares)
        rows.append(roots[:, None] * np.kron(Z - shares @ Z, slope))
        targets.append(roots * (y - shares @ y))
    return np.linalg.lstsq(np.vstack(rows), np.concatenate(targets), rcond=None)[0].reshape(directions.shape)


def approximate_local_moments(Z, targets, kernel_weights, directions):
    """Each neighborhood's cov(z) with the identity for its part given the scores, and its cov(z, t)."""
    rank, covariances, cross = Z.shape[1], [], []
    for weights in kernel_weights:
        joint = np.cov(np.hstack([Z, targets]).T, aweights=weights, bias=True)
        with_scores = joint[:rank, :rank] @ directions
        explained = with_scores @ np.linalg.inv(directions.T @ with_scores) @ with_scores.T
        covariances.append(explained + np.eye(rank) - directions @ directions.T)
        cross.append(joint[:rank, rank:])
    return np.array(covariances), np.array(cross)
