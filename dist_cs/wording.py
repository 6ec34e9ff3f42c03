"""Messages are written with the command line's flags. Python users read them with keywords in their place.

A user's own text is safe because messages quote it, and nothing in quotes or backticks is changed.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_QUOTED = r"""(?<!\w)(?P<quote>["'`]).*?(?P=quote)(?![^\s.,;:)\]])"""
_VALUE = r"""["'%]|-?\d|[a-z]*[A-Z\d=/-]|(?:skip|error|innocent|unknown)\b"""  # as opposed to the next word
_FLAG = rf"(?<![^\s(])--(?P<name>[a-z][a-z\d-]*)(?=$|[.,;:)]*(?:\s|$))(?P<space> (?={_VALUE}))?"
_QUOTED_OR_FLAG = re.compile(f"{_QUOTED}|{_FLAG}", re.DOTALL)
_UNUSUAL = {
    "from": "from_=",
    "set": "",  # what follows it is a keyword already
    **{name: f"{name}=True" for name in ("no_test", "overwrite", "positives_only", "resume", "som", "undirected")},
}

_flags_wanted = False


def worded(message: str) -> str:
    """Return a message for its reader: `label_delay=` in place of `--label-delay`, unless flags are wanted."""
    return message if _flags_wanted else in_keywords(message)


def in_keywords(text: str) -> str:
    return _QUOTED_OR_FLAG.sub(_keyword, text)


@contextmanager
def with_flags(wanted: bool = True) -> Iterator[None]:
    """Inside the block, messages keep their flags: on the command line, and on workers, whose driver words them."""
    global _flags_wanted
    before, _flags_wanted = _flags_wanted, wanted
    try:
        yield
    finally:
        _flags_wanted = before


def _keyword(found: re.Match[str]) -> str:
    if not found["name"]:
        return found[0]
    name = found["name"].replace("-", "_")
    keyword = _UNUSUAL.get(name, f"{name}=")
    return keyword + (found["space"] or "") if keyword.endswith("True") else keyword
