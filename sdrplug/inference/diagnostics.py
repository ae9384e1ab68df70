"""Checks of the conditions on X that inverse regression relies on.

With U the fit's scores, the linearity condition says that E[X | U] is linear in U, and the constant variance
condition that Var(X | U) does not depend on U. Skewed columns and rows of high leverage are the usual causes
of a failure. A check fails if its test rejects and its effect is also large: every real table rejects an
exact null hypothesis, given enough rows.
"""

from dataclasses import dataclass

import numpy as np

from sdrplug import registry
from sdrplug.capabilities import Assumptions
from sdrplug.data.dataset import Data
from sdrplug.data.splitter import draw_rows
from sdrplug.fit import Fit
from sdrplug.method import Method
from sdrplug.reduction.linear_fit import LinearFit
from sdrplug.runtime.arrays import Array, compute_principal_scores
from sdrplug.runtime.threads import serial_blas
from sdrplug.table import Report, Table, TableResult

LEVEL = 0.01  # of each check, over all predictors: the four then flag under 4% of normal samples
MAX_ROWS, MAX_COLUMNS = 5000, 400  # enough to find any effect above the limits
MAX_SCORES = 3  # the leading scores, whose squares, cubes and products are the alternatives
SCORE_CLIP = 2.5  # standard deviations; keeps a few rows from deciding the alternatives
MIN_ROWS_PER_COEFFICIENT = 3
ROWS_PER_COMPONENT = 5  # leverage is measured in at most n / 5 principal components
RANK_TOLERANCE = 1e-10  # a relative variance below this is rounding
# The measure of each check's effect, and its limit.
EFFECT_LIMITS = {
    "linearity": ("partial R²", 0.1),  # of the nonlinear terms in one predictor's regression on U
    "constant variance": ("variation of the spread", 0.3),  # its coefficient of variation over U
    "skewness": ("skewness", 1.0),  # the conventional limit of "highly skewed"
    "leverage": ("hat value", 0.2),  # Huber's (1981) limit of a safe design
}


@dataclass(frozen=True, eq=False, repr=False)
class AssumptionReport(TableResult):
    """The result of `check_assumptions`.

    table: for each check, the predictor or row that is `worst`, its `effect` and `limit`, the `p_value`
        adjusted for the number of predictors or rows, and whether it `failed`.
    advice: a sentence if an assumption of the method failed, and otherwise empty.
    points: for each check, the (x, y) values that `plot.assumptions` draws.
    """

    table: Table
    advice: str
    points: dict[str, tuple[Array, Array]]

    @property
    def failed(self) -> list[str]:
        """The names of the checks that failed."""
        return [row["assumption"] for row in self.table if row["failed"]]

    def summary(self) -> Report:
        verdict = f"Failed: {', '.join(self.failed)}." if self.failed else "No check clearly fails."
        return Report(verdict, self.table, self.advice)


@dataclass(frozen=True, eq=False)
class _Check:
    """Effects and p-values for each candidate (a predictor or a row), with the candidates' names."""

    names: list[str]
    effects: Array
    p_values: Array

    def find_worst(self) -> int:
        """The largest effect among the significant ones, or among all if none is."""
        significant = self.p_values * len(self.names) < LEVEL
        return int(np.lexsort((np.abs(self.effects), significant))[-1])

    def build_row(self, assumption: str) -> dict[str, object]:
        measure, limit = EFFECT_LIMITS[assumption]
        worst, effect, p_value, failed = None, None, None, False
        if self.names:
            index = self.find_worst()
            worst, effect = self.names[index], float(self.effects[index])
            p_value = min(1.0, float(self.p_values[index]) * len(self.names))
            failed = p_value < LEVEL and abs(effect) > limit
        columns = {"assumption": assumption, "worst": worst, "measure": measure, "effect": effect}
        return columns | {
            "limit": limit,
            "p_value": p_value,
            "failed": failed,
        }


