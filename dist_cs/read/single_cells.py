"""Type one value as a file's cell is typed, by the same lists and patterns, but without Arrow or DuckDB.

Each function raises a ValueError whose text follows the value: "is not a number". Its caller names the place.
"""

import math
import re
import unicodedata
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from dist_cs.read.labels import IMPLIED, UNLABELLED, label_key
from dist_cs.read.links import BLANKS, WHOLE
from dist_cs.read.options import Classes, Schema
from dist_cs.read.rounded import SCIENTIFIC
from dist_cs.read.values import GAPS, NEGATIVE, NUMBER, NUMBER_GAPS, SPACES, SYMBOL_FIRST, SYMBOL_LAST

LONGEST_NAME = 1_000  # characters of an id or of a link's value, which a state keeps for good

_NUMBERS = {mark: re.compile(pattern, re.ASCII) for mark, pattern in NUMBER.items()}
_NEGATIVE, _FIRST, _LAST = (re.compile(pattern, re.ASCII) for pattern in (NEGATIVE, SYMBOL_FIRST, SYMBOL_LAST))
_WHOLE_FLOAT, _ROUNDED = re.compile(rf"(?:{WHOLE})\.0", re.ASCII), re.compile(SCIENTIFIC, re.ASCII)
_GAPS, _NUMBER_GAPS, _BLANKS = frozenset(GAPS), frozenset(NUMBER_GAPS), frozenset(BLANKS)
_PLAIN_NAMES = re.compile(r"[\w:@/-]{1,100}(?:\n[\w:@/-]{1,100})*+", re.ASCII)
_LONGEST_NUMBER = 400
_EXACT = 2.0**53


def plain(value: Any) -> Any:
    """Return what NumPy, pandas or a database driver gives as None, a bool, a number, a text, a date or a time."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() and value.adjusted() < 18 else str(value)
    if isinstance(value, dict | list | tuple | set | np.ndarray):
        raise ValueError("is a list or an object, where one number or word is needed")
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    if isinstance(value, str):
        return str.__str__(value)
    return value if type(value) in (bool, int, float) or isinstance(value, date) else str(value)


def number(value: Any, schema: Schema) -> float | None:
    """Return a finite number, or None for a gap."""
    if type(value) is not float:
        value = plain(value)
        if isinstance(value, str):
            value = _written_number(value.strip(), schema)
        if value is None:
            return None
        if isinstance(value, date):
            raise ValueError("is a date, where the model was fitted on numbers")
        value = float(value) if abs(value) < 2**1023 else math.inf
    if math.isinf(value):
        raise ValueError("is infinite. Give a finite number, or null")
    return value if value == value else None


def plain_floats(values: list[Any]) -> list[float] | None:
    """Do as `number` for a whole column, if all its cells are numbers already."""
    kinds = set(map(type, values))
    if kinds <= {float, int} and int in kinds and min(values) > -1e300 and max(values) < 1e300:
        values, kinds = list(map(float, values)), {float}
    return values if kinds == {float} and math.isfinite(sum(values)) else None


def _written_number(text: str, schema: Schema) -> float | None:
    if text.upper() in _NUMBER_GAPS:
        return None
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    bare = _NEGATIVE.sub(r"-\1\2\3", text[:_LONGEST_NUMBER])
    bare, readings = _LAST.sub("", _FIRST.sub(r"\1", bare, count=1)), {}
    for mark in schema.decimal or ".,":
        if _NUMBERS[mark].match(bare) and len(text) <= _LONGEST_NUMBER:
            digits = bare.translate(dict.fromkeys(map(ord, SPACES + ("." if mark == "," else ","))))
            readings[mark] = float(digits.replace(",", "."))
    if not readings:
        raise ValueError("is not a number, as the values of the fit were. Correct it, or give null")
    if len(set(readings.values())) > 1:
        if schema.feature_decimal is None and "," in bare:
            raise ValueError("has a comma that may mark decimals or thousands. Give a plain number")
        readings = {"": readings[schema.feature_decimal or "."]}
    return readings.popitem()[1] / (100.0 if text.endswith("%") else 1.0)


def category(value: Any) -> str | float | None:
    """Return a category as text or, if it was given as a number, as that. A gap is None."""
    value = value if type(value) is str else plain(value)
    if isinstance(value, bool | date):
        return str(value).lower()
    if not isinstance(value, str):
        if value is not None and not abs(value) < 2**1023:
            raise ValueError("is infinite. Give a word or a finite number, or null")
        return str(value) if isinstance(value, int) and abs(value) > _EXACT else value
    text = value.strip()
    return None if text.upper() in _GAPS else text


def id_name(value: Any) -> str:
    """Return an id as text, so that 17 and "17" are one."""
    if not (name := _name(value)):
        raise ValueError("is blank, where an id is needed")
    if "\0" in name:
        raise ValueError("holds a NUL character, which an id cannot")
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def link_name(value: Any) -> str | None:
    """Return a link's value as text, or None for one that connects nothing."""
    name = _name(value)
    if len(name) < 5 and name.upper() in _BLANKS:
        return None
    return name[:-2] if name[-2:] == ".0" and _WHOLE_FLOAT.fullmatch(name) else name


