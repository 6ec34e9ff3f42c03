"""Link values that are written in two ways. A card that has lost its zeros would lose its history too."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.data.graph import Graph
from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read.columns import is_text
from dist_cs.read.links import Link

_MANY = 0.05  # the share of a link's values with a twin, from which a fit is warned
FEWEST = 10  # values, whose vanishing or changing at one moment is no accident


def check_spellings(graph: Graph, new: NDArray[np.bool_], fitted: Mapping[str, int]) -> None:
    """Refuse new rows whose values would not meet their history. `fitted` has the `twin_counts` of the fit."""
    for link in graph.links:
        if graph.schema.trusts(link.name) or new.all() or not new.any():
            continue
        _check_twins(graph, link, new, fitted.get(link.kind, 0))
        if graph.timed:
            _check_recurrence(graph, link, new)


def twin_counts(graph: Graph) -> dict[str, int]:
    """Count the values of each kind that are another one, spelt differently."""
    return {link.kind: len(_twins(graph, link)[0]) for link in _one_of_each_kind(graph)}


def _check_twins(graph: Graph, link: Link, new: NDArray[np.bool_], fitted: int) -> None:
    if is_text(link.values):
        old = _held_by_kind(graph, link, ~new)
        check_twins(link.name, link.values.filter(_held(link, new) & ~old), link.values.filter(old), fitted=fitted)


def check_twins(link: str, unseen: pa.Array, old_values: pa.Array, *, fitted: int) -> None:
    """Refuse a link's new values if they match the old ones when spelt loosely, and the fit had fewer such twins."""
    if not len(unseen) or not len(old_values):
        return
    loose = _loosely(old_values)
    new = _loosely(unseen)
    twins = pc.index_in(new, loose)
    count = len(twins) - twins.null_count
    # Where the old values have twins among themselves, as short codes in both cases do, some are to be expected.
    chance = 1 - len(loose.unique()) / len(loose)
    if (
        count > (3 + 6 * chance * len(unseen) if chance else 0)
        and len(loose) + len(new) - len(pa.concat_arrays([loose, new]).unique()) > fitted
    ):
        place = pc.index(twins.is_valid(), True).as_py()
        raise InputError(
            f"The link {shown(link)} is spelt in another way in the new rows: {shown(unseen[place].as_py())} "
            f"was {shown(old_values[twins[place].as_py()].as_py())} ({counted(count, 'such value')} in all), so "
            f"they would lose their history. Write them alike, or if they differ, give --trust {shown(link)}."
        )