def check_assumptions(fit: LinearFit, data: Data, conditions_only: bool = False) -> AssumptionReport:
    """Check the scores of a linear fit, on a bounded sample of the rows and columns of `data`.

    conditions_only: leave out skewness and leverage, which no method declares as an assumption.
    """
    with serial_blas:
        data = data.expand_counts(MAX_ROWS, 0)
        X, shares = data.X.take(), data.weights / data.weights.sum()
        scores = fit.transform_block(X)
        columns = np.flatnonzero(np.ptp(X, axis=0) > 1e-12 * np.abs(X[0]))
        columns = columns[draw_rows(len(columns), MAX_COLUMNS, 0)]
        Z, names = _standardize_columns(X[:, columns], shares), np.array(fit.feature_names, object)[columns]
        if (strata := fit.encode_strata(X)).shape[1]:
            basis = _compute_residual_basis(np.column_stack([np.ones(len(X)), strata]), shares)
            Z, scores = (values - basis @ ((shares * basis.T) @ values) for values in (Z, scores))
            varying = shares @ Z**2 > RANK_TOLERANCE
            Z, columns, names = _standardize_columns(Z[:, varying], shares), columns[varying], names[varying]
        if not scores.shape[1]:  # a failed assumption may be why no direction was found
            scores = Z @ (Z.T @ (shares * data.targets[:, 0]))[:, None]
        checks, points = _check_conditional_moments(Z, _standardize_columns(scores, shares), names, data)
        if not conditions_only:
            checks["skewness"], points["skewness"] = _check_skewness(Z, X[:, columns], names, data)
            checks["leverage"], points["leverage"] = _check_leverage(Z, data)
    table = Table(check.build_row(assumption) for assumption, check in checks.items())
    return AssumptionReport(table, describe_failures(fit, table), points)


def describe_failures(fit: Fit, table: Table) -> str:
    """One sentence on the method's own assumptions that failed, with methods that do not need them."""
    required = fit.spec.assumptions if isinstance(fit.spec, Assumptions) else ()
    failures = {
        row["assumption"]: row["worst"] for row in table if row["failed"] and row["assumption"] in required
    }
    if not failures:
        return ""
    conditions = " and ".join(f"{assumption} (worst: {worst})" for assumption, worst in failures.items())
    alternatives = [repr(name) for name in registry.methods() if _assumes_nothing(name, fit)]
    advice = (
        f" Transform X, or use a method that does not: {', '.join(alternatives)}." if alternatives else ""
    )
    return f"{fit.method!r} assumes {conditions}, which X clearly violates: see check_assumptions.{advice}"


def _assumes_nothing(name: str, fit: Fit) -> bool:
    """Whether a registered method declares that it has no assumptions, and takes the fit's response."""
    method_type = registry.lookup(name, Method)
    limit, count = method_type.most_targets, fit.schema.n_targets
    if fit.classes is not None:
        limit, count = method_type.most_classes, len(fit.classes)
    return getattr(method_type, "assumptions", None) == () and (limit is None or count <= limit)


def _standardize_columns(values: Array, shares: Array) -> Array:
    centered = values - shares @ values
    centered /= np.sqrt(np.einsum("i,ij,ij->j", shares, centered, centered)) + 1e-300
    return centered


def _compute_residual_basis(values: Array, shares: Array, basis: Array | None = None) -> Array:
    """An orthonormal basis, under the weights, of the part of `values` that is orthogonal to `basis`."""
    if basis is not None:
        values = values - basis @ ((shares * basis.T) @ values)
    return compute_principal_scores(values, shares, RANK_TOLERANCE, RANK_TOLERANCE)


def _check_conditional_moments(
    Z: Array, scores: Array, names: Array, data: Data
) -> tuple[dict[str, _Check], dict[str, tuple[Array, Array]]]:
    """Regress each predictor's residual on nonlinear terms in the scores, and then its absolute value."""
    shares, constant = data.weights / data.weights.sum(), np.ones((len(Z), 1))
    clipped = np.clip(scores[:, :MAX_SCORES], -SCORE_CLIP, SCORE_CLIP)
    first, second = np.triu_indices(clipped.shape[1])
    products = clipped[:, first] * clipped[:, second]
    linear = _compute_residual_basis(np.hstack([constant, scores]), shares)
    nonlinear = _compute_residual_basis(np.hstack([products, clipped**2 * clipped]), shares, linear)
    residuals = Z - linear @ ((shares * linear.T) @ Z)
    has_rows = len(Z) >= MIN_ROWS_PER_COEFFICIENT * (linear.shape[1] + nonlinear.shape[1])
    testable = (shares @ residuals**2 > RANK_TOLERANCE) & has_rows
    residuals, labels = _standardize_columns(residuals[:, testable], shares), list(names[testable])
    slopes = (shares * nonlinear.T) @ residuals
    deviations = np.abs(residuals - nonlinear @ slopes)
    spreads = deviations / (shares @ deviations + RANK_TOLERANCE)
    spreads -= shares @ spreads
    quadratic = _compute_residual_basis(np.hstack([clipped, products]), shares, constant)
    variation = np.linalg.norm((shares * quadratic.T) @ spreads, axis=0)
    checks = {
        "linearity": _Check(
            labels, (slopes**2).sum(axis=0), _compute_score_tests(residuals, nonlinear, data)
        ),
        "constant variance": _Check(labels, variation, _compute_score_tests(spreads, quadratic, data)),
    }
    drawn = zip(checks.items(), (residuals, deviations), strict=True)
    return checks, {
        assumption: _pair_with_score(values[:, check.find_worst()], scores[:, :MAX_SCORES], shares)
        for (assumption, check), values in drawn
        if labels
    }


