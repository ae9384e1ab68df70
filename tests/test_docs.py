"""Every Python example in the README and the manual runs, and every link leads somewhere."""

import re
from dataclasses import fields
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from sdrplug import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for code in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(code, page.name, "exec"), namespace)
    plt.close("all")


def test_the_api_page_lists_every_option_with_its_default():
    lines = (ROOT / "docs" / "api.md").read_text("utf-8").splitlines()
    for name, cls in registry.current().classes.items():
        if cls.__module__.startswith("sdrplug_plugins."):
            (row,) = (line.replace('"', "'") for line in lines if line.startswith(f"| [`{name}`]"))
            options = [f.name if f.default is None else f"{f.name}={f.default!r}" for f in fields(cls)]
            path = f"{cls.__module__.removeprefix('sdrplug_plugins.')}.{cls.__name__}"
            assert re.findall("`(.*?)`", row) == [name, path, *options]


def test_anchors_name_headings():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text("utf-8")):
            text = (page.parent / target if target else page).read_text("utf-8").lower()
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in slugs, (page.name, target, anchor)


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|png))", page.read_text("utf-8")):
            assert (page.parent / target).is_file(), (page.name, target)
