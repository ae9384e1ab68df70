"""Agreement with R's dr, and with independently computed values for DR."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.shared import FOLDER, case_data, needs_shared, reference

pytestmark = needs_shared
CASES = reference("moments")["cases"] if FOLDER.is_dir() else {}
EXACT = {"rtol": 1e-8, "atol": 1e-8}


def fitted(case, kind, d, **options):
    X, y = case_data(case)
    if kind.startswith("phd"):
        kind, options = "phd", options | {"residuals": kind == "phdres"}
    else:
        y, options = np.array(case["slice"]), options | {"response": "categorical"}
    options |= {} if kind == "sir" else {"robust": False}
    return (
        X,
        y,
        sdrplug.run(
            kind, X, y, n_directions=d, sample_weight=case.get("weights"), weight_type="frequency", **options
        ),
    )


@pytest.mark.parametrize(
    ("name", "kind"), [(name, kind) for name, case in CASES.items() for kind in case["fits"]]
)
def test_matches_dr(name, kind):
    case, expected = CASES[name], CASES[name]["fits"][kind]
    X, y, fit = fitted(case, kind, len(expected["directions"]), select="sequential")
    assert_allclose(fit.eigenvalues, expected["eigenvalues"], **EXACT)
    assert_allclose(fit.directions.T, expected["directions"], **EXACT)
    for key, values in expected["dimension_test"].items():
        found = [row["n_directions" if key == "d0" else key] for row in fit.selection.table]
        assert_allclose(found, values, err_msg=key, **EXACT)
    if "coordinate_test" in expected:
        tests, wanted = fit.coordinate_tests(X, y, case.get("weights")), dict(expected["coordinate_test"])
        for key in wanted if wanted.pop("dr_p_values_valid", True) else ["statistic"]:
            assert_allclose([row[key] for row in tests], wanted[key], err_msg=key, **EXACT)


@pytest.mark.parametrize("name", ["ais", "mussels", "banknote", "vowel3_train"])
def test_directional_regression(name):
    expected = reference("moments_extra")["dr"][name]
    _, _, fit = fitted(CASES[name], "dr", len(expected["directions"]))
    assert_allclose(fit.eigenvalues, expected["eigenvalues"], **EXACT)
    assert_allclose(fit.directions.T, expected["directions"], **EXACT)
