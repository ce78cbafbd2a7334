"""Reads a page of the manual as a list of steps. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Union

from markdown_it import MarkdownIt

from muster_lab.console import LabError

CLUSTERS = ("demo", "empty", "real")
_DIRECTIVE = re.compile(r"<!--\s*(cluster|not run|exit|test only):\s*(.*?)\s*-->\s*", re.DOTALL)
_FILE_NAME = re.compile(r"# ([\w.-]+\.\w+)\n")


@dataclass(frozen=True)
class Save:
    line: int
    name: str
    text: str


@dataclass(frozen=True)
class Run:
    line: int
    command: str
    output: str | None = None  # None if the page does not show it
    status: int = 0


Step = Union[Save, Run]


@dataclass(frozen=True)
class Page:
    cluster: str
    steps: list[Step]
    not_run: list[str]  # the reason for each block that is left out


class PageError(LabError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")


def _blocks(text: str) -> Iterator[tuple[int, str, str]]:
    """The line, kind and text of each code block and directive. The kind is a language or a directive's name."""
    for token in MarkdownIt().parse(text):
        line = token.map[0] + 1 if token.map else 0
        if token.type in ("fence", "code_block"):
            yield line, token.info.strip(), token.content
        elif token.type == "html_block":
            for offset, comment in _comments(token.content):
                if not (directive := _DIRECTIVE.fullmatch(comment)):
                    raise PageError(line + offset, f"unknown directive {comment}")
                yield line + offset, directive[1], directive[2]


def _comments(html: str) -> Iterator[tuple[int, str]]:
    for found in re.finditer(r"<!--.*?-->", html, re.DOTALL):
        yield html.count("\n", 0, found.start()), found[0]


def _session(line: int, text: str) -> list[Run]:
    """A command follows `$ `, and goes on after a line that ends in a backslash. The rest is its output."""
    runs: list[Run] = []
    for number, row in enumerate(text.splitlines(), line + 1):
        if row.startswith("$ "):
            runs.append(Run(number, row[2:], ""))
        elif not runs:
            raise PageError(number, "a console block must begin with `$ ` and a command")
        elif runs[-1].command.endswith("\\"):
            runs[-1] = replace(runs[-1], command=f"{runs[-1].command}\n{row}")
        else:
            runs[-1] = replace(runs[-1], output=f"{runs[-1].output}{row}\n")
    return runs


def _steps(line: int, language: str, text: str, status: int) -> list[Step]:
    if language == "console" and (runs := _session(line, text)):
        return [*runs[:-1], replace(runs[-1], status=status)]
    if language == "sh":
        return [Run(line, text, None, status)]
    if name := _FILE_NAME.match(text):
        return [Save(line, name[1], text)]
    raise PageError(line, "this block is neither commands nor a file that begins with `# NAME`, and is not `not run`")


def read(text: str) -> Page:
    cluster, status, skip = "", 0, False
    steps: list[Step] = []
    not_run: list[str] = []
    for line, kind, content in _blocks(text):
        if kind == "cluster":
            cluster = content
        elif kind == "exit":
            status = int(content)
        elif kind == "not run":
            skip = True
            not_run.append(content)
        elif kind == "test only":
            steps.append(Run(line, content))
        else:
            steps += [] if skip else _steps(line, kind, content, status)
            status, skip = 0, False
    if cluster not in CLUSTERS:
        raise PageError(1, f"the page needs `<!-- cluster: NAME -->`, with one of {', '.join(CLUSTERS)}")
    if not steps:
        raise PageError(1, "the page has no command")
    for index, step in enumerate(steps):
        later = [one.command for one in steps[index:] if isinstance(one, Run)]
        if isinstance(step, Save) and not any(step.name in command for command in later):
            raise PageError(step.line, f"no later command uses {step.name}")
    return Page(cluster, steps, not_run)


def manifests(text: str) -> list[tuple[int, str]]:
    """The YAML blocks that are whole objects, each with its line."""
    fences = (token for token in MarkdownIt().parse(text) if token.info.strip() == "yaml")
    whole = re.compile(r"(#.*\n)*apiVersion:")
    return [(fence.map[0] + 1, fence.content) for fence in fences if fence.map and whole.match(fence.content)]
