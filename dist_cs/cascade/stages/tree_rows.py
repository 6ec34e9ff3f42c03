"""The workers draw the rows that the trees learn from, by the rule of `Sampling`. Only those rows reach the driver."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dist_cs.boosting.sampling import Sampling
from dist_cs.boosting.shallow import ShallowTrees
from dist_cs.cascade.features.neighbourhood import Neighbourhood, Noted
from dist_cs.cascade.labels import FOLD, HASHES, MARKS, SUBSET, TARGET
from dist_cs.engine.group import Group, PerWorker, Selection
from dist_cs.engine.worker import PartitionWorker
from dist_cs.memory import release_freed_memory
from dist_cs.read.hashing import Hashes
from dist_cs.read.subsets import TRAIN, VALID
from dist_cs.shards.labels import places_among

if TYPE_CHECKING:
    from dist_cs.boosting.growing import Examples

Array = NDArray[Any]

_FIRST, _POSSIBLE = "first position", "possible rows"  # in the workers' memory


class _Draw(NamedTuple):
    """Some rows of one worker, or of all."""

    positions: Array
    targets: Array
    weights: Array
    folds: Array


class TreeRows:
    """The sample of the rows that the workers have marked as training or validating."""

    def __init__(self, group: Group, nodes: Array, hashes: Hashes, seed: int) -> None:
        """The driver holds these `nodes` among them. Any others have their hashes on the workers already."""
        self._group, self._held = group, group.blocks.positions[nodes]
        chosen = group.select(nodes)
        firsts = PerWorker(group.blocks.starts[group.blocks.runs(group.size)][:-1].tolist())
        counts = np.sum(group.collect(group.submit(_begin, chosen.rows, chosen.split(hashes), firsts)), axis=0)
        self.sampling = Sampling.of(float(counts[1]), float(counts[0]), seed)
        self._drawn: tuple[Examples, Array, Examples, Examples] | None = None

    def even(self, read: Callable[[Selection], Array]) -> "Examples":
        """Return an even sample of each class of the train rows, with the inputs that `read` gives them."""
        return self._examples(self._joined(self._group.collect(self._group.submit(_even, self.sampling))), read)

    def drawn(self, neighbourhood: Neighbourhood) -> tuple["Examples", Array, "Examples", "Examples"]:
        """Return the sample of the train rows, its folds, that of the valid rows, and the two as one."""
        from dist_cs.boosting.growing import quick_trees  # scoring does without XGBoost

        def read(chosen: Selection) -> Array:
            return neighbourhood.gather(self._group, chosen)

        if self._drawn is not None:
            return self._drawn
        quick = None
        if self.sampling.by_difficulty:
            even = self.even(read)
            # A row that only its neighbours' labels make easy is still hard for the forest that reads none.
            quick = quick_trees(replace(even, rows=even.rows[:, : neighbourhood.label_free]), self.sampling.seed)
            del even
            release_freed_memory()
        train, valid = (self._weighed(subset, neighbourhood, quick) for subset in (TRAIN, VALID))
        every, cut = self._examples(_Draw(*map(np.concatenate, zip(train, valid, strict=True))), read), len(train.folds)
        self._drawn = every.among(slice(cut)), train.folds, every.among(slice(cut, None)), every
        return self._drawn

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

    def _examples(self, draw: _Draw, read: Callable[[Selection], Array]) -> "Examples":
        from dist_cs.boosting.growing import Examples

        return Examples(read(self._group.at(draw.positions)), draw.targets, draw.weights)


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
