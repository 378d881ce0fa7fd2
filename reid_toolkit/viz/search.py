"""The HTML page of search results."""

from collections.abc import Sequence
from pathlib import Path

from reid_toolkit.deploy.queries import QueryImages, format_location
from reid_toolkit.deploy.searcher import Match
from reid_toolkit.viz.pages import make_thumbnail_urls, write_page


def write_search_page(file: Path, queries: Sequence[QueryImages], results: Sequence[Sequence[Match]]) -> None:
    """Writes one row of thumbnails for each of `queries` and its `results`. Absent images have no thumbnail."""
    paths = [query.entries.path[0] for query in queries] + [match.path for matches in results for match in matches]
    thumbnails = make_thumbnail_urls([path for path in paths if Path(path).is_file()])
    write_page(file, "search.html", rows=zip(queries, results), thumbnails=thumbnails, format_location=format_location)
