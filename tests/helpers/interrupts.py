import signal

from reid_toolkit.tasks.reid.task import ReID


def interrupt_at(monkeypatch, stop_step, number=signal.SIGINT, task=ReID):
    load_batch = task.load_batch

    def signal_then_load(self, step):
        if step + 1 == stop_step:
            signal.raise_signal(number)
        return load_batch(self, step)

    monkeypatch.setattr(task, "load_batch", signal_then_load)
