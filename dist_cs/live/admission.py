"""Refuse rows that would get wrong scores from a state, as `predict` refuses such a file.

They are rows with less history than the fit's had, and rows whose links are spelt so that they would miss theirs.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import cast

import pyarrow as pa

from dist_cs.data.spellings import FEWEST, check_affixes, check_twins, hardly_recur, loose_names
from dist_cs.errors import InputError
from dist_cs.live.folder import StateFolder
from dist_cs.live.history import Keys, LiveHistory
from dist_cs.live.model import RowModel
from dist_cs.live.runs import TypedRows
from dist_cs.messages import shown
from dist_cs.read.database import OWN
from dist_cs.read.zones import DAY


class Admission:
    """It remembers what it has found of a state, and so must be made anew if that loses rows."""

    def __init__(self, model: RowModel, folder: StateFolder) -> None:
        self._model, self._folder, self._profile = model, folder, model.decider.profile
        schema, span = model.reader.schema, self._profile.span
        reads_others = span is not None and model.estimator.reads_others_
        self._checks_times = self._rows_unsure = reads_others and not any(map(schema.trusts, schema.time_columns))
        self._tables_unsure = [
            name for name, table in model.tables.items() if span and table.streams and not schema.trusts(name)
        ]
        checked = self._profile.costly_share is not None  # an older model does not know its own twins
        self._links = {link: kind for link, kind in model.links.items() if checked and not schema.trusts(link)}
        self._loose = defaultdict[str, set[str]](set)
        self._loosened = defaultdict[str, int](int)  # how many of each kind's values are in that

    def check_history(self, scored_from: float) -> None:
        """Refuse to score from this time on with too little history. What is once enough stays so."""
        if self._rows_unsure:
            self._check_rows(scored_from)
        if self._tables_unsure:
            self._tables_unsure = [name for name in self._tables_unsure if not self._has_enough(name, scored_from)]

    def check_strays(self, rows: TypedRows) -> None:
        """Refuse a row from long before all others, which would age its links' values for good. `rows` are in order."""
        span = self._profile.span
        if span is None or not self._checks_times or rows.times[0] >= span.first:
            return
        start, reader = min(span.first, self._folder.log.first_time), self._model.reader
        longest = max(span.last - span.first, 27 * DAY if span.dated else 0)
        for name, time in zip(reversed(rows.names), reversed(rows.times), strict=True):
            if start - time > longest:
                raise InputError(
                    f"The row {shown(name)} is of {reader.clock.words(time)}, which is "
                    f"{reader.clock.span_words(start - time)} before all other rows of the fit and the state. "
                    f"Correct its time. If it is true, give --trust {shown(reader.schema.time)}.",
                    column=reader.schema.time,
                )
            start = min(start, time)

    def check_links(self, rows: TypedRows, keys: Keys) -> None:
        """Refuse new values of a link that are the state's, spelt in another way. `keys` are their `known_keys`."""
        for link, kind in self._links.items():
            if link not in keys and (known := self._history.numbers[kind]):
                distinct = [value for value in dict.fromkeys(rows.cells[link]) if value is not None]
                unseen = [value for value in distinct if value not in known]
                try:
                    self._check_twins(link, unseen)
                    self._check_recurrence(link, unseen, len(distinct) - len(unseen), len(rows))
                except InputError as error:
                    raise InputError(error.args[0], column=link) from None

    def warm_up(self) -> None:
        for kind in self._links.values():
            self._loose_values(kind)

    @property
    def _history(self) -> LiveHistory:
        return cast(LiveHistory, self._folder.history)

    def _check_rows(self, scored_from: float) -> None:
        span, first, reader = self._profile.span, self._folder.log.first_time, self._model.reader
        assert span is not None
        if span.is_short(min(first, scored_from), scored_from):
            clock, length = reader.clock, span.last - span.first
            raise InputError(
                f"Too little history: the fit had {clock.span_words(length)}, and the state would have "
                f"{clock.span_words(scored_from - first) if first < scored_from else 'none'}, so its scores would be "
                f"wrong. It needs the rows from {clock.words(max(span.first, scored_from - length))} on, from which "
                f"`dist-cs predict --state` starts one. If less is meant, give --trust {shown(reader.schema.time)}.",
                column=reader.schema.time,
            )
        self._rows_unsure = first > scored_from  # these rows may yet be refused, or be only a trial

    def _has_enough(self, name: str, scored_from: float) -> bool:
        """Refuse a related table that is cut short. One that is still empty is looked at again."""
        count, links, span = self._history.related[name][0], self._model.tables[name].saved.links, self._profile.span
        if name in self._profile.tables and list(links) != [OWN]:
            start = self._folder.log.first_related(name)
            self._profile.tables[name].check_reach(name, start, self._model.reader.clock, scored_from, scored_from)
        elif not count and span is not None and scored_from > span.last:
            raise InputError(
                f"The state has no rows of the related table {shown(name)}, on which the scores rest. Give those "
                f"first. If it has none, give --trust {shown(name)}."
            )
        return count > 0

    def _check_twins(self, link: str, unseen: Sequence[str]) -> None:
        """`check_twins` decides, but reads all the values, and so is asked only where it may refuse."""
        kind = self._links[link]
        known, loose = self._history.numbers[kind], self._loose_values(kind)
        twins = sum(name in loose for name in loose_names(unseen))
        if twins > (0 if len(loose) == len(known) else 3):
            arrays = (pa.array(some, pa.large_string()) for some in (unseen, list(known)))
            check_twins(link, *arrays, fitted=self._profile.twins.get(kind, 0))

    def _check_recurrence(self, link: str, unseen: list[str], met: int, count: int) -> None:
        """Of so many new rows, only `met` values are known. Set that beside as many of the latest rows."""
        history, count = self._history, min(count, self._history.rows // 2)
        if count < FEWEST or not hardly_recur(met, count, count):
            return
        latest = self._model.reader.reread(self._folder.log.last_rows(count))
        values, start = set(latest.cells[link]) - {None}, min(latest.times)
        if hardly_recur(met, sum(history.first_seen(link, value) < start for value in values), len(values)):
            check_affixes(link, unseen, list(history.numbers[self._links[link]]))

    def _loose_values(self, kind: str) -> set[str]:
        known = self._history.numbers[kind]
        if more := len(known) - self._loosened[kind]:
            self._loose[kind].update(loose_names(list(islice(reversed(known), more))))
            self._loosened[kind] = len(known)
        return self._loose[kind]
