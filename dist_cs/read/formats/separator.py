"""Find the separator of a text file from its first lines, with DuckDB's sniffer."""

from __future__ import annotations

import re
import tempfile
from itertools import islice
from pathlib import Path

from dist_cs.read import duck, limits
from dist_cs.read.names import fold
from dist_cs.read.raw_table import HEAD, Expected
from dist_cs.read.text import each_line, not_text, open_text
from dist_cs.store.location import Location

PREAMBLE = 10_000  # lines, with comments and blank ones, among which the first rows are looked for
SAMPLE = 200_000  # characters, beyond the first two lines, that the sniffer is shown
# The sniffer is not shown quoted cells: one that is left open, or that holds another separator, misleads it.
QUOTED = re.compile(r'(?<![^,;|\s])"(?:[^"]|"")*+"?')


def find_separator(file: Location, expected: Expected) -> str:
    sample: list[str] = []
    with open_text(file, expected.encoding) as text:
        for line in islice(each_line(file, text), PREAMBLE):
            if "\0" in line and not sample:
                raise not_text(file, expected.encoding)
            if line.strip() and not expected.is_comment(re.split(r"[,;|\s]", line.strip(), maxsplit=1)):
                sample.append(line.rstrip("\r\n") + "\n")
            if len(sample) == HEAD or sum(map(len, sample[2:])) > SAMPLE:
                break
    if not sample:
        return ","
    wanted = set(map(fold, expected.names))
    named = [len(wanted & {fold(cell).strip('"') for cell in re.split(r"[,;|\t]", line)}) for line in sample]
    table = QUOTED.sub("x", "".join(sample[named.index(max(named)) :]))  # from the header on, past any title
    first = table.partition("\n")[0].strip(" ")
    limits.check_columns(str(file), max(map(first.count, ",;\t|")) + 1)  # the sniffer is slow on such a file
    if ";" in first or "\t" in first:  # with no header, decimal commas can be as regular as the separator
        table = re.sub(r"(?<=\d),(?=\d)", ".", table)
    # If the rows disagree the header decides, and the row at fault can then be named.
    separator = _sniff(table) or _sniff(first)
    return separator or (" " if " " in first and fold(first) not in wanted else ",")


def _sniff(text: str) -> str | None:
    """Return the separator that gives all these lines the same number of cells, if any."""
    import duckdb

    query = """SELECT Delimiter, len(Columns) FROM sniff_csv(?, quote = '', escape = '', comment = '', skip = 0,
        header = false, all_varchar = true)"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sample.csv")
        path.write_text(text, "utf-8")
        try:
            separator, width = duck.connect().execute(query, [str(path)]).fetchall()[0]
        except duckdb.Error:
            return None
    return str(separator) if width > 1 else None
