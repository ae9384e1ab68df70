"""scikit-learn's own conformance checks, for every method."""

import pytest
import sklearn
from sklearn.utils.estimator_checks import check_estimator

import sdrplug
from sdrplug.estimators import SDRClassifier, SDRRegressor, SDRTransformer
from sdrplug.registry import lookup

CASES = [
    (cls, name)
    for name in sdrplug.methods()
    for cls in (SDRTransformer, SDRRegressor, SDRClassifier)
    if cls is not SDRClassifier or lookup(name, sdrplug.Method).most_classes != 0
]
# That check has more columns than rows, so SAVE's leading eigenvalues tie and their vectors are arbitrary.
# check_method tests the weights with more rows than columns.
WEIGHTS = "check_sample_weight_equivalence_on_dense_data"
EXCUSED = {(SDRTransformer, "save"): WEIGHTS}
if sklearn.__version__.startswith("1.6."):
    # There the check merges classes by each y's first row, so a binary classifier gets two different ys.
    EXCUSED[SDRClassifier, "phd"] = WEIGHTS


def failures(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@pytest.mark.parametrize(("cls", "name"), CASES)
def test_check_estimator(cls, name):
    failed = failures(cls(name, weight_type="frequency"))
    failed.pop(EXCUSED.get((cls, name)), None)
    assert failed == {}


@pytest.mark.parametrize("cls", [SDRTransformer, SDRRegressor, SDRClassifier])
def test_check_estimator_with_a_third_party_method(cls, example):
    assert failures(cls("cume", trim=0.01, weight_type="frequency")) == {}
