"""The workers draw the rows that the trees learn from, by the rule of `Sampling`. The first worker gathers them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dist_cs.boosting.sampling import Sampling
from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.features.neighbourhood import Neighbourhood, Noted, apply_to_means
from dist_cs.cascade.labels import FOLD, HASHES, MARKS, SUBSET, TARGET
from dist_cs.engine.group import Group, PerWorker
from dist_cs.engine.worker import PartitionWorker
from dist_cs.gnn.forward import INPUTS
from dist_cs.memory import release_freed_memory
from dist_cs.read.hashing import Hashes
from dist_cs.read.subsets import TRAIN, VALID
from dist_cs.shards.labels import places_among

if TYPE_CHECKING:
    from dist_cs.boosting.growing import Examples

Array = NDArray[Any]
T = TypeVar("T")
_Piece = tuple[Array, int, Array]
"""Some positions, and their inputs from a column on."""

# These are names in the workers' memory.
_FIRST, _POSSIBLE, _ASIDE, _SAMPLE = "first position", "possible rows", "inputs to send", "trees' sample"
_TURN_BYTES = 2**26


class _Draw(NamedTuple):
    """Some rows of one worker, or of all."""

    positions: Array
    targets: Array
    weights: Array
    folds: Array


class TreeSample(NamedTuple):
    """The rows that were drawn, with their inputs. The train rows come first."""

    every: "Examples"
    folds: Array
    """Of the train rows."""

    @property
    def train(self) -> "Examples":
        return self.every.among(slice(len(self.folds)))

    @property
    def valid(self) -> "Examples":
        return self.every.among(slice(len(self.folds), None))


class TreeRows:
    """The sample of the rows that the workers have marked as training or validating."""

    def __init__(self, group: Group, nodes: Array, hashes: Hashes, seed: int) -> None:
        """The driver holds these `nodes` among them. Any others have their hashes on the workers already."""
        self._group, self._held = group, group.blocks.positions[nodes]
        chosen = group.select(nodes)
        firsts = PerWorker(group.bounds[:-1].tolist())
        counts = np.sum(group.collect(group.submit(_begin, chosen.rows, chosen.split(hashes), firsts)), axis=0)
        self.sampling = Sampling.of(float(counts[1]), float(counts[0]), seed)
        self._trained: int | None = None

    def gains(self, width: int, relations: int) -> Array:
        """Return what a quick model gains from each input, as a node's own value or as its neighbours' mean."""
        rows = self._start_sample(self._even(), (1 + relations) * width)
        self._group.submit(_set_own_aside, rows, width)
        apply_to_means(self._group, width, relations, rows, _set_aside)
        self._group.shuffle(_send_aside, _fill_sample, self._group.size)
        gains = self.learn(_gains, self.sampling.seed)
        self.release()
        return gains.reshape(-1, width).sum(axis=0)

    def draw(self, neighbourhood: Neighbourhood) -> int:
        """Gather the sample of the train and valid rows, unless it is there. Return how many train rows it has."""
        if self._trained is None:
            quick = None
            if self.sampling.by_difficulty:
                self._gather(self._even(), neighbourhood)
                # A row that only its neighbours' labels make easy is still hard for the forest that reads none.
                quick = self.learn(_quick_trees, neighbourhood.label_free, self.sampling.seed)
                self.release()
            train, valid = (self._weighed(subset, neighbourhood, quick) for subset in (TRAIN, VALID))
            every = _Draw(*map(np.concatenate, zip(train, valid, strict=True)))
            self._gather(every._replace(folds=train.folds), neighbourhood)
            self._trained = len(train.folds)
        return self._trained

    def learn(self, function: Callable[..., T], *args: Any) -> T:
        """Return `function(sample, *args)`, which runs where the sample is."""
        return self._group.on_first(_learn, function, args)

    def release(self) -> None:
        """Free the sample."""
        self._group.on_first(_release)
        self._trained = None

    def _even(self) -> _Draw:
        """Draw an even sample of each class of the train rows."""
        return self._joined(self._group.collect(self._group.submit(_even, self.sampling)))

    def _weighed(self, subset: int, neighbourhood: Neighbourhood, quick: ShallowTrees | None) -> _Draw:
        group, sampling = self._group, self.sampling
        possible = Noted(_POSSIBLE, sum(group.collect(group.submit(_note_possible, sampling, subset))))
        if quick is None:
            return self._joined(group.collect(group.submit(_all_possible, sampling)))
        return self._joined(neighbourhood.apply(group, possible, _by_difficulty, sampling, quick))

    def _joined(self, draws: list[_Draw]) -> _Draw:
        """Return the workers' draws: first the driver's own rows in its order, and then the others by position."""
        every = _Draw(*map(np.concatenate, zip(*draws, strict=True)))
        order = np.argsort(places_among(self._held, every.positions), kind="stable")
        return _Draw(*(column[order] for column in every))

    def _start_sample(self, draw: _Draw, width: int) -> PerWorker:
        """Make room for the inputs of these rows, and return each worker's."""
        self._group.on_first(_make_room, draw, width)
        return self._group.at(draw.positions).rows

    def _gather(self, draw: _Draw, neighbourhood: Neighbourhood) -> None:
        """Bring the trees' inputs of these rows together. Where no hop would be taken again, a few travel at a time."""
        group, width = self._group, neighbourhood.width + neighbourhood.summary_width
        rows = self._start_sample(draw, width)
        turns = 1 if neighbourhood.summary_width else 1 + 4 * width * len(draw.positions) // _TURN_BYTES
        for turn in range(turns):
            neighbourhood.apply(group, PerWorker(own[turn::turns] for own in rows), _set_aside)
            group.shuffle(_send_aside, _fill_sample, group.size)


