"""Records of earlier format versions that have no successor of the same name.

A record that keeps its name converts its own fields, in `upgrade_fields`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrplug.prediction.link import RegressionLink
from sdrplug.prediction.smoother import Curve
from sdrplug.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class PowerClassLink(Curve, stored_name="sdrplug:PowerClassLink", stored_fields="floors power"):
    """The class link of version 1: probabilities are proportional to a power of the clipped curve."""

    floors: Array
    power: float

    stored_layout = "floors(L)>=0"

    def predict(self, scores: Array) -> Array:
        values = self.compute_values(self.standardize_scores(scores), self.coefficients)
        powers = np.clip(values, self.floors, 2.0) ** self.power
        return powers / powers.sum(axis=1, keepdims=True)


def replace_retired_record(name: str, fields: dict[str, Any], version: int) -> tuple[str, dict[str, Any]]:
    """The stored name and the fields of the record that takes this one's role; usually the same."""
    if (name, version) != ("sdrplug:Link", 1):
        return name, fields
    fields["centers"] = fields.pop("centres")
    minimum, power = fields.pop("least"), fields.pop("sharpness")
    if power is None:
        return RegressionLink.stored_name, fields | {"min_spread": minimum}
    del fields["spread"]
    return PowerClassLink.stored_name, fields | {"floors": minimum, "power": power}
