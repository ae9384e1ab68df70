"""A weighted average of fits, which may come from different families."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.fit import Fit
from sdrplug.method import fit_candidates
from sdrplug.runtime.arrays import Array
from sdrplug.table import Table

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EnsembleFit(Fit, stored_name="sdrplug:EnsembleFit", stored_fields="members member_weights"):
    """An average of `members`. `transform` is the prediction.

    member_weights: (members, L), with columns that sum to 1; a single column for classes.
    """

    members: tuple[Any, ...]
    member_weights: Array

    stored_layout = "members(1+_) members(m) member_weights(m,w)>=0"

    def derive_dimensions(self) -> dict[str, int]:
        return {"w": self.schema.n_targets if self.classes is None else 1}

    def combine_predictions(self, predictions: Array) -> Array:
        """The ensemble's prediction from its members', (members, n, L)."""
        return (self.member_weights[:, None] * predictions).sum(axis=0)

    def transform_block(self, block: Array) -> Array:
        self.prepare()
        return self.predict_block(block)

    def predict_block(self, block: Array, *noise: Array) -> Array:
        predictions = np.array([member.predict_block(block, *noise) for member in self.members])
        return self.combine_predictions(predictions)

    def forecast_block(self, block: Array, *noise: Array) -> Array:
        return self.combine_forecasts(
            np.array([member.forecast_block(block, *noise) for member in self.members])
        )

    def combine_forecasts(self, forecasts: Array) -> Array:
        """The ensemble's forecast from its members', (members, n, 2, L)."""
        means, spreads = forecasts[:, :, 0], forecasts[:, :, 1]
        mean = self.combine_predictions(means)
        variance = np.einsum("ml,mnl->nl", self.member_weights, spreads**2 + (means - mean) ** 2)
        return np.stack([mean, np.sqrt(variance)], axis=1)

    def summarize_data(self, data: Data) -> "Self":
        inliers = self.select_inliers(data)
        return replace(self, members=tuple(member.summarize_data(inliers) for member in self.members))

    def prepare(self) -> None:
        for member in self.members:
            member.prepare()

    def refit(self, data: Data, seed: int) -> "Self":
        members = fit_candidates([member.spec for member in self.members], data, seed)
        return replace(self, sample=None, members=tuple(members))

    def details(self) -> list[str | Table]:
        return [f"An average of {len(self.members)} models, each in `members`."]

    def without_sample(self) -> "Self":
        self.prepare()
        copy = super().without_sample()
        copy.__dict__["members"] = tuple(member.without_sample() for member in self.members)
        return copy

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"members": self.without_sample().members}
