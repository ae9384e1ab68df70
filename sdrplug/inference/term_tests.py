"""Score tests of whether y depends on a term, given the other terms and a fit's scores.

For u the term's residuals on the other columns, and e the residuals of y's ranks on a polynomial in the
scores s without u, they test four kinds of moment: trend E[u e], interaction E[u e s], curvature E[|u| e]
and spread E[u |e|]. No refit is needed, so they serve any linear method.
"""

from collections.abc import Sequence

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.scales import compute_column_moments, compute_reciprocals
from sdrplug.runtime.arrays import Array, compute_principal_scores
from sdrplug.spectral.confirmation import build_polynomial_terms
from sdrplug.spectral.score_test import compute_chi_square_tail
from sdrplug.spectral.slicing import compute_centered_ranks

RIDGE = 1e-10  # on correlation matrices, so that collinear columns can be solved for
MIN_RESIDUAL_VARIANCE = 1e-8  # of a standardized column; with less it is a combination of the others
MAX_CURVED_SCORES = 3  # later scores enter linearly, which bounds the degrees of freedom
MAX_TARGET_COUNT = 8  # more targets or classes are reduced to their leading components
MAX_PAIRED_COLUMNS = 200  # the screen tries the products of every column with this many
SCREEN_BLOCK_COLUMNS = 2048


class TermTester:
    """Standardized rows in memory. Columns are given by their indexes in X."""

    def __init__(self, data: Data) -> None:
        mean, scales = compute_column_moments(data)
        # Arrays are tall and narrow, and are read by column.
        self.X = np.asfortranarray((data.X.take() - mean) * compute_reciprocals(scales))
        self.shares = data.weights / data.n
        self.units = None if data.groups is None else data.unit_codes
        self.numeric, self.row_count = not data.categorical, data.n
        targets = compute_centered_ranks(data) if self.numeric else data.targets - data.target_mean
        self.targets = self._compute_basis(targets)[:, -MAX_TARGET_COUNT:]
        self.target_covariances = self.X.T @ (self.shares[:, None] * self.targets)

    def compute_gram(self, columns: Sequence[int]) -> Array:
        """The correlation matrix of some columns."""
        part = self.X[:, columns]
        return (self.shares * part.T) @ part

    def test_term(
        self, columns: list[int], gram: Array, tested: list[int], others: list[int], scores: Array
    ) -> tuple[dict[str, float], Array]:
        """The test of `columns[tested]` given `columns[others]`, and the scores without that term."""
        tested_columns, other_columns = ([columns[k] for k in part] for part in (tested, others))
        right_sides = np.hstack([gram[np.ix_(others, tested)], self.target_covariances[other_columns]])
        matrix = gram[np.ix_(others, others)] + RIDGE * np.eye(len(others))
        coefficients = np.zeros((right_sides.shape[1], self.X.shape[1]))
        coefficients[:, other_columns] = np.linalg.solve(matrix, right_sides).T
        fitted = (coefficients @ self.X.T).T
        U = self._compute_basis(self.X[:, tested_columns] - fitted[:, : len(tested)])
        if not U.shape[1]:
            return {"statistic": 0.0, "df": 0, "p_value": 1.0}, scores
        scores = scores - U @ ((self.shares * U.T) @ scores)
        errors, later_errors = self._compute_errors(scores, fitted[:, len(tested) :])
        pairs = [(U, np.hstack([errors, later_errors]))]
        if len(np.unique(self.X[:64, tested_columns[0]])) > 2:  # an indicator has no curvature
            pairs.append((np.abs(U) - self.shares @ np.abs(U), errors))
        products = [(u, e) for first, second in pairs for u in first.T for e in second.T]
        left, right = (np.array(factors).T for factors in zip(*products, strict=True))
        return self._test_products(left, right), scores

    def screen_columns(self, columns: list[int], scores: Array) -> Array:
        """For each column of X, a chi-square statistic of its effect beyond `columns`. Larger is stronger."""
        design = self._compute_basis(self.X[:, columns])
        errors, later_errors = self._compute_errors(scores, design)
        right, column_count = np.hstack([errors, later_errors]), self.X.shape[1]
        U = self.X - design @ ((self.shares * design.T) @ self.X)
        U[:, self.shares @ U**2 < MIN_RESIDUAL_VARIANCE] = 0.0
        curvatures = np.abs(U) - self.shares @ np.abs(U)
        marginal = (self._compute_squared_z(U, right) + self._compute_squared_z(curvatures, right)).sum(
            axis=1
        )
        # Two columns that act only through their product show little alone.
        marginal[columns] = np.inf
        partners = np.argsort(-marginal, kind="stable")[:MAX_PAIRED_COLUMNS]
        products, paired = self.X[:, partners] * errors[:, -1:], np.zeros(column_count)
        for block in np.array_split(np.arange(column_count), 1 + column_count // SCREEN_BLOCK_COLUMNS):
            squares = self._compute_squared_z(U[:, block], products)
            paired[block] = np.maximum(paired[block], squares.max(axis=1))
            paired[partners] = np.maximum(paired[partners], squares.max(axis=0))
        return np.maximum(marginal - 2 * right.shape[1], paired - 2 * np.log(len(partners)))

    def _compute_errors(self, scores: Array, linear: Array) -> tuple[Array, Array]:
        """The targets' residuals e; and their products with the scores, and the residuals of |e|."""
        scores = self._compute_basis(scores)[:, ::-1]
        curved = scores[:, :MAX_CURVED_SCORES]
        design = np.hstack([build_polynomial_terms(scores, curved.shape[1]), linear])
        weighted = self.shares * design.T
        gram = weighted @ design + RIDGE * np.eye(design.shape[1])
        errors = self.targets - design @ np.linalg.solve(gram, weighted @ self.targets)
        later = [errors * np.tanh(score)[:, None] for score in curved.T]
        if self.numeric:
            later.append(np.abs(errors) - design @ np.linalg.solve(gram, weighted @ np.abs(errors)))
        return errors, np.hstack([errors[:, :0], *later])

    def _test_products(self, left: Array, right: Array) -> dict[str, float]:
        """Hotelling's test that left * right has mean 0, with the larger of two estimates of its covariance.

        One is from the independent units' sums; the other takes left and right to be independent.
        """
        sums = self.shares[:, None] * left * right
        if self.units is not None:
            sums = np.column_stack([np.bincount(self.units, column) for column in sums.T])
        total = sums.sum(axis=0)
        model = ((self.shares * left.T) @ left) * ((self.shares * right.T) @ right) / self.row_count
        ridge = RIDGE * np.eye(len(total)) / self.row_count
        statistic = min(float(total @ np.linalg.solve(C + ridge, total)) for C in (sums.T @ sums, model))
        return {
            "statistic": statistic,
            "df": len(total),
            "p_value": compute_chi_square_tail(statistic, len(total)),
        }

    def _compute_squared_z(self, left: Array, right: Array) -> Array:
        weighted = self.shares[:, None] * right
        return (left.T @ weighted) ** 2 / ((left**2).T @ weighted**2 + 1e-300)

    def _compute_basis(self, columns: Array) -> Array:
        """The principal components of centered columns, with variance 1, by increasing variance."""
        return compute_principal_scores(columns, self.shares, MIN_RESIDUAL_VARIANCE)
