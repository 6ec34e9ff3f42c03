"""The largest inputs that are accepted. Anything beyond is refused before it can fill the memory."""

from dist_cs.errors import InputError

ROWS = 50_000_000  # nodes, or rows of a table
COLUMNS = 10_000
CATEGORIES = 100_000  # different values in one text column
INDICATORS = 32  # a column's commonest values get an indicator each, and the rest share one
LINKS = 12  # each is a relation, and each pair of them has a history
TABLES = 32  # that are related to the rows
CANDIDATES = 20_000  # features of history, among which a fit chooses. Those by the longest ways are left out.
EDGE_TYPES = 16
ID_BYTES = 2_000_000_000  # of text in all the different ids, which one Arrow array has to hold
ENCODED = 20_000  # columns once each category has its indicators
LINE = 1 << 20  # characters in one line of a text file
EXPANSION = 500  # times its own size that a compressed file or a workbook may expand
EXPANDED = 100_000_000  # bytes that any file may expand to


def check_rows(name: str, count: int) -> None:
    if count > ROWS:
        raise InputError(
            f"{name} has more than {ROWS:,} rows, which is the limit. Use a part of the data. For a graph, "
            "`dist-cs prepare` takes more nodes, as Parquet or as a folder of smaller parts."
        )


def check_id_bytes(name: str, count: int) -> None:
    if count > ID_BYTES:
        raise InputError(
            f"The ids in {name} take more than {ID_BYTES / 1e9:g} GB as text, which is the limit. Use shorter ids or "
            "integers. For a graph, `dist-cs prepare` takes more, as Parquet or as a folder of smaller parts."
        )


def check_columns(name: str, count: int) -> None:
    if count > COLUMNS:
        raise InputError(f"{name} has {count:,} columns, and the limit is {COLUMNS:,}. Keep the most useful ones.")


def check_categories(name: str, column: str, count: int) -> None:
    if count > CATEGORIES:
        raise InputError(
            f'{name}: column "{column}" has more than {CATEGORIES:,} different values, which is the limit for '
            f'categories. If it names the rows, use --id "{column}"; otherwise --drop "{column}".'
        )


def check_line(name: str, length: int) -> None:
    if length > LINE:
        raise InputError(
            f"{name} has a line of more than {LINE:,} characters, which is the limit. Give a text file with one row "
            "per line, or use Parquet."
        )


def check_expansion(name: str, size: int, expanded: int, remedy: str) -> None:
    if expanded > (most := max(EXPANDED, EXPANSION * size)):
        raise InputError(
            f"{name} expands to more than {most // 10**6:,} MB. The limit is {EXPANSION} times a file's own size, or "
            f"{EXPANDED // 10**6:,} MB if that is more. {remedy}"
        )
