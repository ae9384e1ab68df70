"""The first M step, from responsibilities: regress y on t, and take w from a PCA of the residuals."""

from dataclasses import replace

import numpy as np

from sdrplug.toolkit import Array, Rows
from sdrplug_plugins.mixture import em, loops
from sdrplug_plugins.mixture.components import Components
from sdrplug_plugins.mixture.frame import Frame
from sdrplug_plugins.mixture.workspace import AXES, Workspace


def from_clusters(space: Workspace, problem: em.Problem, frame: Frame, given: Array, Lw: int) -> Components:
    """From `space.clusters`, on the sample."""

    def compute() -> em.Statistics:
        rows, known = Rows.of(space.in_frame(frame)), space.known[space.index]
        return em.assign(replace(problem, rows=rows, known=known, weights=space.weights), given)

    stats = space.memo(("statistics", id(frame), id(given), problem.pooling), compute)
    return _first_step(space, problem, frame, stats, given, Lw)


def from_rows(space: Workspace, problem: em.Problem, frame: Frame, given: Array, Lw: int) -> Components:
    """From the responsibilities of all rows."""
    if space.screen is not None:
        suspects = space.data.X.collect(space.screen.suspects, space.data.y)
        problem = replace(problem, weights=problem.weights * ~suspects)
    sampled = space.memo("given", lambda: given[space.index])  # a workspace serves one `init`
    return _first_step(space, problem, frame, em.assign(problem, given), sampled, Lw)


def _first_step(
    space: Workspace, problem: em.Problem, frame: Frame, stats: em.Statistics, given: Array, Lw: int
) -> Components:
    """`given` are the sample's responsibilities. The workspace keeps them, so their `id` names them."""
    key = (id(given), problem.pooling)
    if len(space.index) == len(space.data) and not (alive := given.any(axis=0)).all():
        stats = em.Statistics(stats.counts[alive], stats.xx[alive], stats.xy[alive], stats.yy[alive])
        given = given[:, alive]
    if Lw == 0:
        return em.maximise(problem, stats, None)
    structure, D = problem.structure, frame.width
    loose = replace(problem, structure=structure.unconstrained, tied=False, floor=0.0, column_floors=None)
    free = em.maximise(loose, stats, None)
    given = given[:, stats.xx[:, 0, 0] > 1e-9 * problem.n]
    axes = space.axes(max(AXES, 2 * Lw) if frame.basis is None else D)
    m = axes.shape[1]
    values, vectors = space.memo(("factors", m, key), lambda: _residual_axes(space, m, given, problem.share))
    values, vectors = values[:, :Lw], vectors[:, :Lw]

    # Probabilistic PCA: the noise is the mean of the variances that are left.
    variances = structure.get_variances(free.noise)
    level = np.maximum((variances.sum(axis=1) - values.sum(axis=1)) / (D - Lw), problem.floor)[:, None]
    found = np.sqrt(np.maximum(values - level, 0.0))[..., None] * vectors
    loadings = np.zeros((len(level), Lw, D))
    loadings[:, : found.shape[1]] = found @ axes.T if frame.basis is None else found
    noise = em.constrain(problem, structure.from_variances(level * np.ones(D)), free.pi * problem.n)
    return replace(free, coefficients=np.concatenate([free.coefficients, loadings], axis=1), noise=noise)


def _residual_axes(space: Workspace, m: int, given: Array, share: float) -> tuple[Array, Array]:
    """Per component, the falling variances (K, m) and axes (K, m, m) of m scores' residuals on t."""
    o = space.known.shape[1]
    joint = np.sqrt(space.weights)[:, None] * np.hstack([space.known[space.index], space.scores(m)])
    sums = np.repeat([share * (joint.T @ joint)], given.shape[1], axis=0)
    for total, weights in zip(sums, given.T, strict=True):
        own = joint[members := np.flatnonzero(weights)]
        total += (weights[members] * own.T) @ own
    sums /= np.maximum(sums[:, :1, :1], 1e-300)
    explained = loops.inverse_cholesky(sums[:, :o, :o].copy()) @ sums[:, :o, o:]
    values, vectors = np.linalg.eigh(sums[:, o:, o:] - explained.transpose(0, 2, 1) @ explained)
    return values[:, ::-1], vectors.transpose(0, 2, 1)[:, ::-1]
