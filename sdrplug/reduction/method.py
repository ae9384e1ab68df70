"""Methods that reduce X to `n_directions` scores."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.scales import compute_column_moments
from sdrplug.fit import Fit
from sdrplug.method import Method, Setting
from sdrplug.options import Size, listed
from sdrplug.prediction.link_fit import LinkFit
from sdrplug.reduction.linear_fit import LinearFit, normalize_directions
from sdrplug.runtime.arrays import Array

F = TypeVar("F", bound=Fit, covariant=True)

MAX_CONSECUTIVE_DIMENSION = 6  # larger candidates grow geometrically
MIN_ROWS_PER_DIRECTION = 4
LINEAR_LINK_METHODS = LinearFit.transform_block, LinkFit.predict_block  # a subclass may replace either


@dataclass(frozen=True, kw_only=True)
class ReductionMethod(Method[F]):
    """A method whose one size is the structural dimension d."""

    n_directions: Size = None

    sizes: ClassVar[dict[str, int]] = {"n_directions": 0}

    def get_max_dimension(self, data: Data) -> int:
        """The largest d that a search should try."""
        return data.X.shape[1]

    def settings(self, data: Data, averaging: bool = False) -> list[Setting]:
        largest = min(self.get_max_dimension(data), len(data) // MIN_ROWS_PER_DIRECTION)
        geometric = (round(MAX_CONSECUTIVE_DIMENSION * 1.5**k) for k in range(1, 20))
        natural = len(data.target_mean) - data.categorical  # what the targets' means can span
        dimensions = {*range(MAX_CONSECUTIVE_DIMENSION + 1), *geometric, natural, largest}
        return [
            {"n_directions": d}
            for d in listed(self.n_directions, sorted(d for d in dimensions if d <= largest))
        ]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DirectionFit(LinearFit, LinkFit, stored_name="sdrplug:DirectionFit", stored_fields=""):
    """Linear directions, and a link function that predicts from their scores."""

    def bind_block(self, block: Array) -> Callable[[Sequence[int], Array], Array]:
        if (type(self).transform_block, type(self).predict_block) != LINEAR_LINK_METHODS:
            return super().bind_block(block)
        scores = self.transform_block(block)  # a change then costs the same for any number of columns
        return lambda columns, values: self.link.predict(
            scores + (values - block[:, columns]) @ self.directions[columns, :]
        )

    stored_layout = ""


@dataclass(frozen=True, kw_only=True)
class DirectionMethod(ReductionMethod[DirectionFit]):
    """A linear method without a candidate matrix. Subclass it, and give `name` and `find_directions`."""

    @abstractmethod
    def find_directions(self, data: Data, count: int, seed: int) -> Array:
        """`count` directions (p, count) in X's units, most informative first; fewer if there are no more."""

    def fit(self, data: Data, seed: int) -> DirectionFit:
        fit = self.refit(data, seed)
        if fit.n_directions != self.n_directions:
            raise ValueError(
                f"n_directions={self.n_directions} is too many: {self.name} found {fit.n_directions}."
            )
        return fit

    def refit(self, data: Data, seed: int) -> DirectionFit:
        assert isinstance(self.n_directions, int)
        mean, scales = compute_column_moments(data)
        count, directions = min(self.n_directions, len(mean)), np.empty((len(mean), 0))
        if count:
            directions = np.asarray(self.find_directions(data, count, seed), dtype=np.float64)
        if directions.ndim != 2 or len(directions) != len(mean) or not np.isfinite(directions).all():
            raise ValueError(f"{self.name}'s directions must be finite, with shape ({len(mean)}, {count}).")
        directions = (directions * (scales > 0)[:, None])[:, :count]
        directions = normalize_directions(directions[:, directions.any(axis=0)])
        return DirectionFit(
            spec=replace(self, n_directions=directions.shape[1]),
            schema=data.schema,
            sample=data.keepsake,
            n_directions=directions.shape[1],
            mean=mean,
            directions=directions,
            scales=scales,
        )

    def path(self, data: Data, settings: Sequence[Setting], seed: int) -> Iterator[DirectionFit]:
        return (replace(self, **setting).refit(data, seed) for setting in settings)
