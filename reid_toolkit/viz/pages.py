"""Self-contained HTML pages, with embedded images and escaped text."""

import base64
import io
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from reid_toolkit.data.images.decoding import Resize, decode_batches
from reid_toolkit.storage.outputs import write_recorded_output

PAGE_THUMBNAIL_RESIZE = Resize(112, 56)


def write_page(path: Path, template: str, **variables: Any) -> None:
    """Renders `template`, a file name in viz/templates, with `variables`, and writes it to `path`."""
    environment = Environment(
        loader=PackageLoader("reid_toolkit.viz"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    with write_recorded_output(path) as temporary_path:
        temporary_path.write_text(environment.get_template(template).render(variables), encoding="utf-8")


def encode_data_url(content: bytes, image_format: str) -> str:
    """Returns a `data:` URL for the encoded image `content`, whose `image_format` is "png" or "jpeg"."""
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


def load_thumbnails(paths: Sequence[str], resize: Resize) -> dict[str, np.ndarray]:
    """Returns the uint8 [height, width, 3] pixels of each distinct path in `paths`, at the size `resize`."""
    distinct_paths = list(dict.fromkeys(paths))
    return dict(zip(distinct_paths, chain.from_iterable(decode_batches(distinct_paths, resize))))


def make_thumbnail_urls(paths: Sequence[str]) -> dict[str, str]:
    """Returns a `data:` URL of a JPEG thumbnail for each distinct path in `paths`."""
    return {path: _encode_jpeg_url(pixels) for path, pixels in load_thumbnails(paths, PAGE_THUMBNAIL_RESIZE).items()}


def _encode_jpeg_url(pixels: np.ndarray) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=80, optimize=True)
    return encode_data_url(content.getvalue(), "jpeg")
