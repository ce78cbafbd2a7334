"""Builds Muster, and reports progress while it does."""

from __future__ import annotations

import json
import subprocess
import tempfile
import time
from pathlib import Path

from muster_lab import controller
from muster_lab.api import Object
from muster_lab.bootstrap import PROJECT
from muster_lab.console import LabError, say
from muster_lab.processes import kill, run, spawn

_REPORT_SECONDS = 10
_PROJECT = ["--locked", "--manifest-path", PROJECT / "Cargo.toml", "--package=muster"]


def _count_crates() -> int:
    """Also downloads them, the first time."""
    tree = run(["cargo", "tree", "--quiet", *_PROJECT, "--edges=normal,build", "--prefix=none"])
    return len({tuple(line.split()[:2]) for line in tree.splitlines()})


def _artifacts(messages: Path) -> list[Object]:
    """What cargo has compiled so far, apart from build scripts."""
    complete = messages.read_text().split("\n")[:-1]
    parsed = (json.loads(line) for line in complete if line.startswith("{"))
    return [one for one in parsed if one["reason"] == "compiler-artifact" and one["target"]["kind"] != ["custom-build"]]


def given_or_built(given: Path | None, profile: str = "dev") -> Path:
    return controller.binary(given) if given else _build(profile)


def _build(profile: str) -> Path:
    say("Building Muster. The first build downloads its dependencies, and takes a few minutes...")
    total, began = _count_crates(), time.monotonic()
    with tempfile.NamedTemporaryFile("w") as messages:
        flags = ["--quiet", f"--profile={profile}", "--message-format=json-render-diagnostics"]
        cargo = spawn(["cargo", "build", *_PROJECT, *flags], stdout=messages.fileno())
        try:
            while cargo.returncode is None:
                try:
                    cargo.wait(_REPORT_SECONDS)
                except subprocess.TimeoutExpired:
                    done = len({one["package_id"] for one in _artifacts(Path(messages.name))})
                    say(f"  {done} of {total} crates are compiled after {time.monotonic() - began:.0f} s")
        finally:
            kill(cargo)
        if cargo.returncode != 0:
            raise LabError(f"cargo build failed with status {cargo.returncode}")
        # Cargo says where the binary is, so every way of moving the target folder is honoured.
        return next(Path(one["executable"]) for one in _artifacts(Path(messages.name)) if one["executable"])
