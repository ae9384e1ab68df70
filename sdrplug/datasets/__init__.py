"""One real data set, and generators of simulated ones. Each returns (X, y)."""

from sdrplug.datasets.models import make_bowl, make_linear, make_products, make_unequal_variance
from sdrplug.datasets.spectra import make_mars_like
from sdrplug.datasets.tecator import load_tecator

__all__ = [
    "load_tecator",
    "make_bowl",
    "make_linear",
    "make_mars_like",
    "make_products",
    "make_unequal_variance",
]
