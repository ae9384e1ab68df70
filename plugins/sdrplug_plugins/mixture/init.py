"""Reads a mixture's `init`: labels, responsibilities, or a θ."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Size, read_numbers, read_response
from sdrplug_plugins.mixture.theta import Theta

_NAMES = ("pi", "c", "Gamma", "A", "b", "Sigma")


class Init(NamedTuple):
    """A checked start, with the sizes that it implies. Labels and responsibilities are for `n_rows` rows."""

    value: Theta | Array
    n_components: int
    n_latent: Size
    n_rows: int

    def responsibilities(self) -> Array:
        assert not isinstance(self.value, Theta)
        return self.value if self.value.ndim == 2 else np.eye(self.n_components)[self.value]


def read_init(init: Any, data: Data, n_components: Size, n_latent: Size) -> Init:
    L = data.y.shape[1]
    if (theta := _read_theta(init, data.X.shape[1], L)) is not None:
        start = Init(theta, len(theta.pi), theta.c.shape[1] - L, len(data))
    else:
        n, kept = data.source_rows or (len(data), slice(None))
        if np.ndim(init) not in (1, 2) or len(init) != n:
            raise ValueError(f"init must be a θ, {n} labels, or responsibilities of shape ({n}, K).")
        if np.ndim(init) == 1:
            codes, labels, _ = read_response(init, "categorical")
            assert labels is not None
            start = Init(codes[kept].astype(np.intp), len(labels), n_latent or 0, len(data))
        else:
            given = read_numbers(init, "init")[kept]
            if given.min() < 0 or not given.sum(axis=1).all():
                raise ValueError("init's responsibilities must be at least 0, with some weight in every row.")
            start = Init(given / given.sum(axis=1, keepdims=True), given.shape[1], n_latent or 0, len(data))
    for name, asked, implied in (("n_components", n_components, start[1]), ("n_latent", n_latent, start[2])):
        if asked not in (None, implied) or not isinstance(implied, int):
            raise ValueError(
                f"{name}={asked} does not agree with init, which is one start, with {start[1]} components."
            )
    return start


def _read_theta(value: Any, n_features: int, n_targets: int) -> Theta | None:
    """A checked θ from a `Theta`, or from a mapping or object with its fields. None for anything else."""
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    if "Gamma" not in fields and not isinstance(value, Mapping):
        return None
    if missing := [name for name in _NAMES if fields.get(name) is None]:
        raise ValueError(f"init lacks these parts of θ: {', '.join(missing)}.")
    parts = {
        name: _read_part(name, fields[name]) for name in (*_NAMES, "alpha") if fields.get(name) is not None
    }
    K, L, D = len(np.atleast_1d(parts["pi"])), max(n_targets, np.atleast_2d(parts["c"]).shape[1]), n_features
    shapes = {"pi": (K,), "c": (K, L), "Gamma": (K, L, L), "A": (K, D, L), "b": (K, D), "alpha": (K,)}
    shapes["Sigma"] = (K, D, D) if parts["Sigma"].ndim == 3 else (K, D)
    for name, part in parts.items():
        if part.shape != shapes[name] or not np.isfinite(part).all():
            raise ValueError(f"init's {name} must be finite, with shape {shapes[name]}, not {part.shape}.")
        if name in ("Gamma", "Sigma") and part.ndim == 3:
            spreads = np.sqrt(np.abs(part.diagonal(0, 1, 2)))
            if (np.abs(part - part.transpose(0, 2, 1)) > 1e-6 * spreads[:, None] * spreads[..., None]).any():
                raise ValueError(f"init's {name} must be symmetric.")
    positive = parts["pi"], parts.get("alpha", parts["pi"]), np.linalg.eigvalsh(parts["Gamma"])
    if min(part.min() for part in positive) <= 0:
        raise ValueError("init's pi and alpha must be positive, and its Gamma positive definite.")
    return Theta(**parts)  # type: ignore[arg-type]


def _read_part(name: str, value: Any) -> Array:
    try:
        return np.array(value, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"init's {name} must be an array of numbers.") from error
