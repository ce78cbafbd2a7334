"""Compares what a command printed with what a page shows. No I/O."""

from __future__ import annotations

import re

_VARYING = {
    "TIME": re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z"),
    # Three digits before an m are millicores, and do not vary.
    "AGE": re.compile(r"(?<![\w.])(\d+(\.\d+)?[dhs]|\d\d?m)(\d\d?[hms])*(?!\w)"),
    # The alphabet of the names that Kubernetes generates.
    "-RANDOM": re.compile(r"(-[bcdfghjklmnpqrstvwxz2456789]{5,10})+(?!\w)"),
}


def _lines(text: str) -> list[str]:
    for name, pattern in _VARYING.items():
        text = pattern.sub(name, text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def matches(shown: str, printed: str) -> bool:
    """Times, ages, generated names and white space may differ. `...` stands for any text, or alone for any lines."""
    pattern = "".join(
        r"(.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n" for line in _lines(shown)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in _lines(printed))) is not None