def _begin(worker: PartitionWorker, rows: Array, hashes: Hashes, first: int) -> Array:
    """Take the hashes of the driver's rows and the worker's first position, and count the train rows of each class."""
    worker.table(HASHES, 1, np.uint64)[rows, 0], worker.memory[_FIRST] = hashes, first
    marks = worker.tables[MARKS]
    return np.bincount(marks[marks[:, SUBSET] == TRAIN, TARGET], minlength=2)


def _about(worker: PartitionWorker, rows: Array) -> tuple[Hashes, Array]:
    return worker.tables[HASHES][rows, 0], worker.tables[MARKS][rows, TARGET].astype(np.float64)


def _kept(worker: PartitionWorker, rows: Array, weights: Array) -> _Draw:
    rows, weights = rows[weights > 0], weights[weights > 0]
    return _Draw(worker.memory[_FIRST] + rows, _about(worker, rows)[1], weights, worker.tables[MARKS][rows, FOLD])


def _even(worker: PartitionWorker, sampling: Sampling) -> _Draw:
    hashes, targets = _about(worker, rows := np.flatnonzero(worker.tables[MARKS][:, SUBSET] == TRAIN))
    return _kept(worker, rows, sampling.even_sample(hashes, targets) * np.where(targets == 1, 1.0, 1 / sampling.even))


def _note_possible(worker: PartitionWorker, sampling: Sampling, subset: int) -> int:
    """Note the rows that would be drawn if they were costly. No other row's chance is greater."""
    rows = np.flatnonzero(worker.tables[MARKS][:, SUBSET] == subset)
    worker.memory[_POSSIBLE] = rows[sampling.weights(*_about(worker, rows), None) > 0]
    return len(worker.memory[_POSSIBLE])


def _all_possible(worker: PartitionWorker, sampling: Sampling) -> _Draw:
    return _kept(worker, rows := worker.memory[_POSSIBLE], sampling.weights(*_about(worker, rows), None))


def _by_difficulty(
    worker: PartitionWorker, rows: Array, inputs: Array, sampling: Sampling, quick: ShallowTrees
) -> _Draw:
    return _kept(worker, rows, sampling.weights(*_about(worker, rows), quick.margins(inputs)[:, 0]))


def _make_room(worker: PartitionWorker, draw: _Draw, width: int) -> None:
    from dist_cs.boosting.growing import Examples  # scoring does without XGBoost

    every = Examples(np.empty((len(draw.positions), width), np.float32), draw.targets, draw.weights)
    worker.memory[_SAMPLE] = TreeSample(every, draw.folds), draw.positions, np.argsort(draw.positions)


def _set_aside(worker: PartitionWorker, rows: Array, inputs: Array, column: int = 0) -> None:
    worker.memory.setdefault(_ASIDE, []).append((worker.memory[_FIRST] + rows, column, inputs))


def _set_own_aside(worker: PartitionWorker, rows: Array, width: int) -> None:
    _set_aside(worker, rows, worker.tables[INPUTS][rows, :width])


def _send_aside(worker: PartitionWorker, workers: int) -> list[list[_Piece]]:
    return [worker.memory.pop(_ASIDE, []), *[[]] * (workers - 1)]


def _fill_sample(worker: PartitionWorker, messages: Sequence[list[_Piece]], _: int) -> None:
    for positions, column, inputs in chain.from_iterable(messages):
        sample, drawn, order = worker.memory[_SAMPLE]
        places = order[drawn.searchsorted(positions, sorter=order)]
        sample.every.rows[places, column : column + inputs.shape[1]] = inputs


def _learn(worker: PartitionWorker, function: Callable[..., T], args: tuple[Any, ...]) -> T:
    release_freed_memory()
    return function(worker.memory[_SAMPLE][0], *args)


def _release(worker: PartitionWorker) -> None:
    worker.memory.pop(_SAMPLE, None)
    release_freed_memory()


def _gains(sample: TreeSample, seed: int) -> Array:
    from dist_cs.boosting.growing import gains

    return gains(sample.every, seed)


def _quick_trees(sample: TreeSample, width: int, seed: int) -> ShallowTrees:
    from dist_cs.boosting.growing import quick_trees

    return quick_trees(replace(sample.every, rows=sample.every.rows[:, :width]), seed)
