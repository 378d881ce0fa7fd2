"""Names for the components that a config can select, built in or from a user's own code."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from reid_toolkit.errors import make_unknown_name_error, require
from reid_toolkit.options import Option, read_options

_sources_by_user_dir: dict[Path, dict[Path, bytes]] = {}  # as last imported


class Registry:
    """Maps names to constructors of one `category` of component. Importing `package` registers the built-ins."""

    def __init__(self, category: str, package: str) -> None:
        self.category = category
        self._package = package
        self._constructors: dict[str, Callable[..., Any]] = {}

    def register[Constructor: Callable[..., Any]](self, name: str) -> Callable[[Constructor], Constructor]:
        """Returns a decorator that registers a class or function as `name`.

        Running the same definition again, as a notebook cell does, replaces the earlier one.
        """

        def add_constructor(constructor: Constructor) -> Constructor:
            if not is_built_in(constructor):
                import_module(self._package)  # so that a name clash is reported at the user's definition
            require(
                name not in self._constructors or _is_redefinition(self._constructors[name], constructor),
                f"There is already a {self.category} '{name}'. Choose another name.",
            )
            self._constructors[name] = constructor
            return constructor

        return add_constructor

    def names(self) -> list[str]:
        """Returns the registered names, sorted."""
        import_module(self._package)
        return sorted(self._constructors)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self.names():
            raise make_unknown_name_error(self.category, name, self.names())
        return self._constructors[name]

    def options(self, name: str) -> dict[str, Option]:
        """Returns the options of the component `name`."""
        return read_options(self[name])

    def build(self, name: str, section: Mapping[str, Any], *arguments: Any) -> Any:
        """Constructs the component `name` from `arguments` and the options under `name` in the config `section`."""
        return self[name](*arguments, **section.get(name, {}))


ASSIGNERS = Registry("assigner", "reid_toolkit.assigners")
BACKBONES = Registry("backbone", "reid_toolkit.modeling")
DATASETS = Registry("dataset", "reid_toolkit.data.readers")
LOSSES = Registry("loss", "reid_toolkit.losses")
TASKS = Registry("task", "reid_toolkit.tasks")


def is_built_in(constructor: Callable[..., Any]) -> bool:
    """Returns whether `constructor`, or the function of a `partial`, is defined in this package."""
    return _get_definition(constructor)[0].startswith("reid_toolkit.")


def _get_definition(constructor: Callable[..., Any]) -> tuple[str, str]:
    function = getattr(constructor, "func", constructor)
    return str(function.__module__), getattr(function, "__qualname__", "")


def _is_redefinition(previous: Callable[..., Any], constructor: Callable[..., Any]) -> bool:
    previous_module, previous_name = _get_definition(previous)
    module, name = _get_definition(constructor)
    return module == previous_module and (name == previous_name or module == "__main__")


def list_user_files(directory: str | Path) -> list[Path]:
    """Returns the *.py files that `import_user_dir` imports from `directory`."""
    return sorted(Path(directory).expanduser().resolve().glob("[!.]*.py"))


def import_user_dir(directory: str | Path) -> None:
    """Imports every *.py in `directory`, and does so again once any has changed. They may import one another."""
    sources = {file: file.read_bytes() for file in list_user_files(directory)}
    require(sources, f"--user-dir {directory} is not a directory that holds *.py files.")
    directory = Path(directory).expanduser().resolve()
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    previous_names = {}
    if _sources_by_user_dir.get(directory, sources) != sources:
        previous_names = {file: name for file in sources if (name := _find_module_name(file))}
        for name in previous_names.values():
            del sys.modules[name]
    _sources_by_user_dir[directory] = sources
    for file, source in sources.items():
        if _find_module_name(file):  # already imported, perhaps by another of the files
            continue
        unused_name = file.stem if file.stem not in sys.modules else f"{file.stem}_{len(sys.modules)}"
        spec = spec_from_file_location(previous_names.get(file, unused_name), file)
        assert spec
        module = module_from_spec(spec)
        sys.modules[spec.name] = module
        exec(compile(source, file, "exec"), vars(module))  # not the loader, whose bytecode cache misses quick edits


def _find_module_name(file: Path) -> str | None:
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") == str(file):
            return name
    return None
