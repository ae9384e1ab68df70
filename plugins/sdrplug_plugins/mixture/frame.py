"""The standardised coordinates in which a mixture is fitted."""

from dataclasses import dataclass, replace

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Record, compute_column_moments, compute_reciprocals, lazy, view_read_only
from sdrplug_plugins.mixture import loops


@dataclass(frozen=True, eq=False)
class Frame(
    Record,
    stored_name="sdrplug_plugins:Frame",
    stored_fields="centre scales y_centre y_scales basis leftover",
):
    """Columns of X and y centred and scaled, constant ones left out, and optionally X's principal scores.

    With a `basis` (live columns, m), the rest of X is Gaussian noise of variance `leftover` in each
    direction, the same in all components, and says nothing about y.
    """

    centre: Array
    scales: Array  # 0 for a constant column
    y_centre: Array
    y_scales: Array
    basis: Array | None = None
    leftover: float = 1.0

    stored_layout = "centre(P) scales(P)>=0 y_centre(L) y_scales(L)>0 basis(live,W) leftover>0"

    def derive_dimensions(self) -> dict[str, int]:
        return {"W": self.width, "live": len(self.live)}

    @lazy
    def live(self) -> Array:
        return np.flatnonzero(self.scales)

    @lazy
    def factors(self) -> Array:
        return compute_reciprocals(self.scales)

    @property
    def width(self) -> int:
        return len(self.live) if self.basis is None else self.basis.shape[1]

    @lazy
    def log_x_scale(self) -> float:
        """What a row's log density loses in going from these coordinates to the caller's X."""
        hidden = (len(self.live) - self.width) / 2 * np.log(2 * np.pi * self.leftover)
        return float(np.log(self.scales[self.live]).sum() + hidden)

    def standardise(self, block: Array) -> Array:
        standard = loops.standardise(view_read_only(block), self.centre, self.factors)
        return standard if len(self.live) == len(self.scales) else standard.take(self.live, axis=1)

    def standardize_variances(self, variances: Array) -> Array:
        """Variances (..., p) in X's units, as those of the standardized live columns."""
        return (variances * self.factors**2).take(self.live, axis=-1)

    def apply(self, block: Array) -> Array:
        """Rows of X in these coordinates."""
        return self.standardise(block) if self.basis is None else self.standardise(block) @ self.basis

    def known(self, y: Array) -> Array:
        """(1, t) for rows of y."""
        out = np.ones((len(y), 1 + y.shape[1]))
        np.divide(y - self.y_centre, self.y_scales, out=out[:, 1:])
        return out

    def lift(self, vectors: Array) -> Array:
        """Differences (..., width) in these coordinates, as differences in X (..., p)."""
        out = np.zeros((*vectors.shape[:-1], len(self.scales)))
        out[..., self.live] = vectors if self.basis is None else vectors @ self.basis.T
        return out * self.scales

    def with_one_scale(self) -> "Frame":
        """The frame in which isotropic noise is isotropic in the caller's units too."""
        return replace(self, scales=(self.scales > 0) * np.sqrt(np.mean(self.scales[self.live] ** 2)))

    def rescaled(self, X: Array, y: Array, weights: Array) -> "Frame":
        """The frame of some trusted rows, except in columns that are constant among them."""
        shares = weights / weights.sum()

        def moments(values: Array, centre: Array, scales: Array) -> tuple[Array, Array]:
            mean = shares @ values
            spread = np.sqrt(shares @ (values - mean) ** 2)
            varies = (scales > 0) & (spread > 1e-14 * np.abs(mean))
            return np.where(varies, mean, centre), np.where(varies, spread, scales)

        centre, scales = moments(X, self.centre, self.scales)
        y_centre, y_scales = moments(y, self.y_centre, self.y_scales)
        return replace(self, centre=centre, scales=scales, y_centre=y_centre, y_scales=y_scales)


def find_frame(data: Data) -> Frame:
    """The frame of means and standard deviations."""
    return Frame(*compute_column_moments(data), data.target_mean, data.target_scales)
