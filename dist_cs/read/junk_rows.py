"""Rows that have the shape of data and are something else: a ruler, a repeated header, a line of counts, a total."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read.columns import is_text
from dist_cs.read.names import fold
from dist_cs.read.raw_table import Expected, RawTable

TOTALS = ("total", "totals", "sum", "grand total", "count")
RULER = re.compile(r"\s*:?[-=]{2,}:?\s*")  # a cell of the line that SQL shells and Markdown draw under a header
FEWEST = 20  # edges, below which an id often equals their count by chance


def check_junk_rows(raw: RawTable, expected: Expected) -> None:
    if not expected.names:  # rows that are paired by position, such as an estimator's X, must all stay
        return
    if len(raw.columns) > 1 and len(raw):
        _drop_ruler(raw)
        _drop_headers(raw, expected)
    if len(raw.columns) > 1 and len(raw) and expected.edges:
        raw.warnings += _doubtful_ends(raw, expected)


def _drop_ruler(raw: RawTable) -> None:
    if raw.header and all(is_text(cells) and RULER.fullmatch(str(cells[0])) for cells in raw.columns.values()):
        raw.warnings.append(f"{raw.at(0)} only underlines the header, and was skipped.")
        raw.keep(np.arange(len(raw)) > 0)


def _drop_headers(raw: RawTable, expected: Expected) -> None:
    """Drop the header where it is repeated, as it is between exports that were joined."""
    names = [name for name in raw.columns if name not in raw.unnamed] if raw.header else expected.names[:2]
    columns = [column for name, column in raw.columns.items() if name not in raw.unnamed][: len(names)]
    if len(columns) < 2 or not all(map(is_text, columns)):
        return
    spellings = {spelling for name in names for spelling in (name, name.lower(), name.upper(), name.title())}
    rows = np.flatnonzero(pc.is_in(columns[0], pa.array(spellings, columns[0].type)).to_numpy())
    folded, kept = list(map(fold, names)), np.ones(len(raw), bool)
    for row, *cells in zip(rows, *(column.take(rows).to_pylist() for column in columns), strict=True):
        found = [fold(cell or "") for cell in cells]
        if sorted(found) != sorted(folded) or (expected.edges and expected.has_id(cells[:1])):
            continue
        if found != folded:
            raise InputError(
                f"{raw.at(row)} is a second header, with the columns in another order: {listed(cells)}. Give all "
                "rows one order."
            )
        kept[row] = False
    if count := int(np.count_nonzero(~kept)):
        raw.warnings.append(
            f"{raw.at(int(kept.argmin()))} repeats the header, and was skipped ({counted(count, 'such row')} in all)."
        )
        raw.keep(kept)


def _doubtful_ends(raw: RawTable, expected: Expected) -> list[str]:
    """Warn of a first or last line that may describe the edges. It could be an edge, so it is kept."""
    first, last = ([str(column[row]).strip() for column in raw.columns.values()] for row in (0, -1))
    warnings = []
    if not raw.header and len(raw) > FEWEST and first[0].isdigit() and first[-1] == str(len(raw) - 1):
        warnings.append(
            f"{raw.at(0)} was read as an edge, but {shown(first[-1])} is also the number of rows below it. If the "
            "line gives the graph's size, delete it."
        )
    if fold(last[0]).rstrip(":") in TOTALS and not expected.has_id(last[:1]):
        warnings.append(f"{raw.at(-1)} was read as an edge, but is marked {shown(last[0])}. Delete a row of totals.")
    return warnings
