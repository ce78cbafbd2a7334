"""Follows the manual's tutorial and tasks on local clusters, and compares what the commands print with the pages."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from muster_lab import compiling, host, programs, serve
from muster_lab.bootstrap import PROJECT
from muster_lab.console import LabError, run_command, say
from muster_lab.manual import clusters, pages, reader
from muster_lab.processes import module, spawn
from muster_lab.workspace import workspace

TUTORIAL = PROJECT / "docs/tutorial.md"
_CLUSTERS_AT_ONCE = 3


def _read(path: Path) -> pages.Page:
    try:
        return pages.read(path.read_text())
    except pages.PageError as error:
        raise LabError(f"{path}:{error}") from error
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}") from error


def _follow_on_one_cluster(paths: list[Path], args: argparse.Namespace) -> None:
    kind, failed = _read(paths[0]).cluster, 0
    with workspace(host.claim() if kind == "real" else None) as space:
        if kind == "demo":
            access = clusters.start_demo(space, args.muster, until_completed=paths[0] == TUTORIAL)
        elif kind == "real":
            access = clusters.start_real(space, args.muster)
        else:
            access = clusters.start_empty(space, args.muster, paths[0])
        for path in paths:
            if kind != "empty" and path != TUTORIAL:
                access.reset()
            page, began = _read(path), time.monotonic()
            problems = reader.follow(page, access.env(), args.patience, keep_going=args.keep_going)
            space.daemons.check()
            print(f"{path.name} ... {'FAILED' if problems else 'ok'} ({time.monotonic() - began:.0f} s)", flush=True)
            lines = [*(f"  not run: {reason}" for reason in page.not_run), *(f"{path}:{one}" for one in problems)]
            print("".join(f"{line}\n" for line in lines), end="", flush=True)
            failed += bool(problems)
    if failed:
        raise LabError(f"{failed} of {len(paths)} pages failed on the cluster `{kind}`")


def _groups(paths: list[Path], *, with_node: bool) -> list[list[Path]]:
    """The pages that share a cluster, with the slowest group first. A page on an empty cluster gets its own."""
    of = {kind: [path for path in paths if _read(path).cluster == kind] for kind in pages.CLUSTERS}
    if of["real"] and not with_node:
        say(f"Skipped: {', '.join(path.name for path in of.pop('real'))}. They need --real-node.")
    of["demo"].sort(key=lambda path: path != TUTORIAL)
    return [group for group in (of.get("real"), of["demo"], *([path] for path in of["empty"])) if group]


def _follow_side_by_side(groups: list[list[Path]], flags: list[object]) -> None:
    """Each group has a process of its own, because a cluster's programs must be started on a main thread."""
    waiting, failed = list(groups), 0
    running: dict[subprocess.Popen[str], IO[str]] = {}
    with ExitStack() as logs:
        while waiting or running:
            if waiting and len(running) < _CLUSTERS_AT_ONCE:
                log = logs.enter_context(tempfile.TemporaryFile("w+"))
                running[spawn(module("manual.tasks", *flags, *waiting.pop(0)), stdout=log, stderr=log)] = log
            for process in [process for process in running if process.poll() is not None]:
                report = running.pop(process)
                report.seek(0)
                print(report.read(), end="", flush=True)
                failed += process.returncode != 0
            time.sleep(0.2)
    if failed:
        raise LabError(f"pages failed on {failed} of {len(groups)} clusters")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/manual/follow", description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, metavar="PAGE", help="default: the tutorial and every task")
    parser.add_argument("--muster", type=Path, metavar="PATH", help="run this binary, and build none")
    parser.add_argument("--real-node", action="store_true", help="also the pages that need a real kubelet; needs root")
    wait = "how long a command that only reads is repeated until it prints what the page shows"
    parser.add_argument("--patience", type=float, default=120, metavar="SECONDS", help=wait)
    parser.add_argument("--keep-going", action="store_true", help="go on with a page after a step has failed")
    args = parser.parse_args()
    paths = [path.resolve() for path in args.pages] or [TUTORIAL, *sorted(PROJECT.glob("docs/tasks/**/*.md"))]
    groups = _groups(paths, with_node=args.real_node)
    args.muster = compiling.given_or_built(args.muster)
    serve.install(with_node=args.real_node, with_spark=args.real_node)
    for name in ("helm", "jq"):
        programs.tool(name)
    if len(groups) == 1:
        _follow_on_one_cluster(groups[0], args)
        return
    switches = [flag for flag, is_on in (("--real-node", args.real_node), ("--keep-going", args.keep_going)) if is_on]
    _follow_side_by_side(groups, ["--muster", args.muster, "--patience", args.patience, *switches])
    print(f"manual: {sum(map(len, groups))} passed, 0 failed")


if __name__ == "__main__":
    run_command(main)
