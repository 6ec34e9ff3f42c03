"""The history of each link and pair of links, as columns of timed rows. A row's columns read earlier rows only."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from dist_cs.cascade.features.amounts import LEAST_SPREAD, choose_amounts, log_amounts
from dist_cs.cascade.features.derived import Derived, pair_codes, time_scales
from dist_cs.cascade.features.scan import NEVER, Events, latest, scan
from dist_cs.data.graph import Graph
from dist_cs.gnn.network import Array
from dist_cs.read.links import RECENT, Link

_LATELY = 1  # the time scale at which a value's recent counterparts are described
_AGES = 1_000  # of the shortest time scale, beyond which all counterparts are equally old
_OF_COUNTERPARTS = ("rows 0", "time since the first", "time since the last")

Columns = Iterator[tuple[str, Array]]


@dataclass(frozen=True)
class History:
    """What a fit settled about history, from the rows before its test period."""

    scales: list[float]
    amounts: dict[str, float]
    """The columns that are compared with their usual values, and the typical size of each."""
    labels: bool
    """Whether the labels known by then are read."""
    ties_by_id: bool = True
    """Whether the last rows of a link are chosen among rows of one time by their ids, or else by their places."""

    @classmethod
    def fit(cls, graph: Graph, labels: bool) -> Self:
        times = graph.times
        return cls(time_scales(float(np.ptp(times))), choose_amounts(graph), labels and graph.verdicts is not None)

    def columns(
        self, graph: Graph, links: Sequence[Link], settled: Mapping[str, Array] | None = None
    ) -> Iterator[Derived]:
        """Yield each link's columns, and then each pair's.

        A value's columns describe its counterparts too. Where the rows of those are elsewhere, `settled` gives the
        columns that `reads_back` names.
        """
        rows = _Rows(graph, self)
        keys = {link.name: rows.sorted(link.codes) for link in links}
        first_meetings: dict[str, dict[str, Array]] = {link.name: {} for link in links}
        answers: dict[str, dict[str, Array]] = {link.name: {} for link in links}
        of_pairs = []
        for one, other in combinations(links, 2):
            both = f"{one.name} and {other.name}"
            pairs, turned = pair_codes(keys[one.name], keys[other.name], turned=one.kind == other.kind)
            columns = dict(rows.of_pair(pairs, pairs))
            first_meetings[one.name][other.name] = first_meetings[other.name][one.name] = _firsts(pairs)
            if turned is not None:
                columns |= {f"the other way, {name}": values for name, values in rows.of_pair(pairs, turned)}
                answers[one.name][other.name] = answers[other.name][one.name] = columns["the other way, rows 0"] > 0
            of_pairs += [Derived(f"{both}: {name}", both, rows.restored(values)) for name, values in columns.items()]
        roles = [(link.name, role.name) for link in links for role in links if role.kind == link.kind]
        pasts = {(link, role): dict(rows.of_role(keys[role], keys[link], first_meetings[role])) for link, role in roles}
        if settled:
            for (link, role), name in product(roles, _OF_COUNTERPARTS):
                pasts[link, role][name] = rows.sorted(settled[f"{_title(link, role)}: {name}"])
        for link, role in roles:
            columns = dict(pasts[link, role])
            if link != role:
                columns |= _balance(pasts[link, link], pasts[link, role], len(self.scales))
            for met in first_meetings[role]:
                marks = rows.standing(met, pasts[met, met])
                if met in answers[role]:
                    marks[f"answer to {met}"] = answers[role][met]
                    marks[f"rows of {met} as {role}"] = np.log1p(pasts[met, role]["rows 0"])
                columns |= rows.means(keys[role], keys[link], marks, pasts[link, role])
            title = _title(link, role)
            yield from (Derived(f"{title}: {name}", link, rows.restored(values)) for name, values in columns.items())
        yield from of_pairs


def reads_back(links: Mapping[str, str]) -> list[str]:
    """Name the columns of history that others are made from, given the kind of each link."""
    titles = [_title(link, role) for link in links for role in links if links[link] == links[role]]
    return [f"{title}: {name}" for title in titles for name in _OF_COUNTERPARTS] if len(links) > 1 else []


def _title(link: str, role: str) -> str:
    return link if link == role else f"{link} as {role}"


def recent_arcs(graph: Graph, link: Link, links: Sequence[Link], history: History) -> csr_array:
    """Return arcs into each row from the last few earlier rows that held its value, in any role."""
    order = graph.order if history.ties_by_id else np.argsort(graph.times, kind="stable")
    roles = np.column_stack([other.codes[order] for other in links if other.kind == link.kind])
    earlier = latest(roles, link.codes[order], graph.times[order], len(link.values), RECENT)
    row, place = np.nonzero(earlier >= 0)
    ends = order[earlier[row, place]].astype(np.int32), order[row].astype(np.int32)
    arcs = csr_array((np.ones(len(row), np.float32), ends), shape=(len(graph), len(graph)))
    arcs.sum_duplicates()
    return arcs


class _Changes(NamedTuple):
    """Each verdict, as what it adds to the number of labelled rows and to the number of costly ones."""

    rows: Array
    times: Array
    values: Array
    codes: Array


class _Rows:
    """The rows in order of time, and the columns that one scan of them gives."""

    def __init__(self, graph: Graph, history: History) -> None:
        times = graph.times
        self._order = None if (times[1:] >= times[:-1]).all() else np.argsort(times, kind="stable")
        self._times, self._scales = self.sorted(times), np.array(history.scales)
        self._amounts = {name: self.sorted(log_amounts(graph, name, size)) for name, size in history.amounts.items()}
        self._changes = None
        if history.labels:
            changes = _changes(graph)
            self._changes = changes._replace(rows=self.restored(np.arange(len(times)))[changes.rows])

    def sorted(self, values: Array) -> Array:
        return values if self._order is None else values[self._order]

    def restored(self, values: Array) -> Array:
        """Return sorted values in the order of the input."""
        if self._order is None:
            return values
        restored = np.empty_like(values)
        restored[self._order] = values
        return restored

    def of_role(self, held: Array, asked: Array, first_meetings: dict[str, Array]) -> Columns:
        """Describe the earlier rows whose value in `held` is a row's own value in `asked`."""
        numbers = [np.ones(len(held), bool), *first_meetings.values()]
        past = scan(Events(held, self._times, np.column_stack(numbers)), asked, self._times, self._scales)
        counts, *meetings = past.sums
        yield from _by_scale("rows", counts)
        yield "time since the last", past.since_last
        yield "time since the first", past.since_first
        for other, met in zip(first_meetings, meetings, strict=True):
            yield f"different {other}", met[0]
            met[1:] /= counts[1:] + 1
            yield from _by_scale(f"share of new {other}", met[1:])
        for name, amounts in self._amounts.items():
            yield from self._against_usual(name, amounts, held, asked)
        yield from self._known(held, asked)
        yield from self._last_known(held, asked)

    def of_pair(self, held: Array, asked: Array) -> Columns:
        past = scan(Events(held, self._times, np.ones((len(held), 1), np.float32)), asked, self._times, self._scales)
        yield from _by_scale("rows", past.sums[0])
        yield "time since the last", past.since_last
        yield from self._known(held, asked)

    def standing(self, link: str, past: dict[str, Array]) -> dict[str, Array]:
        """Say how well established each row's value of a link was at that row's time."""
        unit = np.float32(np.clip(self._scales[-1], 1e-30, NEVER))
        with np.errstate(over="ignore"):
            age, pause = (np.minimum(past[f"time since the {end}"] / unit, _AGES) for end in ("first", "last"))
        return {
            f"rows of {link}": np.log1p(past["rows 0"]),
            f"age of {link}": np.log1p(age),
            f"pause of {link}": np.log1p(100 * pause),
        }

    def means(self, held: Array, asked: Array, marks: dict[str, Array], past: dict[str, Array]) -> Columns:
        """Average these marks over a role's earlier rows, of all times and of late. With no such row it is -1."""
        events = Events(held, self._times, np.column_stack(list(marks.values())))
        count, lately = past["rows 0"], past[f"rows {_LATELY + 1}"]
        sums = scan(events, asked, self._times, self._scales[[_LATELY]]).sums
        for name, (usual, recent) in zip(marks, sums, strict=True):
            usual /= np.maximum(count, 1)
            recent += usual / 100
            recent /= lately + 1 / 100
            usual[count == 0] = recent[count == 0] = -1
            yield f"usual {name} met", usual
            yield f"recent {name} met", recent

    def _against_usual(self, name: str, amounts: Array, held: Array, asked: Array) -> Columns:
        given = ~np.isnan(amounts)
        amounts = np.where(given, amounts, np.float32(0))
        events = Events(np.where(given, held, -1), self._times, np.column_stack([given, amounts, amounts * amounts]))
        counts, sums, squares = scan(events, asked, self._times, self._scales).sums
        usable = given & (counts[0] > 0)
        usual = sums[0] / np.maximum(counts[0], 1)
        spread = np.sqrt(np.maximum(squares[0] / np.maximum(counts[0], 1) - usual * usual, 0))
        yield f"usual {name}", usual
        yield f"spread of {name}", spread
        yield f"{name} in spreads from the usual", usable * (amounts - usual) / (spread + LEAST_SPREAD)
        # Where the recent rows have faded, the usual amount of all times stands in for theirs.
        for scale, (count, total) in enumerate(zip(counts, sums, strict=True)):
            yield f"{name} against the usual {scale}", usable * (amounts - (total + usual / 100) / (count + 1 / 100))

    def _known(self, held: Array, asked: Array) -> Columns:
        if self._changes is not None:
            rows, times, values, _ = self._changes
            labelled, costly = scan(Events(held[rows], times, values), asked, self._times, self._scales).sums
            yield from _by_scale("known costly", costly)
            # A quarter of a row, a tenth of it costly, is added: no known row then differs from many innocent ones.
            yield from _by_scale("known costly share", (costly + 1 / 40) / (labelled + 1 / 4))

    def _last_known(self, held: Array, asked: Array) -> Columns:
        """Say how long ago the last verdict of each class came. That of the other class dates a run of cases."""
        if self._changes is not None:
            rows, times, values, codes = self._changes
            for code, name in enumerate(("innocent", "costly")):
                events = Events(np.where(codes == code, held[rows], -1), times, values[:, :0])
                yield f"time since the last known {name}", scan(events, asked, self._times, self._scales[:0]).since_last