def _check_recurrence(graph: Graph, link: Link, new: NDArray[np.bool_]) -> None:
    """Refuse new rows that suddenly share no values with the others, because theirs are blank or have another prefix.

    Values that are simply all new are no fault of the file. `monitoring.compare` warns of those.
    """
    old = ~new & (graph.times < graph.times[new].min())
    if not (count := min(np.count_nonzero(new), np.count_nonzero(old) // 2)):
        return
    latest = old & (graph.times >= np.partition(graph.times[old], -count)[-count])
    before = np.count_nonzero(_held(link, latest) & _held_by_kind(graph, link, old & ~latest))
    now = np.count_nonzero(_held(link, new) & _held_by_kind(graph, link, old))
    if hardly_recur(int(now), int(before), int(_held(link, latest).sum())):
        values, earlier = (link.values.filter(_held(link, rows)).cast(pa.string()).to_pylist() for rows in (new, old))
        check_affixes(link.name, values, earlier)


def hardly_recur(now: int, before: int, held: int) -> bool:
    """The new rows hold `now` known values. Of the values that as many earlier rows `held`, `before` were known."""
    return before >= max(FEWEST, held / 2) and now < _MANY * before


def check_affixes(link: str, values: list[str], earlier: list[str]) -> None:
    """Refuse new values if there are none, or if they are the earlier ones with another start or end."""
    if not values or max(_met_when_bare(values, earlier), _met_when_bare(earlier, values)) > len(values) / 2:
        held = f"hold values such as {listed(values[:1])}" if values else "are blank"
        raise InputError(
            f"In the link {shown(link)}, the new rows {held}, and hardly any that the earlier rows hold, such as "
            f"{listed(earlier[:1])}, so they would lose their history. Write them alike, or if they are all new, give "
            f"--trust {shown(link)}."
        )


def _met_when_bare(values: list[str], others: list[str]) -> int:
    """Count the values that are among the others without the start and the end that they all have, and those lack."""
    start, end = (max(_shared(values, step) - _shared(others, step), 0) for step in (1, -1))
    return len({value[start : len(value) - end] for value in values}.intersection(others))


def _shared(values: list[str], step: int) -> int:
    """Count the characters that all the values have at their start, or with a step of -1 at their end."""
    places = zip(*(value[::step] for value in values), strict=False)
    return len(list(takewhile(lambda characters: len(set(characters)) == 1, places)))


def spelling_warnings(graph: Graph) -> list[str]:
    """Warn of a fit's links in which many values have a twin. They may be different things, as 007 and 7 can be.

    If one spelling takes over from the other at some moment, two exports were joined, and that is refused.
    """
    warnings = []
    for link in _one_of_each_kind(graph):
        twins, firsts = _twins(graph, link)
        if len(twins) <= _MANY * np.count_nonzero(_held_by_kind(graph, link, slice(None))):
            continue
        one, other = (shown(link.values[place].as_py()) for place in (twins[0], firsts[0]))
        pairs = counted(len(twins), "such pair")
        finding = f"In the link {shown(link.name)}, {one} and {other} were read as two values ({pairs} in all)."
        if graph.timed and len(twins) >= FEWEST and _take_turns(graph, link, np.stack([twins, firsts])):
            raise InputError(
                f"{finding} One spelling takes over from the other, so the later rows would lose their history. Write "
                f"them alike, or if they differ, give --trust {shown(link.name)}."
            )
        warnings.append(f"{finding} If they are one, write them in the same way.")
    return warnings


def _take_turns(graph: Graph, link: Link, pairs: NDArray[np.intp]) -> bool:
    """Say whether there is a moment before which these pairs have one spelling, and after which the other."""
    alike = [other for other in graph.links if other.kind == link.kind]
    first, last = np.full(len(link.values) + 1, np.inf), np.full(len(link.values) + 1, -np.inf)
    for other in alike:
        np.minimum.at(first, other.codes, graph.times)
        np.maximum.at(last, other.codes, graph.times)
    turns = last[pairs].min(axis=0).max() <= first[pairs].max(axis=0).min()
    return bool(turns) and not any(graph.schema.trusts(other.name) for other in alike)


def _one_of_each_kind(graph: Graph) -> list[Link]:
    return list({link.kind: link for link in graph.links if is_text(link.values)}.values())


def _twins(graph: Graph, link: Link) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the places of the values that are an earlier one spelt differently, and those of the earlier ones."""
    places = np.flatnonzero(_held_by_kind(graph, link, slice(None)))
    loose = _loosely(link.values.take(places))
    first = places[pc.index_in(loose, loose).to_numpy()]
    return places[first != places], first[first != places]


def _held_by_kind(graph: Graph, link: Link, rows: NDArray[np.bool_] | slice) -> NDArray[np.bool_]:
    return np.asarray(np.logical_or.reduce([_held(other, rows) for other in graph.links if other.kind == link.kind]))


def _held(link: Link, rows: NDArray[np.bool_] | slice) -> NDArray[np.bool_]:
    return np.bincount(link.codes[rows] + 1, minlength=len(link.values) + 1)[1:] > 0


def loose_names(values: Sequence[str]) -> list[str]:
    """Spell values so that twins are equal. Plain letters and digits are spared the cost of a call to Arrow."""
    if not all(value.isascii() and value.isalnum() for value in values):
        return list(_loosely(pa.array(values, pa.large_string())).to_pylist())
    return [value.lstrip("0") if value.isdigit() else value.lower() for value in values]


def _loosely(values: pa.Array) -> pa.Array:
    """Take off what exports add or lose: case, quotes, a decimal zero, marks between groups, and leading zeros."""
    bare = pc.replace_substring_regex(pc.utf8_lower(values), r"""^=?['"]+|([.,]0+)?['"]*$|[\s\p{Cf},:-]""", "")
    return pc.if_else(pc.ascii_is_decimal(bare), pc.ascii_ltrim(bare, "0"), bare)
