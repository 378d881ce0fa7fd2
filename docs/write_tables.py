"""Rewrites the generated parts of the docs: references, from the code, and result tables, from results/.

Each part stands between <!-- name --> and <!-- end -->. A name that is not in GENERATORS is a sweep's.
Run: python docs/write_tables.py
"""

import inspect
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import reid_toolkit
from reid_toolkit.config import COMPONENTS
from reid_toolkit.defaults import KEYS
from reid_toolkit.evaluation.tables import build_table, format_markdown
from reid_toolkit.foreign_keys import EQUIVALENTS
from reid_toolkit.options import Option
from reid_toolkit.workflows.sweep import Sweep

DOCS = Path(__file__).resolve().parent
# The API reference, by heading: import paths below reid_toolkit. An empty list stands for its top-level exports.
API_SECTIONS = {
    "Top level": [],
    "Returned objects": ["workflows.run.Run", "deploy.model.Model", "deploy.searcher.Match"],
    "Extension points": [
        "assigners.Assigner",
        "assigners.TrainingView",
        "assigners.Targets",
        "losses.Loss",
        "losses.Batch",
        "engine.task.Task",
        "data.dataset.Dataset",
        "data.samples.Samples",
    ],
}
# Classes whose other members serve the toolkit's own commands.
PUBLIC_MEMBERS = {"Run": ["output_directory", "model", "results", "pseudo_labels", "metrics", "config", "dataset"]}


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a Markdown table whose cells are already Markdown."""
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows]]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines) + "\n"


def format_default(value: Any) -> str:
    """Returns `value` as it is written in YAML."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(str, value))}]"
    return {"None": "null", "True": "true", "False": "false", "": '""'}.get(str(value), str(value))


def format_options(options: dict[str, Option]) -> str:
    """Returns a table of `options`, by key."""
    rows = [[f"`{key}`", f"`{format_default(option.default)}`", option.help] for key, option in options.items()]
    return format_table(["key", "default", "meaning"], rows)


def format_components() -> str:
    """Returns a section per registered component. Those with the same options share a table."""
    parts = []
    for section, (registry, selecting_key) in COMPONENTS.items():
        parts.append(f"### {selecting_key}\n")
        names_by_table: dict[str, list[str]] = {}
        for name in registry.names():
            options = registry.options(name)
            names_by_table.setdefault(format_options(options) if options else "", []).append(name)
        if names_without_options := names_by_table.pop("", []):
            parts.append(f"Without options: {format_code_list(names_without_options)}.\n")
        for table, names in names_by_table.items():
            parts += [f"#### {format_code_list(f'{section}.{name}' for name in names)}\n", table]
    return "\n".join(parts)


def format_code_list(names: Iterable[str]) -> str:
    """Returns `names` as code spans, separated by commas."""
    return ", ".join(f"`{name}`" for name in names)


def format_equivalents() -> str:
    """Returns the table of fast-reid's and torchreid's config keys."""
    rows = [
        [*(format_code_list(keys.split()) for keys in (entry.fast_reid, entry.torchreid, entry.key)), entry.note]
        for entry in EQUIVALENTS
    ]
    return format_table(["fast-reid", "torchreid", "here", "note"], rows)


def format_api() -> str:
    """Returns the reference of API_SECTIONS, from signatures and docstrings."""
    parts = []
    for heading, paths in API_SECTIONS.items():
        parts.append(f"## {heading}\n")
        for path in paths or reid_toolkit.__all__:
            parts += format_definition(f"reid_toolkit.{path}")
    return "\n".join(parts)


def format_definition(path: str) -> list[str]:
    """Returns the paragraphs that document the function or class at the import path `path`."""
    definition = resolve_name(path)
    name = definition.__name__
    is_class = inspect.isclass(definition)
    is_constructed_by_users = not is_class or (name in reid_toolkit.__all__ and "__init__" in vars(definition))
    signature = format_signature(definition) if is_constructed_by_users else ""
    parts = [f"### {name}\n", f"`{path}{signature}`\n", format_docstring(definition)]
    member_names = PUBLIC_MEMBERS.get(name, vars(definition)) if is_class else []
    for member_name in member_names:
        member = getattr(definition, member_name, None)
        if member_name.startswith("_"):
            continue
        if isinstance(member, property | cached_property) and member.__doc__:
            parts += [f"#### `{name}.{member_name}`\n", format_docstring(member)]
        elif inspect.isroutine(member) and member.__doc__:
            parts += [f"#### `{name}.{member_name}{format_signature(member)}`\n", format_docstring(member)]
    return parts


def format_signature(function: Any) -> str:
    """Returns the parameters and defaults of `function`, without annotations."""
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return str(inspect.Signature(plain))


def format_docstring(definition: Any) -> str:
    """Returns the Google-style docstring of `definition` as Markdown."""
    text = inspect.cleandoc(definition.__doc__)
    text = re.sub(r"\n {8,}", " ", text)
    text = re.sub(r"(?m)^ {4}([\w*]+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^ {4}", "", text)
    return re.sub(r"(?m)^(Args|Attributes|Returns|Yields|Raises):$", r"*\1:*", text) + "\n"


def format_sweep(name: str) -> str:
    """Returns the table of the shipped sweep `name`, from the committed results. It reads no dataset."""
    sweep = Sweep(f"sweeps/{name}.yaml", ["OUTPUT_DIR", str(DOCS.parent / "results" / name)])
    return format_markdown(build_table(sweep.collect_rows(), sweep.protocols, sweep.metrics, drop_unmeasured=True))


GENERATORS = {
    "keys": lambda: format_options(KEYS),
    "components": format_components,
    "equivalents": format_equivalents,
    "api": format_api,
}


def render_page(page: Path) -> str:
    """Returns the text of `page` with each generated part rewritten."""

    def render_part(match: re.Match[str]) -> str:
        name = match[1]
        content = GENERATORS[name]() if name in GENERATORS else format_sweep(name)
        return f"<!-- {name} -->\n{content}<!-- end -->"

    return re.sub(r"(?s)<!-- (\w+) -->\n.*?<!-- end -->", render_part, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page_path in DOCS.glob("*.md"):
        page_path.write_text(render_page(page_path), encoding="utf-8")
