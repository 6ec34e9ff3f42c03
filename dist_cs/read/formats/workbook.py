"""The first sheet of an Excel or OpenDocument workbook."""

from __future__ import annotations

import datetime
import io
import math
import re
import zipfile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read import limits
from dist_cs.read.names import fold
from dist_cs.read.raw_table import HEAD, Expected, Header, RawTable
from dist_cs.read.text import open_bytes
from dist_cs.store.location import Location

CELL = 32  # bytes that the library takes for each cell up to the last row and column, even an empty one
LONG = 1e15  # the first number of 16 digits
FILLED = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Za-z]+)(\d+)["'][^>]*(?<!/)>(?!</)""")
TAG = re.compile(rb"<table:(?:covered-)?table(-row|-cell)?(?=[\s/>])([^>]*)>")
REPEATS = re.compile(rb"""-repeated=["'](\d+)""")


def read_workbook(file: Location, expected: Expected) -> RawTable:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open_bytes(file) as stream:
        content = stream.read()
    _check_parts(file, content)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [
            page.name
            for page in book.sheets_metadata
            if page.visible == SheetVisibleEnum.Visible and page.typ == SheetTypeEnum.WorkSheet
        ]
        pages = [page for page in map(book.get_sheet_by_name, names) if page.height]
        if pages and (end := pages[0].end):
            limits.check_columns(str(file), pages[0].width)
            _check_area(file, len(content), end[0] + 1, end[1] + 1)
        rows = pages[0].to_python(skip_empty_area=False) if pages else []
        others = {page.name: page.to_python(nrows=HEAD) for page in pages[1:]}
    except CalamineError as error:
        raise InputError(f"{file} cannot be read as a workbook ({error}). Save it again, with no password.") from error
    header = _header(rows, expected)
    body = rows[header.start :]
    columns = [_column([row[place] for row in body]) for place in range(len(header.names))]
    sheet = header.raw(str(file), columns, range(header.start + 1, len(rows) + 1))
    if alike := [name for name, head in others.items() if _continues(header, body, head, expected)]:
        raise InputError(
            f"{file} has the same columns on the sheets {listed([pages[0].name, *alike])}, which may be parts of one "
            "table or copies of it. To read them all, save each as a CSV file into one folder and give that. To read "
            "one, hide the others."
        )
    if others:
        sheet.warnings.append(
            f"{file}: only the first sheet, {shown(pages[0].name)}, was read, and not {listed(others)}. To read "
            "another, move it to the front."
        )
    return sheet


def _header(rows: list[list[Any]], expected: Expected) -> Header:
    return Header.locate([list(map(_cell, row)) for row in rows[:HEAD]], expected)


def _continues(first: Header, body: list[list[Any]], head: list[list[Any]], expected: Expected) -> bool:
    """Say whether the `head` of another sheet has rows under the same header, or no header and rows of that kind."""
    other = _header(head, expected)
    if not (rows := head[other.start :]):
        return False
    if not other.present:
        return bool(_kinds(body[:1])) and _kinds(rows[:1]) == _kinds(body[:1])
    return {fold(name) for name in first.names if name} == {fold(name) for name in other.names if name}


def _kinds(rows: list[list[Any]]) -> list[type]:
    return [type(value) for row in rows for value in row if value != ""]


def _column(values: list[Any]) -> pa.ChunkedArray:
    """Return a column as text. Long numbers that may have lost digits are written so that they pass for no id.

    Excel turns every digit after the 15th into 0. Other programs keep a number whole for as long as a float does.
    """
    long = [abs(value) for value in values if isinstance(value, float) and LONG <= abs(value) < math.inf]
    exact = bool(long) and max(long) < 2**53 and any(value % 10 for value in long)
    return pa.chunked_array([[_cell(value, exact) for value in values]], pa.string())


def _cell(value: Any, exact: bool = False) -> str:
    """Return a worksheet's cell as a CSV file would hold it. Excel keeps every number as a float."""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if not isinstance(value, float):
        return str(value)
    if value.is_integer():
        return (
            str(int(value)) if exact or abs(value) < LONG else np.format_float_scientific(value, min_digits=5).upper()
        )
    text = repr(value)
    return f"{text}0" if text[-4:-3] == "." and text[-3:].isdigit() else text  # 1.234 could be taken for thousands


def _check_parts(file: Location, content: bytes) -> None:
    """Look at a zipped workbook before the library does, since it aborts the process when memory runs out."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        expanded = sum(part.file_size for part in archive.infolist())
        limits.check_expansion(str(file), len(content), expanded, "Save the sheet as CSV.")
        for name in archive.namelist():
            if name == "content.xml" or ("worksheets/" in name and name.endswith(".xml")):
                with archive.open(name) as part:
                    reach = _open_document_reach(part) if name == "content.xml" else _excel_reach(part)
                _check_area(file, len(content), *reach)


def _excel_reach(part: IO[bytes]) -> tuple[int, int]:
    """Return the last row and column that hold a value."""
    rows, letters, rest = 0, set(), b""
    while block := part.read(limits.LINE):
        cells, rest = FILLED.findall(rest + block), block[-200:]  # a tag may lie across two blocks
        rows = max([rows, *map(int, {row for _, row in cells})])
        letters |= {column for column, _ in cells}
    return rows, max(map(_column_number, letters), default=0)


def _open_document_reach(part: IO[bytes]) -> tuple[int, int]:
    """Return the last row and column that hold a value in any sheet. Rows and cells say how often they repeat."""
    row = column = rows = columns = 0
    for kind, attributes in TAG.findall(part.read()):
        count = int(repeats[1]) if (repeats := REPEATS.search(attributes)) else 1
        if not kind:
            row = 0
        elif kind == b"-row":
            row, column = row + count, 0
        else:
            column += count
            if b"value-type" in attributes:
                rows, columns = max(rows, row), max(columns, column)
    return rows, columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _check_area(file: Location, size: int, rows: int, columns: int) -> None:
    remedy = f"Its cells reach row {rows:,} and column {columns:,}: delete those that lie far outside the table."
    limits.check_expansion(str(file), size, rows * columns * CELL, remedy)
