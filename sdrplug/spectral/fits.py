"""Fits whose scores are the leading eigenvectors of a candidate matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.prediction.link_fit import LinkFit
from sdrplug.reduction.method import DirectionFit
from sdrplug.runtime.arrays import Array
from sdrplug.table import Table

MAX_LISTED_EIGENVALUES = 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SpectralFit(LinkFit, stored_fields="eigenvalues"):
    """`eigenvalues` holds all of the candidate matrix's, by decreasing magnitude."""

    eigenvalues: Array

    stored_layout = "eigenvalues(_)"

    def count_score_parameters(self) -> int:
        return len(self.eigenvalues)

    def details(self) -> list[str | Table]:
        sizes, parts = np.abs(self.eigenvalues), super().details()
        shares = np.cumsum(sizes) / max(sizes.sum(), 1e-300)
        if (count := np.count_nonzero(sizes)) < self.n_directions:
            parts.append(f"Only {count} eigenvalues are not zero: later directions say nothing about y.")
        spectrum = Table(
            {"direction": k + 1, "eigenvalue": self.eigenvalues[k], "cumulative share": shares[k]}
            for k in range(min(len(sizes), max(self.n_directions + 2, 5), MAX_LISTED_EIGENVALUES))
        )
        return [*parts, spectrum]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CandidateFit(DirectionFit, SpectralFit, stored_name="sdrplug:LinearFit", stored_fields=""):
    """Linear directions from a candidate matrix. The eigenvalues are its signature, which costs no pass."""

    stored_layout = ""

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"signature": fields["eigenvalues"]} if version == 1 else fields

    def compute_signature(self, data: Data) -> Array:
        method: Any = self.spec
        return method.decompose(method.sample(data, 0)).values

    def details(self) -> list[str | Table]:
        method: Any = self.spec
        shrinkage = method.shrinkage
        note = f"The covariance was regularised, with shrinkage={shrinkage:.3g}." if shrinkage else ""
        return [*super().details(), note, method.describe_estimator()]
