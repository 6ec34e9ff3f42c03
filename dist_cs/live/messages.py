"""What a model's networks keep between calls: the messages of the last few rows that held each value of a link."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dist_cs.cascade.model import Cascade
from dist_cs.features.kernel.code import Array
from dist_cs.gnn.in_order import EarlierRows, settle
from dist_cs.gnn.network import Network
from dist_cs.live.runs import TypedRows
from dist_cs.read.links import RECENT

Key = tuple[str, str]  # a kind of link, and one of its values


@dataclass(slots=True, eq=False)
class Sender:
    order: tuple[float, int, str]
    """Its time, and what settles ties."""
    sent: Any = None
    """A line for each network."""


@dataclass(frozen=True)
class KeptSenders:
    """The senders as a snapshot holds them. The last three have an entry for each place of each key."""

    times: np.ndarray
    ranks: np.ndarray
    ids: pa.LargeStringArray
    sent: np.ndarray
    kinds: pa.LargeStringArray
    values: pa.LargeStringArray
    senders: np.ndarray

    @classmethod
    def of(cls, recent: Mapping[Key, Sequence[Sender]]) -> "KeptSenders":
        places = [(key, sender) for key, senders in recent.items() for sender in senders]
        numbers = {sender: number for number, sender in enumerate(dict.fromkeys(sender for _, sender in places))}
        times, ranks, ids = ([sender.order[part] for sender in numbers] for part in range(3))
        kinds, values = (pa.array([key[part] for key, _ in places], pa.large_string()) for part in range(2))
        sent, senders = np.array([one.sent for one in numbers]), np.array([numbers[one] for _, one in places], np.int64)
        return cls(np.array(times), np.array(ranks), pa.array(ids, pa.large_string()), sent, kinds, values, senders)

    def restored(self) -> dict[Key, tuple[Sender, ...]]:
        orders = zip(self.times.tolist(), self.ranks.tolist(), self.ids.to_pylist(), strict=True)
        senders = [Sender(order, sent.copy()) for order, sent in zip(orders, self.sent, strict=True)]
        recent: dict[Key, tuple[Sender, ...]] = {}
        for kind, value, number in zip(self.kinds.to_pylist(), self.values.to_pylist(), self.senders, strict=True):
            recent[kind, value] = (*recent.get((kind, value), ()), senders[number])
        return recent


class MessagePass:
    """One pass of the networks over some new rows. `recent` has each key's senders in order, and is only read."""

    def __init__(self, cascade: Cascade, recent: Mapping[Key, tuple[Sender, ...]], rows: TypedRows, first: int) -> None:
        """`first` counts the rows that came before these."""
        assert cascade.spec.history is not None
        by_id, links = cascade.spec.history.order_of_ties == "id", cascade.spec.links if cascade.relations else {}
        self._average, self._new = cascade.settings.aggregate == "mean", list[Sender]()
        self.changed: dict[Key, tuple[Sender, ...]] = {}
        """What `recent` should hold once the rows are taken in."""
        sources: list[list[list[Sender]]] = [[] for _ in links]
        for place, (time, name) in enumerate(zip(rows.times, rows.names, strict=True)):
            self._new.append(sender := Sender((time, len(name), name) if by_id else (time, first + place, "")))
            keys = [(kind, rows.cells[link][place]) for link, kind in links.items()]
            known = {key: self.changed.get(key) or recent.get(key, ()) for key in keys if key[1] is not None}
            for key, found in zip(keys, sources, strict=True):
                found.append([one for one in known.get(key, ()) if one.order[0] < time][-RECENT:])
            for key, senders in known.items():
                self.changed[key] = _worth_keeping(sorted([*senders, sender], key=lambda one: one.order))
        arcs = [one for found in sources for some in found for one in some]
        numbers = {one: number for number, one in enumerate(dict.fromkeys([*self._new, *arcs]))}
        ends = np.cumsum([0, *(len(some) for found in sources for some in found)])
        starts = np.array([ends[at * len(rows) : (at + 1) * len(rows) + 1] for at in range(len(links))], np.int64)
        self._sources = EarlierRows(
            starts.reshape(len(links), len(rows) + 1), np.array([numbers[one] for one in arcs], np.int32)
        )
        self._sent = np.empty((len(cascade.networks), len(numbers), len(links) * cascade.settings.hidden), np.float32)
        for one, number in list(numbers.items())[len(rows) :]:
            self._sent[:, number] = one.sent
        self._slots = np.full((len(rows), len(links), RECENT), -1)
        for link, found in enumerate(sources):
            for place, some in enumerate(found):
                self._slots[place, link, : len(some)] = [numbers[one] for one in some]

    def __call__(self, place: int, network: Network, encoded: Array) -> Array:
        """Settle the rows in one network. The networks come in turn."""
        order = np.arange(len(encoded))
        states = settle(network, encoded, self._sources, order, self._sent[place], self._average)
        if place + 1 == len(self._sent):
            for number, sender in enumerate(self._new):
                sender.sent = self._sent[:, number].copy()
        return states

    def received(self) -> Array:
        """Return a line for each row, which `Received` reads: who sent to it under each link, and then what."""
        (networks, senders, width), (rows, links, _) = self._sent.shape, self._slots.shape
        by_link = self._sent.reshape(networks, senders, links, width // max(links, 1))
        messages = by_link[:, self._slots, np.arange(links)[:, None]] * (self._slots >= 0)[..., None]
        parts = self._slots, np.moveaxis(messages, 1, 0)
        return np.hstack([part.reshape(rows, part.size // rows) for part in parts], dtype=np.float32)


class Received:
    """The messages that one row got, with which copies of it can be settled."""

    def __init__(self, cascade: Cascade, line: Array) -> None:
        self._cascade, self.links = cascade, list(cascade.spec.links if cascade.relations else ())
        count = len(self.links) * RECENT
        self._senders = line[:count].reshape(-1, RECENT)
        self._messages = line[count:].reshape(len(cascade.networks), count, cascade.settings.hidden)

    def states(self, place: int, network: Network, encoded: Array, without: str | None = None) -> Array:
        """Settle the copies in one network, perhaps `without` the rows that share a link with the row."""
        heard, count = self._senders >= 0, len(encoded)
        if without is not None:
            heard &= ~np.isin(self._senders, self._senders[self.links.index(without)])
        sent = np.zeros((count + heard.size, len(self.links) * self._cascade.settings.hidden), np.float32)
        sent[count:] = np.tile(self._messages[place], len(self.links))
        starts, ends = np.empty((len(self.links), count + 1), np.int64), list[int]()
        for link, some in enumerate(heard):
            slots = (count + link * RECENT + np.flatnonzero(some)).tolist()
            starts[link] = len(ends) + len(slots) * np.arange(count + 1)
            ends += slots * count
        sources, average = EarlierRows(starts, np.array(ends, np.int32)), self._cascade.settings.aggregate == "mean"
        return settle(network, encoded, sources, np.arange(count), sent, average)


def _worth_keeping(senders: list[Sender]) -> tuple[Sender, ...]:
    """A row of the latest time will need the last few before it, and any later row the last few of all."""
    earlier = [one for one in senders if one.order[0] < senders[-1].order[0]]
    return (*earlier[-RECENT:], *senders[len(earlier) :][-RECENT:])
