"""The classic examples of sufficient dimension reduction. Predictors are independent and standard normal."""

import numpy as np

from sdrplug.options import check_integer, check_number
from sdrplug.runtime.arrays import Array


def _draw(n: int, p: int, used: int, noise: float, random_state: int) -> tuple[Array, Array]:
    check_integer("n", n, 1)
    check_integer("p", p, used)
    check_number("noise", noise, 0)
    random = np.random.default_rng(random_state)
    return random.standard_normal((n, p)), noise * random.standard_normal(n)


def make_linear(
    n: int = 100, p: int = 2, *, noise: float = 0.2, random_state: int = 0
) -> tuple[Array, Array]:
    """y = x1 + noise ε: a trend, which SIR finds."""
    X, errors = _draw(n, p, 1, noise, random_state)
    return X, X[:, 0] + errors


def make_bowl(n: int = 200, p: int = 2, *, noise: float = 0.01, random_state: int = 0) -> tuple[Array, Array]:
    """y = x1² + x2² + noise ε: symmetric, so SIR is blind to it."""
    X, errors = _draw(n, p, 2, noise, random_state)
    return X, X[:, 0] ** 2 + X[:, 1] ** 2 + errors


def make_products(
    n: int = 200, p: int = 6, *, noise: float = 1.0, random_state: int = 0
) -> tuple[Array, Array]:
    """y = x1 x2 + x3 x4 + x5 x6 + noise ε: six linear directions, but a single nonlinear one."""
    X, errors = _draw(n, p, 6, noise, random_state)
    return X, (X[:, 0:6:2] * X[:, 1:6:2]).sum(axis=1) + errors


def make_unequal_variance(
    n: int = 200, p: int = 10, *, noise: float = 0.0, random_state: int = 0
) -> tuple[Array, Array]:
    """Two equally likely classes with one mean: x1 and x2 have variance 1 if y is False, and 10 if True.

    The other columns have standard deviation `noise`.
    """
    check_number("noise", noise, 0)
    X, coin = _draw(n, p, 2, 1.0, random_state)
    X[coin > 0, :2] *= np.sqrt(10)
    X[:, 2:] *= noise
    return X, coin > 0
