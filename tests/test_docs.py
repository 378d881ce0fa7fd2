import ast
import re
import runpy

import pytest
from helpers import PROJECT, load_run_metrics
from helpers.docs import PAGES

from reid_toolkit.config import COMPONENTS
from reid_toolkit.defaults import KEYS
from reid_toolkit.registry import is_built_in

# Highest first. `storage` and the top-level modules share the lowest level.
LAYERS = [
    "cli",
    "review",
    "viz",
    "workflows",
    "tasks",
    "tracking",
    "questions",
    "deploy",
    "evaluation",
    "engine",
    "assigners",
    "questions",
    "losses",
    "zoo",
    "artifacts",
    "solver",
    "modeling",
    "data",
    "neighbors",
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_generated_tables_are_current_and_links_resolve(page):
    text = page.read_text(encoding="utf-8")
    assert runpy.run_path(str(PROJECT / "docs/write_tables.py"))["render_page"](page) == text
    assert [link for link in re.findall(r'(?<!")\]\((?!http)([^)#]+)', text) if not (page.parent / link).exists()] == []


def test_every_option_has_help_text():
    options = dict(KEYS)
    for section, (registry, _) in COMPONENTS.items():
        for name in registry.names():
            if is_built_in(registry[name]):
                options |= {f"{section}.{name}.{key}": option for key, option in registry.options(name).items()}
    assert [key for key, option in options.items() if not option.help] == []


def test_every_metric_of_a_default_run_is_documented(trained):
    page = (PROJECT / "docs/python.md").read_text(encoding="utf-8")
    keys = {re.sub(r"/.*", "/NAME", key) for row in load_run_metrics(trained) for key in row}
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_imports_point_down_the_layers():
    def get_level(module):
        return LAYERS.index(module) if module in LAYERS else len(LAYERS)

    upward_imports = [
        f"{file.name} imports {node.module}"
        for file in (PROJECT / "reid_toolkit").rglob("*.py")
        if not (layer := file.relative_to(PROJECT).parts[1]).startswith("__")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("reid_toolkit.")
        if get_level(node.module.split(".")[1]) < get_level(layer)
    ]
    assert upward_imports == []
