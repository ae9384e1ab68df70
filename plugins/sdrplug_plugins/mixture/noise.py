"""The structure of the noise covariances Σ_k: how they are stored, estimated and counted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sdrplug.toolkit import Array, view_read_only
from sdrplug_plugins.mixture import loops
from sdrplug_plugins.mixture.blocks import find_block_mask


class NoiseStructure(ABC):
    """Operations on `noise`, the covariances of K components in this structure's layout."""

    is_diagonal: ClassVar[bool]  # the layout is (K, D) if so, and (K, D, D) if not
    needs_common_scale: ClassVar[bool] = False  # whether all columns of X must be divided by one number
    needs_original_columns: ClassVar[bool] = False  # whether a search must not replace them by scores

    @property
    @abstractmethod
    def unconstrained(self) -> "NoiseStructure":
        """The most general structure with the same layout."""

    @abstractmethod
    def from_variances(self, variances: Array) -> Array:
        """Uncorrelated noise with these variances (..., D), in this layout."""

    @abstractmethod
    def get_variances(self, noise: Array) -> Array:
        """The diagonals, (K, D)."""

    @abstractmethod
    def to_matrices(self, noise: Array) -> Array:
        """The covariance matrices, (..., D, D)."""

    @abstractmethod
    def compute_inverse_roots(self, noise: Array) -> Array:
        """Lower-triangular R_k with R_k Σ_k R_k' = I, in this layout."""

    @abstractmethod
    def multiply_rows(self, rows: Array, roots: Array, transpose: bool = False) -> Array:
        """R x, or R' x, for each row x of `rows` (..., m, D), with one R for each leading index."""

    @abstractmethod
    def build_norms(self, roots: Array) -> Callable[[Array], Array] | None:
        """A function from a block (b, D) to |R_k x|² (K, b); None unless that is faster than whitening."""

    @abstractmethod
    def sum_squares(self, block: Array, weights: Array) -> Array:
        """Σ_i weights[k, i] x_i x_i' over the rows of a block (b, D), in this layout."""

    @abstractmethod
    def compute_gram(self, rows: Array) -> Array:
        """Σ_j x_kj x_kj' over `rows` (K, J, D), in this layout."""

    @abstractmethod
    def constrain(self, noise: Array, floor: float, counts: Array, previous: Array | None) -> Array:
        """The likeliest noise of this structure with no eigenvalue below `floor`.

        noise: the residual covariances. counts: (K,), the rows behind each. previous: the last estimate.
        """

    @abstractmethod
    def count_parameters(self, noise: Array) -> int:
        """The free parameters of all K covariances."""

    def list_warmup_structures(self) -> list["NoiseStructure"]:
        """The structure of each EM iteration that must precede those whose objective is recorded."""
        return []


class Diagonal(NoiseStructure):
    """Independent noise, with a variance for each component and column."""

    is_diagonal = True

    @property
    def unconstrained(self) -> NoiseStructure:
        return Diagonal()

    def from_variances(self, variances: Array) -> Array:
        return variances

    def get_variances(self, noise: Array) -> Array:
        return noise

    def to_matrices(self, noise: Array) -> Array:
        return Full().from_variances(noise)

    def compute_inverse_roots(self, noise: Array) -> Array:
        return 1 / np.sqrt(noise)

    def multiply_rows(self, rows: Array, roots: Array, transpose: bool = False) -> Array:
        return rows * roots[..., None, :]

    def build_norms(self, roots: Array) -> Callable[[Array], Array]:
        precisions = roots**2
        return lambda block: loops.weighted_squares(view_read_only(block), precisions)

    def sum_squares(self, block: Array, weights: Array) -> Array:
        return weights @ (block * block)

    def compute_gram(self, rows: Array) -> Array:
        return np.einsum("kjd,kjd->kd", rows, rows)

    def constrain(self, noise: Array, floor: float, counts: Array, previous: Array | None) -> Array:
        return np.maximum(noise, floor)

    def count_parameters(self, noise: Array) -> int:
        return noise.size


class Isotropic(Diagonal):
    """Independent noise, with one variance for each component."""

    needs_common_scale = True

    def constrain(self, noise: Array, floor: float, counts: Array, previous: Array | None) -> Array:
        return np.repeat(np.maximum(noise.mean(axis=1, keepdims=True), floor), noise.shape[1], axis=1)

    def count_parameters(self, noise: Array) -> int:
        return len(noise)


