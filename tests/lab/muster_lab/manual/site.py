"""Builds the manual as a site, checks its links, and checks the manifests of the pages that are not followed."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from muster_lab import compiling, programs
from muster_lab.bootstrap import PROJECT
from muster_lab.console import LabError, run_command, say
from muster_lab.manual import pages
from muster_lab.processes import run, spawn

DOCS = PROJECT / "docs"
SITE = PROJECT / "target/book"


def _check_contents(paths: list[Path]) -> None:
    listed = {DOCS / name for name in re.findall(r"\]\((.*)\)", (DOCS / "SUMMARY.md").read_text())}
    if missing := sorted({*paths} - listed - {DOCS / "SUMMARY.md"}):
        raise LabError(f"docs/SUMMARY.md does not list {', '.join(str(path.relative_to(DOCS)) for path in missing)}")


def _check_links(*arguments: object) -> None:
    lychee = [programs.tool("lychee"), "--offline", "--include-fragments", "--no-progress", *arguments]
    if spawn(lychee, stdout=sys.stdout).wait() != 0:
        raise LabError("the manual has broken links; they are listed above")


def _check_manifests(paths: list[Path], muster: Path) -> int:
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for path in paths:
            for line, text in pages.manifests(path.read_text()):
                files.append(Path(folder, f"{path.parent.name}-{path.name}-line-{line}.yaml"))
                files[-1].write_text(text)
                run([muster, "check", "--offline", "-f", files[-1]], {**os.environ, "KUBECONFIG": os.devnull})
    return len(files)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/manual/check", description=__doc__)
    parser.add_argument("--muster", type=Path, metavar="PATH", help="run this binary, and build none")
    args = parser.parse_args()
    run([sys.executable, "-m", "unittest", "--quiet", "muster_lab.manual.test_manual"])
    paths = sorted(DOCS.rglob("*.md"))
    _check_contents(paths)
    _check_links(*PROJECT.glob("*.md"), *paths)

    # mdBook only warns of text that it reads as an HTML tag, and then hides that text.
    built = subprocess.run([programs.tool("mdbook"), "build", DOCS], capture_output=True, text=True, check=False)
    if built.returncode != 0 or "WARN" in built.stderr:
        raise LabError(f"mdbook reports:\n{built.stderr}")
    _check_links(*(page for page in SITE.rglob("*.html") if page.name != "404.html"))

    muster = compiling.given_or_built(args.muster)
    others = [path for path in paths if path.parent.name in ("concepts", "reference")]
    count = _check_manifests([PROJECT / "README.md", *others], muster)
    say(f"The links of {len(paths)} pages and {count} manifests are sound. The site is in {SITE}.")


if __name__ == "__main__":
    run_command(main)
