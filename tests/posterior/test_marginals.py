"""The compiled distribution function and quantiles, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sdrplug.posterior.marginals import Marginals, evaluate_student
from tests.naive.posterior import find_mixture_quantile

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("df", [1.2, 3.0, 23.0, 24.0, 400.0, 4000.0, np.inf])
def test_the_student_distribution_function_is_accurate_in_both_tails(df):
    z, law = np.r_[-np.geomspace(1e-6, 30, 60), 0, 0.5, 4], stats.t(df) if np.isfinite(df) else stats.norm()
    below, densities, scores = np.transpose([evaluate_student(value, df, law.pdf(0)) for value in z])
    assert_allclose([below, densities], [law.cdf(z), law.pdf(z)], rtol=1e-9)
    assert_allclose(scores, (law.logpdf(z + 1e-5) - law.logpdf(z - 1e-5)) / 2e-5, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("level", [1e-12, 0.05, 0.5, 0.99])
def test_quantiles_of_terms_with_mixed_tails_and_scales(level):
    random = np.random.default_rng(0)
    weights, centers = random.dirichlet(np.full(12, 0.3), 5), 3 * random.normal(size=(5, 12))
    scales, df = np.exp(2 * random.normal(size=(5, 12))), random.choice([2.2, 15, 4000, np.inf], (5, 12))
    fields = weights, centers, scales, df
    marginals = Marginals(np.repeat(np.arange(5), 12), *(field.ravel() for field in fields))
    expected = [find_mixture_quantile(*row, level) for row in zip(*fields, strict=True)]
    assert_allclose(marginals.compute_quantiles(level), expected, rtol=1e-8)
