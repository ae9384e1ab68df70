"""The optional abilities of a method. A method declares one by defining its members; nothing is inherited."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, runtime_checkable

from sdrplug.data.dataset import Data
from sdrplug.data.schema import Schema
from sdrplug.fit import Fit
from sdrplug.method import Method, Setting


@runtime_checkable
class RankTests(Protocol):
    """Tests of the structural dimension with a known null distribution. `sequential` needs them."""

    def rank_tests(self, spectrum: Any) -> Iterator[dict[str, float]]:
        """For k = 0, 1, ...: the `statistic`, `df` and `p_value` of d = k against d > k, for a Spectrum."""


@runtime_checkable
class SignalTest(Protocol):
    """A test of d = 0 that is cheaper than permutation. `bic` uses it."""

    def signal_p_value(self, sample: Any) -> float:
        """The p-value for d = 0, from a `Sample`."""


@runtime_checkable
class CoordinateTests(Protocol):
    """Tests of single predictors. `fit.coordinate_tests` needs them."""

    def coordinate_tests(self, data: Data) -> Iterator[dict[str, float]]:
        """For each predictor, the `statistic` and `p_value` of the hypothesis that it can be dropped."""


@runtime_checkable
class Likelihood(Protocol):
    """A likelihood. `bic` needs it, or a candidate matrix."""

    def bic_table(self, data: Data, seed: int) -> list[tuple[Setting, float]]:
        """Each candidate, with its BIC: lower is better."""


@runtime_checkable
class Assumptions(Protocol):
    """Conditions on X that the method needs. `summary` reports those that clearly fail."""

    @property
    def assumptions(self) -> tuple[str, ...]:
        """Any of "linearity" and "constant variance"; empty if the method needs neither."""


@runtime_checkable
class EnsembleMember(Protocol):
    """Membership of the ensembles that mix families."""

    def list_ensemble_candidates(self, data: Data, seed: int) -> list[Method[Any]]:
        """Methods with every size fixed that are worth stacking on this data; none if it does not suit."""


@runtime_checkable
class FixedTerms(Protocol):
    """A method whose options name terms of X, which `select_features` must keep."""

    def find_fixed_terms(self, schema: Schema) -> tuple[Method[Any], list[int]]:
        """The method with those options given by name, and the terms' indexes in `schema.terms`."""


@runtime_checkable
class DensityCandidates(Protocol):
    """Fits that serve the posterior alone. `stack` and `density` use them."""

    def fit_density_candidates(
        self, data: Data, evaluate: Callable[[Any], float], thorough: bool, seed: int
    ) -> list[Any]:
        """Fits that may improve the posterior. `evaluate` gives a fit's gain in held-out log density."""


@runtime_checkable
class MarginalLikelihood(Protocol):
    """An evidence for each structural dimension. `evidence` needs it."""

    def compute_evidence(
        self, data: Data, dimensions: list[int], seed: int
    ) -> Iterator[tuple[float, Callable[[], Fit]]]:
        """Yield the log evidence for each d, in increasing order, and the function that returns its fit."""
