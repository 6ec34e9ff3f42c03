"""Weka's ARFF."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.read import limits
from dist_cs.read.formats.frames import from_arrow
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.text import each_line, open_text
from dist_cs.store.location import Location

ATTRIBUTE = re.compile(r"""(\s*@attribute\s+(?:'.*?'|".*?"|\S+)\s+)(.*\S)""", re.IGNORECASE)
FIELD = re.compile(r"'(.*?)'|([A-Za-z])\2*")  # dates are declared in Java's notation, with plain text in quotes
FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"}
FIELDS |= {"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p", "mm": "%M", "ss": "%S", "SSS": "%f", "Z": "%z"}
FIELDS |= {"XXX": "%z", "X": "%z", "EEE": "%a", "EEEE": "%A"}


def read_arff(file: Location, expected: Expected) -> RawTable:
    import arff

    with open_text(file, expected.encoding) as text:
        lines = list(each_line(file, text))
    patterns: list[str | None] = []
    try:
        content = arff.load(_plain_types(lines, patterns))
        limits.check_columns(str(file), len(patterns))
        columns = [
            _column([row[place] for row in content["data"]], kind, patterns[place])
            for place, (_, kind) in enumerate(content["attributes"])
        ]
    except InputError:
        raise
    except (arff.ArffException, ValueError, IndexError) as error:
        raise InputError(f"{file} is not valid ARFF: {_fault(error)}") from error
    raw = from_arrow(str(file), pa.table(columns, [name for name, _ in content["attributes"]]), expected)
    if not all(map(str.isascii, lines)):
        raw.warnings += expected.encoding_warnings(file)
    return raw


def _plain_types(lines: list[str], patterns: list[str | None]) -> Iterator[str]:
    """Yield the lines with types that the library reads well, and note each attribute's date pattern, if any.

    It has no dates, and reads INTEGER by cutting off the fraction, where Weka treats it as any number.
    """
    for line in lines:
        if found := ATTRIBUTE.match(line):
            kind, pattern = found[2][:4].lower(), re.sub(r"""^(["'])(.*)\1$""", r"\2", found[2][4:].strip())
            patterns.append((pattern.replace("\\", "") or "yyyy-MM-dd'T'HH:mm:ss") if kind == "date" else None)
            line = found[1] + {"inte": "numeric", "date": "string"}.get(kind, found[2])
        yield line


def _column(values: list[Any], kind: str | list[str], pattern: str | None) -> pa.Array:
    """Return an attribute's values. Dates whose pattern has a rare field stay text, and are read as any text is."""
    if pattern and all(part[1] is not None or part[0] in FIELDS for part in FIELD.finditer(pattern)):
        format = FIELD.sub(lambda part: FIELDS.get(part[0], part[1]), pattern)
        return pa.array([value and datetime.strptime(value, format) for value in values])
    column = pa.array(values, pa.float64() if kind in ("NUMERIC", "REAL") else pa.string())
    return column.dictionary_encode() if isinstance(kind, list) else column


def _fault(error: Exception) -> str:
    try:
        return str(error)
    except (TypeError, ValueError):  # the library uses the offending line as a format string
        return f"line {getattr(error, 'line', '?')} is at fault."
