"""An ensemble of fits that have posteriors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.posterior.distribution import Posterior
from sdrplug.posterior.fits import PosteriorFit
from sdrplug.prediction.ensemble import EnsembleFit
from sdrplug.record import lazy
from sdrplug.runtime.arrays import Array
from sdrplug.table import Table


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AveragedFit(  # type: ignore[misc]  # EnsembleFit takes noise by position only
    EnsembleFit,
    PosteriorFit,
    stored_name="sdrplug:AveragedFit",
    stored_fields="y_mean y_scales density_members density_weights dispersion",
):
    """`predict` weights the members for each target. All else mixes them by their mean weights.

    density_members: further fits, which serve only the posterior.
    density_weights: the posterior's weights on `members` and then those; None for the mean weights.
    dispersion: the factor on the shapes of the posterior's components that calibrates its regions.
    """

    y_mean: Array
    y_scales: Array
    density_members: tuple[Any, ...] = ()
    density_weights: Array | None = None
    dispersion: float = 1.0

    stored_layout = "y_mean(L) y_scales(L)>0 density_members(d) density_weights(m+d)>=0 dispersion>0"

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        added = {"density_members": (), "density_weights": None, "dispersion": 1.0} if version == 1 else {}
        return super().upgrade_fields(fields, version) | added

    @property
    def marginalizes_channels(self) -> bool:  # type: ignore[override]
        return all(member.marginalizes_channels for member in self.members)

    @property
    def shares(self) -> Array:
        """Each member's weight, averaged over targets."""
        return self.member_weights.mean(axis=1)

    @property
    def posterior_shares(self) -> Array:
        """The weights in the posterior of `members`, followed by those of `density_members`."""
        return self.shares if self.density_weights is None else self.density_weights

    @property
    def row_weights(self) -> Array:
        """How much each training row counted, relative to a typical one."""
        return self._average_members(lambda member: member.row_weights)

    def reconstruct(self, y: Any) -> Array:
        """The expected X for each row of y."""
        return self._average_members(lambda member: member.reconstruct(y))

    def posterior_block(self, block: Array, noise: Array | None = None) -> Posterior:
        members, shares = self._list_posterior_members()
        mixed = Posterior.mix([member.posterior_block(block, noise) for member in members], shares)
        if self.dispersion == 1:
            return mixed
        # Only the model's own spread was calibrated, and not what noise and missing channels add to it.
        return replace(mixed, shapes=mixed.shapes + (self.dispersion - 1) * self._noiseless_shapes)

    def outlier_block(self, block: Array, *noise: Array) -> Array:  # type: ignore[override]
        return self._average_members(lambda member: member.outlier_block(block, *noise))

    def transform_block(self, block: Array) -> Array:
        members, shares = self._list_posterior_members()
        return np.tensordot(shares, [member.transform_block(block) for member in members], 1)

    def forecast_degraded_block(self, block: Array, *noise: Array) -> Array:
        forecasts = np.array([member.forecast_degraded_block(block, *noise) for member in self.members])
        shares = np.einsum("ml,mnl->nl", self.member_weights, forecasts[:, :, 2])
        return np.concatenate([self.combine_forecasts(forecasts), shares[:, None]], axis=1)

    def summarize_data(self, data: Data) -> "AveragedFit":
        inliers = self.select_inliers(data)
        density_members = tuple(member.summarize_data(inliers) for member in self.density_members)
        return replace(super().summarize_data(data), density_members=density_members)

    def refit(self, data: Data, seed: int) -> "AveragedFit":
        """The members that predict, fitted to other rows."""
        return replace(super().refit(data, seed), density_members=(), density_weights=None, dispersion=1.0)

    def refit_distinct(self, data: Data, seed: int) -> "AveragedFit":
        """A cheaper `refit`, with one start for each distinct setting."""
        specs = [member.spec for member in self.members]
        firsts, index = np.unique([specs.index(spec) for spec in specs], return_inverse=True)
        weights = np.eye(len(firsts))[index].T @ self.member_weights
        members = tuple(self.members[first] for first in firsts)
        return replace(self, members=members, member_weights=weights).refit(data, seed)

    def details(self) -> list[str | Table]:
        extra = f"The posterior also mixes {len(self.density_members)} models, each in `density_members`."
        return [*super().details(), extra] if self.density_members else super().details()

    def combine_predictions(self, predictions: Array) -> Array:
        """The weighted mean, shrunk to the mean of y where the members disagree by more than y varies."""
        mean = super().combine_predictions(predictions)
        variance = np.einsum("ml,mnl->nl", self.member_weights, (predictions - mean) ** 2)
        tolerance = np.maximum(1.5 * self.y_scales, 0.5 * np.abs(mean - self.y_mean)) ** 2
        return mean + (self.y_mean - mean) * (1 - tolerance / np.maximum(variance, tolerance))

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(type(self.__dict__.get("members", [None])[0]), name):
            raise AttributeError(
                f"An average has no single {name}: see its members, or use select='cv' or 'bic'."
            )
        raise AttributeError(f"'AveragedFit' object has no attribute {name!r}")

    @lazy
    def _noiseless_shapes(self) -> Array:
        block = np.empty((0, self.schema.n_features))
        return np.concatenate(
            [member.posterior_block(block).shapes for member in self._list_posterior_members()[0]]
        )

    def _list_posterior_members(self) -> tuple[list[Any], Array]:
        shares, members = self.posterior_shares, self.members + self.density_members
        return [members[index] for index in np.flatnonzero(shares)], shares[shares > 0]

    def _average_members(self, compute: Callable[[Any], Array]) -> Array:
        pairs = zip(self.shares, self.members, strict=True)
        return np.asarray(sum(share * compute(member) for share, member in pairs))
