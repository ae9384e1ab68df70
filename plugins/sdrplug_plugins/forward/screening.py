"""Variable screening for wide X: whether it is collinear, and which single columns carry a signal."""

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index, compute_reciprocals
from sdrplug_plugins.forward.sampling import count_replicates

# X is collinear, like spectra, if it has many columns and a few components hold nearly all the variance.
MIN_COLLINEAR_COLUMNS, LEADING_COMPONENT_COUNT, MIN_LEADING_SHARE = 31, 5, 0.9
MAX_TERM_COUNT, MIN_ROWS_PER_TERM = 30, 5
MAX_INTERACTING_COLUMNS = 2  # each holds another copy of X
UNSELECTED_PRIOR_RATIO = 0.1  # the prior variance of all other columns together, over the selected ones'
MIN_FACTOR_RATIO = 1.5  # to the largest principal variance of noise, which short-range correlation raises
MIN_RESIDUAL_SHARE = 1e-8  # of a term's or a target's variance; a smaller remainder is rounding error
MAX_TARGET = 3.0  # in standard deviations; keeps one extreme y from selecting a column


def is_collinear(variances: Array, column_count: int) -> bool:
    """Whether the principal variances of `column_count` standardized columns are those of spectra."""
    leading = variances[:LEADING_COMPONENT_COUNT].sum()
    return bool(column_count >= MIN_COLLINEAR_COLUMNS and leading >= MIN_LEADING_SHARE * variances.sum())


def count_factors(variances: Array, sample: Data) -> int:
    """Return how many principal variances of standardized X exceed those of independent columns."""
    edge = (1 + np.sqrt(variances.sum() / len(sample))) ** 2  # of the Marchenko-Pastur law
    return int(np.count_nonzero(variances[: len(sample) // MIN_ROWS_PER_TERM] > MIN_FACTOR_RATIO * edge))


def select_columns(standardized: Array, factor_scores: Array, sample: Data) -> Index:
    """Return the columns of standardized (n, p) that forward regression selects.

    The terms are the columns, their squares, and their products with the first selected columns. One enters
    while it lowers the extended BIC of some target, which charges log(terms × targets) for the search. The
    model starts with factor_scores (n, k), so that no column enters as a proxy for a factor.
    """
    weights, column_count = sample.weights / count_replicates(sample), standardized.shape[1]
    shares = weights / weights.sum()
    row_count = weights.sum() ** 2 / (weights @ sample.weights)  # Kish's, with replicates as one row
    targets = sample.targets - sample.target_mean
    if not sample.categorical:
        targets = np.clip(targets, -MAX_TARGET * sample.target_scales, MAX_TARGET * sample.target_scales)
    basis = np.linalg.qr(_normalize_columns(factor_scores.copy(), shares))[0]
    residuals = _normalize_columns(targets, shares)
    terms = _normalize_columns(np.hstack([standardized, standardized**2]), shares)
    selected: list[int] = []
    while basis.shape[1] < min(factor_scores.shape[1] + MAX_TERM_COUNT, row_count / MIN_ROWS_PER_TERM):
        residuals -= basis @ (basis.T @ residuals)
        term_factors, target_factors = (
            compute_reciprocals(variances * (variances > MIN_RESIDUAL_SHARE))
            for variances in (1 - np.square(basis.T @ terms).sum(axis=0), np.square(residuals).sum(axis=0))
        )
        # Squared partial correlations, in single precision so that rounding does not decide between ties.
        scores = ((terms.T @ residuals) ** 2 * target_factors).max(axis=1) * term_factors
        best = int(scores.astype(np.float32).argmax())
        penalty = np.log(terms.shape[1] * residuals.shape[1] * np.sqrt(row_count))
        if scores[best] <= -np.expm1(-2 * penalty / max(row_count - basis.shape[1] - 1, 1)):
            break
        axis = (terms[:, best] - basis @ (terms[:, best] @ basis)) * np.sqrt(term_factors[best])
        basis = np.column_stack([basis, axis])
        if (column := best % column_count) not in selected:
            selected.append(column)
            if len(selected) <= MAX_INTERACTING_COLUMNS:
                terms = np.hstack(
                    [terms, _normalize_columns(standardized * standardized[:, [column]], shares)]
                )
    return np.array(sorted(selected), np.intp)


def _normalize_columns(columns: Array, shares: Array) -> Array:
    """Center and weight the columns in place, and scale them to length 1. A constant column becomes 0."""
    means = shares @ columns
    columns -= means
    columns *= np.sqrt(shares)[:, None]
    variances = np.einsum("ij,ij->j", columns, columns)
    columns *= compute_reciprocals(np.sqrt(variances) * (variances > MIN_RESIDUAL_SHARE * means**2))
    return columns
