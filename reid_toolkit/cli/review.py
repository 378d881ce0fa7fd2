"""`reid review`: serves the page on which a user corrects pseudo-labels."""

import gc
import threading
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from reid_toolkit.errors import require


def add_arguments(parser: ArgumentParser) -> None:
    """Adds the command's arguments to `parser`."""
    parser.add_argument("source", type=Path, metavar="RUN_DIRECTORY", help="a finished run, or a `reid link` CSV file")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the local port (default: any free one)")
    parser.add_argument("--no-browser", action="store_true", help="print the URL without opening it")
    parser.add_argument("--user-dir", metavar="DIR", help="import every *.py here, to register your own components")


def run(arguments: Namespace) -> None:
    """Serves the page until Ctrl+C, then prints the commands that use the result."""
    require(
        find_spec("starlette") and find_spec("uvicorn"),
        '`reid review` requires the review extra. In the checkout, run: pip install ".[review]"',
    )
    from reid_toolkit.console import escape_text, log_message
    from reid_toolkit.review.server import ReviewServer
    from reid_toolkit.review.session import open_session
    from reid_toolkit.workflows.review import load_review_input

    with open_session(load_review_input(arguments.source, arguments.user_dir)) as session:
        server = ReviewServer(session, arguments.port)
        print(f"Review at {server.url}\nEvery action is saved as you work. Press Ctrl+C to stop.", flush=True)
        if not arguments.no_browser:  # a text-mode browser blocks until it has loaded the page
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        gc.freeze()  # a full collection would traverse every row of the table in the middle of a request
        with suppress(KeyboardInterrupt):
            server.serve()
        gc.unfreeze()
    for warning in session.outputs.warnings:
        log_message(warning)
    for purpose, command in session.build_commands().items():
        print(f"\n{purpose}:\n  {escape_text(command)}")
