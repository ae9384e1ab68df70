"""A mixture's parameters on the standardised scale, and the distances of rows from its components.

The letters follow Deleforge et al. (2015): t is the observed response, w the latent one, and y the D
predictors. Student components are in the usual form, with 2α degrees of freedom and u of mean 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Record, apply_log1p, compute_log_peak
from sdrplug_plugins.mixture import loops
from sdrplug_plugins.mixture.noise import NoiseStructure, infer_structure

# Below this noise variance, expanding |y - A x|² loses too many digits, and residuals are used.
_CANCELS = 5e-8


@dataclass(frozen=True, eq=False)
class Components(
    Record, stored_name="sdrplug_plugins:Components", stored_fields="pi c Gamma coefficients noise alpha"
):
    """In component k: t ~ (c, Γ), w ~ (0, I), and y = (1, t, w) @ coefficients + noise."""

    pi: Array  # (K,)
    c: Array  # (K, Lt)
    Gamma: Array  # (K, Lt, Lt)
    coefficients: Array  # (K, 1 + Lt + Lw, D)
    noise: Array  # (K, D) variances, or (K, D, D)
    alpha: Array | None  # (K,), or None for Gaussian components

    stored_layout = "pi(1+_) pi(k)>0 c(k,L) Gamma(k,L,L) coefficients(k,1+L+_,W) noise(k,W,W?) alpha(k)>0"

    @classmethod
    def concatenate(cls, parts: Sequence["Components"]) -> "Components":
        """The components of all parts, whose `pi` must sum to 1 together."""
        fields = zip(*((p.pi, p.c, p.Gamma, p.coefficients, p.noise, p.alpha) for p in parts), strict=True)
        return cls(*(None if values[0] is None else np.concatenate(values) for values in fields))  # type: ignore[arg-type]

    @property
    def structure(self) -> NoiseStructure:
        """The layout of `noise`."""
        return infer_structure(self.noise)

    def marginal(self) -> tuple["Components", Array]:
        """The law of y alone, with t as the last latent coordinates; and the roots of Γ that scale them."""
        K, Lt = self.c.shape
        b, At, Aw = self.coefficients[:, :1], self.coefficients[:, 1 : 1 + Lt], self.coefficients[:, 1 + Lt :]
        roots = np.linalg.cholesky(self.Gamma)
        coefficients = np.concatenate([b + self.c[:, None] @ At, Aw, roots.transpose(0, 2, 1) @ At], axis=1)
        return replace(self, c=np.empty((K, 0)), Gamma=np.empty((K, 0, 0)), coefficients=coefficients), roots


class Scores(NamedTuple):
    """What an E step knows about a block of b rows."""

    regressors: Array  # (K, J, b): (1, t, v), where v is E[w] in coordinates of unit posterior variance
    distances: Array  # (K, b): squared Mahalanobis distances


class Scorer:
    """Evaluates the components on blocks of rows. Nothing D × D is built for diagonal noise."""

    def __init__(self, components: Components) -> None:
        self.alpha, self.coefficients, noise = components.alpha, components.coefficients, components.noise
        K, J, D = self.coefficients.shape
        o = self.o = 1 + components.c.shape[1]
        self.dimension = D + o - 1
        structure = self.structure = components.structure
        self.roots = structure.compute_inverse_roots(noise)
        self.white = structure.multiply_rows(self.coefficients, self.roots)
        pivots = structure.get_variances(self.roots)
        log_root = np.log(pivots).sum(axis=1)
        gram = self.white @ self.white.transpose(0, 2, 1)
        self.latent = np.empty((K, 0, 0))  # the inverse root of w's posterior precision
        if o < J:
            self.latent = loops.inverse_cholesky(gram[:, o:, o:] + np.eye(J - o))
            log_root += np.log(self.latent.diagonal(0, 1, 2)).sum(axis=1)
        self.prior = np.zeros((K, 0, 1))  # maps (1, t) to t standardised within the component
        if o > 1:
            inverse = loops.inverse_cholesky(components.Gamma)
            self.prior = np.concatenate([-inverse @ components.c[..., None], inverse], axis=2)
            log_root += np.log(inverse.diagonal(0, 1, 2)).sum(axis=1)
        peak = -self.dimension / 2 * np.log(2 * np.pi)
        if self.alpha is not None:
            peak = compute_log_peak(2 * self.alpha, self.dimension)
        self.constants = (np.log(components.pi) + log_root + peak)[:, None]
        self.log_roots = log_root  # -log |covariance| / 2
        # The latent rows map y less its mean to v.
        self.linear = structure.multiply_rows(self.white, self.roots, transpose=True)
        self.linear[:, o:] = self.latent @ self.linear[:, o:]
        is_stable = pivots.max(initial=1.0) ** 2 < 1 / _CANCELS
        self.compute_norms = structure.build_norms(self.roots) if is_stable else None
        if self.compute_norms is not None:
            self.shifts = self.latent @ gram[:, o:, :o]
            self.quadratic = gram[:, :o, :o] + self.prior.transpose(0, 2, 1) @ self.prior

    def score(self, block: Array, known: Array) -> Scores:
        """Score rows y (b, D), whose (1, t) are the columns of `known`."""
        if self.compute_norms is None:
            return self._from_residuals(block, known)
        K, J, D = self.linear.shape
        regressors = (self.linear.reshape(K * J, D) @ block.T).reshape(K, J, len(block))
        distances = self.compute_norms(block)
        loops.expand_distances(regressors, distances, known, self.quadratic, self.shifts)
        return Scores(regressors, distances)

    def _from_residuals(self, block: Array, known: Array) -> Scores:
        o = self.o
        regressors = np.empty((*self.coefficients.shape[:2], len(block)))
        regressors[:, :o] = known
        distances = np.square(self.prior @ known).sum(axis=1)
        for k, root in enumerate(self.roots):
            latent, white = self.latent[k], self.white[k, o:]
            errors = block - known.T @ self.coefficients[k, :o]
            errors = self.structure.multiply_rows(errors, root)
            regressors[k, o:] = latent @ (white @ errors.T)
            w = regressors[k, o:].T @ latent
            errors -= w @ white
            distances[k] += np.einsum("ij,ij->i", errors, errors) + np.einsum("ij,ij->i", w, w)
        return Scores(regressors, distances)

    def log_joint(self, distances: Array) -> tuple[Array, Array]:
        """log π_k p_k (K, b), and log(1 + δ / 2α) for Student components."""
        if self.alpha is None:
            return self.constants - 0.5 * distances, distances
        alpha = self.alpha[:, None]
        tails = apply_log1p(distances * (0.5 / alpha))
        logs = tails * -(alpha + self.dimension / 2)
        logs += self.constants
        return logs, tails

    def scale_weights(self, distances: Array) -> Array:
        """E[u] (K, b), for Student components."""
        assert self.alpha is not None
        df = 2 * self.alpha[:, None]
        sums = distances + df
        return np.divide(df + self.dimension, sums, out=sums)
