"""Errors that a user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

MAX_LISTED_CHOICES = 40


class UserError(ValueError):
    """Invalid input. The message names the file, key or value at fault, and how to fix it."""


class Interrupted(Exception):
    """A run was stopped by a signal. It has saved a checkpoint, and can be resumed."""


def require(condition: object, message: str) -> None:
    """Raises UserError with `message` unless `condition` is true."""
    if not condition:
        raise UserError(message)


def make_unknown_name_error(category: str, name: str, known_names: Iterable[str]) -> UserError:
    """Returns the error for an unknown `name` of a `category` such as "loss". It suggests similar `known_names`."""
    name_by_lowercase = {known_name.lower(): known_name for known_name in sorted(known_names)}
    message = f"Unknown {category} '{name}'."
    if matches := get_close_matches(name.lower(), name_by_lowercase, cutoff=0.6):
        message += f" Did you mean {' or '.join(name_by_lowercase[match] for match in matches)}?"
    elif 0 < len(name_by_lowercase) <= MAX_LISTED_CHOICES:
        message += f" Choose from: {', '.join(name_by_lowercase.values())}."
    return UserError(message)


def format_list(items: Sequence[str], limit: int = 200) -> str:
    """Returns the first `limit` of `items` as indented lines to append to a message, and counts the rest."""
    lines = list(items[:limit])
    if len(items) > limit:
        lines.append(f"... and {len(items) - limit:,} more")
    return "".join(f"\n  {line}" for line in lines)
