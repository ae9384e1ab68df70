"""The null distributions of the moment methods' tests."""

from collections.abc import Iterator

import numpy as np

from sdrplug import Data, Sample
from sdrplug.toolkit import Array, compute_chi_square_tail, draw_rows, has_complex_design

# The fourth moments use all n rows while n (r (r + 1) / 2)² is below this, which takes about two seconds.
MAX_FOURTH_MOMENT_WORK = 5e10
MIN_FOURTH_MOMENT_ROWS = 2000
BLOCK_FLOATS = 2**21


def compute_mixture_tail(statistic: float, trace: float, trace_of_square: float, copies: float = 1) -> float:
    """The tail of a sum of χ²(copies) variables weighted by C's eigenvalues, from tr C and tr C².

    This is the two-moment approximation of Bentler and Xie (2000).
    """
    if not trace > 1e-12:
        return 1.0
    return compute_chi_square_tail(statistic * trace / trace_of_square, copies * trace**2 / trace_of_square)


def require_null_law(sample: Sample) -> None:
    """Refuse a test whose null distribution does not hold."""
    if sample.shrunk or sample.n <= sample.rank + 1:
        cause = (
            "the covariance is regularised (shrinkage > 0)" if sample.shrunk else "n is not above the rank"
        )
        raise ValueError(
            f"This test's null law does not hold, because {cause}: n = {sample.n:.0f}, rank = {sample.rank}. "
            "Choose d with select='cv'; or, if n is well above the rank, pass shrinkage=0."
        )


def apply_score_test(
    test: dict[str, float], model_p_value: float, score_p_value: float, data: Data
) -> dict[str, float]:
    """The test with the larger of the two as its `p_value`.

    The score test fails where a skewed y is constant within a rare level, and the model-based test does not.
    Under sampling weights or groups the textbook p-values do not hold, and are left out.
    """
    p_value = max(model_p_value, score_p_value)
    if not has_complex_design(data):
        return test | {"p_value": p_value}
    kept = {name: value for name, value in test.items() if not name.startswith("p_")}
    return kept | {"p_value": p_value, "p_general": p_value}


def build_square_terms(U: Array) -> Array:
    """The distinct entries (b, q (q + 1) / 2) of u u' - I, scaled to keep its norm.

    The entries that involve only the last q - k columns come last.
    """
    columns, start = np.ascontiguousarray(U.T), 0
    terms = np.empty((count_square_terms(len(columns)), len(U)))
    for j, column in enumerate(columns):
        stop = start + len(columns) - j
        terms[start] = column * column - 1
        np.multiply(np.sqrt(2) * column, columns[j + 1 :], out=terms[start + 1 : stop])
        start = stop
    return terms.T


def count_square_terms(q: int) -> int:
    """The number of columns that `build_square_terms` makes of q."""
    return q * (q + 1) // 2


def compute_square_traces(data: Data, factors: Array) -> Iterator[tuple[float, float]]:
    """For k = 0, 1, ...: tr C and tr C², for C the covariance (divisor n) of factor * vec(u u' - I).

    u is a row of data.X, less its first k entries. Past `MAX_FOURTH_MOMENT_WORK`, they are estimated from a
    subsample.
    """
    q, n = data.X.shape[1], data.n
    width = count_square_terms(q)
    index = draw_rows(len(data), max(MIN_FOURTH_MOMENT_ROWS, int(MAX_FOURTH_MOMENT_WORK / width**2)), 0)
    if len(index) < len(data):
        data, factors = data.subset(index), factors[index]
    grams = _compute_row_grams if width >= len(data) else _compute_entry_grams
    for gram, diagonal_squares in grams(data, factors, data.weights / data.n):
        # A row's product with itself has weight 1/m in a subsample of m, and 1/n among all the rows.
        yield float(gram.trace()), float(np.einsum("ij,ij", gram, gram) - diagonal_squares * (1 - data.n / n))


def _compute_row_grams(data: Data, factors: Array, shares: Array) -> Iterator[tuple[Array, float]]:
    """For each k, the rows' Gram matrix, which has C's eigenvalues, and its diagonal's sum of squares."""
    roots, U = np.sqrt(shares), data.X.take()
    while q := U.shape[1]:
        lengths = np.einsum("ij,ij->i", U, U)
        gram = ((U @ U.T) ** 2 - lengths - lengths[:, None] + q) * np.outer(factors, factors)
        means = gram @ shares
        gram = (gram - means - means[:, None] + shares @ means) * np.outer(roots, roots)
        yield gram, gram.diagonal() @ gram.diagonal()
        U = U[:, 1:]


def _compute_entry_grams(data: Data, factors: Array, shares: Array) -> Iterator[tuple[Array, float]]:
    """The same, with C itself. Each later C is a corner of the first."""
    q = data.X.shape[1]
    height = max(256, BLOCK_FLOATS // count_square_terms(q))
    gram, mean, diagonal_squares = data.X.total(_sum_square_moments, factors, shares, height=height)
    gram -= np.outer(mean, mean)
    for k in range(q):
        size = count_square_terms(q - k)
        yield gram[-size:, -size:], diagonal_squares[k]


def _sum_square_moments(U: Array, factors: Array, shares: Array) -> tuple[Array, Array, Array]:
    roots = np.sqrt(shares)
    terms = build_square_terms(U)
    terms *= (factors * roots)[:, None]
    lengths = np.cumsum(U[:, ::-1] ** 2, axis=1)
    norms = (lengths**2 - 2 * lengths + np.arange(1, U.shape[1] + 1))[:, ::-1]
    return terms.T @ terms, roots @ terms, (shares * factors**2) ** 2 @ norms**2
