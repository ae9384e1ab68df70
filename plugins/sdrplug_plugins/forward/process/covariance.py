"""The covariance function of `gp`, and the rows that it is fitted to.

With w the warped coordinates and u = (s ∘ w, A'w), the covariance of two rows is
(1 + |u - u'|²)^(-1/2) + Σ_j l_j² w_j w_j' + Σ_j a_j² Σ_b r_jb r_jb' + 1, for the ramps r_j of coordinate j.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index, Record
from sdrplug_plugins.forward.process.warping import (
    RampBasis,
)

RELATIVE_JITTER = 1e-12  # above the rounding error of a row's variance


@dataclass(frozen=True, eq=False)
class Covariance(
    Record,
    stored_name="sdrplug_plugins:Covariance",
    stored_fields="basis rises scales low_rank linear additive noise group_variance",
):
    """A covariance function, in units of the kernel's variance."""

    basis: RampBasis
    rises: Array  # (q, B): how much each warped coordinate rises over each segment
    scales: Array  # s, (q,)
    low_rank: Array  # A, (q, rank)
    linear: Array  # l, (q,)
    additive: Array  # (q, B): a_j, or 0 for a ramp that is not used
    noise: float  # the variance of a row of weight 1
    group_variance: float

    stored_layout = "rises(Q,r) scales(Q) low_rank(Q,_) linear(Q) additive(Q,r) noise>=0"

    def derive_dimensions(self) -> dict[str, int]:
        return {"r": self.basis.means.shape[1]}

    def embed_coordinates(self, coordinates: Array) -> tuple[Array, Array]:
        """Return the points u and the linear features of coordinates (n, q)."""
        ramps = self.basis.compute_ramps(coordinates)
        # Beyond the training range the warp flattens, so that one wild entry cannot decide a prediction.
        warped = np.einsum("nqb,qb->nq", ramps, self.rises) + np.arcsinh(
            self.basis.compute_excess(coordinates)
        )
        return self.embed_warped(warped, ramps)

    def embed_warped(self, warped: Array, ramps: Array) -> tuple[Array, Array]:
        used = self.additive > 0
        features = [warped * self.linear, ramps[:, used] * self.additive[used], np.ones((len(warped), 1))]
        return np.hstack([warped * self.scales, warped @ self.low_rank]), np.hstack(features)

    def propagate_gradient(self, points_gradient: Array, features_gradient: Array) -> Array:
        """Convert derivatives with respect to u and the linear features to those for w, (n, q)."""
        count = len(self.scales)
        direct = points_gradient[:, :count] * self.scales + features_gradient[..., :count] * self.linear
        return np.asarray(direct + points_gradient[:, count:] @ self.low_rank.T)

    def compute_row_noise(self, points: Array, features: Array, weights: Array) -> Array:
        """Each row's noise variance, with enough added to keep the covariance matrix positive definite."""
        magnitudes = np.einsum("ij,ij->i", points, points) + np.einsum("ij,ij->i", features, features)
        return np.asarray(self.noise / weights + RELATIVE_JITTER * magnitudes)


class TrainingRows(NamedTuple):
    """Rows in memory, sorted by y."""

    coordinates: Array  # (n, q)
    targets: Array  # (n, L), standardized
    weights: Array  # (n,), about 1
    groups: Index | None
    categorical: bool  # whether the targets are class indicators

    def select_rows(self, index: Index) -> "TrainingRows":
        groups = None if self.groups is None else self.groups[index]
        return TrainingRows(
            self.coordinates[index], self.targets[index], self.weights[index], groups, self.categorical
        )
