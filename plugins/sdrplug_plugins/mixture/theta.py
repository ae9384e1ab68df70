"""A mixture's parameters in the caller's units and the papers' form, and their inverse."""

from dataclasses import dataclass, field

import numpy as np

from sdrplug.toolkit import Array, Record, compute_reciprocals, require_memory
from sdrplug_plugins.mixture.components import Components
from sdrplug_plugins.mixture.frame import Frame
from sdrplug_plugins.mixture.noise import infer_structure


@dataclass(frozen=True, eq=False)
class Theta(
    Record,
    stored_name="sdrplug_plugins:Theta",
    stored_fields="pi c Gamma A b Sigma alpha inverse_is_diagonal",
):
    """In component k, with probability pi: low ~ (c, Gamma), and high = A low + b + noise of scale Sigma.

    pi (K,), c (K, L), Gamma (K, L, L), A (K, D, L), b (K, D), and Sigma (K, D) or (K, D, D). Latent
    coordinates come last. With `alpha` (K,), both scales are divided by u ~ Gamma(alpha, 1), as in
    Perthame et al. (2018): they are then about alpha times the covariances.
    """

    pi: Array
    c: Array
    Gamma: Array
    A: Array
    b: Array
    Sigma: Array
    alpha: Array | None = None
    inverse_is_diagonal: bool = field(default=False, repr=False)

    stored_layout = "pi(k)>0 c(k,l) Gamma(k,l,l) A(k,d,l) b(k,d) Sigma(k,d,d?) alpha(k)>0"

    def invert(self) -> "Theta":
        """θ*: the same joint law, with the roles of low and high exchanged. Inverting twice gives θ."""
        K, D, L = self.A.shape
        require_memory(
            6 * K * max(D, L) ** 2, f"Inverting θ with {max(D, L):,} dimensions", "Use predict or posterior."
        )
        structure = infer_structure(self.Sigma)
        diagonal, Sigma = structure.is_diagonal, structure.to_matrices(self.Sigma)
        c = np.einsum("kdl,kl->kd", self.A, self.c) + self.b
        Gamma = Sigma + self.A @ self.Gamma @ self.A.transpose(0, 2, 1)
        if L <= D:  # in precision form, which stays accurate however small the noise
            precision = _inverse(self.Sigma[..., None, None])[..., 0] if diagonal else _inverse(Sigma)
            weighted = precision * self.A if diagonal else precision @ self.A
            fixed = self.Gamma.diagonal(0, 1, 2) == 0
            information = _inverse(self.Gamma) + self.A.transpose(0, 2, 1) @ weighted
            noise = _inverse(information * ~(fixed[:, None] | fixed[..., None]))
            A = noise @ weighted.transpose(0, 2, 1)
        else:
            A = self.Gamma @ self.A.transpose(0, 2, 1) @ _inverse(Gamma)
            noise = self.Gamma - A @ self.A @ self.Gamma
        b = self.c - np.einsum("kld,kd->kl", A, c)
        noise = noise.diagonal(0, 1, 2).copy() if self.inverse_is_diagonal else noise
        return Theta(self.pi, c, Gamma, A, b, noise, self.alpha, diagonal)


def _inverse(matrices: Array) -> Array:
    """Invert covariances on the correlation scale, skipping coordinates of zero variance."""
    variances = np.diagonal(matrices, axis1=-2, axis2=-1)
    factors = compute_reciprocals(np.sqrt(variances))
    outer = factors[..., None] * factors[..., None, :]
    return np.linalg.inv(matrices * outer + (variances == 0)[..., None] * np.eye(variances.shape[-1])) * outer


def to_theta(components: Components, frame: Frame) -> Theta:
    K, Lt = components.c.shape
    L, p = components.coefficients.shape[1] - 1, len(frame.scales)
    alpha = np.ones(K) if components.alpha is None else components.alpha
    lifted = frame.lift(components.coefficients)
    At = lifted[:, 1 : 1 + Lt] / frame.y_scales[:, None]
    Aw = lifted[:, 1 + Lt :] * np.sqrt(alpha)[:, None, None]
    c, Gamma = np.zeros((K, L)), np.tile(np.eye(L), (K, 1, 1))
    c[:, :Lt] = frame.y_centre + frame.y_scales * components.c
    Gamma[:, :Lt, :Lt] = alpha[:, None, None] * components.Gamma * np.outer(frame.y_scales, frame.y_scales)
    noise, structure = components.noise, components.structure
    if structure.is_diagonal and frame.basis is None:
        Sigma = alpha[:, None] * frame.lift(noise) * frame.scales
    else:
        require_memory(4 * K * p * p, f"θ with full noise in {p:,} dimensions", "Use predict or posterior.")
        noise = structure.to_matrices(noise)
        spare = 0.0 if frame.basis is None else frame.leftover
        Sigma = frame.lift(frame.lift(noise - spare * np.eye(frame.width)).transpose(0, 2, 1))
        Sigma = alpha[:, None, None] * (Sigma + spare * np.diag(frame.scales**2))
    A = np.concatenate([At, Aw], axis=1).transpose(0, 2, 1)
    b = frame.centre + lifted[:, 0] - frame.y_centre @ At
    return Theta(components.pi, c, Gamma, A, b, Sigma, components.alpha)


def from_theta(theta: Theta, frame: Frame, student: bool) -> Components:
    """θ in a frame's coordinates. Latent coordinates of any mean and scale are brought to (0, I)."""
    if student != (theta.alpha is not None):
        raise ValueError("init's alpha must be given for 'sllim', and None for 'gllim'.")
    Lt, live = len(frame.y_centre), frame.live
    alpha = (np.ones(len(theta.pi)) if theta.alpha is None else theta.alpha)[:, None, None]
    Gamma, A = theta.Gamma / alpha, theta.A.transpose(0, 2, 1)
    roots = np.linalg.cholesky(Gamma)
    slope = np.linalg.solve(Gamma[:, :Lt, :Lt], Gamma[:, :Lt])  # of all coordinates on t
    at_centre = theta.c + np.einsum("kt,ktl->kl", frame.y_centre - theta.c[:, :Lt], slope)
    b = theta.b + np.einsum("kl,kld->kd", at_centre, A) - frame.centre
    Aw = roots[:, Lt:, Lt:].transpose(0, 2, 1) @ A[:, Lt:]
    coefficients = np.concatenate([b[:, None], frame.y_scales[:, None] * (slope @ A), Aw], axis=1)
    factors = frame.factors[live]
    if infer_structure(theta.Sigma).is_diagonal:
        eigenvalues = noise = theta.Sigma[:, live] * factors**2 / alpha[:, 0]
    else:
        noise = theta.Sigma[:, live][:, :, live] * np.outer(factors, factors) / alpha
        eigenvalues = np.linalg.eigvalsh(noise)
    if eigenvalues.min() <= 0:
        raise ValueError("init's Sigma must be positive in every column of X that varies.")
    return Components(
        theta.pi / theta.pi.sum(),
        (theta.c[:, :Lt] - frame.y_centre) / frame.y_scales,
        np.ascontiguousarray(Gamma[:, :Lt, :Lt] / np.outer(frame.y_scales, frame.y_scales)),
        np.ascontiguousarray(coefficients[..., live] * factors),
        np.ascontiguousarray(noise),
        theta.alpha,
    )
