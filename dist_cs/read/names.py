"""Match names as people spell them."""

import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from dist_cs.messages import shown

STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")  # undoes a spreadsheet's corrections


def fold(text: str) -> str:
    """One spelling for all that differ only in case, outer spaces, curled punctuation or Unicode form."""
    return (text if text.isascii() else unicodedata.normalize("NFKC", text).translate(STRAIGHT)).strip().casefold()


def match(name: str, names: Iterable[str]) -> str | None:
    """The name itself, or else the only one that is the same when folded."""
    if name in names:
        return name
    folded = fold(str(name))
    alike = [other for other in names if fold(other) == folded]
    return alike[0] if len(alike) == 1 else None


def suggestion(name: str, names: Iterable[str], closeness: float = 0.6) -> str:
    """Return a question that offers the nearest of the names, after a space. It is empty if none is near."""
    spellings = {fold(one): one for one in names}
    near = get_close_matches(fold(name), spellings, n=1, cutoff=closeness)
    return f" Did you mean {shown(spellings[near[0]])}?" if near else ""
