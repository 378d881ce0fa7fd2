"""Trains several runs, one after another or each in a process of its own.

A worker imports this module before it has limited its threads, so the module itself imports neither torch nor NumPy.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from reid_toolkit.artifacts.run_directory import CONFIG_FILE
from reid_toolkit.config import Config
from reid_toolkit.console import log_message, log_to_console
from reid_toolkit.errors import Interrupted, UserError, require
from reid_toolkit.registry import import_user_dir

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class _Worker:
    name: str
    slot: int  # in [0, job_count); selects the GPU
    process: BaseProcess


def train_all(configs: Sequence[Config], user_dir: str | None = None, job_count: int = 1) -> list[str]:
    """Trains or resumes each of `configs`, starting them in order. A failed run does not stop the others.

    Args:
        configs: One config per run, each with its own OUTPUT_DIR.
        user_dir: The directory of the user's components.
        job_count: The number of simultaneous runs. Above 1, each run gets a new process and an equal part of the
            host's threads, and runs that name no GPU are spread over the visible GPUs.

    Returns:
        One "name: cause" line per failed run.

    Raises:
        Interrupted: On SIGINT or SIGTERM, once every active run has saved its checkpoint.
    """
    if job_count > 1:
        require(os.environ.get("WORLD_SIZE", "1") == "1", "--jobs cannot be combined with torchrun. Use one of them.")
        return _train_in_workers(configs, user_dir, job_count)
    failures = []
    for number, config in enumerate(configs, 1):
        log_message(f"[{number}/{len(configs)}] {_get_name(config)}")
        if cause := _try_training(config, user_dir):
            failures.append(f"{_get_name(config)}: {cause}")
            log_message(f"Failed: {failures[-1]}")
    return failures


def _get_name(config: Config) -> str:
    return Path(config.OUTPUT_DIR).name


def _try_training(config: Config, user_dir: str | None) -> str:
    """Returns the cause of the run's failure, or "" if it finished."""
    from reid_toolkit.workflows.train import train

    try:
        train(config, resume=(Path(config.OUTPUT_DIR) / CONFIG_FILE).exists(), user_dir=user_dir)
    except Interrupted:
        raise
    except (UserError, OSError) as error:
        return str(error)
    except Exception as error:  # such as running out of GPU memory
        return repr(error)
    return ""


def _train_in_workers(configs: Sequence[Config], user_dir: str | None, job_count: int) -> list[str]:
    import torch

    context = multiprocessing.get_context("spawn")  # a forked process cannot use CUDA
    thread_count = max(1, torch.get_num_threads() // max(1, min(job_count, len(configs))))
    pending = deque(enumerate(configs, 1))
    workers: dict[Connection, _Worker] = {}
    failures = []
    with _stop_workers_on_exit(workers) as stop_event:
        while (pending or workers) and not stop_event.is_set():
            if pending and len(workers) < job_count:
                number, config = pending.popleft()
                slot = min(set(range(len(workers) + 1)) - {worker.slot for worker in workers.values()})
                config = _assign_gpu(config, slot, torch.cuda.device_count())
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_run_worker, args=(config, user_dir, thread_count, sender))
                log_message(f"[{number}/{len(configs)}] {_get_name(config)}")
                process.start()
                sender.close()
                workers[receiver] = _Worker(_get_name(config), slot, process)
                continue
            ready_connections = wait(list(workers), POLL_SECONDS)
            for receiver in [connection for connection in workers if connection in ready_connections]:
                worker = workers.pop(receiver)
                cause = _join_worker(worker, receiver)
                if cause and not stop_event.is_set():
                    failures.append(f"{worker.name}: {cause}")
                    log_message(f"Failed: {failures[-1]}")
    if stop_event.is_set():
        raise Interrupted
    return failures


def _assign_gpu(config: Config, slot: int, gpu_count: int) -> Config:
    if gpu_count < 2 or config.DEVICE not in ("auto", "cuda"):
        return config
    config = config.clone()
    config["DEVICE"] = f"cuda:{slot % gpu_count}"
    return config


def _join_worker(worker: _Worker, receiver: Connection) -> str:
    """Returns the cause of the worker's failure, or "" if its run finished."""
    with receiver:
        try:
            cause = receiver.recv()
        except EOFError:
            cause = None
    worker.process.join()
    if cause is None:
        return f"its process ended with exit code {worker.process.exitcode}. Code -9 usually means out of memory."
    return cause


@contextmanager
def _stop_workers_on_exit(workers: dict[Connection, _Worker]) -> Iterator[threading.Event]:
    """Yields an event that SIGINT and SIGTERM set. On exit, sends SIGTERM to `workers` and waits for them."""
    stop_event = threading.Event()
    previous_handlers = {
        number: signal.signal(number, lambda *_: stop_event.set()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop_event
    finally:
        for worker in workers.values():
            worker.process.terminate()  # the trainer completes its step and saves a checkpoint
        for receiver, worker in workers.items():
            _join_worker(worker, receiver)
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _run_worker(config: Config, user_dir: str | None, thread_count: int, sender: Connection) -> None:
    os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(thread_count)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent forwards Ctrl-C as SIGTERM
    threading.Thread(target=_stop_with_parent, daemon=True).start()

    from reid_toolkit.hardware import reuse_freed_memory

    reuse_freed_memory()
    if user_dir:
        import_user_dir(user_dir)
    with log_to_console(prefix=f"{_get_name(config)}: "):
        try:
            cause = _try_training(config, user_dir)
        except (Interrupted, KeyboardInterrupt):
            cause = "it was stopped by a signal."
    if _get_parent_process().is_alive():
        sender.send(cause)


def _stop_with_parent() -> None:
    _get_parent_process().join()
    os.kill(os.getpid(), signal.SIGTERM)


def _get_parent_process() -> BaseProcess:
    parent_process = multiprocessing.parent_process()
    assert parent_process
    return parent_process
