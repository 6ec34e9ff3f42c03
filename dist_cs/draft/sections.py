"""A job file's sections as lines of TOML, each value with a comment."""

from __future__ import annotations

import json
import re
import textwrap
from dataclasses import dataclass, field

from dist_cs.messages import printable

_WIDTH = 118


@dataclass
class DraftSection:
    """The keys of the rows, or of one related table."""

    name: str | None  # None for the rows
    lines: list[str] = field(default_factory=list)
    lists: dict[str, dict[str, str]] = field(default_factory=dict)  # by key: each value, with its grounds
    left_out: str = ""  # why the whole section is only a comment

    def set(self, key: str, value: str | dict[str, str], grounds: str = "") -> None:
        self.lines.append(_commented(f"{key} = {_toml(value)}", grounds))

    def offer(self, key: str, value: str | bool, advice: str) -> None:
        """Add a key as a comment, for the user to settle."""
        self.lines.append(_commented(f"# {key} = {_toml(value)}", advice))

    def note(self, text: str) -> None:
        self.lines += comment(text)

    def add(self, key: str, value: str, grounds: str) -> None:
        self.lists.setdefault(key, {}).setdefault(value, grounds)

    def written(self) -> list[str]:
        lines = [] if self.name is None else [f"[tables.{self.name if _is_bare(self.name) else _toml(self.name)}]"]
        lines += self.lines
        for key, values in self.lists.items():
            lines += [f"{key} = [", *(_commented(f"    {_toml(one)},", why) for one, why in values.items()), "]"]
        if self.left_out:
            return [*comment(f"Left out: {self.left_out}"), *(f"# {line}" for line in lines)]
        return lines


def comment(text: str) -> list[str]:
    """A name may hold a line break, after which the rest would be read as keys."""
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH, break_on_hyphens=False)]


def _commented(line: str, grounds: str) -> str:
    return f"{line}  # {printable(grounds)}" if grounds else line


def _toml(value: str | bool | dict[str, str]) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(one)}" for key, one in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _is_bare(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9_-]+", name) is not None
