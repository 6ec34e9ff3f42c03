"""Quote users' values in messages."""

import re
from collections.abc import Iterable
from datetime import datetime, time
from typing import Any, SupportsIndex

_LONGEST = 60  # characters of a quoted value
# Control characters, line and paragraph separators, the marks that reorder text, and lone surrogates.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_USER_AND_KEY = re.compile(r"://[^/\s]*:[^\s@]*@([^\s/@]*@)*")
_QUERY = re.compile(r"(://[^\s?]*\?)(\S*)")
_SECRET_PARAMETER = re.compile(
    r"((?:^|[&;?])[\w.-]*(?:sig|signature|secret|token|password|pwd|credentials?|key|key_?id)=)[^&'\"]*", re.IGNORECASE
)


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on, line breaks included. Text in any script stays as it is."""
    return _ACTIVE.sub(lambda found: _spelt(found[0]), text)


def without_keys(text: str) -> str:
    """Hide the credentials of any URI, before its host or in its query: messages end up in logs, reports and models."""
    text = _USER_AND_KEY.sub("://***@", text)
    return _QUERY.sub(lambda uri: uri[1] + _SECRET_PARAMETER.sub(r"\1***", uri[2]), text)


def shown(value: Any) -> str:
    """Quote a value briefly. Every invisible character is spelt out, since it may be what is wrong with the value."""
    text = str(value)
    start = "".join(letter if letter.isprintable() else _spelt(letter) for letter in text[:_LONGEST])
    return f'"{start}..."' if len(text) > _LONGEST else f'"{start}"'


def listed(values: Iterable[Any], most: int = 5) -> str:
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(shown, values[:most])) + more


def counted(count: SupportsIndex, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def written(value: Any, digits: int = 3) -> str:
    """Write a cell for a person. A number keeps so many significant digits, and all those before its point."""
    if value is None or value != value:
        return "blank"
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, str):
        return value
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}"


def _spelt(letter: str) -> str:
    return letter.encode("unicode_escape").decode()
