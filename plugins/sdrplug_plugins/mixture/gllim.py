"""Gaussian locally linear mapping."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Method, hookimpl
from sdrplug_plugins.mixture.method import Mixture


@dataclass(frozen=True, kw_only=True)
class GLLiM(Mixture):
    """Gaussian locally linear mapping (Deleforge, Forbes and Horaud 2015).

    In component k, (y, w) ~ N(c_k, Γ_k) and X = A_k (y, w) + b_k + N(0, Σ_k), with w latent. The model is
    fitted from low to high dimension, where it has few parameters, and inverted to predict y.

    n_components, n_latent: K, and the dimension of w.
    covariance, tied: Σ_k is "diag", "iso" (in X's units), "full", or "block" (block-diagonal, with blocks
        found from the residual correlations); tied makes all Σ_k equal.
    noise_floor: the least noise variance, as a share of each column's variance. Default 1e-4.
    pooling: every component also sees this many rows' worth of the whole data. Default 0.01.
    n_scores: model only this many principal components of standardised X.
    init: labels, responsibilities or a θ to start from. n_init: the number of k-means starts otherwise.
    y_weight: how much y counts against X in those starts.
    max_iter, tol: EM stops when it gains less than tol per row. Defaults 1000 and 1e-5.
    dequantize: keep the noise of a nearly constant column, such as a rare dummy, above a quarter of its
        jumps. By default a search decides, and fixed sizes do not.

    While a size is open, the selector also searches noise_floor and pooling, unless they are given.
    """

    name = "gllim"
    student = False


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [GLLiM]
