"""Strategies and comparisons that the properties share."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.naive.moments import distance

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@st.composite
def regressions(draw, most_rows=150):
    """A generator, skewed and correlated predictors, and a response with a trend and a bend, maybe tied."""
    random, n, p = draw(generators), draw(st.integers(40, most_rows)), draw(st.integers(3, 6))
    X = random.normal(size=(n, p)) + random.exponential(size=(n, 1))
    y = X[:, 0] + (X[:, 1] - 1) ** 2 / 2 + 0.3 * random.normal(size=n)
    return random, X, np.round(y) if draw(st.booleans()) else y


def mixing(random, p):
    """An invertible matrix that is far from orthogonal."""
    left, right = (np.linalg.qr(random.normal(size=(p, p)))[0] for _ in range(2))
    return left * np.logspace(-1.5, 1.5, p) @ right


def require_gap(fit):
    """Without a gap after the last kept eigenvalue, the subspace is not defined."""
    sizes, d = np.abs(np.append(fit.eigenvalues, 0)), fit.n_directions
    assume(sizes[d - 1] - sizes[d] > 1e-3 * sizes[0])


def assert_same_reduction(fit, other, matrix=None, tolerance=1e-8):
    """`other` was fitted to X @ matrix."""
    require_gap(fit)
    assert_allclose(other.eigenvalues, fit.eigenvalues, atol=tolerance * abs(fit.eigenvalues[0]))
    assert (
        distance(fit.directions, other.directions if matrix is None else matrix @ other.directions)
        < tolerance
    )
