"""Read `--drop A B` as `--drop A --drop B`. The words alone decide, and never which files exist."""

import re
from collections.abc import Sequence
from typing import Any

from dist_cs.read.options import OPTIONS, flag

_LISTS = {flag(name) for name, option in OPTIONS.items() if option.is_list}
_SPELT_AS_A_FILE = re.compile(
    r"://|/$|\.(csv|tsv|txt|parquet|parq|pq|feather|arrows?|ipc|jsonl?|ndjson|xls[xmb]?|ods|arff|mtx"
    r"|toml|sqlite3?|duckdb|gz|bz2|zst|xz|zip)$",
    re.IGNORECASE,
)


def spread(words: list[str], parameters: Sequence[Any]) -> list[str]:
    """Return a command's words with a list flag repeated before each of its further values.

    A list ends at the next flag or, while the command still lacks a file, at a word that is spelt as one.
    """
    options = [one for one in parameters if one.param_type_name == "option"]
    with_value = {name for one in options if not one.is_flag for name in one.opts}
    files_lacking = len(parameters) - len(options)
    result: list[str] = []
    open_list, value_follows = None, False
    for at, word in enumerate(words):
        if value_follows:
            value_follows = False
        elif word == "--":
            return result + words[at:]
        elif word.startswith("-"):
            value_follows, open_list = word in with_value, word if word in _LISTS else None
        elif open_list and not (files_lacking > 0 and _SPELT_AS_A_FILE.search(word)):
            result.append(open_list)
        else:
            open_list, files_lacking = None, files_lacking - 1
        result.append(word)
    return result
