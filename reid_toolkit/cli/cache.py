"""`reid cache`: lists the cache, or clears its decoded images."""

from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from rich.filesize import decimal as format_size

from reid_toolkit.console import print_table
from reid_toolkit.data.images import cache_files
from reid_toolkit.data.images.cache_files import CacheFile
from reid_toolkit.storage.files import get_cache_directory


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the command's arguments to `parser`."""
    parser.add_argument(
        "action",
        nargs="?",
        choices=["list", "clear"],
        default="list",
        help="list (the default) shows disk usage; clear deletes the decoded images that no running job uses",
    )


def run(arguments: Namespace) -> None:
    """Performs `arguments.action`."""
    if arguments.action == "list":
        _print_usage()
        return
    deleted = cache_files.evict_files(max_bytes=0, max_count=0)
    print(f"Deleted {_format_total_size(deleted)} of decoded images.")
    if remaining := cache_files.list_cache_files():
        print(f"Kept {_format_total_size(remaining)} in files that are in use by a running job or are read-only.")


def _print_usage() -> None:
    image_directory = cache_files.get_image_cache_directory()
    files_by_directory = defaultdict(list)
    for file in cache_files.list_cache_files():
        files_by_directory[file.path.parent].append(file)
    rows = []
    for directory, files in sorted(files_by_directory.items()):
        input_size = "from an older release" if directory == image_directory else directory.name
        last_used = datetime.fromtimestamp(files[-1].last_used)
        rows.append([f"decoded images, {input_size}", _format_total_size(files), f"{last_used:%Y-%m-%d %H:%M}"])
    for directory in sorted(get_cache_directory().glob("*/")):
        if directory != image_directory:
            rows.append([directory.name, format_size(_measure_directory(directory)), ""])
    note = (
        f"Decoded images are limited to {format_size(int(cache_files.get_size_limit()))} "
        f"(${cache_files.LIMIT_VARIABLE}). `reid cache clear` deletes them and nothing else."
    )
    print_table(str(get_cache_directory()), ["content", "size", "last used"], rows, [note])


def _format_total_size(files: Sequence[CacheFile]) -> str:
    return format_size(sum(file.byte_count for file in files))


def _measure_directory(directory: Path) -> int:
    """Returns the total size of the files under `directory`, in bytes."""
    byte_count = 0
    for parent, _, names in directory.walk():
        for name in names:
            with suppress(FileNotFoundError):  # a running job's temporary file
                byte_count += (parent / name).lstat().st_size
    return byte_count
