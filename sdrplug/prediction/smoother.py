"""The smooth curve inside a link function: a linear term plus radial basis functions of the scores."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdrplug.prediction.radial_basis import RadialBasis, select_centers
from sdrplug.prediction.ridge import RidgePath
from sdrplug.record import Record, lazy
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.linear_algebra import compute_gram_root

PENALTIES = 10.0 ** np.arange(3, -9.1, -1.0)
DEGREE_OF_FREEDOM_COST = 0.7  # on top of leave-one-out error, which in small samples favors rough curves
EXTRAPOLATION_FACTOR = 1.3  # the variance this far beyond the data, which no left-out row shows, also counts


class BasisOptions(NamedTuple):
    """The radial bases that a curve chooses from."""

    widths: tuple[float, ...]  # in standard deviations per score
    max_center_count: int


FULL_BASIS = BasisOptions((0.6, 1.4, 3.2), 128)
# Under a small penalty the widest basis is flexible enough to rank dimensions, and its numerical rank is low.
SEARCH_BASIS = BasisOptions((3.2,), 64)


class ScoreTable(NamedTuple):
    """What a link is fitted to: rows, or the means of cells of rows."""

    scores: Array  # (n, d)
    targets: Array  # (n, L): y, or the shares of the classes
    weights: Array
    groups: Index | None = None


@dataclass(frozen=True, eq=False)
class Curve(Record, stored_fields="origin scale centers width coefficients"):
    """values = [1, s, radial basis functions of s] @ coefficients, where s is the standardized scores.

    Far from the training scores it continues linearly.
    """

    origin: Array  # (d,)
    scale: Array  # (d,)
    centers: Array  # (m, d)
    width: float
    coefficients: Array  # (1 + d + m, L)

    stored_layout = "origin(I) scale(I)>0 centers(M,I) width>=0 coefficients(1+I+M,L)"

    @lazy
    def basis(self) -> RadialBasis:
        return _build_basis(self.centers, self.width)

    def standardize_scores(self, scores: Array) -> Array:
        return (scores - self.origin) / self.scale

    def compute_values(self, points: Array, coefficients: Array) -> Array:
        """The curve with these coefficients, at standardized scores (n, d)."""
        d = points.shape[1]
        linear = points @ coefficients[1 : 1 + d] + coefficients[0]
        return linear + self.basis.combine(points, coefficients[1 + d :])

    def predict(self, scores: Array) -> Array:
        """The curve's values (n, L)."""
        return self.compute_values(self.standardize_scores(scores), self.coefficients)

    def get_fields(self) -> dict[str, Any]:
        """The fields of `Curve`, for building a subclass."""
        return {name: getattr(self, name) for name in Curve.list_stored_fields()}


class Smoother:
    """The basis functions of one width, decomposed once for all penalties and targets."""

    def __init__(self, points: Array, table: ScoreTable, centers: Array, width: float) -> None:
        self.width, basis = width, _build_basis(centers, width)
        self._root = compute_gram_root(basis(centers), least=1e-9)
        shares = table.weights / table.weights.sum()
        self._path = RidgePath(basis.combine(points, self._root), shares, PENALTIES, points, table.groups)
        probes = EXTRAPOLATION_FACTOR * centers
        variances = self._path.compute_variances(basis.combine(probes, self._root), probes)
        costs = DEGREE_OF_FREEDOM_COST * self._path.degrees_of_freedom + variances / len(points)
        self._costs = 1 + costs / len(points)

    def choose_penalty(self, targets: Array, min_penalty: float) -> tuple[float, int]:
        """The least penalized leave-one-out error, and the index of the largest penalty that attains it."""
        errors = (self._path.compute_errors(targets) * self._costs)[0.99 * min_penalty < PENALTIES]
        index = int(np.argmax(errors <= errors.min() * (1 + 1e-6) + 1e-24))
        return float(errors[index]), index

    def solve_targets(self, targets: Array, penalty_index: int) -> tuple[Array, Array]:
        """The coefficients (1 + d + m, L), and the leave-one-out residuals (n, L)."""
        linear, coefficients, residuals = self._path.solve_targets(targets, penalty_index)
        return np.vstack([linear, self._root @ coefficients]), residuals


def fit_curve(
    table: ScoreTable, units: Array, min_penalty: float, options: BasisOptions = FULL_BASIS
) -> tuple[Curve, Array, Smoother]:
    """The curve with the least leave-one-out error in `units` (L,), its residuals and its smoother."""
    shares, (n, d) = table.weights / table.weights.sum(), table.scores.shape
    origin = shares @ table.scores
    scale = np.sqrt(shares @ (table.scores - origin) ** 2)
    scale[scale == 0] = 1.0
    points, mean = (table.scores - origin) / scale, shares @ table.targets
    centers = select_centers(points, min(16 * d * d, options.max_center_count, n // 2))
    targets = (table.targets - mean) / np.where(units > 0, units, 1.0)
    smoothers = (
        Smoother(points, table, centers, width * d**0.5) for width in options.widths[: None if d else 1]
    )
    choices = ((*smoother.choose_penalty(targets, min_penalty), smoother) for smoother in smoothers)
    _, penalty_index, smoother = min(choices, key=lambda choice: choice[0])
    coefficients, residuals = smoother.solve_targets(targets, penalty_index)
    coefficients *= units
    coefficients[0] += mean
    return Curve(origin, scale, centers, smoother.width, coefficients), residuals * units, smoother


def _build_basis(centers: Array, width: float) -> RadialBasis:
    """Basis functions with standard deviation `width`. With no scores that is 0, and there are none."""
    return RadialBasis(centers, 0.5 / (width or 1.0) ** 2)
