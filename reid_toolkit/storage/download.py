"""Downloads weights into the cache. A file that is truncated, is a web page or fails its checksum is never cached."""

import hashlib
import re
import string
import urllib.request
from http.client import HTTPException
from pathlib import Path
from urllib.parse import quote, urlsplit

from filelock import FileLock

from reid_toolkit.console import make_progress_bar
from reid_toolkit.errors import UserError, require
from reid_toolkit.storage.files import compute_file_digest, get_cache_directory, write_atomically
from reid_toolkit.storage.hub import download_hub_uri

MAX_BYTES = 4 << 30
BLOCK_BYTES = 1 << 20
TIMEOUT_SECONDS = 30


def is_remote(source: str) -> bool:
    """Returns whether `source` is a URL that `download_file` accepts."""
    return source.startswith(("https://", "http://", "hf://"))


def download_file(url: str, sha256: str = "") -> Path:
    """Returns the cached copy of the binary file at `url`, downloading it if necessary.

    Args:
        url: An HTTP(S) URL, which is downloaded once, or an hf:// URI, which is refreshed when the Hub is reachable.
        sha256: The expected digest in hexadecimal, if known. A cached copy that matches it is never refreshed.
    """
    if url.startswith("hf://"):
        if sha256:
            file = download_hub_uri(url, refresh=False)
            if compute_file_digest(file) == sha256:
                return file
        return verify_checksum(download_hub_uri(url, refresh=True), sha256, url)
    file = get_cache_directory() / "downloads" / (sha256 or hashlib.sha256(url.encode(errors="replace")).hexdigest())
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.with_suffix(".lock")):
        if not file.exists() or identify_placeholder(file):  # earlier releases cached web pages
            with write_atomically(file, locked=True) as temporary_path:
                _copy_response(url, temporary_path)
                placeholder = identify_placeholder(temporary_path)
                require(
                    not placeholder,
                    f"{url} returned {placeholder}, not a weights file. Use a direct link to the file, or download it "
                    "in a browser and pass its path.",
                )
                verify_checksum(temporary_path, sha256, url)
    return file


def verify_checksum(file: Path, sha256: str, origin: str) -> Path:
    """Returns `file` if `sha256` is empty or is its digest. Otherwise raises a UserError that names `origin`."""
    if sha256:
        actual = compute_file_digest(file)
        require(actual == sha256, f"{origin} has the SHA-256 {actual}, but its index lists {sha256}. It was not used.")
    return file


def identify_placeholder(file: Path) -> str:
    """Describes the text that a failed download left in `file`, such as "an HTML page". Returns "" for binary data."""
    with file.open("rb") as stream:
        header = stream.read(1024)
    if not header:
        return "an empty file"
    if re.search(rb"[\x00-\x08]", header):
        return ""
    if header.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    if re.search(rb"(?i)<(!doctype html|html|head|body)", header):
        return "an HTML page"
    return "plain text"


def _encode_url(url: str) -> str:
    """Converts `url` to ASCII, as a browser does. Existing percent escapes are kept."""
    parts = urlsplit(url)
    ascii_host = parts.netloc.encode("idna").decode()
    return quote(parts._replace(netloc=ascii_host).geturl(), safe=string.punctuation)


def _copy_response(url: str, file: Path) -> None:
    try:
        with (
            urllib.request.urlopen(_encode_url(url), timeout=TIMEOUT_SECONDS) as response,
            file.open("wb") as output,
            make_progress_bar() as progress_bar,
        ):
            task_id = progress_bar.add_task("Downloading", total=response.length)
            while block := response.read(BLOCK_BYTES):
                progress_bar.advance(task_id, output.write(block))
                total_bytes = output.tell() + (response.length or 0)
                require(total_bytes <= MAX_BYTES, f"the file is over the limit of {MAX_BYTES >> 30} GiB")
            require(not response.length, f"the response was truncated after {output.tell():,} bytes")
    except (OSError, HTTPException, ValueError) as error:
        raise UserError(
            f"Cannot download {url}: {error}. Try again, or download it elsewhere and pass the file."
        ) from None
