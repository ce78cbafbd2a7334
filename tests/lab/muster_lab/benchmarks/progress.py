"""Runs a benchmark's threads, and waits for its work without hanging on a failure or a stall."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sized
from functools import partial

from muster_lab.console import LabError
from muster_lab.processes import Daemons

STALL_SECONDS = 120


class Progress:
    def __init__(self, daemons: Daemons, own: list[str]) -> None:
        """`own` names the daemons whose logs would explain a stall."""
        self._daemons, self._own = daemons, own
        self._errors: list[Exception] = []

    def in_background(self, task: Callable[[], object]) -> None:
        """`wait` raises the task's error, if it has one."""

        def guarded() -> None:
            try:
                task()
            except Exception as error:
                self._errors.append(error)

        threading.Thread(target=guarded, daemon=True).start()

    def for_each(self, count: int, threads: int, task: Callable[[int], None]) -> None:
        def share(first: int) -> None:
            for index in range(first, count, threads):
                task(index)

        for first in range(threads):
            self.in_background(partial(share, first))

    def wait(self, finished: Sized, count: int, deadline: float = float("inf")) -> None:
        """Until `finished` has `count` entries, or until the deadline."""
        done, progressed = 0, time.monotonic()
        while len(finished) < count and time.monotonic() < deadline:
            self._daemons.check()
            if self._errors:
                raise self._errors[0]
            if len(finished) > done:
                done, progressed = len(finished), time.monotonic()
            if time.monotonic() - progressed > STALL_SECONDS:
                logs = "\n".join(map(self._daemons.tail, self._own or ["apiserver"]))
                raise LabError(f"stalled for {STALL_SECONDS} s with {done} of {count} finished. {logs}")
            time.sleep(0.02)
