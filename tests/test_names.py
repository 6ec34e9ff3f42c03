"""The package's names: each class name means one thing, and the paths that a released manual shows still import."""

import ast
from collections import Counter
from pathlib import Path
from pkgutil import resolve_name

import pytest

import dist_cs


def test_no_two_classes_share_a_name():
    modules = [ast.parse(file.read_text()) for file in Path(dist_cs.__file__).parent.rglob("*.py")]
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    "path", ["cascade.driver.keep_workers", "data.webspam.Collection", "data.webspam_generate.write_collection"]
)
def test_a_released_path_imports(path):
    assert callable(resolve_name(f"dist_cs.{path}"))
