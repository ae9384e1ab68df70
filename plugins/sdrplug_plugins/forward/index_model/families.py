"""The distributions of y given the smooth functions: Student's t for numbers, and logistic for classes.

A family encodes y as a response (columns, n), and its functions' values are `predictors` (functions, n).
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index, compute_principal_axes
from sdrplug_plugins.forward.index_model.loops import profile_student_loss, select_center_rows
from sdrplug_plugins.forward.index_model.smoothing import Prior

LOCATION_PRIOR = Prior(1.0, 2.0, (0, 16, 50, 90, 120))
SCALE_PRIOR = Prior(1.0, -8.0, (0, 10, 20, 20, 20))  # a constant scale is the common case
LOGIT_PRIOR = Prior(2.0, -1.0, (0, 12, 32, 48, 60))

# Each costs one function or two. Further responses are left to principal components, and classes are merged.
MAX_RESPONSE_COUNT, MAX_CLASS_COUNT = 8, 12
DEGREES = np.array([2.0, 3.0, 5.0, 10.0, 100.0])
DEGREE_PENALTIES = np.array([5.0, 4.2, 3.4, 2.4, 0.0])  # negative log prior: overfitting imitates heavy tails
LOG_NORMALIZERS = np.array(
    [math.lgamma(v / 2) - math.lgamma((v + 1) / 2) + math.log(v * math.pi) / 2 for v in DEGREES]
)
MIN_NOISE_VARIANCE = 1e-6  # of the standardized y; keeps the likelihood of noiseless data finite
LOG_SCALE_RANGE = (-8.0, 22.0)
MAX_RESPONSE = 1e9  # in robust standard deviations; keeps squares finite
MAX_INLIER_RESPONSE = 4.0
INITIAL_LOG_SCALE = -0.7
MAX_LOG_SCALE_STEP, MAX_LOGIT_STEP = 1.5, 4.0  # the largest working residuals
MIN_LOGIT_PRECISION = 1e-12  # stands for 0, in rows that a logit does not apply to
NORMAL_INTERDECILE_RANGE = 2.563


@dataclass(frozen=True)
class StudentFamily:
    """Each component of y is f(u) + exp(g(u)) t_ν. The functions are f_1, g_1, f_2, g_2, ...

    A value that holds a share π of the rows stands for an interval of that probability, with variance about
    π² / 2. That is added to its squared residual, so that the scale cannot collapse onto a tie.
    """

    center: Array  # (L,)
    projection: Array  # (L, components)
    tied_values: Array  # sorted values of y @ projection's first column
    tie_variances: Array

    @property
    def priors(self) -> list[Prior]:
        return [LOCATION_PRIOR, SCALE_PRIOR] * self.projection.shape[1]

    def encode_response(self, y: Array) -> Array:
        """Return each component of y (n, L), followed by its rounding variance."""
        response = np.empty((2 * self.projection.shape[1], len(y)))
        response[::2] = np.clip((y - self.center) @ self.projection, -MAX_RESPONSE, MAX_RESPONSE).T
        keys = _compute_row_keys(y, self.center, self.projection)
        index = np.searchsorted(self.tied_values[:-1], keys)
        response[1::2] = MIN_NOISE_VARIANCE + self.tie_variances[index] * (self.tied_values[index] == keys)
        return response

    def get_targets(self, response: Array) -> Array:
        """Return columns (n, components) that a least-squares fit can use."""
        return np.clip(response[::2].T, -MAX_INLIER_RESPONSE, MAX_INLIER_RESPONSE)

    def initialize_predictors(self, response: Array) -> tuple[Array, Index]:
        """Return predictors under which only outliers have residuals, and each function's index of ν."""
        predictors = np.full(response.shape, INITIAL_LOG_SCALE)
        predictors[::2] = self.get_targets(response).T
        return predictors, np.full(len(predictors), len(DEGREES) // 2)

    def linearize_likelihood(
        self, k: int, response: Array, predictors: Array, shapes: Index, retained: Array
    ) -> tuple[Array, Array]:
        """Return each row's precision and working residual for function k.

        retained: 1 - leverage, the share of the noise variance that each function's residuals retain.
        """
        location, nu = k - k % 2, DEGREES[shapes[k]]
        residuals, squares, precisions = _standardize_residuals(response, predictors, location)
        if k == location:
            return precisions * (nu + 1) / (nu + squares), residuals
        squares /= retained[location]
        scores = (nu + 1) * squares / (nu + squares) - 1
        weights = np.maximum(2 * nu / (nu + 3), scores / MAX_LOG_SCALE_STEP)
        return weights * retained[location], scores / weights

    def update_shape(
        self, k: int, response: Array, predictors: Array, shapes: Index, retained: Array, counts: Array
    ) -> None:
        """After a location k has been fitted, choose its ν and the level of its scale, in place."""
        if k % 2 == 0:
            squares = _standardize_residuals(response, predictors, k)[1] / retained[k]
            losses, factors = profile_student_loss(squares, counts, DEGREES)
            shapes[k] = shapes[k + 1] = (losses + counts.sum() * LOG_NORMALIZERS + DEGREE_PENALTIES).argmin()
            predictors[k + 1] += math.log(factors[shapes[k]]) / 2

    def compute_loss(self, response: Array, predictors: Array, shapes: Index, counts: Array) -> float:
        """Return the negative log likelihood."""
        loss = 0.0
        for k in range(0, len(predictors), 2):
            nu, (_, squares, precisions) = DEGREES[shapes[k]], _standardize_residuals(response, predictors, k)
            rows = ((nu + 1) * np.log1p(squares / nu) - np.log(precisions)) / 2 + LOG_NORMALIZERS[shapes[k]]
            loss += counts @ rows + DEGREE_PENALTIES[shapes[k]]
        return float(loss)

    def compute_curvature_ratio(self, k: int, response: Array, predictors: Array, shapes: Index) -> float:
        """Return the log likelihood's mean curvature in function k, over the mean working precision."""
        nu, squares = DEGREES[shapes[k]], _standardize_residuals(response, predictors, k - k % 2)[1]
        if k % 2:
            return float(np.mean(squares / (nu + squares) ** 2) * (nu + 1) * (nu + 3))
        return float(np.mean((nu - squares) / (nu + squares) ** 2) / np.mean(1 / (nu + squares)))

    def compute_residuals(self, response: Array, predictors: Array) -> list[Array]:
        """Return bounded residuals (components, n) of the location, and of the scale."""
        residuals = (response[::2] - predictors[::2]) * np.exp(-np.clip(predictors[1::2], *LOG_SCALE_RANGE))
        residuals = np.clip(residuals, -MAX_INLIER_RESPONSE, MAX_INLIER_RESPONSE)
        return [residuals, np.log(np.abs(residuals) + 0.1)]


@dataclass(frozen=True)
class LogisticFamily:
    """Continuation ratios: function k is the logit of class k, given that the class is k or later."""

    values: Array  # y's distinct values, sorted
    codes: Index  # the class of each value

    @property
    def priors(self) -> list[Prior]:
        return [LOGIT_PRIOR] * int(self.codes.max())

    def encode_response(self, y: Array) -> Array:
        """Return 1 for class k, -1 for a later class and 0 for an earlier one, (classes - 1, n)."""
        codes = self.codes[np.searchsorted(self.values[:-1], y[:, 0])]
        gaps = codes - np.arange(self.codes.max())[:, None]
        return np.asarray((gaps == 0) * 1.0 - (gaps > 0))

    def get_targets(self, response: Array) -> Array:
        return np.vstack([response > 0, response[-1] < 0]).T * 1.0

    def initialize_predictors(self, response: Array) -> tuple[Array, Index]:
        return np.zeros(response.shape), np.zeros(len(response), np.intp)

    def linearize_likelihood(
        self, k: int, response: Array, predictors: Array, shapes: Index, retained: Array
    ) -> tuple[Array, Array]:
        errors = _compute_error_probabilities(response[k], predictors[k])
        precisions = errors * np.maximum(1 - errors, 1 / MAX_LOGIT_STEP) + MIN_LOGIT_PRECISION
        return precisions, response[k] * errors / precisions

    def update_shape(
        self, k: int, response: Array, predictors: Array, shapes: Index, retained: Array, counts: Array
    ) -> None:
        """The logistic distribution has no shape parameter."""

    def compute_loss(self, response: Array, predictors: Array, shapes: Index, counts: Array) -> float:
        return float((np.abs(response) * np.logaddexp(0, -response * predictors)).sum(axis=0) @ counts)

    def compute_curvature_ratio(self, k: int, response: Array, predictors: Array, shapes: Index) -> float:
        return 1.0

    def compute_residuals(self, response: Array, predictors: Array) -> list[Array]:
        return [response * _compute_error_probabilities(response, predictors)]


Family: TypeAlias = StudentFamily | LogisticFamily


def build_family(data: Data) -> Family:
    """Return the family for whitened rows in memory. A numeric y with two values counts as classes."""
    values, codes = np.unique(data.y[:, 0], return_inverse=True)
    if data.categorical or (len(values) == 2 and data.y.shape[1] == 1):
        return LogisticFamily(values, _order_classes(data, codes))
    return _build_student_family(data)


def _build_student_family(data: Data) -> StudentFamily:
    shares, columns = data.weights / data.n, [np.unique(column) for column in data.y.T]
    low, center, high = np.array([np.quantile(column, [0.1, 0.5, 0.9]) for column in columns]).T
    scales = np.minimum((high - low) / NORMAL_INTERDECILE_RANGE, data.target_scales)
    projection = np.diag(np.divide(1, scales, out=np.ones_like(scales), where=high > low))
    if len(scales) > 1:  # uncorrelated components, so that a shared error is counted once
        inliers = np.clip((data.y - center) @ projection, -MAX_INLIER_RESPONSE, MAX_INLIER_RESPONSE)
        variances, axes = compute_principal_axes(inliers - shares @ inliers, shares, MAX_RESPONSE_COUNT)
        projection = projection @ axes / np.sqrt(variances + MIN_NOISE_VARIANCE)
    keys, codes = np.unique(_compute_row_keys(data.y, center, projection), return_inverse=True)
    tied_shares = np.bincount(codes, shares) * (1 - 1 / np.bincount(codes))
    return StudentFamily(center, projection, keys, tied_shares**2 / 2)


def _compute_row_keys(y: Array, center: Array, projection: Array) -> Array:
    """Return one number for each row of y, which equal rows share whatever block they are in."""
    return np.asarray(((y - center) * projection[:, 0] * np.sqrt(np.arange(1, 1 + len(center)))).sum(axis=1))


def _order_classes(data: Data, codes: Index) -> Index:
    """Return each class's position, with outlying class means first. The closest classes may share one."""
    weights = (codes == np.arange(codes.max() + 1)[:, None]) * data.weights
    means = weights @ data.X.head(len(data)) / weights.sum(axis=1, keepdims=True)
    if len(means) > MAX_CLASS_COUNT:
        return _merge_classes(means, weights.sum(axis=1) / data.n, len(data))
    distances = np.square(means).sum(axis=1).astype(np.float32)
    return np.asarray(np.argsort(-distances, kind="stable").argsort())


def _merge_classes(means: Array, shares: Array, row_count: int) -> Index:
    """Return a cluster for each class, from its whitened mean's significant canonical variates.

    Clusters of the other variates, which are noise, would look like a signal in those directions.
    """
    variances, axes = compute_principal_axes(means - shares @ means, shares, len(means))
    # Under independence, the squared canonical correlations end at the edge of Wachter's law.
    angle = np.arcsin(np.sqrt(np.minimum(np.array(means.shape) / row_count, 1))).sum()
    variates = means @ axes[:, (variances > np.sin(angle) ** 2) & (angle < np.pi / 2)]
    if not variates.size:
        return np.arange(len(means)) % MAX_CLASS_COUNT
    centers = variates[select_center_rows(variates.T.copy(), MAX_CLASS_COUNT)]
    nearest = np.square(variates[:, None] - centers).sum(axis=2).argmin(axis=1)
    return np.asarray(np.unique(nearest, return_inverse=True)[1])


def _standardize_residuals(response: Array, predictors: Array, k: int) -> tuple[Array, Array, Array]:
    """Return the residuals of location k, their squares in units of the scale, and 1 / scale²."""
    residuals = response[k] - predictors[k]
    precisions = np.exp(
        -2 * np.minimum(np.maximum(predictors[k + 1], LOG_SCALE_RANGE[0]), LOG_SCALE_RANGE[1])
    )
    return residuals, (residuals * residuals + response[k + 1]) * precisions, precisions


def _compute_error_probabilities(signs: Array, logits: Array) -> Array:
    """Return the probability of the outcome that was not observed, or 0 where the logit does not apply."""
    return np.asarray(np.abs(signs) * (1 - np.tanh(signs * logits / 2)) / 2)
