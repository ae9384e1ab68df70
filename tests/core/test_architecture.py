"""Each layer imports only from those before it, and plugins import only the documented toolkit."""

import ast
import re
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import sdrplug

LAYERS = (
    "runtime; options record table; data; fit method selector capabilities hookspecs registry api; "
    "prediction; posterior; reduction; spectral; inference; evaluation; storage; services toolkit; "
    "datasets estimators plot testing"
)
RANKS = {name: rank for rank, layer in enumerate(LAYERS.split(";")) for name in layer.split()}


def list_imports(package):
    """For each module of a package, the (module, name) pairs that it imports from the project at run time."""
    root, imports = Path(package.__file__).parent, {}
    for path in root.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        tree.body = [
            node
            for node in tree.body
            if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")
        ]
        imports[".".join(path.relative_to(root.parent).with_suffix("").parts)] = [
            (node.module, alias.name) if isinstance(node, ast.ImportFrom) else (alias.name, "")
            for node in ast.walk(tree)
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
            if getattr(node, "module", alias.name).startswith("sdrplug")
        ]
    return imports


def test_each_layer_imports_only_earlier_ones():
    imports = list_imports(sdrplug)
    del imports["sdrplug.__init__"]
    for importer, pairs in imports.items():
        for module, name in pairs:
            package, layer = f"{module}.{name}".split(".")[:2]
            assert package == "sdrplug"
            assert RANKS[layer] <= RANKS[importer.split(".")[1]], (importer, module, name)


def test_there_is_no_import_cycle():
    import sdrplug_plugins

    imports = list_imports(sdrplug) | list_imports(sdrplug_plugins)
    graph = {
        importer: {
            target for module, name in pairs for target in (module, f"{module}.{name}") if target in imports
        }
        for importer, pairs in imports.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph) > 100


def test_plugins_import_only_documented_names():
    import sdrplug_plugins
    from sdrplug import toolkit

    public = {"sdrplug": sdrplug.__all__, "sdrplug.toolkit": toolkit.__all__}
    for importer, pairs in list_imports(sdrplug_plugins).items():
        for module, name in pairs:
            assert module.startswith("sdrplug_plugins") or name in public.get(module, ()), (importer, name)


@pytest.mark.parametrize(
    ("module", "page"), [("sdrplug.toolkit", "toolkit"), ("sdrplug", "api"), ("sdrplug.plot", "plots")]
)
def test_every_public_name_is_documented(module, page):
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text("utf-8")
    assert [name for name in import_module(module).__all__ if not re.search(rf"`{name}\b", text)] == []
