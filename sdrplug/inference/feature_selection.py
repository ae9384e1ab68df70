"""Stepwise elimination of terms for any linear method, with screening where there are too many columns."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sdrplug.api import fit_data, make_method
from sdrplug.capabilities import FixedTerms
from sdrplug.data.dataset import Data
from sdrplug.data.validation import read_data
from sdrplug.inference.term_tests import TermTester
from sdrplug.method import Method
from sdrplug.options import check_integer, check_number
from sdrplug.reduction.linear_fit import LinearFit
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.progress import set_progress_mode
from sdrplug.runtime.threads import serial_blas
from sdrplug.selector import Selector
from sdrplug.table import Report, Table, TableResult

MIN_ROWS_PER_COLUMN = 8  # with fewer, a fit to all columns is too noisy to start from, and they are screened
MAX_SCREENING_ROUNDS = 6
MIN_TESTED_ROWS, MAX_TESTED_FLOATS = 5000, 2**23  # the terms are tested on a sample of the rows this large
MAX_SUMMARY_ROWS = 40


@dataclass(frozen=True, repr=False)
class FeatureSelection(TableResult):
    """selected: the names of the terms that were kept, in X's order. indexes: their positions in X.

    fit: the fit to those terms alone; if there are none, a fit to all of X with no directions.
    table: the last test of each term that was tested: those that were kept, then the others, last out first.
    """

    selected: list[str]
    indexes: list[int]
    fit: LinearFit
    table: Table

    def summary(self) -> Report:
        """The selected terms, and the tests."""
        heading = (
            f"{self.fit.method} selected {len(self.selected)} terms: {', '.join(self.selected) or 'none'}"
        )
        hidden_count = len(self.table) - MAX_SUMMARY_ROWS
        note = f"{hidden_count} more rows are in table." if hidden_count > 0 else ""
        return Report(heading, Table(self.table[:MAX_SUMMARY_ROWS]), note)


def select_features(
    method: str | Method[Any],
    X: Any,
    y: Any,
    *,
    level: float = 0.05,
    select: str | Selector | None = None,
    sample_weight: Any = None,
    weight_type: str = "sampling",
    groups: Any = None,
    cv: Any = None,
    missing: str = "raise",
    bounds: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    response: str | None = None,
    **options: Any,
) -> FeatureSelection:
    """Select the terms of X that y depends on, by backward elimination. A factor is one term.

    level: the probability of keeping any term that y does not depend on. Each test uses level / terms.
    The other arguments are those of `run`.
    """
    chosen = make_method(method, options)
    check_number("level", level, 0, 1, "()")
    check_integer("random_state", random_state, 0, 2**63 - 1)
    arguments = {"groups": groups, "cv": cv, "weight_type": weight_type, "missing": missing, "bounds": bounds}
    with set_progress_mode(progress), serial_blas:
        data = read_data(X, y, sample_weight, response, **arguments)
        chosen.check_response(data)
        return _Search(chosen, data, select, level, int(random_state)).run()


class _Search:
    """The state of one selection. Terms are given by their indexes in `schema.terms`."""

    def __init__(
        self, method: Method[Any], data: Data, select: str | Selector | None, level: float, seed: int
    ) -> None:
        self.data = replace(data, schema=replace(data.schema, names=tuple(data.schema.predictor_names)))
        self.terms, self.select, self.seed = self.data.schema.terms, select, seed
        self.method = method
        self.fixed: list[int] = []
        if isinstance(method, FixedTerms):
            self.method, self.fixed = method.find_fixed_terms(self.data.schema)
        size = max(MIN_TESTED_ROWS, MAX_TESTED_FLOATS // data.X.shape[1])
        self.rows = self.data.expand_counts(size, seed) if data.weighted else self.data.subsample(size, seed)
        self.tester, self.threshold = TermTester(self.rows), level / len(self.terms)
        self.tests: dict[int, dict[str, float]] = {}
        self.fits: dict[tuple[int, ...], LinearFit] = {}

    def run(self) -> FeatureSelection:
        if self.rows.has_distinct_rows(MIN_ROWS_PER_COLUMN * self.rows.X.shape[1]):
            active = self._eliminate_terms(list(range(len(self.terms))))
        else:
            active = self.fixed
            seen: list[list[int]] = []
            while active not in seen and len(seen) < MAX_SCREENING_ROUNDS:
                seen.append(active)
                active = self._eliminate_terms(self._screen_terms(active))
        order = [*active, *(term for term in reversed(self.tests) if term not in active)]
        table = Table(
            {"predictor": self.terms[term][0], "selected": term in active, **self.tests.get(term, {})}
            for term in order
        )
        return FeatureSelection(
            [self.terms[term][0] for term in active], active, self._fit_terms(active), table
        )

    def _screen_terms(self, active: list[int]) -> list[int]:
        """`active`, and the most promising other terms: about n / (4 log n) columns (Fan and Lv 2008)."""
        strengths = self.tester.screen_columns(self._list_columns(active), self._compute_scores(active))
        row_count = min(self.rows.n, self.rows.schema.group_count or np.inf)
        budget = max(2.0, row_count / (4 * np.log(max(row_count, 2))))
        added: list[int] = []
        term_strengths = np.maximum.reduceat(strengths, [columns[0] for _, columns in self.terms])
        for term in np.argsort(-term_strengths, kind="stable").tolist():
            if term not in active and (
                budget > 0 or len(active) + len(added) < self._count_required_columns()
            ):
                added.append(term)
                budget -= len(self.terms[term][1])
        return sorted(active + added)

    def _eliminate_terms(self, active: list[int]) -> list[int]:
        """Alternate fitting and elimination, until a fit keeps all its terms."""
        while (remaining := self._remove_weakest_terms(active)) != active:
            active = remaining
        return active

    def _remove_weakest_terms(self, terms: list[int]) -> list[int]:
        """Remove the term of largest p-value, while that is above the threshold.

        The scores are projected on the remaining terms, and not refitted. A removal seldom raises other
        p-values much, so only the term that is next to go is tested again.
        """
        columns, active, scores = self._list_columns(terms), list(terms), self._compute_scores(terms)
        gram, positions = self.tester.compute_gram(columns), {column: k for k, column in enumerate(columns)}
        p_values = {term: np.inf for term in terms if term not in self.fixed}
        reduced_scores: dict[int, Array] = {}  # of the terms that were tested since the last removal
        while p_values:
            term = max(p_values, key=p_values.__getitem__)
            others = [positions[column] for column in self._list_columns([t for t in active if t != term])]
            if term not in reduced_scores:
                tested = [positions[column] for column in self.terms[term][1]]
                self.tests.pop(term, None)  # keeps the tests in the order of removal
                self.tests[term], reduced_scores[term] = self.tester.test_term(
                    columns, gram, tested, others, scores
                )
                p_values[term] = self.tests[term]["p_value"]
            elif p_values[term] > self.threshold and len(others) >= self._count_required_columns():
                scores, reduced_scores = reduced_scores[term], {}
                self.tests[term] = self.tests.pop(term)
                active.remove(term)
                del p_values[term]
            else:
                break
        return active

    def _compute_scores(self, terms: list[int]) -> Array:
        """The standardized scores of the fit to `terms` on the tested rows, and the fixed terms' columns."""
        fixed_columns = self.tester.X[:, self._list_columns(self.fixed)]
        if terms == self.fixed:
            return fixed_columns
        fit = self._fit_terms(terms)
        scores = self.tester.X[:, self._list_columns(terms)] @ (fit.scales[:, None] * fit.directions)
        return np.hstack([scores / (scores.std(axis=0) + 1e-300), fixed_columns])

    def _fit_terms(self, terms: list[int]) -> LinearFit:
        if tuple(terms) not in self.fits:
            method, data, select = self.method, self.data, self.select
            if terms == self.fixed:
                method, select = make_method(method, {"n_directions": 0}), None
            else:
                columns = self._list_columns(terms)
                rows = data.X.mapped(partial(np.take, indices=columns, axis=1), len(columns)).cached()
                data = replace(data, X=rows, schema=data.schema.select_terms(terms))
            fit = fit_data(method, data, select, self.seed)
            if not isinstance(fit, LinearFit):
                raise TypeError(
                    f"select_features needs a linear method, with directions, not {method.name!r}."
                )
            self.fits[tuple(terms)] = fit
        return self.fits[tuple(terms)]

    def _list_columns(self, terms: list[int]) -> list[int]:
        return [column for term in terms for column in self.terms[term][1]]

    def _count_required_columns(self) -> int:
        """The columns that the caller's `n_directions` needs."""
        required = getattr(self.method, "n_directions", None) or 0
        return int(np.max(required)) + len(self._list_columns(self.fixed))
