"""Modes, refinement and image cubes, on simulators with 10,000 training rows."""

import tracemalloc
from functools import cache, partial

import numpy as np

import sdrplug
from tests.benchmarks import simulators
from tests.benchmarks.measure import race
from tests.benchmarks.simulators import PHOTOMETRY_BOUNDS, PHOTOMETRY_NOISE_SD, simulate_photometry
from tests.naive.posterior import run_metropolis

PROBLEMS = {
    "two moons": (simulators.make_two_moons, simulators.MOONS_BOUNDS),
    "photometry": (simulators.make_photometry, PHOTOMETRY_BOUNDS),
}
MIN_MOON_SEPARATION = 0.1  # of y1 + y2; nearer 0 the two crescents touch


@cache
def get_fit(problem, select):
    make, bounds = PROBLEMS[problem]
    return sdrplug.run("gllim", *make(10_000, 0), bounds=bounds, select=select)


def modes():
    """Percent of 500 rows with the right number of modes of mass above 0.1, and the time they take."""
    for problem, expected in (("two moons", 2), ("photometry", 1)):
        X, y = PROBLEMS[problem][0](500, 1)
        scored = np.abs(y.sum(axis=1)) > MIN_MOON_SEPARATION * (expected - 1)
        for select in ("stack", "density"):
            compute_posterior = partial(get_fit(problem, select).posterior, X)
            posterior = compute_posterior()
            counts = np.count_nonzero(posterior.find_modes(5)[1] > 0.1, axis=1)
            seconds = race(posterior.find_modes, compute_posterior, budget=0.5)
            yield {
                "problem": problem,
                "select": select,
                "right, %": 100 * np.mean(counts[scored] == expected),
                "time / posterior": seconds[0] / seconds[1],
            }


def refinement():
    """Photometry, 40 rows: the error of the means against long Markov chains, in standard deviations."""
    fit, (X, y) = get_fit("photometry", "stack"), simulators.make_photometry(40, 1)
    variance = PHOTOMETRY_NOISE_SD**2
    mean, std = run_metropolis(simulate_photometry, X, variance, y, PHOTOMETRY_BOUNDS, 64, 1500)
    refined = fit.refine_posterior(X, simulate_photometry, variance)
    for name, posterior in (("posterior", fit.posterior(X)), ("refine_posterior", refined)):
        errors = np.abs(posterior.mean - mean) / std
        yield {"call": name, "median error": np.median(errors), "largest error": errors.max()} | {
            "median effective share": np.median(refined.effective_sample_size) / refined.draws.shape[1]
            if posterior is refined
            else None
        }


def cube(side=1000):
    """Peak memory beyond the cube and its maps, in MB, for a million pixels of 30 bands."""
    pixels = np.tile(simulators.make_photometry(side, 1)[0], (side, 1, 1))
    fit = sdrplug.run(
        "gllim", *simulators.make_photometry(3000, 0), n_components=8, n_latent=0, bounds=PHOTOMETRY_BOUNDS
    )
    calls = {"predict": lambda X: [fit.predict(X)], "compute_maps": lambda X: fit.posterior(X).compute_maps()}
    for name, call in calls.items():
        call(pixels[:1])
        tracemalloc.start()
        map_bytes = sum(values.nbytes for values in call(pixels))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {
            "call": name,
            "cube": pixels.nbytes / 1e6,
            "maps": map_bytes / 1e6,
            "extra": (peak_bytes - map_bytes) / 1e6,
        }


BENCHMARKS = [modes, refinement, cube]
