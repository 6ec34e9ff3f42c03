"""Refuse ids and link values that a spreadsheet has rounded, since different cards would then be one."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read.columns import count_matches, decoded, first_true, is_text
from dist_cs.read.dates import digits_of
from dist_cs.read.options import Schema
from dist_cs.read.raw_table import RawTable

LONG = 1e11  # from which a spreadsheet shows, and saves, only six digits of a number

SCIENTIFIC = r"\d(?:[.,]\d{1,10}[eE]\+?|[eE]\+)0?(?:1[1-9]|[23]\d)"  # 4E15 may be hexadecimal
_AS_FLOAT = r"\d\.\d{11,16}E\+(?:1[5-9]|[23]\d)"  # a workbook's number with more digits than it keeps
_ZEROS = r"[1-9]\d{5}0{6,}(?:\.0+)?"  # what is left of one once it has been written out again


def check_unrounded(raw: RawTable, name: str, schema: Schema, counted: NDArray[np.bool_] | None = None) -> None:
    """Check a column of ids or of a link's values. Only the `counted` rows have a say."""
    column = decoded(raw.columns[name])
    if schema.lenient or schema.trusts(name):
        return
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        if (pc.max(column).as_py() or 0) < LONG or not _mostly_round(column, counted):
            return
        column = digits_of(column)
    if not is_text(column):
        return
    if counted is not None:
        column = pc.if_else(counted, column, None)
    suspects = pc.match_substring_regex(column, rf"^\s*(?:{SCIENTIFIC}|{_AS_FLOAT}|{_ZEROS})\s*$")
    if (row := first_true(suspects)) is None:
        return
    if (scientific := first_true(pc.and_(suspects, pc.match_substring(column, "e", ignore_case=True)))) is not None:
        row = scientific
    else:  # a few round numbers among long ones are just that
        zeros = column.filter(suspects)
        if len(zeros.unique()) < 2 or 2 * len(zeros) < count_matches(column, r"^\s*\d{12}"):
            return
    raise InputError(
        f'{raw.at(row)}: in column "{name}", {shown(column[row])} is a long number with its last digits lost. A '
        "spreadsheet has rounded these ids, so different ones have become the same. Export them again, as text. "
        f'If the values really are so, give --trust "{name}".'
    )


def _mostly_round(column: pa.ChunkedArray, counted: NDArray[np.bool_] | None) -> bool:
    """Tell whether half of the long numbers are whole millions. This spares most columns the cast to text."""
    numbers = column.cast(pa.float64(), safe=False).to_numpy()
    millions = numbers[(numbers >= LONG) & (True if counted is None else counted)] / 1e6
    return bool(2 * np.count_nonzero(millions == np.floor(millions)) >= len(millions) > 0)
