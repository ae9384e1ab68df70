"""The central subspace by maximum likelihood, with Gaussian-process link functions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sdrplug import Data, Method, hookimpl
from sdrplug.toolkit import Array, DirectionFit, lazy, serial_blas
from sdrplug_plugins.forward.index_model.link import LocationScaleLink, build_link
from sdrplug_plugins.forward.index_model.scoring import sort_gradient_axes
from sdrplug_plugins.forward.index_model.search import Search
from sdrplug_plugins.forward.index_model.smoothing import Basis
from sdrplug_plugins.forward.index_model.standard_errors import compute_standard_errors
from sdrplug_plugins.forward.index_model.streaming import (
    MIN_SAMPLE_EVIDENCE,
    Model,
    build_model,
    compute_log_bayes_factor,
)
from sdrplug_plugins.forward.whitened import WhitenedData, WhitenedMethod

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_INFERENCE_ROWS = 20_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GPSDRFit(DirectionFit, stored_name="sdrplug_plugins:GPSDRFit", stored_fields=""):
    """Directions, strongest first, with the link that was fitted along with them.

    model_link: None where the general link predicts: for classes, for d = 0, and for many responses.
    residual_mean: of the location, over all training rows, if those are more than `sample`.
    """

    model_link: LocationScaleLink | None = None
    residual_mean: Array | None = None

    stored_layout = ""

    @lazy
    def link(self) -> Any:
        """The regression of y on the scores."""
        if self.model_link is None or self.sample is None:
            return super().link
        with serial_blas:
            data = self.sample.distinct
            return self.model_link.correct_mean(data.X.map(self.transform_block), data, self.residual_mean)

    def summarize_data(self, data: Data) -> "Self":
        fit, link = super().summarize_data(data), self.model_link
        if link is None or len(data) <= len(data.keepsake):
            return fit
        transform = self.without_sample().transform_block
        (total,) = data.X.total(lambda X, y, w: (w @ (y - link.predict(transform(X))),), data.y, data.weights)
        return replace(fit, residual_mean=total / data.n)

    def standard_errors(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Array:
        """Return the standard errors (p, d) of `directions`, given the training data.

        A direction's error is its difference from its orthogonal projection onto the true subspace.
        """
        assert isinstance(self.spec, GPSDR)
        data = self.read_training_data(X, y, sample_weight, groups)
        with serial_blas:
            whitened = WhitenedData(data, self.spec.shrinkage or 0.0, MAX_INFERENCE_ROWS, 0)
            return compute_standard_errors(whitened, self.directions)


@dataclass(frozen=True, kw_only=True)
class GPSDR(WhitenedMethod[GPSDRFit]):
    """Maximum likelihood for y = f(B'x) + exp(g(B'x)) t_ν, with Gaussian-process priors on f and g.

    Classes have Gaussian-process logits instead. The predictors may have any distribution.

    n_directions: the structural dimension d; by default, the one of highest evidence.
    shrinkage: s in [0, 1) gives B the prior that adding s / (1 - s) to the diagonal of the predictors'
        correlation matrix implies, and favors the columns that variable screening selects. None means 0
        while n is at least five times the rank, and otherwise 0.9.
    """

    name = "gpsdr"
    row_limit: ClassVar[int] = 4000

    def default_selector(self) -> str:
        return "evidence"

    def build_fitter(self, whitened: WhitenedData, seed: int) -> Callable[[int], GPSDRFit]:
        search = Search(whitened, seed)
        return lambda d: self._build_fit(search, partial(build_model, search, search.find_subspace(d)))

    def compute_evidence(
        self, data: Data, dimensions: list[int], seed: int
    ) -> Iterator[tuple[float, Callable[[], GPSDRFit]]]:
        """Yield the log evidence for each d, in increasing order, and the function that returns its fit.

        The evidence is the sample's. A direction that only all rows reveal adds its log Bayes factor.
        """
        search = Search(self.whiten(data, seed), seed)
        search.whitened.require_rank(dimensions[-1])
        get_model, previous = None, -np.inf
        for d in dimensions:
            optimizer = search.find_subspace(d)
            log_evidence = optimizer.log_evidence
            if get_model and search.whitened.is_subsampled and log_evidence < previous + MIN_SAMPLE_EVIDENCE:
                log_evidence = max(log_evidence, previous + compute_log_bayes_factor(search, get_model()))
            get_model, previous = cache(partial(build_model, search, optimizer)), log_evidence
            yield log_evidence, partial(self._build_fit, search, get_model)

    def _build_fit(self, search: Search, get_model: Callable[[], Model]) -> GPSDRFit:
        model = get_model()
        axes = sort_gradient_axes(model.gradient_products)[1]
        vectors = model.directions @ axes
        fields = search.whitened.build_fields(self, vectors)
        lengths = (search.whitened.whitening.coefficients(vectors) * fields["directions"]).sum(axis=0)
        functions = list(map(Basis.build_function, model.bases, model.coefficients))
        return GPSDRFit(**fields, model_link=build_link(model.family, functions, lengths[:, None] * axes.T))


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [GPSDR]