def _balance(own: dict[str, Array], other: dict[str, Array], scales: int) -> Columns:
    """Set a value's earlier rows in its present role against those in another."""
    yield "fewer rows", own["rows 0"] - other["rows 0"]
    for name in (f"rows {scale}" for scale in range(1 + scales)):
        yield f"balance of {name}", np.log((own[name] + 0.5) / (other[name] + 0.5))


def _firsts(codes: Array) -> Array:
    """Mark the first row with each code. Of rows that share a time too, only one may count as a new counterpart."""
    first = np.full(int(codes.max(initial=0)) + 2, len(codes))  # the last place is for the blanks
    np.minimum.at(first, codes, np.arange(len(codes)))
    marked = np.zeros(len(codes) + 1, bool)
    marked[first[:-1]] = True
    return marked[:-1]


def _by_scale(name: str, sums: Array) -> Columns:
    for scale, values in enumerate(sums):
        yield f"{name} {scale}", values


def _changes(graph: Graph) -> _Changes:
    verdicts = graph.verdicts
    if verdicts is None:  # later files may come without labels
        return _Changes(np.empty(0, np.int64), np.empty(0), np.empty((0, 2)), np.empty(0))
    by_row = np.argsort(verdicts.rows, kind="stable")
    again = verdicts.rows[by_row[1:]] == verdicts.rows[by_row[:-1]]
    values = np.column_stack([np.ones(len(by_row), np.int8), verdicts.codes])
    values[by_row[1:][again]] -= values[by_row[:-1][again]]
    return _Changes(verdicts.rows, verdicts.times, values, verdicts.codes)
