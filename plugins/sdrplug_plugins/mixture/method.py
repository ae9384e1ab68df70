"""What GLLiM and SLLiM share: their options, and the way from data to a fit."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sdrplug import Data, Method
from sdrplug.toolkit import (
    Array,
    Rows,
    Setting,
    Size,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    listed,
    require_memory,
    thread_map,
    track_progress,
)
from sdrplug_plugins.mixture import em, grid, start
from sdrplug_plugins.mixture.assembly import assemble_fit
from sdrplug_plugins.mixture.deferred import Deferred
from sdrplug_plugins.mixture.fit import MixtureFit
from sdrplug_plugins.mixture.init import Init, read_init
from sdrplug_plugins.mixture.local import LocalSearch
from sdrplug_plugins.mixture.noise import STRUCTURES, NoiseStructure
from sdrplug_plugins.mixture.sparse_columns import measure_jumps
from sdrplug_plugins.mixture.theta import Theta, from_theta
from sdrplug_plugins.mixture.workspace import SAMPLE_ROWS, Workspace

if TYPE_CHECKING:
    from typing_extensions import Self

_FLOOR, _POOLING, _MAX_ITER, _TOL = 1e-4, 0.01, 1000, 1e-5
_LEAST_FLOOR = 1e-12  # below this, rounding would decide the noise
_BIC_ROWS = 5000
# The start is an M step on a sample. If it is the only step, and the data are this much larger, it is
# repeated on all rows.
MAX_UNSEEN_RATIO = 1.5


class ConvergenceWarning(UserWarning):
    """EM reached `max_iter` while still improving."""


@dataclass(frozen=True, kw_only=True)
class Mixture(Method[MixtureFit]):
    """A mixture of linear maps from y, and latent responses, to X. See `GLLiM` for the options."""

    n_components: Size = None
    n_latent: Size = None
    covariance: str = "diag"
    tied: bool = False
    noise_floor: float | None = None
    pooling: float | None = None
    n_scores: int | None = None
    init: Any = None
    n_init: int = 1
    y_weight: float = 1.0
    max_iter: int | None = None
    tol: float | None = None
    dequantize: bool | None = None

    sizes: ClassVar[dict[str, int]] = {"n_components": 1, "n_latent": 0}
    has_posterior = True
    most_classes = 0
    student: ClassVar[bool]

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("covariance", self.covariance, tuple(STRUCTURES))
        check_flag("tied", self.tied)
        if self.dequantize is not None:
            check_flag("dequantize", self.dequantize)
            if self.dequantize and self.structure.needs_common_scale:
                raise ValueError("dequantize=True gives columns their own noise: use covariance='diag'.")
        check_integer("n_init", self.n_init, 1, 10_000)
        check_number("y_weight", self.y_weight, 0, 1e6)
        for name in ("noise_floor", "pooling", "tol"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 0, 1e12)
        if self.n_scores is not None:
            check_integer("n_scores", self.n_scores, 1)
        if self.max_iter is not None:
            check_integer("max_iter", self.max_iter, 0 if self.init is not None else 1)

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        return super().upgrade_fields(fields, version) | ({"dequantize": None} if version == 1 else {})

    @property
    def structure(self) -> NoiseStructure:
        """The structure that `covariance` names."""
        return STRUCTURES[self.covariance]

    def start_alpha(self) -> float | None:
        """Every α_k at the start, or None for Gaussian components."""
        return None

    def default_selector(self) -> str:
        return "stack"

    def tune(self, data: Data, seed: int) -> "Self":
        method = self
        if self.init is not None and not isinstance(self.init, Init):
            init = read_init(self.init, data, self.n_components, self.n_latent)
            unfitted = self.max_iter == 0 and not isinstance(init.value, Theta)
            if self.n_init > 1 or self.n_scores is not None or unfitted:
                raise ValueError(
                    "init is one start: it excludes n_init and n_scores, and only a θ allows max_iter=0."
                )
            method = replace(self, init=init, n_components=init.n_components, n_latent=init.n_latent)
        (_, D), L = data.X.shape, data.y.shape[1]
        K, Lw = listed(method.n_components, [1])[-1], listed(method.n_latent, [0])[-1]
        D = min(D, self.n_scores or D)
        if grid.most_components(data.n, L) < K and self.max_iter != 0:
            raise ValueError(
                f"n_components={K} is too many for {data.n:.0f} rows: each component needs {L + 2}."
            )
        if Lw >= D:
            raise ValueError(f"n_latent={Lw} is too many: it must be less than the {D} predictors.")
        self.require_noise_memory(K, D)
        require_memory(
            20 * K * (1 + L + Lw) * (D + 2000), f"A mixture of {K:,} components", "Use smaller sizes."
        )
        return method

    def require_noise_memory(self, K: int, D: int) -> None:
        """Refuse K correlated noise covariances of D columns if they exceed the memory limit."""
        if not self.structure.is_diagonal:
            what = f"{self.covariance.title()} covariance with D={D:,}"
            require_memory(12 * K * D * D, what, "Use covariance='diag' with n_latent > 0.")

    def settings(self, data: Data, averaging: bool = False) -> list[Setting]:
        if not self.open_sizes:
            return [{}]
        settings = self.vary_tails(grid.held_out_grid(self, data, averaging), data)
        if not self.should_dequantize(data):
            return settings
        # One component with light tails is a linear regression, which estimates a rare level's effect well.
        return [
            setting
            if setting["n_components"] == 1 and self.has_light_tails(setting)
            else setting | {"dequantize": True}
            for setting in settings
        ]

    def vary_tails(self, settings: list[Setting], data: Data) -> list[Setting]:
        """The settings, with the tail weights that a search should try."""
        return settings

    def has_light_tails(self, setting: Setting) -> bool:
        """Whether a setting's components are Gaussian, or nearly."""
        return True

    def should_dequantize(self, data: Data) -> bool:
        """Whether `dequantize` is left to the search, and X has a sparse or constant column."""
        if self.dequantize is not None or self.structure.needs_common_scale:
            return False
        sample = data.subsample(SAMPLE_ROWS, 0)
        return bool(measure_jumps(sample.X.head(len(sample)), sample.weights).any())

    def useful_starts(self, setting: Setting) -> int:
        return 1 if setting.get("n_components", self.n_components) == 1 or self.init is not None else 8

    def fit(self, data: Data, seed: int) -> MixtureFit:
        assert isinstance(self.n_components, int)
        workspace = self._workspace(data, seed, self.n_components, screened=self.max_iter == 0)
        if self.n_latent and self.n_latent >= len(workspace.frame.live):  # type: ignore[operator]
            raise ValueError(
                f"n_latent={self.n_latent} is too many: only {len(workspace.frame.live)} predictors vary."
            )
        fit = self.fit_workspace(workspace)
        if not fit.converged and self.tol != 0 and self.max_iter != 0:
            message = f"{self.name} did not converge in {fit.n_iter} iterations: raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
        return fit

    def refit(self, data: Data, seed: int) -> MixtureFit:
        assert isinstance(self.n_components, int)
        steps = min(self.max_iter or _MAX_ITER, 50)  # later iterations hardly change the held-out error
        return replace(self, max_iter=steps).fit_workspace(self._workspace(data, seed, self.n_components))

    def path(self, data: Data, settings: Sequence[Setting], seed: int) -> Iterator[MixtureFit]:
        """The settings share one standardisation and their starts. The rows are taken as already screened."""
        methods = [replace(self, **setting) for setting in settings]
        if self.init is not None and len(data) != self.init.n_rows:
            methods = [replace(method, init=None) for method in methods]
        K = max(listed(method.n_components, [1])[-1] for method in methods)
        workspace = self._workspace(data, seed, K, screened=True)
        return (method.fit_workspace(workspace) for method in methods)

    def fit_density_candidates(
        self, data: Data, evaluate: Callable[[MixtureFit], float], thorough: bool, seed: int
    ) -> list[MixtureFit]:
        """Many small components with full noise, unless the caller has limited the sizes or the noise."""
        is_free = self.n_components is None and self.n_latent in (None, 0) and not self.tied
        if not is_free or self.covariance not in ("diag", "full"):
            return []
        method = replace(self, dequantize=True) if self.should_dequantize(data) else self
        return LocalSearch(method, data, evaluate, thorough, seed).run()

    def bic_table(self, data: Data, seed: int) -> list[tuple[Setting, float]]:
        """Walk up the sizes, and turn back once the BIC has clearly stopped falling."""
        search = data if len(data) <= _BIC_ROWS else data.subsample(_BIC_ROWS, seed)
        settings = grid.likelihood_grid(self, search)
        workspace = self._workspace(search, seed, settings[-1]["n_components"])
        brief = replace(self, max_iter=self.max_iter or 30, tol=1e-3 if self.tol is None else self.tol)
        brief = brief if search is data else replace(brief, init=None)
        table: list[tuple[Setting, float]] = []
        bests: list[float] = []
        for _, row in track_progress(groupby(settings, lambda setting: setting["n_components"]), "BIC"):
            scores: list[float] = []
            for setting in row:
                fit = replace(brief, **setting).fit_workspace(workspace)
                scores.append(fit.bic)
                table.append((setting, scores[-1]))
                if self.n_latent is None and len(scores) > np.argmin(scores) + 2:
                    break
            bests.append(min(scores))
            if self.n_components is None and len(bests) > np.argmin(bests) + 3:
                break
        return table

    def _workspace(self, data: Data, seed: int, K: int, screened: bool = False) -> Workspace:
        robust = self.student and not screened
        return Workspace(data, seed, K, robust=robust, isotropic=self.structure.needs_common_scale)

    def build_problem(self, rows: Rows, known: Array, weights: Array, n: float) -> em.Problem:
        """The EM problem of these options on standardized rows."""
        floor = max(_FLOOR if self.noise_floor is None else float(self.noise_floor), _LEAST_FLOOR)
        pooling = _POOLING if self.pooling is None else float(self.pooling)
        constraints = self.start_alpha(), self.structure, bool(self.tied), floor, pooling
        return em.Problem(rows, known, weights, n, *constraints)

    def fit_workspace(self, workspace: Workspace, first_start: int = 0) -> MixtureFit:
        """Fit prepared data. `first_start` numbers the first k-means start."""
        assert isinstance(self.n_components, int)
        assert isinstance(self.n_latent, int)
        data, K = workspace.data, self.n_components
        workspace = workspace.dequantize_columns() if self.dequantize else workspace
        frame, rows = workspace.coordinates(self.n_scores)
        Lw = min(self.n_latent, frame.width - 1)
        problem = self.build_problem(rows, workspace.known, data.weights, data.n)
        if frame.basis is None:
            problem = replace(problem, column_floors=workspace.column_floors)
        steps = _MAX_ITER if self.max_iter is None else self.max_iter
        tol = _TOL if self.tol is None else self.tol

        def attempt(number: int) -> em.Outcome:
            if self.init is None:
                given = workspace.clusters(K, self.y_weight, first_start + number)
                first = start.from_clusters(workspace, problem, frame, given, Lw)
                if steps == 1 and len(data) > MAX_UNSEEN_RATIO * len(workspace.index):
                    first = em.maximise(problem, em.expect(problem, first), first)
            elif isinstance(self.init.value, Theta):
                first = from_theta(self.init.value, frame, self.student)
                outcome = em.iterate(problem, em.warm_up(problem, first, steps), steps, tol)
                assessment = outcome.get_assessment()  # no M step came before its first objective
                trimmed = partial(assessment._replace, history=assessment.history[1:])
                return outcome._replace(get_assessment=Deferred(trimmed))
            else:
                first = start.from_rows(workspace, problem, frame, self.init.responsibilities(), Lw)
            return em.iterate(problem, em.warm_up(problem, first, steps - 1 + (Lw > 0)), steps - 1, tol)

        work = 20.0 * len(data) * frame.width * K
        outcomes = thread_map(attempt, range(self.n_init if K > 1 else 1), work)
        best = reduce(_choose_likelier, outcomes)
        return assemble_fit(self, best, frame, data, problem.pooling)


def _choose_likelier(first: em.Outcome, second: em.Outcome) -> em.Outcome:
    return second if second.get_assessment().history[-1] > first.get_assessment().history[-1] else first
