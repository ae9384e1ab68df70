"""What the linear and the kernel principal SVMs share: their options, and M = Σ_planes ψ ψ'."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sdrplug import Data, Sample
from sdrplug.toolkit import (
    MIN_RELATIVE_EIGENVALUE,
    Array,
    Index,
    Spectrum,
    check_choice,
    check_integer,
    check_number,
    compute_chi_square_tail,
)
from sdrplug_plugins.svm.cuts import DEFAULT_CUT_COUNTS, Cuts, make_cuts, make_level_cuts, slice_columns
from sdrplug_plugins.svm.loss import LOSSES, Loss
from sdrplug_plugins.svm.planes import find_planes
from sdrplug_plugins.svm.trend import TrendMethod

MAX_POWER = 20
# A hinge plane is fixed by a few rows, so on discrete predictors it ignores most columns. Where y has only
# two or three values, several class weights make up for the few cuts.
WEIGHT_COUNTS_BY_SLICE_COUNT = {2: 9, 3: 3}


class Planes(NamedTuple):
    cuts: Cuts
    labels: Index  # (n, responses): each row's slices
    planes: Array  # (h, r + 1)


@dataclass(frozen=True, kw_only=True)
class PrincipalSVM(TrendMethod[Any]):
    """For each cut of y, minimize ψ'Σψ + cost * E[w φ(1 - ỹ (ψ'(X - EX) - t))], with t unpenalized."""

    cost: float | None = None
    n_cuts: int | None = None
    scheme: str | None = None
    balance: float | None = None
    n_weights: int | None = None

    bic_weight = 0.25

    @abstractmethod
    def get_loss(self) -> Loss:
        """The loss φ that the options name. Raises an error if they name none."""

    @property
    def uses_ranks(self) -> bool:  # type: ignore[override]
        return not self.get_loss().regression

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.balance is not None:
            check_number("balance", self.balance, 0, 1, "[]")
        if self.cost is not None:
            check_number("cost", self.cost, 1e-6, 1e9, "[]")
        if self.n_cuts is not None:
            check_integer("n_cuts", self.n_cuts, 1, 999)
        if self.n_weights is not None:
            check_integer("n_weights", self.n_weights, 1, 999)
        if self.scheme is not None:
            check_choice("scheme", self.scheme, DEFAULT_CUT_COUNTS)
        if self.get_loss().regression and (self.scheme, self.balance, self.n_weights) != (None, None, None):
            raise ValueError(
                "scheme, balance and n_weights do not apply to a regression loss, such as 'quantile'."
            )

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"n_weights": 1} if version == 1 else fields

    def build_cuts(self, data: Data) -> tuple[Cuts, Index]:
        """The problems to solve, and each row's slice in each response."""
        loss, classes = self.get_loss(), data.schema.classes
        cost = self.cost or loss.default_cost
        if loss.regression:
            if classes is not None:
                raise ValueError(
                    "The quantile and asymmetric least-squares losses need a numeric y, not classes."
                )
            return make_level_cuts(data, loss, cost, self.n_cuts)
        unordered = classes is not None and len(classes) > 2 and not data.schema.ordered
        if self.scheme == "lvr" and unordered:
            raise ValueError(
                "scheme='lvr' needs an ordered y, and classes have no order: use 'ova', or pass numbers."
            )
        scheme = self.scheme or ("ova" if unordered else "lvr")
        slicings = slice_columns(data, scheme, self.n_cuts)
        weight_count = self.n_weights or 1
        if self.n_weights is None and self.n_cuts is None and not loss.smooth:
            weight_count = WEIGHT_COUNTS_BY_SLICE_COUNT.get(max(len(totals) for *_, totals in slicings), 1)
        # Balanced sides center the grid of class weights on the class shares, however unequal those are.
        default_balance = 1.0 if weight_count > 1 else 0.0 if loss.quadratic else 0.5
        balance = default_balance if self.balance is None else self.balance
        return make_cuts(slicings, loss, scheme, cost, balance, weight_count)

    def solve_planes(self, sample: Sample) -> Planes:
        """The problems, and the plane that solves each."""
        cuts, labels = self.build_cuts(sample.data)
        planes = find_planes(sample, cuts, labels)
        if self.balance is None and 0 < cuts.balance < 1 and not planes[:, :-1].any():
            # Under a weak signal the hinge gives every row to the heavier side. With sides of equal weight,
            # a normal is 0 only if their means are equal.
            return replace(self, balance=1.0).solve_planes(sample)
        return Planes(cuts, labels, planes)

    def signal_p_value(self, sample: Sample) -> float:
        """A plane separates only what differs in mean, so compare the means of a few slices."""
        shares, means = sample.slice_means(None, 4)
        statistic = sample.n * shares @ (means**2).sum(axis=1)
        return compute_chi_square_tail(statistic, sample.rank * (len(shares) - 1))

    def candidate(self, sample: Sample) -> Array:
        normals = self.solve_planes(sample).planes[:, :-1]
        return normals.T @ normals

    def decompose(self, sample: Sample) -> Spectrum:
        solution = self.solve_planes(sample)
        normals = solution.planes[:, :-1]
        _, roots, vectors = np.linalg.svd(normals, full_matrices=len(normals) < sample.rank)
        values = np.zeros(sample.rank)
        values[: len(roots)] = roots**2 * (roots**2 >= MIN_RELATIVE_EIGENVALUE * roots[0] ** 2)
        return Spectrum(sample, values, vectors.T, solution)


def get_named_loss(name: str) -> Loss:
    """The loss for the option `loss`."""
    check_choice("loss", name, LOSSES)
    return LOSSES[name]


def make_power_loss(q: float) -> Loss:
    """The hinge loss to the power given by the option `q`."""
    check_number("q", q, 1, MAX_POWER, "[]")
    return Loss(power=float(q))
