"""What a candidate matrix is computed from: whitened predictors, read through their moments."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.rows import Rows
from sdrplug.record import lazy
from sdrplug.reduction import moments
from sdrplug.reduction.moments import Moments
from sdrplug.reduction.whitening import Scan, Whitening, project_rows, whiten
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.memory import MEMORY_LIMIT
from sdrplug.spectral import kurtosis
from sdrplug.spectral.slicing import Slices, partition_response, slice_response

if TYPE_CHECKING:
    from typing_extensions import Self

_MOST_GATHERED = 2**28  # bytes that may leave a cluster


class Sample:
    """Training data in coordinates Z with mean 0 and covariance I. All moments use divisor n.

    The first moments asked for share their pass over X with the whitening, and none copies X.
    """

    # In a partial reduction, each class of y is a slice within a stratum, and this gives its stratum.
    class_strata: Index | None = None

    def __init__(self, data: Data, whitener: Callable[[Data, Scan], tuple[Whitening, Moments]] = whiten):
        self.data = data
        self._whitener = whitener
        self._whitening: Whitening | None = None
        self._partitions: dict[tuple[int | None, int], list[Slices]] = {}

    @classmethod
    def given(cls, data: Data, whitening: Whitening) -> "Sample":
        """A sample whose whitening is already known."""
        sample = cls(data)
        sample._whitening = whitening
        return sample

    def with_predictors(self, rows: Rows, whitening: Whitening | None = None) -> "Sample":
        """The same response, already sliced, beside other predictors."""
        sample = self.with_data(self.data.replace_predictors(rows))
        sample._whitening, sample._partitions = whitening, self._partitions
        return sample

    def with_data(self, data: Data) -> "Sample":
        """A sample of other rows or weights, whose classes are in the same strata."""
        sample = Sample(data)
        sample.class_strata = self.class_strata
        return sample

    def with_whitening(self, whitening: Whitening) -> "Self":
        """The same rows and slices, in other coordinates."""
        sample = copy(self)
        sample._whitening = whitening
        for name in ("Z", "is_normal", "kurtosis_root"):
            vars(sample).pop(name, None)
        return sample

    @property
    def slice_strata(self) -> Index:
        """The stratum of each slice (H,); or the one stratum (1,) of all, if the reduction is not partial."""
        return (
            np.zeros(1, np.intp)
            if self.class_strata is None
            else self.class_strata[self.data.target_mean > 0]
        )

    @property
    def n(self) -> float:
        """The sample size: the sum of the frequency weights."""
        return self.data.n

    @property
    def y(self) -> Array:
        """The response (n, L); for classes, one indicator column each."""
        return self.data.targets

    @lazy
    def weights(self) -> Array:
        """The rows' weights (n,), summing to 1."""
        return self.data.weights / self.n

    @property
    def whitening(self) -> Whitening:
        if self._whitening is None:
            self._scan(
                partial(
                    moments.sum_pooled_moments, np.zeros(len(self.data), np.intp), 1, self.data.weights, None
                )
            )
        assert self._whitening is not None
        return self._whitening

    @property
    def rank(self) -> int:
        """r, the number of columns of Z."""
        return self.whitening.finish.shape[1]

    @property
    def shrunk(self) -> bool:
        """Whether a ridge makes Z's covariance smaller than I."""
        return self.whitening.shrunk is not None

    @property
    def covariance(self) -> Array:
        """Z's covariance (r, r): the identity, or a smaller diagonal matrix under a ridge."""
        return np.eye(self.rank) if self.whitening.shrunk is None else np.diag(self.whitening.shrunk)

    @property
    def rows(self) -> Rows:
        """Z, a block at a time."""
        return self.whitening.rows.mapped(self.whitening.apply, self.rank)

    @lazy
    def Z(self) -> Array:
        """All the whitened rows (n, r), in memory."""
        size = 8 * len(self.data) * min(self.data.X.shape)
        refusal = ValueError(
            f"sample.Z would need {size / 2**30:,.2f} GiB of memory in this process. Use a sample of the "
            "rows, or write the method on sample.rows or the slice moments, which never hold all of Z."
        )
        if size > (_MOST_GATHERED if self.data.X.distributed else MEMORY_LIMIT):
            raise refusal
        try:
            return self.rows.take()
        except MemoryError as error:
            raise refusal from error

    @property
    def whitened_data(self) -> Data:
        """The training data, with Z in place of X."""
        return self.data.replace_predictors(self.rows)

    def project_data(self, vectors: Array) -> Data:
        """The training data, with Z @ vectors in place of X."""
        white = self.whitening
        step = partial(project_rows, white.centre + white.offset, white.finish @ vectors)
        return self.data.replace_predictors(white.rows.mapped(step, vectors.shape[1]))

    @lazy
    def is_normal(self) -> bool:
        """False if X is clearly not multivariate normal, as with skewed columns or rare levels."""
        return kurtosis.is_near_normal(self.data, self.whitening)

    @lazy
    def kurtosis_root(self) -> Array:
        """K^(-1/2) (r, r), for K = E[|z|² z z'] / (r + 2) with eigenvalues of at least 1."""
        return kurtosis.compute_kurtosis_root(self.rows, self.weights, float(self.covariance.trace()))

    def slices(self, n_slices: int | None = None, default: int = 10) -> Slices:
        """Each row's slice, and the slices' shares. `default` is the count that None stands for."""
        first, *others = self.get_partitions(n_slices, default)
        return slice_response(self.data, n_slices, default) if others else first

    def get_partitions(self, n_slices: int | None = None, default: int = 10) -> list[Slices]:
        """What the slice moments are taken over: `slices`, or several slicings for over four responses."""
        if (n_slices, default) not in self._partitions:
            self._partitions[n_slices, default] = partition_response(self.data, n_slices, default)
        return self._partitions[n_slices, default]

    def slice_means(self, n_slices: int | None = None, default: int = 10) -> tuple[Array, Array]:
        """The slices' shares f (H,) and means E[z | h] (H, r)."""
        shares, means = _concatenate_parts(
            [self._compute_means(*part) for part in self.get_partitions(n_slices, default)]
        )
        return shares, means

    def slice_moments(self, n_slices: int | None = None, default: int = 5) -> tuple[Array, Array, Array]:
        """The slices' shares f (H,), means E[z | h] (H, r) and second moments E[z z' | h] (H, r, r)."""
        parts = [self._compute_moments(*part) for part in self.get_partitions(n_slices, default)]
        shares, means, seconds = _concatenate_parts(parts)
        return shares, means, seconds

    def _compute_means(self, labels: Index, shares: Array) -> tuple[Array, ...]:
        found = self._scan(partial(moments.sum_pooled_moments, labels, len(shares), self.data.weights, None))
        white, counts = self.whitening, self.n / np.add.reduce(shares) * shares[:, None]
        return shares, (found.sums / counts - white.offset) @ white.finish

    def _compute_moments(self, labels: Index, shares: Array) -> tuple[Array, ...]:
        scan = partial(moments.sum_grouped_moments, labels, len(shares), self.data.weights)
        counts = self.n / np.add.reduce(shares) * shares[:, None]
        if self._whitening is not None and len(labels) < len(shares) * self.rank:
            # The rows are smaller than the slices' products, and so cheaper to whiten.
            found = scan(self.rows, np.zeros(self.rank), True)
            return shares, found.sums / counts, found.products / counts[:, None]
        found, white = self._scan(scan, True), self.whitening
        means = found.sums / counts
        covariances = found.products
        covariances -= found.sums[:, :, None] * means[:, None, :]
        covariances /= counts[:, None]
        means = (means - white.offset) @ white.finish
        seconds = white.finish.T @ covariances @ white.finish
        seconds += means[:, :, None] * means[:, None, :]
        return shares, means, seconds

    def cross_moment(self, values: Array) -> Array:
        """E[v z] (r,), for one value v per row."""
        weights = self.data.weights
        found = self._scan(
            partial(moments.sum_pooled_moments, np.zeros(len(values), np.intp), 1, weights, values)
        )
        return (found.cross - (weights @ values) * self.whitening.offset) @ self.whitening.finish / self.n

    def residual_moment(self, values: Array, slope: Array) -> Array:
        """E[(v - slope'z) z z'] (r, r), for one value v per row."""
        white = self.whitening
        step = partial(_signed_products, white.centre + white.offset, white.finish @ slope)
        height = moments.choose_block_height(len(white.centre), 2)
        (products,) = white.rows.total(step, values, self.data.weights, height=height)
        return white.finish.T @ products @ white.finish / self.n

    def scores(self, vectors: Array, size: int, seed: int) -> Data:
        """Z @ vectors on at most about `size` rows, with whole-number weights written out as rows."""
        white = self.whitening
        part = self.data.expand_counts(size, seed)
        return replace(
            part, X=Rows.of(part.X.map(partial(project_rows, white.mean, white.coefficients(vectors))))
        )

    def _scan(self, scan: Scan, square: bool = False) -> Moments:
        if self._whitening is not None:
            return scan(self._whitening.rows, self._whitening.centre, square)
        self._whitening, found = self._whitener(self.data, scan)
        return found


def _concatenate_parts(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
    return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))


def _signed_products(
    centre: Array, slope: Array, block: Array, values: Array, weights: Array
) -> tuple[Array]:
    # Splitting the rows by sign leaves two symmetric products, which cost half of a general one.
    far = np.abs(centre) @ np.abs(slope) > 1e4 * np.abs(values).max()  # then the short form would cancel
    residuals = values - ((block - centre) @ slope if far else block @ slope - centre @ slope)
    signs = (residuals > 0).astype(np.intp)
    products = moments.sum_grouped_block(centre, 2, block, signs, weights * np.abs(residuals)).products
    return (products[1] - products[0],)
