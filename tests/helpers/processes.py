import os
import subprocess
import sys
from pathlib import Path

from helpers import PROJECT, TINY

HOOK_MODULE = """
import os, signal
from reid_toolkit.tasks.reid.task import ReID

load_batch = ReID.load_batch

def load_batch_with_hook(self, step):
    {hook}
    return load_batch(self, step)

ReID.load_batch = load_batch_with_hook
"""


def run_torchrun(*arguments, hook="", tool="train"):
    """Runs `tool` in two processes. `hook` is a statement that each runs before every step."""
    if hook:
        Path("hook").mkdir(exist_ok=True)
        Path("hook/hook.py").write_text(HOOK_MODULE.format(hook=hook))
        arguments = ("--user-dir", "hook", *arguments)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [*launcher, PROJECT / f"tools/{tool}.py", "--config-file", TINY, *arguments]
    environment = os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
