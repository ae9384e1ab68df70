"""The Tecator meat spectra."""

from importlib.resources import files

import numpy as np

from sdrplug.runtime.arrays import Array


def load_tecator() -> tuple[Array, Array]:
    """Absorbances X (215, 100), from 850 to 1050 nm, and y (215, 3): percent fat, water and protein.

    The data were recorded on a Tecator Infratec Food and Feed Analyzer. A publication that uses them
    should name the instrument and the company: see the permission note, tecator.txt, beside this file.
    """
    lines = files("sdrplug.datasets").joinpath("tecator.csv").read_text().splitlines()
    table = np.loadtxt(lines, delimiter=",", skiprows=1)
    return table[:, 3:].copy(), table[:, :3].copy()
