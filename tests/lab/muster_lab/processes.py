"""Child processes that never outlive this one. Start them on the main thread: they die with their thread."""

from __future__ import annotations

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from muster_lab.console import LabError

Command = Sequence[object]

_PR_SET_PDEATHSIG = 1
_LOG_TAIL_LINES = 25
_STOP_SECONDS = 60


def module(name: str, *arguments: object) -> list[object]:
    """The command that runs one of this package's modules."""
    return [sys.executable, "-m", f"muster_lab.{name}", *arguments]


def spawn(
    command: Command,
    *,
    stdout: IO[str] | int,
    stderr: IO[str] | None = None,
    env: Mapping[str, str] | None = None,
    pass_fds: Sequence[int] = (),
) -> subprocess.Popen[str]:
    parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def die_with_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
        if os.getppid() != parent:  # it died before the request took effect
            os._exit(1)

    try:
        return subprocess.Popen(
            [str(part) for part in command],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=env,
            pass_fds=pass_fds,
            text=True,
            preexec_fn=die_with_parent,
            start_new_session=True,  # Ctrl-C reaches only this process, which decides what stops when
        )
    except OSError as error:
        raise LabError(f"cannot run {command[0]}: {error.strerror}") from error


def kill(process: subprocess.Popen[str]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run(command: Command, env: Mapping[str, str] | None = None) -> str:
    """Run to the end and return stdout. The user sees stderr."""
    process = spawn(command, stdout=subprocess.PIPE, env=env)
    try:
        output, _ = process.communicate()
    finally:
        kill(process)
    if process.returncode != 0:
        raise LabError(f"`{shlex.join(map(str, command))}` failed with status {process.returncode}")
    return output


class Daemons:
    """Long-running programs, each with a log file. The end of any one is an error."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._running: dict[str, subprocess.Popen[str]] = {}
        self._recipes: dict[str, tuple[Command, Mapping[str, str] | None]] = {}

    def log(self, name: str) -> Path:
        return self._logs / f"{name}.log"

    def start(
        self, name: str, command: Command, env: Mapping[str, str] | None = None, pass_fds: Sequence[int] = ()
    ) -> int:
        with self.log(name).open("a") as log:
            self._running[name] = spawn(command, stdout=log, stderr=log, env=env, pass_fds=pass_fds)
        self._recipes[name] = command, env
        return self._running[name].pid

    def has(self, name: str) -> bool:
        return name in self._running

    def pids(self) -> dict[str, int]:
        return {name: process.pid for name, process in self._running.items()}

    def start_again(self, name: str) -> int:
        return self.start(name, *self._recipes[name])

    def end(self, name: str, how: signal.Signals) -> None:
        """End one on purpose, and wait until it is gone."""
        process = self._running[name]
        process.send_signal(how)
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise LabError(f"{name} outlived {how.name} by {_STOP_SECONDS} s. {self.tail(name)}") from error
        del self._running[name]

    def exits(self) -> dict[str, int]:
        """The status of each that has ended by itself."""
        return {name: each.returncode for name, each in self._running.items() if each.poll() is not None}

    def tail(self, name: str) -> str:
        lines = self.log(name).read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
        return "\n".join([f"The end of {name}'s log:", *(f"  {line}" for line in lines)])

    def check(self) -> None:
        for name, status in self.exits().items():
            raise LabError(f"{name} ended with status {status}. {self.tail(name)}")

    def wait_until(self, name: str, ready: Callable[[], bool], seconds: float = 180) -> None:
        """Wait for the daemon `name` to bring something about."""
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise LabError(f"gave up waiting for {name} after {seconds:g} s. {self.tail(name)}")
            time.sleep(0.1)

    def stop(self) -> None:
        # No graceful shutdown: the API server's takes up to a minute, to save state that is about to be removed.
        while self._running:
            kill(self._running.popitem()[1])
