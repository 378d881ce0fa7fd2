import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from helpers import TINY

from reid_toolkit.cli import main
from reid_toolkit.config import COMPONENTS
from reid_toolkit.console import log_to_console

with suppress(ImportError):  # `make gpu-check` does without it
    from hypothesis import settings

    settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
    settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("real_data") and not os.environ.get("REID_DATA"):
        pytest.skip("REID_DATA is not set")


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    os.environ["REID_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def console_logging():
    """pytest adds handlers to the root logger, which would otherwise receive the library's messages."""
    with log_to_console():
        yield


@pytest.fixture
def restore_registries(monkeypatch):
    """Removes the components that a test registers."""
    for registry, _ in COMPONENTS.values():
        registry.names()
        monkeypatch.setattr(registry, "_constructors", dict(registry._constructors))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Command:
    """Calls `reid` in this process. Any exception but an exit fails the test, as a traceback would."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, *arguments):
        self.capsys.readouterr()
        try:
            main(list(map(str, arguments)))
            status = 0
        except SystemExit as exit_request:
            status = exit_request.code
        return Outcome(status, *self.capsys.readouterr())

    def __call__(self, *arguments):
        """Runs a command that must succeed."""
        outcome = self.run(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    def error(self, *arguments):
        """Returns the standard error of a command that must fail with one message."""
        outcome = self.run(*arguments)
        assert outcome.status not in (0, None)
        assert outcome.err.count("Error: ") == 1
        return outcome.err

    def train(self, *arguments, directory="run"):
        """Trains the tiny config, and returns its run directory."""
        self("train", "--config-file", TINY, "OUTPUT_DIR", directory, *arguments)
        return Path(directory)

    def get_train_error(self, *arguments):
        """Returns the error of a training run that must be rejected before it writes anything."""
        message = self.error("train", "--config-file", TINY, "OUTPUT_DIR", "rejected", *arguments)
        assert not Path("rejected").exists()
        return message


@pytest.fixture
def reid(capsys):
    return Command(capsys)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, isolated_cache):
    """A finished run. Do not change it."""
    directory = tmp_path_factory.mktemp("trained") / "run"
    main(["train", "--config-file", str(TINY), "OUTPUT_DIR", str(directory)])
    return directory
