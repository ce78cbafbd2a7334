"""Follows one page as a reader would: in one terminal, and in a folder that looks like the checkout."""

from __future__ import annotations

import re
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path

from muster_lab.bootstrap import PROJECT
from muster_lab.manual import output
from muster_lab.manual.pages import Page, Run, Save
from muster_lab.processes import kill, spawn

_COMMAND_SECONDS = 300
# A reader runs these again until the cluster has caught up. They change nothing.
_ONLY_READS = re.compile(
    r"(muster (list|why|queues|usage|describe|logs|doctor|check)|kubectl (get|logs|describe|auth can-i|explain))\b"
)
# Each command has a shell of its own, which hands its variables, functions and folder on to the next.
_SHELL = """\
set -aeo pipefail
source "$0"
trap '{ export -p; declare -f; printf "cd %q\\n" "$PWD"; } >"$0"' EXIT
eval "$1"
"""


class Terminal:
    def __init__(self, home: Path, env: Mapping[str, str]) -> None:
        self.folder = home / "muster"
        self.folder.mkdir()
        for name in ("charts", "crds", "samples", "tests"):
            (self.folder / name).symlink_to(PROJECT / name)
        self._env = {**env, "HOME": str(home)}
        self._state, self._screen = home / "shell-state", home / "screen"
        self._state.write_text("cd ~/muster\n")

    def run(self, command: str) -> tuple[int, str]:
        """Returns the exit status, and all that was printed."""
        with self._screen.open("w") as screen:
            shell = spawn(["bash", "-c", _SHELL, self._state, command], stdout=screen, stderr=screen, env=self._env)
        try:
            shell.wait(_COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            return -1, f"{self._screen.read_text()}(stopped after {_COMMAND_SECONDS} s)\n"
        finally:
            kill(shell)
        return shell.returncode, self._screen.read_text()


def _problem(terminal: Terminal, step: Run, patience: float) -> str | None:
    deadline = time.monotonic() + (patience if _ONLY_READS.match(step.command) else 0)
    while True:
        status, printed = terminal.run(step.command)
        if status == step.status and (step.output is None or output.matches(step.output, printed)):
            return None
        if time.monotonic() >= deadline:
            shown = "" if step.output is None else f"The page shows:\n{textwrap.indent(step.output, '  ')}"
            result = f"It exited with {status} (expected: {step.status}), and printed:"
            return f"$ {step.command}\n{shown}{result}\n{textwrap.indent(printed, '  ')}"
        time.sleep(0.5)


def follow(page: Page, env: Mapping[str, str], patience: float, *, keep_going: bool) -> list[str]:
    """Returns what went otherwise than the page says, each beginning with its line."""
    problems: list[str] = []
    with tempfile.TemporaryDirectory(prefix="muster-reader-") as home:
        terminal = Terminal(Path(home), env)
        for step in page.steps:
            if isinstance(step, Save):
                (terminal.folder / step.name).write_text(step.text)
            elif problem := _problem(terminal, step, patience):
                problems.append(f"{step.line}: {problem}")
                if not keep_going:
                    break
    return problems
