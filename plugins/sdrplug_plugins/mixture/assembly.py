"""Turns the outcome of EM into a fit, with its statistics in the caller's units and row numbers."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sdrplug import Data
from sdrplug_plugins.mixture.components import Components
from sdrplug_plugins.mixture.deferred import Deferred
from sdrplug_plugins.mixture.em import Outcome
from sdrplug_plugins.mixture.fit import FitStatistics, MixtureFit
from sdrplug_plugins.mixture.frame import Frame

if TYPE_CHECKING:
    from sdrplug_plugins.mixture.method import Mixture


def assemble_fit(method: "Mixture", outcome: Outcome, frame: Frame, data: Data, pooling: float) -> MixtureFit:
    """The fit of `method` to `data`, whose rows EM read in `frame`."""
    parameter_count = count_parameters(method, outcome.components)
    return MixtureFit(
        spec=method if method.init is None else replace(method, init=None, max_iter=method.max_iter or None),
        schema=data.schema,
        sample=data.keepsake,
        components=outcome.components,
        frame=frame,
        n_parameters=parameter_count,
        get_statistics=Deferred(partial(_compute_statistics, outcome, frame, data, pooling, parameter_count)),
    )


def count_parameters(method: "Mixture", components: Components) -> int:
    """The free parameters, for BIC. The latent responses are identified only up to a rotation."""
    (K, J, D), Lt = components.coefficients.shape, components.c.shape[1]
    Lw, covariances = J - 1 - Lt, components.noise[: 1 if method.tied else K]
    if components.structure.is_diagonal and not method.structure.is_diagonal:  # an `init`, unchanged
        covariances = method.structure.from_variances(covariances)
    noise_count = method.structure.count_parameters(covariances) + method.student * len(covariances)
    return int(K - 1 + K * (Lt + Lt * (Lt + 1) // 2 + D * J - Lw * (Lw - 1) // 2) + noise_count)


def _compute_statistics(
    outcome: Outcome, frame: Frame, data: Data, pooling: float, parameter_count: int
) -> FitStatistics:
    log_likelihood, history, converged, weights = outcome.get_assessment()
    row_offset = frame.log_x_scale + np.log(frame.y_scales).sum() + (len(frame.live) - frame.width) / 2
    if data.source_rows is not None:  # rows that were left out get a weight of 0
        row_count, index = data.source_rows
        kept_weights, weights = weights, np.zeros(row_count, np.float32)
        weights[index] = 1.0 if kept_weights is None else kept_weights
    history = history - (data.n + pooling * len(outcome.components.pi)) * row_offset
    log_likelihood = float(log_likelihood - data.n * row_offset)
    bic = float(parameter_count * np.log(data.n) - 2 * log_likelihood)
    return FitStatistics(log_likelihood, bic, history, converged, weights)
