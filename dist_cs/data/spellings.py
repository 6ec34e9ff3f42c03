"""Link values that are written in two ways. A card that has lost its zeros would lose its history too."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.graph import Graph
from dist_cs.errors import InputError
from dist_cs.messages import counted, shown
from dist_cs.read.columns import is_text
from dist_cs.read.links import Link
from dist_cs.read.names import fold

_MANY = 0.05  # the share of a link's values with a twin, from which a fit is warned


def check_spellings(graph: Graph, new: NDArray[np.bool_]) -> None:
    """Refuse new rows whose values match those of the other rows only when they are spelt loosely."""
    trusted = set(map(fold, graph.schema.trust))
    for link in graph.links:
        if fold(link.name) in trusted or not is_text(link.values) or new.all() or not new.any():
            continue
        old = np.zeros(len(link.values), bool)
        for other in graph.links:
            if other.kind == link.kind:
                old |= _held(other, ~new)
        unseen, old_values = link.values.filter(_held(link, new) & ~old), link.values.filter(old)
        if not len(unseen) or not len(old_values):
            continue
        loose = _loosely(old_values)
        twins = pc.index_in(_loosely(unseen), loose)
        count = len(twins) - twins.null_count
        # Where the old values have twins among themselves, as short codes in both cases do, some are to be expected.
        chance = 1 - len(loose.unique()) / len(loose)
        if count > (3 + 6 * chance * len(unseen) if chance else 0):
            place = pc.index(twins.is_valid(), True).as_py()
            raise InputError(
                f"The link {shown(link.name)} is spelt in another way in the new rows: {shown(unseen[place].as_py())} "
                f"was {shown(old_values[twins[place].as_py()].as_py())} ({counted(count, 'such value')} in all), so "
                f"they would lose their history. Write them alike, or if they differ, give --trust {shown(link.name)}."
            )


def spelling_warnings(graph: Graph) -> list[str]:
    """Warn of a fit's links in which many values have a twin. They may be different things, as 007 and 7 can be."""
    warnings = []
    for link in {link.kind: link for link in graph.links if is_text(link.values)}.values():
        loose = _loosely(link.values)
        first = pc.index_in(loose, loose).to_numpy()
        if len(twins := np.flatnonzero(first != np.arange(len(first)))) > _MANY * len(first):
            one, other = (shown(link.values[place].as_py()) for place in (twins[0], first[twins[0]]))
            warnings.append(
                f"In the link {shown(link.name)}, {one} and {other} were read as two values "
                f"({counted(len(twins), 'such pair')} in all). If they are one, write them in the same way."
            )
    return warnings


def _held(link: Link, rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.bincount(link.codes[rows] + 1, minlength=len(link.values) + 1)[1:] > 0


def _loosely(values: pa.Array) -> pa.Array:
    """Take off what exports add or lose: case, quotes, a decimal zero, marks between groups, and leading zeros."""
    bare = pc.replace_substring_regex(pc.utf8_lower(values), r"""^=?['"]+|([.,]0+)?['"]*$|[\s\p{Cf},:-]""", "")
    return pc.if_else(pc.ascii_is_decimal(bare), pc.ascii_ltrim(bare, "0"), bare)