def _pair_with_score(values: Array, scores: Array, shares: Array) -> tuple[Array, Array]:
    """The score whose cubic explains `values` best, and the values. Sums and differences show products."""
    first, second = (scores[:, index] for index in np.triu_indices(scores.shape[1], 1))
    candidates = _standardize_columns(np.hstack([scores, first + second, first - second]), shares).T
    bases = (
        _compute_residual_basis(np.vander(x, 4), shares) for x in np.clip(candidates, -SCORE_CLIP, SCORE_CLIP)
    )
    return candidates[np.argmax([np.linalg.norm((shares * values) @ basis) for basis in bases])], values


def _compute_score_tests(residuals: Array, terms: Array, data: Data) -> Array:
    """For each column, the p-value of no correlation with `terms`, robust to unequal variance and groups."""
    from scipy.special import chdtrc

    weighted, count = data.weights[:, None] * terms, terms.shape[1]
    if not count or not residuals.shape[1]:
        return np.ones(residuals.shape[1])
    if data.groups is None:
        products = (weighted[:, :, None] * weighted[:, None, :]).reshape(len(terms), -1)
        covariances = (np.square(residuals).T @ products).reshape(-1, count, count)
    else:
        order = np.argsort(data.groups, kind="stable")
        starts = np.unique(data.groups[order], return_index=True)[1]
        sums = (np.add.reduceat((column[:, None] * weighted)[order], starts) for column in residuals.T)
        covariances = np.array([each.T @ each for each in sums])
    totals, inverses = residuals.T @ weighted, np.linalg.pinv(covariances, RANK_TOLERANCE, hermitian=True)
    return chdtrc(count, np.maximum(np.einsum("ji,jik,jk->j", totals, inverses, totals), 0))


def _check_skewness(Z: Array, X: Array, names: Array, data: Data) -> tuple[_Check, tuple[Array, Array]]:
    """D'Agostino's (1970) test, for the columns of over two values: no transformation helps the others."""
    from scipy.special import ndtr, ndtri

    unit_weights = data.weights if data.groups is None else np.bincount(data.groups, data.weights)
    n = max(unit_weights.sum() ** 2 / np.square(unit_weights).sum(), 8.0)  # the approximation needs n >= 8
    numeric = ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)
    Z = Z[:, numeric]
    skewness = data.weights @ (Z * Z * Z) / data.weights.sum()
    kurtosis = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    shape = np.sqrt(2 * (kurtosis - 1)) - 1
    scaled = skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)) * (shape - 1) / 2)
    check = _Check(
        list(names[numeric]), skewness, 2 * ndtr(-np.abs(np.arcsinh(scaled)) / np.sqrt(np.log(shape) / 2))
    )
    values = np.sort(Z[:, check.find_worst()]) if numeric.any() else np.empty(0)
    return check, (ndtri((np.arange(len(values)) + 0.5) / max(len(values), 1)), values)


def _check_leverage(Z: Array, data: Data) -> tuple[_Check, tuple[Array, Array]]:
    """The hat values in the leading principal components, against their beta distribution for normal X."""
    from scipy.special import betainc

    n, centered = len(Z), Z - Z.mean(axis=0)
    variances, vectors = np.linalg.eigh(centered.T @ centered)
    rank = min(int(np.sum(variances > RANK_TOLERANCE * variances[-1])), max(n // ROWS_PER_COMPONENT, 1))
    distances: Array = np.square(centered @ (vectors[:, -rank:] / np.sqrt(variances[-rank:]))).sum(axis=1)
    p_values = betainc(max(n - rank - 1, 1) / 2, rank / 2, np.maximum(1 - distances * n / (n - 1), 0))
    hat_values, rows = distances + 1 / n, data.row_index
    return _Check([f"row {row}" for row in rows], hat_values, p_values), (rows, hat_values)
