"""Trains Gaussian processes for all targets of a data set, and predicts with them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index, Record, compute_reciprocals
from sdrplug_plugins.forward.process.covariance import TrainingRows
from sdrplug_plugins.forward.process.hyperparameters import learn_covariance
from sdrplug_plugins.forward.process.inputs import InputEncoder, fit_encoder
from sdrplug_plugins.forward.process.posterior import LatentPosterior, solve_exactly, solve_nystrom
from sdrplug_plugins.forward.process.softmax import SoftmaxCalibration, fit_softmax_calibration
from sdrplug_plugins.forward.process.warping import PiecewiseLinear, compute_mean_function, fit_ramp_basis
from sdrplug_plugins.forward.sampling import count_replicates, draw_sample, find_held_out_groups

MAX_EXACT_ROWS = 2000
MAX_PROCESS_COUNT = 4  # more targets share covariance functions
SEGMENT_COUNT, MAX_WARPED_COLUMNS = 4, 60
MIN_WARPED_TARGET_ROWS = 20  # four rows for each segment


@dataclass(frozen=True, eq=False)
class Process(
    Record, stored_name="sdrplug_plugins:Process", stored_fields="target_columns posterior warp mean_function"
):
    """The model of some standardized targets. One that is alone has a `warp`, and its `mean_function`."""

    target_columns: Index
    posterior: LatentPosterior
    warp: PiecewiseLinear | None
    mean_function: PiecewiseLinear | None = None

    stored_layout = "target_columns(t)<L"

    def derive_dimensions(self) -> dict[str, int]:
        return {"t": len(self.posterior.signal_variances)}

    def warp_targets(self, standardized: Array) -> Array:
        """This process's latent values for all standardized targets (n, L)."""
        own = standardized[:, self.target_columns]
        return own if self.warp is None else self.warp.evaluate_points(own)

    def invert_warp(self, latent: Array) -> Array:
        """The median of the standardized targets, given latent predictions."""
        return latent if self.warp is None else self.warp.invert_function().evaluate_points(latent)

    def unwarp_means(self, latent: Array) -> Array:
        return latent if self.mean_function is None else self.mean_function.evaluate_points(latent)


@dataclass(frozen=True, eq=False)
class ProcessModel(
    Record,
    stored_name="sdrplug_plugins:ProcessModel",
    stored_fields="encoder target_mean target_scales processes softmax",
):
    """Predicts the targets. For classes, those are the indicators, and `softmax` gives the probabilities."""

    encoder: InputEncoder
    target_mean: Array
    target_scales: Array
    processes: tuple[Process, ...]
    softmax: SoftmaxCalibration | None = None

    stored_layout = "target_mean(L) target_scales(L)>=0"

    def derive_dimensions(self) -> dict[str, int]:
        return {"L": sum(len(process.target_columns) for process in self.processes)}

    def standardize_targets(self, targets: Array) -> Array:
        return np.asarray((targets - self.target_mean) * compute_reciprocals(self.target_scales))

    def predict_block(self, block: Array) -> Array:
        coordinates = self.encoder.encode_block(block)
        means = np.hstack(
            [each.unwarp_means(each.posterior.compute_means(coordinates)) for each in self.processes]
        )
        means = self.target_mean + self.target_scales * means
        return means if self.softmax is None else self.softmax.compute_probabilities(means)

    def forecast_block(self, block: Array) -> Array:
        """The predictions and their spreads, (b, 2, L)."""
        coordinates, parts = self.encoder.encode_block(block), []
        for process in self.processes:
            latent = process.posterior.compute_means(coordinates)
            deviations = process.posterior.compute_deviations(coordinates)
            spreads = (
                process.unwarp_means(latent + deviations) - process.unwarp_means(latent - deviations)
            ) / 2
            parts.append(
                np.stack([process.unwarp_means(latent), np.maximum(spreads, 1e-3 * deviations)], axis=1)
            )
        forecast = np.concatenate(parts, axis=2) * self.target_scales
        forecast[:, 0] += self.target_mean
        return forecast

    def compute_gradients(self, coordinates: Array) -> Array:
        """The gradients (L n, q) of the latent means with respect to the coordinates."""
        return np.vstack(
            [part for each in self.processes for part in each.posterior.compute_gradients(coordinates)]
        )


