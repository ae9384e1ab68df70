"""Sufficient dimension reduction and inverse regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sdrplug import services
from sdrplug.api import run
from sdrplug.data.dataset import Data
from sdrplug.evaluation.comparison import compare
from sdrplug.fit import Fit
from sdrplug.hookspecs import hookimpl
from sdrplug.method import Method
from sdrplug.reduction.subspaces import subspace_distance
from sdrplug.registry import PluginWarning, describe, methods, register, selectors, unregister
from sdrplug.selector import Selector
from sdrplug.storage.files import load

if TYPE_CHECKING:
    from sdrplug.evaluation.cross_validation import cross_validate
    from sdrplug.inference.bootstrap import bootstrap
    from sdrplug.inference.feature_selection import select_features
    from sdrplug.posterior.distribution import Posterior
    from sdrplug.posterior.fits import PosteriorFit
    from sdrplug.prediction.ensemble import EnsembleFit
    from sdrplug.reduction.linear_fit import LinearFit
    from sdrplug.reduction.method import DirectionMethod
    from sdrplug.runtime.jit import kernel
    from sdrplug.spectral.candidate import CandidateMethod
    from sdrplug.spectral.sample import Sample

__version__ = "0.2.0"

Fit.services = services

# These need Numba, SciPy or an extra, so they load on first use.
_LAZY = {
    "CandidateMethod": "spectral.candidate",
    "DirectionMethod": "reduction.method",
    "EnsembleFit": "prediction.ensemble",
    "LinearFit": "reduction.linear_fit",
    "Posterior": "posterior.distribution",
    "PosteriorFit": "posterior.fits",
    "Sample": "spectral.sample",
    "bootstrap": "inference.bootstrap",
    "cross_validate": "evaluation.cross_validation",
    "select_features": "inference.feature_selection",
    "kernel": "runtime.jit",
}
_MODULES = ("datasets", "estimators", "plot", "testing")

__all__ = [
    "CandidateMethod",
    "Data",
    "DirectionMethod",
    "EnsembleFit",
    "Fit",
    "LinearFit",
    "Method",
    "PluginWarning",
    "Posterior",
    "PosteriorFit",
    "Sample",
    "Selector",
    "bootstrap",
    "compare",
    "cross_validate",
    "describe",
    "hookimpl",
    "kernel",
    "load",
    "methods",
    "register",
    "run",
    "select_features",
    "selectors",
    "subspace_distance",
    "unregister",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"sdrplug.{name}")
    if name in _LAZY:
        return getattr(import_module(f"sdrplug.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'sdrplug' has no attribute {name!r}")
