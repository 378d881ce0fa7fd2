"""Typed options: read from a constructor's signature and docstring, and converted from text by their declared type."""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml

from reid_toolkit.errors import UserError, make_unknown_name_error, require

BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
NULLS = ("", "~", "null", "none")
SMALLEST_POSITIVE = math.ulp(0)


@dataclass(frozen=True)
class Range:
    """The inclusive bounds of a number, for `Annotated`. `description` replaces the generated one in messages."""

    low: float
    high: float
    description: str = ""

    def describe(self, number_type: type) -> str:
        """Returns a phrase such as "a float in [0, 1]" for `number_type`, int or float."""
        if self.description:
            return self.description
        noun = "an integer" if number_type is int else "a float"
        if self.low == SMALLEST_POSITIVE:
            return f"{noun} > 0" if self.high == math.inf else f"{noun} in (0, {self.high}]"
        return f"{noun} >= {self.low}" if self.high == math.inf else f"{noun} in [{self.low}, {self.high}]"


Share = Annotated[float, Range(0, 1)]  # a fraction
NonNegativeFloat = Annotated[float, Range(0, math.inf)]
PositiveFloat = Annotated[float, Range(SMALLEST_POSITIVE, math.inf)]
NonNegativeInt = Annotated[int, Range(0, math.inf)]
PositiveInt = Annotated[int, Range(1, math.inf)]


@dataclass(frozen=True)
class Option:
    """A config key's type annotation, default value and help text."""

    annotation: Any
    default: Any
    help: str = ""


def read_options(constructor: Callable[..., Any]) -> dict[str, Option]:
    """Returns each parameter of `constructor` that has a default, with its help from the `Args:` docstring section."""
    help_by_name: dict[str, str] = {}
    for docstring in reversed(_list_docstrings(constructor)):
        help_by_name |= parse_argument_help(docstring)
    options = {}
    for name, parameter in inspect.signature(constructor, eval_str=True).parameters.items():
        if parameter.default is not parameter.empty:
            is_annotated = parameter.annotation is not parameter.empty
            annotation = parameter.annotation if is_annotated else type(parameter.default)
            options[name] = Option(annotation, parameter.default, help_by_name.get(name, ""))
    return options


def _list_docstrings(constructor: Callable[..., Any]) -> list[str]:
    """Returns the docstrings that may describe the parameters of `constructor`, its own before its bases'."""
    if isinstance(constructor, partial):
        return _list_docstrings(constructor.func)
    if not inspect.isclass(constructor):
        return [constructor.__doc__ or ""]
    owners = [owner for base in constructor.__mro__ for owner in (base, vars(base).get("__init__")) if owner]
    return [owner.__doc__ or "" for owner in owners]


def parse_argument_help(docstring: str) -> dict[str, str]:
    """Returns each entry of the Google-style `Args:` or `Attributes:` sections of `docstring`, as one line."""
    help_by_name = {}
    for section in re.findall(r"(?m)^(?:Args|Attributes):\n((?: +.*\n?)+)", inspect.cleandoc(docstring)):
        for name, text in re.findall(r"(?m)^ {4}(\w+)(?: \(.*?\))?:(.*(?:\n {5,}.*)*)", section):
            help_by_name[name] = " ".join(text.split())
    return help_by_name


def convert_value(key: str, value: Any, annotation: Any) -> Any:
    """Converts `value`, text or a Python object, to the type `annotation`. Raises UserError that names `key`."""
    origin = get_origin(annotation) or annotation
    type_arguments = get_args(annotation)
    if origin is Annotated:
        number_type, bounds = type_arguments
        number = convert_value(key, value, number_type)
        require(bounds.low <= number <= bounds.high, f"{key} must be {bounds.describe(number_type)}, got {value}.")
        return number
    if origin in (Union, UnionType):
        return None if str(value).lower() in NULLS else convert_value(key, value, type_arguments[0])
    if origin in (tuple, list):
        return _convert_items(key, value, type_arguments or (Any, ...))
    require(not isinstance(value, list | tuple | dict), f"{key} takes one value, got {value}.")
    if origin is Literal:
        choice_by_text = {str(choice): choice for choice in type_arguments}
        if str(value) not in choice_by_text:
            raise make_unknown_name_error(key, str(value), choice_by_text)
        return choice_by_text[str(value)]
    return _convert_scalar(key, value, annotation)


def _convert_items(key: str, value: Any, item_types: tuple[Any, ...]) -> tuple[Any, ...]:
    if isinstance(value, str):
        value = [item.strip(" '\"") for item in value.strip("[]() ").split(",") if item.strip()]
    require(isinstance(value, list | tuple), f"{key} takes a list such as [1, 2], got {value}.")
    if len(item_types) == 1 or item_types[-1] is ...:
        item_types = item_types[:1] * len(value)
    require(len(value) == len(item_types), f"{key} takes {len(item_types)} values, got {len(value)}.")
    return tuple(convert_value(key, item, item_type) for item, item_type in zip(value, item_types))


def _convert_scalar(key: str, value: Any, scalar_type: Any) -> Any:
    if scalar_type is str:
        return "" if value is None else str(value)
    if scalar_type is bool:
        require(str(value).lower() in BOOLEANS, f"{key} must be true or false, got '{value}'.")
        return BOOLEANS[str(value).lower()]
    if scalar_type not in (int, float):
        return yaml.safe_load(value) if isinstance(value, str) else value
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise UserError(f"{key} must be a number, got '{value}'.") from None
    require(math.isfinite(number), f"{key} must be a finite number, got {value}.")
    require(scalar_type is float or number.is_integer(), f"{key} must be an integer, got {value}.")
    return scalar_type(number)