class SampleModel(NamedTuple):
    """A model that is exact on a sample of the rows, with the sample's held-out latent residuals."""

    model: ProcessModel
    sample: Data
    rows: TrainingRows
    residuals: Array  # (n, L)
    precisions: Array  # (n, L), up to a factor for each target


def train_on_sample(data: Data, seed: int) -> SampleModel:
    """Learn the hyperparameters, and the exact posterior of a sample."""
    sample = draw_sample(data, MAX_EXACT_ROWS, seed)
    encoder = fit_encoder(data, sample)
    mean = data.target_mean
    scales = np.sqrt(mean * (1 - mean)) if data.categorical else data.target_scales
    model = ProcessModel(encoder, mean, scales, ())
    replicate_counts = count_replicates(sample)
    rows = TrainingRows(
        sample.X.collect(encoder.encode_block),
        model.standardize_targets(sample.targets),
        sample.weights / sample.weights.mean(),
        find_held_out_groups(sample),
        data.categorical,
    )
    independent = _thin_replicates(rows, replicate_counts)
    rows = rows._replace(weights=rows.weights / replicate_counts)  # replicates share one measurement of y
    warp_inputs = not encoder.axes.size and len(encoder.columns) <= MAX_WARPED_COLUMNS
    basis = fit_ramp_basis(rows.coordinates, rows.weights, SEGMENT_COUNT if warp_inputs else 1)
    target_count, processes, residuals, precisions = rows.targets.shape[1], [], [], []
    for columns in np.array_split(
        np.arange(target_count), 1 if data.categorical else min(target_count, MAX_PROCESS_COUNT)
    ):
        targets = independent.targets[:, columns]
        warp_target = (
            len(columns) == 1 and len(targets) >= MIN_WARPED_TARGET_ROWS and bool(np.ptp(targets) > 0)
        )
        covariance, warp = learn_covariance(independent._replace(targets=targets), basis, warp_target)
        latent = rows.targets[:, columns] if warp is None else warp.evaluate_points(rows.targets[:, columns])
        posterior, own_residuals, own_precisions = solve_exactly(covariance, rows._replace(targets=latent))
        processes.append(Process(columns, posterior, warp))
        residuals.append(own_residuals)
        precisions += [own_precisions] * len(columns)
    model = replace(model, processes=tuple(processes))
    return SampleModel(model, sample, rows, np.hstack(residuals), np.column_stack(precisions))


def _thin_replicates(rows: TrainingRows, replicate_counts: Array) -> TrainingRows:
    """Keep one of each set of replicates, which would otherwise look like data without noise."""
    if rows.groups is None:
        return rows
    kept = replicate_counts == 1
    kept[np.unique(rows.groups, return_index=True)[1]] = True
    rows = rows.select_rows(np.flatnonzero(kept))
    return (
        rows._replace(groups=None) if len(np.unique(np.asarray(rows.groups))) == len(rows.weights) else rows
    )


def finish_model(trained: SampleModel, data: Data) -> ProcessModel:
    """Extend the posteriors to all rows, and calibrate the predictions on held-out residuals."""
    model, sample, rows, residuals = trained.model, trained.sample, trained.rows, trained.residuals.copy()
    processes = []
    for process in model.processes:
        columns, latent = process.target_columns, process.warp_targets(rows.targets)
        if max(len(data), len(sample) + 1) > MAX_EXACT_ROWS:
            posterior, residuals[:, columns] = solve_nystrom(
                process.posterior,
                data.X.mapped(model.encoder.encode_block, rows.coordinates.shape[1]),
                process.warp_targets(model.standardize_targets(data.targets)),
                data.weights / sample.weights.mean() / count_replicates(data),
                rows._replace(targets=latent),
            )
            process = replace(process, posterior=posterior)
        if process.warp is not None:
            mean_function = compute_mean_function(
                process.warp, latent[:, 0], residuals[:, columns[0]], sample.weights
            )
            process = replace(process, mean_function=mean_function)
        processes.append(process)
    softmax = (
        fit_softmax_calibration(sample.targets - residuals * model.target_scales, sample, sample.target_mean)
        if data.categorical
        else None
    )
    return replace(model, processes=tuple(processes), softmax=softmax)
