"""Simulated spectra of icy ground."""

import numpy as np

from sdrplug.options import check_integer, check_number
from sdrplug.runtime.arrays import Array

_MICRONS = np.linspace(0.95, 4.15, 184)
# Each mineral's absorption: a base level, and bands as (centre in microns, width, strength).
_DUST = (0.35, [(1.0, 0.25, 0.15), (2.9, 0.25, 1.2)])
_CO2_ICE = (
    0.002,
    [(1.43, 0.02, 0.3), (2.0, 0.05, 2.0), (2.35, 0.03, 0.5), (2.7, 0.08, 8.0), (3.3, 0.04, 0.8)],
)
_WATER_ICE = (0.004, [(1.25, 0.05, 0.05), (1.5, 0.1, 0.8), (2.0, 0.12, 1.6), (3.1, 0.3, 12.0)])


def make_mars_like(
    n: int = 6983, n_targets: int = 2, *, noise: float = 0.002, outliers: float = 0.0, random_state: int = 0
) -> tuple[Array, Array]:
    """SIMULATED reflectances X (n, 184) of mixed dust, CO2 ice and water ice. No real measurement is used.

    y holds the first `n_targets` of: the share of dust, the share of CO2 ice, and the grain size of the
    water ice. Absorptions mix linearly, and reflectance depends on them nonlinearly (Kubelka-Munk).
    Whatever is not a target is a nuisance, as are the CO2 grain size, the brightness and a spectral slope.
    A share `outliers` of the rows gets spikes in a few channels.
    """
    check_integer("n", n, 1)
    check_integer("n_targets", n_targets, 1, 3)
    check_number("noise", noise, 0)
    check_number("outliers", outliers, 0, 1, "[]")
    random = np.random.default_rng(random_state)
    shares = random.dirichlet([1.5, 3.0, 1.5], n)
    grains = np.column_stack([np.ones(n), random.lognormal(0, 0.3, n), random.lognormal(0, 0.3, n)])
    minerals = [
        base
        + sum(
            strength * np.exp(-0.5 * ((_MICRONS - centre) / width) ** 2) for centre, width, strength in bands
        )
        for base, bands in (_DUST, _CO2_ICE, _WATER_ICE)
    ]
    absorption = (shares * grains) @ np.array(minerals)
    X = 1 + absorption - np.sqrt(absorption * (absorption + 2))
    X *= random.normal(1, 0.05, (n, 1)) + random.normal(0, 0.02, (n, 1)) * (_MICRONS - _MICRONS.mean())
    X += noise * random.standard_normal(X.shape)
    spiked = random.choice(n, round(outliers * n), replace=False)
    X[spiked] += (random.random((len(spiked), len(_MICRONS))) < 0.1) * random.normal(0, 0.5, X[spiked].shape)
    return X, np.column_stack([shares[:, :2], grains[:, 2]])[:, :n_targets]
