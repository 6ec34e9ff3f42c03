"""Give each column its type: numbers, dates or categories. A cell that does not fit its column is an error."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read import dates, limits, spellings
from dist_cs.read.columns import count_matches, decoded, first_true, is_text
from dist_cs.read.names import match
from dist_cs.read.options import Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.zoning import Style, Zoning

Kind = Literal["numbers", "dates", "categories"]

GAPS = ["", "?", "NULL", "\\N"]
NUMBER_GAPS = [*GAPS, "-", ".", "NA", "N/A", "#N/A", "<NA>", "NAN", "NAT", "NONE"]  # elsewhere NA may be Namibia
SAMPLE = 10_000  # rows that settle a file's decimal mark
PROBE = 100  # rows
CURRENCY = r"(?:(?:US|CA?|AU?|NZ|HK|R|S)?\$|[€£¥₹]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR)"
# These patterns, but for NUMERIC, mean the same to Python's `re`, so the reader of single rows shares them.
_SPACE = "[\\s\xa0\u202f]?"
SYMBOL_FIRST = rf"^([-+]?){_SPACE}(?:({CURRENCY}){_SPACE})?"  # with the sign before it, as banks write amounts
SYMBOL_LAST = rf"{_SPACE}({CURRENCY}|%)$"
NEGATIVE = r"^(?:\((.*\d.*)\)|(.*\d)-|" + "\u2212(.+))$"  # in brackets, with the sign last, or with a typeset minus
SPACES = " '\xa0\u202f\u2019"  # between thousands
NUMBER = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other}{SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, other in (".,", ",.")
}
# Cells that are meant as numbers, whether or not they can be read.
NUMERIC = (
    rf"{NUMBER['.']}|{NUMBER[',']}|^[-+]?(?i:inf|infinity)$|^[-+(]?[$€£¥₹]?\pN+([.,]\pN+){{0,2}}\)?(\s\S{{1,5}})?$"
)


class TypeInference:
    """Types the columns of one raw table, all of which have the same decimal mark.

    The user's --decimal comes first, then what the cells show, and then `kept`, the mark that a fit found. If the
    schema is a `fitted` model's, it says which columns of digits are dates.
    """

    def __init__(
        self, raw: RawTable, names: Iterable[str], schema: Schema, kept: str | None = None, *, fitted: bool = False
    ) -> None:
        self._raw, self._schema, self._kept, self._fitted = raw, schema, kept, fitted
        settled = None if kept == "," else raw.decimal  # a reader that was told of a kept comma has not looked
        self._mark = schema.decimal or settled or decimal_mark(raw.columns[name][:SAMPLE] for name in names)
        #: The decimal mark and each column's style of dates, as far as they are known by now.
        self.found_mark = self._mark
        self.styles: dict[str, Style] = {}
        self.warnings: list[str] = []
        if kept and self._mark not in (None, kept) and schema.decimal is None:
            self.warnings.append(
                f'{raw.name} has the decimal mark "{self._mark}", and was read so, but the model was fitted on a '
                f'file with "{kept}". Check the export, and confirm the mark with --decimal.'
            )

    def feature(self, name: str) -> tuple[pa.ChunkedArray, Kind]:
        column, schema = self._raw.columns[name], self._schema
        own = spellings.formats_for(name, schema.date_format)
        if pa.types.is_dictionary(column.type) and not own:
            return self.categories(name), "categories"
        if own or dates.is_dated(column):
            return self._date_feature(name, own, required=True) or (self.categories(name), "categories")
        general = [format for format in spellings.formats_for("", schema.date_format) if format not in spellings.UNIX]
        if not is_text(column):
            numbers = self.numbers(name, f'Correct it, or use --drop "{name}".')
            return self._digit_feature(name, numbers, general) or (numbers, "numbers")
        if (numbers := self._plain(column)) is not None:
            return self._digit_feature(name, numbers, general) or (self._finite(name, numbers), "numbers")
        self._refuse_many_words(name)
        text = _without_gaps(column, NUMBER_GAPS)
        half = (len(text) - text.null_count) / 2
        if count_matches(text, "^(?i:true|false)$") == 2 * half:
            return pc.equal(pc.ascii_lower(text), "true").cast(pa.int8()), "numbers"
        if (found := self._date_feature(name, general, required=False)) is not None:
            return found
        if count_matches(_without_symbols(text), NUMERIC) >= half and not (schema.lenient and _are_lenient_words(text)):
            remedy = (
                f'Correct it or leave it blank, read the column as categories with --category "{name}", or --drop it.'
            )
            return self.numbers(name, remedy), "numbers"
        return self.categories(name), "categories"

    def written(
        self, name: str, formats: Sequence[str], order: str | None, remedy: str, *, required: bool
    ) -> dates.Written | None:
        """Return a column's dates as they are written, or None if it holds no dates. The rest is as in `DateText`."""
        column = decoded(self._raw.columns[name])
        if dates.is_dated(column):
            return dates.from_dated(column)
        unix = [format for format in formats if format in spellings.UNIX]
        others, found = [format for format in formats if format not in unix], None
        if others or (is_text(column) and plain_numbers(column) is None):
            text = self.date_text(name, remedy)
            found = text.dates(others, order, required=required and not unix)
        if found is None and unix:
            return dates.from_unix(self._raw, name, self.numbers(name, remedy), unix)
        return found

    def date_text(self, name: str, remedy: str) -> dates.DateText:
        column = decoded(self._raw.columns[name])
        if not is_text(column):
            column = dates.digits_of(self.numbers(name, remedy))
        return dates.DateText(self._raw, name, _without_gaps(column, NUMBER_GAPS), remedy, self._schema.lenient)

    def categories(self, name: str) -> pa.ChunkedArray:
        column = self._raw.columns[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            text = _without_gaps(column.cast(pa.string()), GAPS)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise self._unusable(name, f'Use --drop "{name}".') from None
        limits.check_categories(self._raw.name, name, pc.count_distinct(text).as_py())
        return text

    def numbers(self, name: str, remedy: str) -> pa.ChunkedArray:
        """Return a column that must hold finite numbers or gaps. One that already does is not copied."""
        column = decoded(self._raw.columns[name])
        kind = column.type
        if is_text(column):
            plain = self._plain(column)
            column = self._formatted(name, _without_gaps(column, NUMBER_GAPS), remedy) if plain is None else plain
        elif pa.types.is_boolean(kind) or pa.types.is_null(kind):
            column = column.cast(pa.int8())
        elif pa.types.is_decimal(kind):
            column = column.cast(pa.string()).cast(pa.float64())  # the direct cast does not round to the nearest
        elif pa.types.is_time(kind) or pa.types.is_duration(kind):
            column = pa.chunked_array([pa.array(dates.seconds_of(column) / dates.DAY, from_pandas=True)])
        elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
            raise self._unusable(name, remedy)
        return self._finite(name, column)

    def _digit_feature(
        self, name: str, numbers: pa.ChunkedArray, formats: Sequence[str]
    ) -> tuple[pa.ChunkedArray, Kind] | None:
        """Read numbers as dates, if a format for all columns writes whole dates in digits and fits the first ones."""
        whole = [one for one in formats if spellings.width_in_digits(one) and ("%d" in one or "%j" in one)]
        if not whole or self._schema.lenient:
            return None
        if self._fitted:
            dated = match(name, self._schema.dates) is not None
        else:
            first = dates.digits_of(numbers.drop_null()[:PROBE])
            dated = dates.DateText(self._raw, name, first, "").mostly_in(whole)
        return self._date_feature(name, whole, required=True) if dated else None

    def _date_feature(
        self, name: str, formats: Sequence[str], *, required: bool
    ) -> tuple[pa.ChunkedArray, Kind] | None:
        """Return dates as days since 1970."""
        schema, kept = self._schema, None
        if (known := match(name, schema.dates)) is not None:  # older models keep neither the order nor the basis
            place = schema.dates.index(known)
            kept = Style(*("".join(some[place : place + 1]) for some in (schema.date_orders, schema.date_zones)))
        remedy = (
            f'Correct it or leave it blank, give its format with --date-format "{name}=FORMAT", read the column as '
            f'categories with --category "{name}", or --drop it.'
        )
        if (written := self.written(name, formats, kept and kept.order, remedy, required=required)) is None:
            return None
        zoning = Zoning(self._raw, name, schema, (kept and kept.basis) or None, loose_dates=True)
        seconds, basis = zoning.apply(written)
        if written.read.any():
            self.styles[name] = Style(written.order, basis)
        self.warnings += dates.order_warnings(self._raw, name, written.order, kept.order if kept else "")
        return pa.chunked_array([pa.array(seconds / dates.DAY, from_pandas=True)]), "dates"

    def _refuse_many_words(self, name: str) -> None:
        """Spare a long column of names or addresses the search for numbers and dates in every row."""
        values = self._raw.columns[name][: 2 * limits.CATEGORIES].unique()
        if len(values) > limits.CATEGORIES and not self._schema.date_format:
            text = _without_symbols(_without_gaps(values, NUMBER_GAPS)).unique().drop_null()
            limits.check_categories(
                self._raw.name, name, len(text) - count_matches(text, f"{NUMERIC}|{spellings.SHAPE}")
            )

    def _plain(self, column: pa.ChunkedArray) -> pa.ChunkedArray | None:
        mark = self._mark
        if mark is None and self._kept == ",":
            mark = decimal_mark([column]) or self._kept
        if mark == "," and count_matches(column, NUMBER[","]) and count_matches(column, r"\d\.|\.\d"):
            return None
        return plain_numbers(column)

    def _formatted(self, name: str, text: pa.ChunkedArray, remedy: str) -> pa.ChunkedArray:
        """Read numbers with a decimal comma, marks between thousands, or one currency or per cent sign throughout."""
        symbols = pc.replace_substring_regex(text, r"[^$€£¥₹%A-Z]|E[-+]?\d", "").unique().drop_null()
        bare = _without_symbols(text) if len(symbols) == 1 else _signed(text)
        mark = self._mark or decimal_mark([bare]) or self._kept
        self.found_mark = self.found_mark or mark
        unreadable = pc.invert(pc.match_substring_regex(bare, NUMBER[mark or "."]))
        if (row := first_true(unreadable)) is not None:
            if count_matches(bare.slice(row, 1), NUMBER["." if mark == "," else ","]):
                remedy = f'The file was read with the decimal mark "{mark or "."}": set it with --decimal. {remedy}'
            raise InputError(
                f'{self._raw.at(row)}: column "{name}" is read as numbers, but {shown(text[row].as_py())} is not a '
                f"plain number. {remedy}"
            )
        if mark is None and (row := first_true(pc.match_substring(bare, ","))) is not None:
            raise InputError(
                f'{self._raw.at(row)}: in {shown(text[row].as_py())} in column "{name}", the comma may mark decimals '
                'or thousands. Give the decimal mark: --decimal "," or --decimal ".".'
            )
        digits = pc.replace_substring_regex(bare, f"[{'.' if mark == ',' else ','}{SPACES}]", "")
        numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
        return pc.divide(numbers, 100.0) if symbols.to_pylist() == ["%"] else numbers

    def _finite(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_floating(column.type) and (row := first_true(pc.is_inf(column))) is not None:
            raise InputError(
                f'{self._raw.at(row)}: column "{name}" holds the infinite value '
                f"{shown(self._raw.columns[name][row].as_py())}. Replace it with a finite number or leave it blank."
            )
        if pa.types.is_floating(column.type) and pc.any(undefined := pc.is_nan(column)).as_py():
            return pc.if_else(undefined, None, column)
        return column

    def _unusable(self, name: str, remedy: str) -> InputError:
        return InputError(
            f'{self._raw.name}: column "{name}" holds values of type {self._raw.columns[name].type}, where one '
            f"number or word for each row is needed. {remedy}"
        )


def plain_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Cast numbers as programs write them. A failed cast is slow, so the first rows are tried alone."""
    if len(text) > PROBE and plain_numbers(text[:PROBE]) is None:
        return None
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        try:
            return _without_gaps(text, NUMBER_GAPS).cast(pa.float64())
        except pa.ArrowInvalid:
            return None


def decimal_mark(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """Return the mark under which more of these columns are numbers, or None if they read equally well with both."""
    lead = 0
    for column in columns:
        if is_text(column):
            text = column.unique()
            if plain_numbers(text) is None:
                text = _without_symbols(_without_gaps(text, NUMBER_GAPS))
            else:
                text = _without_gaps(text, NUMBER_GAPS)
            point, comma = count_matches(text, NUMBER["."]), count_matches(text, NUMBER[","])
            if 2 * max(point, comma) >= len(text) - text.null_count:
                if point > comma:
                    lead += 1
                elif point < comma:
                    lead -= 1
    if lead == 0:
        return None
    return "." if lead > 0 else ","


def _without_gaps(column: pa.ChunkedArray, gaps: list[str]) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(pc.ascii_upper(text), pa.array(gaps, text.type)), pa.scalar(None, text.type), text)


def _without_symbols(text: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(
        pc.replace_substring_regex(_signed(text), SYMBOL_FIRST, r"\1", max_replacements=1), SYMBOL_LAST, ""
    )


def _are_lenient_words(text: pa.ChunkedArray) -> bool:
    """Tell amounts such as "- $12" and "USD 12", which were categories to the models of formats 1 and 2."""
    return 2 * count_matches(text, r"^([-+]\s|\+[$€£¥₹]|[-+(]?[A-Z])") > len(text) - text.null_count


def _signed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Give a plain minus to numbers in brackets, with the sign last, or with a typeset minus."""
    return pc.replace_substring_regex(text, NEGATIVE, r"-\1\2\3")
