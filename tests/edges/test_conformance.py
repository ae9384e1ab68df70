"""The checks for plugin authors pass what is right, and catch what is wrong."""

import itertools
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest

import sdrplug
from sdrplug.fit import Selection
from sdrplug.spectral.fits import CandidateFit
from sdrplug.testing import ConformanceError, check_method, check_selector

CALLS = itertools.count()


@pytest.mark.parametrize("name", sdrplug.methods())
def test_built_in_methods_conform(name):
    assert check_method(name) is None


@pytest.mark.parametrize("name", sdrplug.selectors())
def test_built_in_selectors_conform(name):
    assert check_selector(name) is None


@dataclass(frozen=True, kw_only=True)
class LeastSquares(sdrplug.CandidateMethod):
    name = "ols"

    def slopes(self, sample):
        return (sample.weights * sample.Z.T) @ sample.y

    def candidate(self, sample):
        slopes = self.slopes(sample)
        return slopes @ slopes.T


@pytest.mark.parametrize("method", [LeastSquares, LeastSquares(shrinkage=0.1)])
def test_a_class_or_an_instance_is_checked_without_staying_registered(method):
    check_method(method)
    assert "ols" not in sdrplug.methods()


class Unweighted(LeastSquares):
    def slopes(self, sample):
        return sample.Z.T @ (sample.y - sample.y.mean(axis=0)) / len(sample.y)


class Unseeded(LeastSquares):
    def slopes(self, sample):
        return super().slopes(sample) + 1e-6 * next(CALLS)


class Lopsided(LeastSquares):
    def candidate(self, sample):
        return np.tril(super().candidate(sample))


class Blind(LeastSquares):
    def slopes(self, sample):
        return np.eye(sample.rank)[:, -1:]


class WrongShape(LeastSquares):
    def candidate(self, sample):
        return self.slopes(sample)


class OneColumn(LeastSquares):
    def slopes(self, sample):
        return (sample.weights * sample.y.reshape(len(sample.y)) @ sample.Z)[:, None]


class FullRank(LeastSquares):
    def candidate(self, sample):
        return super().candidate(sample) + 0 * np.eye(sample.data.X.shape[1])


class ShortPath(LeastSquares):
    def path(self, data, settings, seed):
        return super().path(data, settings[:1], seed)


class Boastful(LeastSquares):
    has_posterior = True


class Unsavable(LeastSquares):
    def fit(self, data, seed):
        return replace(super().fit(data, seed), redundant=frozenset())


class NoRefit(LeastSquares):
    def refit(self, data, seed):
        raise ValueError("no")


class BlockFit(CandidateFit):
    def transform_block(self, block):
        return (block - block.mean(axis=0)) @ self.directions


class BlockCentred(LeastSquares):
    def assemble(self, spectrum, coefficients, **fields):
        return BlockFit(**self.linear_fields(spectrum, coefficients), **fields)


class Undecorated(LeastSquares):
    power: float = 1.0


class Clashing(LeastSquares):
    name = "sir"


class Nameless(sdrplug.CandidateMethod):
    candidate = LeastSquares.candidate


class Abstract(sdrplug.CandidateMethod):
    name = "abstract"


@dataclass(frozen=True, kw_only=True)
class GhostSize(LeastSquares):
    sizes: ClassVar = {"n_directions": 0, "n_ghosts": 1}


@dataclass(frozen=True, kw_only=True)
class Reserved(LeastSquares):
    random_state: int = 0


@dataclass(frozen=True, kw_only=True)
class Demanding(LeastSquares):
    power: float


@pytest.mark.parametrize(
    ("method", "advice"),
    [
        (Unweighted, "weights: Weight every sum"),
        (Unseeded, "seeding: Two fits differ"),
        (Lopsided, "symmetry: Return a symmetric"),
        (Blind, "signal: .*does it use y"),
        (WrongShape, r"results.*with shape \(5, 5\)"),
        (OneColumn, "responses: ValueError.*\n.*most_targets"),
        (FullRank, "columns: ValueError.*\n.*Constant and repeated"),
        (ShortPath, "path: `path` yielded 1 fits for 3"),
        (Boastful, "Set has_posterior"),
        (Unsavable, "saving: TypeError: Cannot save a frozenset"),
        (NoRefit, "intervals: .*\n.*`refit`"),
        (BlockCentred, "transform_block must treat each row alone"),
        (Undecorated, "until it has @dataclass"),
        (Clashing, "'sir' belongs to"),
        (Nameless, "needs a class attribute"),
        (Abstract, "must define candidate"),
        (GhostSize, "'n_ghosts' is in `sizes`"),
        (Reserved, "Rename the option 'random_state'"),
        (Demanding, "Give the option 'power' a default"),
        (dict, "must subclass sdrplug.Method"),
    ],
)
def test_a_broken_method_fails_with_advice(method, advice):
    with pytest.raises(ConformanceError, match=advice):
        check_method(method)
    assert "ols" not in sdrplug.methods()


def test_a_check_can_be_skipped_by_name():
    check_method(Unweighted, skip=["weights"])
    with pytest.raises(ValueError, match="Did you mean 'weights'"):
        check_method(Unweighted, skip=["weight"])


class First(sdrplug.Selector):
    name = "first"

    def choose(self, method, data):
        return method.settings(data)[0]

    def select(self, method, data, seed):
        chosen = self.choose(method, data)
        return self.conclude(replace(method, **chosen).fit(data, seed), chosen, [chosen])


def test_a_selector_that_is_not_registered_conforms():
    assert check_selector(First, methods=["sir", LeastSquares()]) is None


class Stubborn(First):
    def choose(self, method, data):
        return {"n_directions": 1}


class Unpinning(First):
    def choose(self, method, data):
        return super().choose(method, data) if method.open_sizes else {"n_directions": 1}


class Silent(First):
    def conclude(self, fit, chosen, table):
        return fit


class Lying(First):
    def conclude(self, fit, chosen, table):
        return super().conclude(fit, {"n_directions": 3}, table)


class NoEvidence(First):
    def conclude(self, fit, chosen, table):
        return replace(fit, selection=Selection(self.name, chosen))


class Restless(First):
    def conclude(self, fit, chosen, table):
        return super().conclude(fit, chosen, [{"score": next(CALLS)}])


class Presuming(First):
    def choose(self, method, data):
        return method.bic_table(data, 0)[0][0]


class Refusing(First):
    def choose(self, method, data):
        raise self.refusal(method, "the moon")


@pytest.mark.parametrize(
    ("selector", "advice"),
    [
        (Stubborn, "among the user's candidates"),
        (Unpinning, "Leave a pinned size"),
        (Silent, "with self.conclude"),
        (Lying, "the fit that has the chosen"),
        (NoEvidence, "list of dicts"),
        (Restless, "Two runs differ"),
        (Presuming, "AttributeError.*\n.*self.refusal"),
        (Refusing, "refused every method"),
    ],
)
def test_a_broken_selector_fails_with_advice(selector, advice):
    with pytest.raises(ConformanceError, match=advice):
        check_selector(selector(), methods=["sir"])
