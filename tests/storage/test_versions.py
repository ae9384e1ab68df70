"""Files of every format version open whole. The fixtures stand for users' files: never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.storage import files

DIRECTORY = Path(__file__).parent
FIXTURES = sorted(DIRECTORY.glob("format_*/*.npz"))
every_fixture = pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")


def compute_outputs(fit, X):
    outputs = {"transform": fit.transform(X), "predict": fit.predict(X)}
    if fit.classes is not None:
        outputs["predict_proba"] = fit.predict_proba(X)
    elif fit.calibration is not None:
        outputs["predict_interval"] = [fit.predict_interval(X, level) for level in (0.5, 0.9, 0.999)]
    if fit.outlier_model is not None:
        outputs["outlier_pvalues"] = fit.compute_outlier_pvalues(X)
    if isinstance(fit, sdrplug.PosteriorFit):
        posterior = fit.posterior(X, noise=0.1)
        outputs |= {"posterior_mean": posterior.mean, "posterior_covariance": posterior.covariance}
        outputs |= {"outlier_score": fit.outlier_score(X), "reconstruct": fit.reconstruct(fit.predict(X))}
        outputs["row_weights"] = fit.row_weights[:8]
    return {name: np.asarray(values) for name, values in outputs.items()}


@every_fixture
def test_outputs_are_those_of_the_release_also_after_saving_again(path, tmp_path):
    recorded = json.loads(path.with_name("outputs.json").read_text())
    original = sdrplug.load(path)
    original.save(tmp_path / "again.npz")
    for fit in (original, sdrplug.load(tmp_path / "again.npz")):
        actual, expected = compute_outputs(fit, np.array(recorded["X"])), recorded[path.stem]
        assert actual.keys() == expected.keys()
        assert fit.method in fit.summary()
        for name, values in actual.items():
            if values.dtype.kind == "f":
                assert_allclose(values, expected[name], rtol=1e-7, atol=1e-9, err_msg=name)
            else:
                assert values.tolist() == expected[name]


@pytest.mark.parametrize("kind", ["linear", "classes", "psvm", "kernel", "mixture", "average"])
def test_version_1_names_and_choices_are_kept(kind):
    recorded = json.loads((DIRECTORY / "format_1" / "expected.json").read_text())
    fit, X = sdrplug.load(DIRECTORY / "format_1" / f"{kind}.npz"), np.array(recorded["X"])
    assert (fit.feature_names, fit.selection.chosen) == (recorded["names"], recorded[kind]["chosen"])
    spread = fit.predict_proba(X) if kind == "classes" else fit.predict_interval(X)
    assert_allclose(spread, recorded[kind]["spread"], atol=1e-9)


def read_file(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays.pop("header").tobytes()), arrays


def find_tagged(tree, tag):
    """Yield the [name, fields] of every record or method in a header's tree."""
    if isinstance(tree, dict) and list(tree) == [tag]:
        yield tree[tag]
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from find_tagged(child, tag)


@pytest.mark.parametrize("resave", [False, True])
@pytest.mark.parametrize(
    ("tag", "name", "field"),
    [
        ("record", "sdrplug:Schema", "classes"),
        ("record", "sdrplug:Selection", "table"),
        ("method", None, "shrinkage"),
    ],
)
@pytest.mark.parametrize("change", ["lacks", "unknown"])
def test_a_missing_or_unknown_field_is_an_error(tmp_path, change, tag, name, field, resave):
    path = DIRECTORY / "format_1" / "boolean_classes.npz"
    if resave:
        sdrplug.load(path).save(path := tmp_path / "current.npz")
    header, arrays = read_file(path)
    fields = next(fields for found, fields in find_tagged(header["fit"], tag) if name in (found, None))
    fields.pop(field) if change == "lacks" else fields.update(surplus=1)
    del header["sha256"]
    text = json.dumps(header | {"sha256": files.compute_digest(header, arrays)})
    np.savez(tmp_path / "changed.npz", header=np.frombuffer(text.encode(), np.uint8), **arrays)
    with pytest.raises(ValueError, match=f"lacks {field}" if change == "lacks" else "unknown fields surplus"):
        sdrplug.load(tmp_path / "changed.npz")
