"""The search for the subspace of highest evidence among many local maxima."""

from operator import attrgetter

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, lazy, require_memory
from sdrplug_plugins.forward.index_model import starts
from sdrplug_plugins.forward.index_model.families import build_family
from sdrplug_plugins.forward.index_model.groups import estimate_group_correlation
from sdrplug_plugins.forward.index_model.scoring import Optimizer, Problem
from sdrplug_plugins.forward.whitened import WhitenedData

METRIC_ROW_COUNT = 200  # the exact Gaussian process costs their cube
MIN_SEARCH_ROWS, SEARCH_ROWS_PER_COLUMN = 400, 20  # enough to tell a good start from a bad one
FIRST_STEP_COUNT, SECOND_STEP_COUNT, FINAL_STEP_COUNT = 3, 4, 10
FINALIST_COUNT = 2
MAX_LOSS_GAP = 10.0  # a start that is further behind after its first steps rarely catches up


class Search:
    """Fits the in-memory sample of `whitened`. Every d shares the same starts."""

    def __init__(self, whitened: WhitenedData, seed: int) -> None:
        self.whitened, self.seed, sample = whitened, seed, whitened.sample
        self.family = build_family(sample)
        # Exact copies and the rows of a group are not independent evidence.
        self.copy_factor = min(1.0, len(sample) / sample.n)
        self.group_correlation = estimate_group_correlation(sample)
        self.problem = self._build_problem(sample)

    def compute_counts(self, data: Data) -> Array:
        """Return the rows' weights in the likelihood, divided by Moulton's design effect under groups."""
        counts = data.weights * self.copy_factor
        if data.groups is None:
            return counts
        return counts / (1 + self.group_correlation * (np.bincount(data.groups)[data.groups] - 1))

    def find_subspace(self, d: int) -> Optimizer:
        """Return the converged optimizer of the best start."""
        row_count, rank = self.problem.Z.shape
        size = (rank - d) * d
        require_memory(
            size * (6 * size + 8 * row_count * len(self.family.priors)),
            f"Fitting {d} directions to predictors of rank {rank:,}",
            "Use fewer directions, or screen the columns first.",
        )
        if not size:
            return Optimizer(self.problem, np.eye(rank, d)).run(FINAL_STEP_COUNT)
        best = self._compare_starts([axes[:, :d] for axes in self._start_axes], [])
        best = self._compare_starts(self._propose_exchanges(best), [best])
        if best.problem is not self.problem:
            best = Optimizer(self.problem, best.directions, best.kernels)
        return best.run(FINAL_STEP_COUNT)

    def _build_problem(self, data: Data) -> Problem:
        response, counts = self.family.encode_response(data.y), self.compute_counts(data)
        return Problem(data.X.head(len(data)), response, counts, self.family, self.whitened.prior_scales)

    def _draw_problem(self, size: int) -> Problem:
        sample = self.whitened.sample
        return self._build_problem(sample.subsample(size, self.seed)) if len(sample) > size else self.problem

    @lazy
    def _search_problem(self) -> Problem:
        size = max(MIN_SEARCH_ROWS, SEARCH_ROWS_PER_COLUMN * self.whitened.rank)
        return self._draw_problem(size) if len(self.problem.Z) > 1.5 * size else self.problem

    @lazy
    def _start_axes(self) -> list[Array]:
        axes = starts.find_response_axes(self.problem)
        metric_axes = starts.find_metric_axes(self._draw_problem(METRIC_ROW_COUNT), axes)
        metric_axes = np.hstack([metric_axes, axes[:, metric_axes.shape[1] :]])
        return [metric_axes, axes, starts.find_hessian_axes(self.problem)]

    def _compare_starts(self, candidates: list[Array], incumbents: list[Optimizer]) -> Optimizer:
        """Give every start a few steps, and the best a few more.

        The loss leaves out the subspace's Occam penalty, which would favor a direction without any effect.
        """
        get_loss = attrgetter("loss")
        optimizers: list[Optimizer] = []
        for candidate in candidates:
            optimizer = Optimizer(self._search_problem, np.linalg.qr(candidate)[0])
            rivals = [each.subspace for each in incumbents + optimizers]
            if not optimizer.is_near(rivals) and not optimizer.run(FIRST_STEP_COUNT, rivals=rivals).is_near(
                rivals
            ):
                optimizers.append(optimizer)
        optimizers.sort(key=get_loss)
        limit = min(map(get_loss, optimizers + incumbents)) + MAX_LOSS_GAP
        for optimizer in optimizers[:FINALIST_COUNT]:
            if optimizer.loss < limit and not optimizer.converged:
                optimizer.run(SECOND_STEP_COUNT)
        return min(incumbents + optimizers, key=get_loss)

    def _propose_exchanges(self, best: Optimizer) -> list[Array]:
        """Replace the weakest direction by those that the residuals of the others suggest."""
        known = best.directions @ best.sort_axes()[1][:, :-1]
        predictors = Optimizer(self.problem, known).run(1, 0.0).predictors
        residuals = self.family.compute_residuals(self.problem.response, predictors)
        axes = [starts.find_residual_axes(self.problem, values, known) for values in residuals]
        proposals = [each[:, 0] for each in axes] + [axes[-1][:, 1]]
        return [np.column_stack([known, proposal]) for proposal in proposals]