def plain_names(values: list[Any]) -> list[str] | None:
    """Do as `id_name` and `link_name` for a whole column, if its cells are whole numbers, or need no tidying."""
    kinds = set(map(type, values))
    if kinds == {int}:
        try:
            return orjson.dumps(values)[1:-1].decode().split(",")  # this is twice as fast as `str`
        except TypeError:  # a number has over 64 bits
            return None
    if kinds != {str} or not _PLAIN_NAMES.fullmatch(text := "\n".join(values)):
        return None
    words = text.upper().split("\n")
    return values if len(words) == len(values) and _BLANKS.isdisjoint(words) else None


def refuse_rounded(name: str | None) -> None:
    if name is not None and name[1:2] in (".", ",", "e", "E") and _ROUNDED.fullmatch(name):
        raise ValueError("is a long number with its last digits lost. Give it in full, as text")


def _name(value: Any) -> str:
    if type(value) is int and -_EXACT < value < _EXACT:
        return str(value)
    if type(value) is not str:
        value = value if type(value) is int else plain(value)
        if isinstance(value, float) and abs(value) > _EXACT:
            raise ValueError("is a number too large to be exact. Give it as text")
        if value is None or isinstance(value, bool):
            return "" if value is None else str(value).lower()
        value = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(value) > LONGEST_NAME:
        raise ValueError(f"is longer than {LONGEST_NAME:,} characters")
    return str(value.strip())


class LabelCodes:
    """Codes labels as `read_labels` does for a model's classes. 1 and 0 also stand for classes with other names."""

    def __init__(self, classes: Classes, schema: Schema) -> None:
        keys = [label_key(name) for name in classes]
        self._classes, self._others_are_blank = classes, bool(schema.negative) and schema.positive is not None
        self._codes: dict[Any, int | None] = dict.fromkeys(UNLABELLED)
        if not any(key in IMPLIED for key in keys) or {IMPLIED.get(key) for key in keys} == {0, 1}:
            costly = IMPLIED.get(keys[1], 1)
            self._codes |= (
                {} if self._others_are_blank else {word: int(code == costly) for word, code in IMPLIED.items()}
            )
        self._codes |= dict.fromkeys(map(label_key, schema.negative), 0) | {keys[0]: 0, keys[1]: 1}
        self._codes |= {code: self._codes[str(code)] for code in (0, 1) if str(code) in self._codes}

    def __call__(self, value: Any) -> int | None:
        """Return 1 for the costly class, 0 for the other, and None for no label."""
        if type(value) is int and value in self._codes:
            return self._codes[value]
        key = label_key("" if (value := plain(value)) is None else value)
        if key in self._codes or self._others_are_blank:
            return self._codes.get(key)
        raise ValueError(f'is not one of the model\'s classes, "{self._classes[0]}" and "{self._classes[1]}"')
