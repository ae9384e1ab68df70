"""A single fitted mixture, and its predictions in both directions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sdrplug import Data, Fit, Posterior, PosteriorFit
from sdrplug.toolkit import (
    Array,
    Index,
    Rows,
    Table,
    lazy,
    normalize_log_weights,
    read_targets,
    require_memory,
    serial_blas,
)
from sdrplug_plugins.mixture.components import Components, Scorer
from sdrplug_plugins.mixture.em import CACHE_FLOATS
from sdrplug_plugins.mixture.frame import Frame
from sdrplug_plugins.mixture.init import Init
from sdrplug_plugins.mixture.inverse import Conditional, Inverse
from sdrplug_plugins.mixture.theta import Theta, to_theta

if TYPE_CHECKING:
    from typing_extensions import Self

# Rows with their own noise or missing channels cost a Python step for each component, so they take more.
ROWWISE_FLOATS = 2**21


class FitStatistics(NamedTuple):
    """The values of `MixtureFit`'s lazy attributes."""

    log_likelihood: float
    bic: float
    history: Array
    converged: bool
    scale_weights: Array | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MixtureFit(
    PosteriorFit,
    stored_name="sdrplug_plugins:MixtureFit",
    stored_fields="components frame log_likelihood history converged n_parameters bic scale_weights "
    "projects_noise",
):
    """One GLLiM or SLLiM.

    get_statistics: the source of the lazy attributes. It reads the training rows until its first call.
    projects_noise: whether shared noise is only projected on the principal scores, as in files of format
        version 1, in place of exact conditioning on all columns.
    """

    components: Components
    frame: Frame
    n_parameters: int
    get_statistics: Callable[[], FitStatistics]
    projects_noise: bool = False

    marginalizes_channels = True

    stored_layout = "history(_) scale_weights(_)>=0"

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        return super().upgrade_fields(fields, version) | ({"projects_noise": True} if version == 1 else {})

    @lazy
    def log_likelihood(self) -> float:
        """Of X and y together, in the caller's units."""
        return self.get_statistics().log_likelihood

    @lazy
    def history(self) -> Array:
        """The penalized objective after each iteration."""
        return self.get_statistics().history

    @lazy
    def converged(self) -> bool:
        return self.get_statistics().converged

    @lazy
    def scale_weights(self) -> Array | None:
        """E[u] for each training row, or None if all are 1."""
        return self.get_statistics().scale_weights

    @lazy
    def bic(self) -> float:
        return self.get_statistics().bic

    @property
    def members(self) -> tuple["MixtureFit", ...]:
        return (self,)

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def n_components(self) -> int:
        """The final K, which is less than was asked for if components emptied."""
        return len(self.components.pi)

    @property
    def n_latent(self) -> int:
        return self.components.coefficients.shape[1] - 1 - self.schema.n_targets

    @property
    def theta(self) -> Theta:
        return to_theta(self.components, self.frame)

    @property
    def blocks(self) -> Index:
        """Labels (K, p): two columns of X have correlated noise in component k if their labels are equal."""
        K, p, live = self.n_components, self.schema.n_features, self.frame.live
        labels = np.tile(np.arange(p), (K, 1))
        if self.frame.basis is not None:
            labels[:, live] = live[0]
        elif not self.components.structure.is_diagonal:
            labels[:, live] = live[(self.components.noise != 0).argmax(axis=2)]
        return np.array([np.unique(row, return_inverse=True)[1] for row in labels])

    @property
    def row_weights(self) -> Array:
        """How much each training row counted: E[u], which averages 1; 0 for a row that was left out."""
        if self.scale_weights is None:
            return np.ones(self.schema.n_stored)
        return self.scale_weights.astype(np.float64)

    @lazy
    def _inverse(self) -> Inverse:
        return Inverse(self.components, self.frame)

    @lazy
    def _noisy_inverses(self) -> dict[bytes, Inverse]:
        """The inverse model of the latest shared noise, which successive blocks reuse."""
        return {}

    def summarize_data(self, data: Data) -> "Self":
        _ = self.history  # releases the training rows
        return self

    def refit(self, data: Data, seed: int) -> Fit:
        """Start from this fit's partition of the rows: a new start could reach quite another optimum."""
        scorer = Scorer(self.components)

        def responsibilities(block: Array, known: Array) -> Array:
            shares, _ = scorer.log_joint(scorer.score(self.frame.apply(block), known.T.copy()).distances)
            normalize_log_weights(shares)
            return shares.T

        given = data.X.collect(responsibilities, self.frame.known(data.y))
        start = Init(given, self.n_components, self.n_latent, len(data))
        return replace(self.spec, init=start, n_init=1).refit(data, seed)  # type: ignore[call-arg]

    def predict_block(self, block: Array, noise: Array | None = None) -> Array:
        return self._map_conditionals(_compute_means, block, noise)

    def transform_block(self, block: Array) -> Array:
        return self.predict_block(block)

    def forecast_block(self, block: Array, noise: Array | None = None) -> Array:
        return self._map_conditionals(self._compute_forecasts, block, noise)

    def forecast_degraded_block(self, block: Array, *noise: Array) -> Array:
        return self._map_conditionals(self._compute_degraded_forecasts, block, *noise)

    def posterior_block(self, block: Array, noise: Array | None = None) -> Posterior:
        inverse, row_noise = self._split_noise(noise)
        law = inverse.condition(block, row_noise)
        stretches, df = self._compute_stretches(law)
        return Posterior(law.weights.T, law.means.transpose(2, 0, 1), stretches.T, law.shapes, df.T)

    def outlier_block(self, block: Array, noise: Array | None = None) -> Array:
        return -self._map_conditionals(lambda law: law.log_densities, block, noise, with_density=True)

    def reconstruct(self, y: Any) -> Array:
        """Low to high: the expected X (n, p) for each row of y."""
        rows = Rows.of(read_targets(y, self.schema))
        require_memory(rows.shape[0] * self.schema.n_features, "The reconstruction", "Pass y in parts.")
        K, o = self.n_components, 1 + self.schema.n_targets
        prior = Scorer(replace(self.components, coefficients=np.empty((K, o, 0)), noise=np.empty((K, 0))))
        slopes, frame = self.components.coefficients[:, :o].reshape(K * o, -1), self.frame

        def expected(block: Array) -> Array:
            known = frame.known(block).T.copy()
            weights, _ = prior.log_joint(np.square(prior.prior @ known).sum(axis=1))
            normalize_log_weights(weights)
            return frame.centre + frame.lift((weights[:, None] * known).reshape(K * o, -1).T @ slopes)

        with serial_blas:
            return rows.map(expected)

    def details(self) -> list[str | Table]:
        theta = self.components
        centres = self.frame.y_centre + self.frame.y_scales * theta.c
        names = [f"mean {name}" for name in self.schema.response_names]
        table = Table(
            {"component": k + 1, "share": theta.pi[k], **dict(zip(names, centres[k], strict=True))}
            | ({} if theta.alpha is None else {"alpha": theta.alpha[k]})
            for k in range(self.n_components)
        )
        return [
            f"{self.n_components} components, {self.n_latent} latent responses, "
            f"{self.n_parameters} parameters. "
            f"Log-likelihood {self.log_likelihood:.6g}, BIC {self.bic:.6g}. "
            f"EM {'converged' if self.converged else 'stopped'} after {self.n_iter} iterations.",
            table,
        ]

    def _split_noise(self, noise: Array | None) -> tuple[Inverse, Array | None]:
        """The inverse model, which takes in any noise that all rows share; and each row's own noise."""
        if noise is None or noise.ndim == 2:
            return self._inverse, noise
        key, cache = noise.tobytes(), self._noisy_inverses
        if (inverse := cache.get(key)) is None:
            cache.clear()
            inverse = cache[key] = self._build_noisy_inverse(noise)
        return inverse, None

    def _build_noisy_inverse(self, noise: Array) -> Inverse:
        components, basis = self.components, self.frame.basis
        if basis is None or not self.projects_noise:
            return Inverse(components, self.frame, noise)
        added = (self.frame.standardize_variances(noise) * basis.T) @ basis
        return Inverse(
            replace(components, noise=components.structure.to_matrices(components.noise) + added), self.frame
        )

    def _map_conditionals(
        self,
        function: Callable[[Conditional], Array],
        block: Array,
        noise: Array | None = None,
        *,
        with_density: bool = False,
    ) -> Array:
        """function(the law of y) on parts of a block, small enough that temporary arrays stay bounded."""
        inverse, row_noise = self._split_noise(noise)
        (K, J, _), L = self.components.coefficients.shape, self.schema.n_targets
        if row_noise is None and not np.isnan(block.sum()):
            height = max(256, CACHE_FLOATS // (K * J))
            parts = np.array_split(block, len(block) // height + 1)
            return np.concatenate([function(inverse.condition(part, None, with_density)) for part in parts])
        # Rows with equally many missing channels are eliminated together.
        order, height = np.isnan(block).sum(axis=1).argsort(), max(256, ROWWISE_FLOATS // (K * (J + L * L)))
        results = [
            function(
                inverse.condition(block[rows], None if row_noise is None else row_noise[rows], with_density)
            )
            for rows in np.array_split(order, len(block) // height + 1)
        ]
        return np.concatenate(results)[order.argsort()]

    def _compute_stretches(self, law: Conditional) -> tuple[Array, Array]:
        """The factors (K, b) on the shapes, and the degrees of freedom: (K,), or (K, b) if they differ."""
        alpha = self.components.alpha
        if alpha is None:
            return np.ones_like(law.weights), np.full(len(law.weights), np.inf)
        df = np.add.outer(2 * alpha, law.dimensions)
        return (law.distances + 2 * alpha[:, None]) / df.reshape(len(alpha), -1), df

    def _compute_forecasts(self, law: Conditional) -> Array:
        stretches, df = self._compute_stretches(law)
        factors, mean = law.weights * stretches / (1 - 2 / df.reshape(len(df), -1)), _compute_means(law)
        within = _sum_variances(factors, law.shapes)
        between = np.einsum("kb,klb->bl", law.weights, (law.means - mean.T) ** 2)
        return np.stack([mean, np.sqrt(within + between)], axis=1)

    def _compute_degraded_forecasts(self, law: Conditional) -> Array:
        ratios = _sum_variances(law.weights, self._inverse.shapes) / _sum_variances(law.weights, law.shapes)
        return np.concatenate([self._compute_forecasts(law), np.sqrt(ratios)[:, None]], axis=1)


def _sum_variances(weights: Array, shapes: Array) -> Array:
    """The diagonals of shapes (K, L, L) or (b, K, L, L), summed with weights (K, b): (b, L)."""
    return np.einsum("k...,...kl->...l", weights, shapes.diagonal(0, -2, -1))


def _compute_means(law: Conditional) -> Array:
    return np.einsum("kb,klb->lb", law.weights, law.means).T
