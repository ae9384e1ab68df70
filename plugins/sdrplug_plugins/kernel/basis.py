"""Kernel features at a bounded set of landmark rows, and their whitening."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import (
    Array,
    Moments,
    RadialBasis,
    Record,
    Scan,
    Whitening,
    apply_exp,
    compute_gram_root,
    compute_mean_and_covariance,
    lazy,
    project_rows,
)

KERNELS = ("gaussian", "laplacian", "polynomial", "linear")
_NEGLIGIBLE = 1e-8  # eigenvalues below this share of the largest are rounding


@dataclass(frozen=True, eq=False)
class Basis(
    Record, stored_name="sdrplug_plugins:Basis", stored_fields="kernel gamma degree centre factors landmarks"
):
    """Features k(x, landmark) of the scaled rows x = (X - centre) * factors."""

    kernel: str
    gamma: float
    degree: int
    centre: Array
    factors: Array
    landmarks: Array  # (m, p), scaled

    stored_layout = "gamma>0 degree>0 centre(P) factors(P)>=0 landmarks(B,P)"

    def features(self, block: Array) -> Array:
        return self.evaluate((block - self.centre) * self.factors)

    @lazy
    def _bumps(self) -> RadialBasis:
        return RadialBasis(self.landmarks, self.gamma)

    def evaluate(self, scaled: Array) -> Array:
        if self.kernel == "gaussian":
            return self._bumps(scaled)
        if self.kernel == "laplacian":
            return apply_exp(-self.gamma * distances(scaled, self.landmarks, "cityblock"))
        products = scaled @ self.landmarks.T
        return products if self.kernel == "linear" else _power(self.gamma * products + 1, self.degree)

    @lazy
    def gram(self) -> Array:
        return self.evaluate(self.landmarks)

    @lazy
    def root(self) -> Array:
        """R (m, k) with R' K R = I on the landmarks: features @ R are orthonormal coordinates."""
        return compute_gram_root(self.gram, least_share=_NEGLIGIBLE)


def _power(values: Array, degree: int) -> Array:
    """By products: NumPy's power calls `pow` for each entry."""
    return reduce(np.multiply, [values] * degree)


def distances(first: Array, second: Array, metric: str) -> Array:
    from scipy.spatial.distance import cdist  # slow to import, and only one kernel needs it

    return cdist(first, second, metric)  # type: ignore[call-overload]


def principal_components(covariance: Array, most: int | None = None) -> tuple[Array, Array]:
    """The falling variances that are above rounding, and their axes."""
    values, vectors = np.linalg.eigh(covariance)
    if not values[-1] > 0:
        raise ValueError("The kernel is constant on these rows: gamma is too small.")
    count = min(int(np.count_nonzero(values > _NEGLIGIBLE * values[-1])), most or len(values))
    return values[: -count - 1 : -1], vectors[:, : -count - 1 : -1]


def whiten_features(
    basis: Basis, n_basis: int | None, ridge: float, data: Data, scan: Scan
) -> tuple[Whitening, Moments]:
    """The features' principal components, each divided by sqrt(its variance + ridge * the largest)."""
    rows, centre, root = data.X, basis.gram.mean(axis=0), basis.root
    rough = None
    if ridge < 1e-4:  # the small components matter, so their products must not be formed from K's
        rough, rows = root, rows.mapped(partial(project_rows, centre, root), root.shape[1]).cached()
        root = np.eye(root.shape[1])
    working = centre if rough is None else np.zeros(len(root))
    moments = scan(rows, working, True)
    offset, covariance = compute_mean_and_covariance(moments, data.n)
    variances, axes = principal_components(root.T @ covariance @ root, n_basis)
    inflated = variances + ridge * variances[0]
    mean = centre + (offset if rough is None else basis.gram @ (rough @ offset))
    shrunk = variances / inflated if ridge else None
    finish = root @ (axes / np.sqrt(inflated))
    return Whitening(rows, working, offset, finish, mean, np.ones(len(mean)), rough, shrunk=shrunk), moments