class Full(NoiseStructure):
    """Any positive definite covariance."""

    is_diagonal = False

    @property
    def unconstrained(self) -> NoiseStructure:
        return Full()

    def from_variances(self, variances: Array) -> Array:
        return variances[..., None] * np.eye(variances.shape[-1])

    def get_variances(self, noise: Array) -> Array:
        return noise.diagonal(0, -2, -1)

    def to_matrices(self, noise: Array) -> Array:
        return noise

    def compute_inverse_roots(self, noise: Array) -> Array:
        if noise.shape[1] <= loops.MAX_KERNEL_DIMENSION:
            return loops.inverse_cholesky(np.ascontiguousarray(noise))
        return np.linalg.inv(np.linalg.cholesky(noise))

    def multiply_rows(self, rows: Array, roots: Array, transpose: bool = False) -> Array:
        return rows @ (roots if transpose else roots.swapaxes(-1, -2))

    def build_norms(self, roots: Array) -> Callable[[Array], Array] | None:
        if not prefers_pair_products(*roots.shape[:2]):
            return None
        rows, columns = np.tril_indices(roots.shape[1])
        packed = self.compute_gram(roots)[:, rows, columns] * np.where(rows == columns, 1, 2)
        return lambda block: packed @ compute_pair_products(block)

    def sum_squares(self, block: Array, weights: Array) -> Array:
        D = block.shape[1]
        if not prefers_pair_products(len(weights), D):
            return np.array([(weight * block.T) @ block for weight in weights])
        high, low = np.maximum.outer(*[np.arange(D)] * 2), np.minimum.outer(*[np.arange(D)] * 2)
        return (weights @ compute_pair_products(block).T).take(high * (high + 1) // 2 + low, axis=1)

    def compute_gram(self, rows: Array) -> Array:
        return rows.transpose(0, 2, 1) @ rows

    def constrain(self, noise: Array, floor: float, counts: Array, previous: Array | None) -> Array:
        return floor_eigenvalues(noise, floor)

    def count_parameters(self, noise: Array) -> int:
        return len(noise) * noise.shape[1] * (noise.shape[1] + 1) // 2


@dataclass(frozen=True)
class Block(Full):
    """Block-diagonal noise, with each component's own blocks (BLLiM; Devijver and Perthame 2020).

    The blocks are found from the residual correlations in the first M step and while `searches` is set.
    Otherwise they are those of the previous estimate, so that EM's objective cannot fall.
    """

    searches: bool = False

    needs_original_columns = True
    # The partition of the rows, and with it the residuals, changes little after this many iterations.
    WARMUP_ITERATIONS: ClassVar[int] = 8

    def constrain(self, noise: Array, floor: float, counts: Array, previous: Array | None) -> Array:
        if previous is None or self.searches:
            ridge = floor * np.eye(noise.shape[1])
            mask = np.array([find_block_mask(each + ridge, n) for each, n in zip(noise, counts, strict=True)])
        else:
            mask = previous != 0
        return floor_eigenvalues(noise * mask, floor) * mask

    def count_parameters(self, noise: Array) -> int:
        return int(np.count_nonzero(np.tril(noise)))

    def list_warmup_structures(self) -> list[NoiseStructure]:
        return [Block(searches=True)] * self.WARMUP_ITERATIONS


STRUCTURES: dict[str, NoiseStructure] = {
    "diag": Diagonal(),
    "iso": Isotropic(),
    "full": Full(),
    "block": Block(),
}


def infer_structure(noise: Array) -> NoiseStructure:
    """The unconstrained structure of stored covariances."""
    return Diagonal() if noise.ndim == 2 else Full()


def prefers_pair_products(K: int, D: int) -> bool:
    """Whether enough components share the products of pairs of columns to repay forming them."""
    return min(2 * K, loops.MAX_KERNEL_DIMENSION) >= D


def compute_pair_products(block: Array) -> Array:
    """x_i x_j for j ≤ i, for each row of a block (b, D): (D (D + 1) / 2, b)."""
    columns = block.T.copy()
    products = np.empty((len(columns) * (len(columns) + 1) // 2, len(block)))
    for i, column in enumerate(columns):
        np.multiply(column, columns[: i + 1], out=products[i * (i + 1) // 2 :][: i + 1])
    return products


def floor_eigenvalues(matrices: Array, floor: float) -> Array:
    """Symmetric matrices (K, D, D), with every eigenvalue raised to at least `floor`."""
    shifted = matrices - floor * np.eye(matrices.shape[1])
    is_small = matrices.shape[1] <= loops.MAX_KERNEL_DIMENSION
    if is_small and loops.inverse_cholesky(shifted).diagonal(0, 1, 2).all():
        return matrices
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.maximum(values, floor)[:, None]) @ vectors.transpose(0, 2, 1)
