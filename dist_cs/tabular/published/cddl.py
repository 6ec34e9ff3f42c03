"""CDDL (Jing et al. 2014): a dictionary for each class, and the class whose atoms explain a row better.

The objective, its solver and the values are reconstructed. For the rows A of each class, with codes X whose parts
on the class's own atoms and on the other's are X_own and X_other:

    |A - X D|^2 + |A - X_own D_own|^2 + k |X_other D_other|^2 + lam |X|_1

where k is C_mean for the costly class and 1 for the other, and atoms (the rows of D) have length at most 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dist_cs.compiling import compiled
from dist_cs.decision.costs import Cost
from dist_cs.tabular.published.nsglp import unit_length
from dist_cs.tabular.rows import Floats, Rows
from dist_cs.tabular.scorers import RowScorer
from dist_cs.tabular.search import Learner, Point, grid_of

ATOMS = 10  # for each class
LAM = (0.01,)
ROUNDS = 20
_STEPS = 50  # on the codes, in each round
_CODING_STEPS = 300  # for a row to be scored, whose code starts at zero


@dataclass(frozen=True)
class DictionaryScorer(RowScorer):
    kind = "dictionary"
    low: Floats
    span: Floats
    atoms: Floats  # the other class's, then the costly one's
    first_costly: int
    lam: float

    def margins(self, x: Floats) -> Floats:
        rows = unit_length((x - self.low) / self.span)
        codes = np.zeros((len(rows), len(self.atoms)))
        _shrink(self.atoms @ self.atoms.T, rows @ self.atoms.T, self.lam, codes, _CODING_STEPS)
        other, costly = (
            ((rows - codes[:, part] @ self.atoms[part]) ** 2).sum(axis=1)
            for part in (slice(self.first_costly), slice(self.first_costly, None))
        )
        return other - costly


class CddlLearner(Learner):
    def __init__(self, rows: Rows, *, atoms: int = ATOMS, lam: Sequence[float] = LAM) -> None:
        self.rows = rows
        self.grid = grid_of(lam=lam)
        self._low, span = rows.x.min(axis=0), np.ptp(rows.x, axis=0)
        self._span = np.where(span > 0, span, 1)
        train = rows.train
        scaled = unit_length((rows.x[train.point] - self._low) / self._span)
        self.samples = [scaled[train.y == label] for label in (0, 1)]
        self.counts = [train.count[train.y == label] for label in (0, 1)]
        starts = []
        for sample, count in zip(self.samples, self.counts, strict=True):
            _, sizes, directions = np.linalg.svd(sample * np.sqrt(count)[:, None], full_matrices=False)
            starts.append(directions[: np.clip(np.count_nonzero(sizes > 1e-8 * sizes[0]), 1, atoms)])
        self._start = np.vstack(starts)
        self.owner = np.repeat([0, 1], [len(start) for start in starts])

    def training_cost(self, cost: Cost) -> Cost:
        return Cost(cost.mean, cost.mean)

    def train(self, point: Point, cost: Cost) -> tuple[RowScorer, Floats]:
        atoms, _ = self.solve(cost.mean, point["lam"])
        scorer = DictionaryScorer(self._low, self._span, atoms, int((self.owner == 0).sum()), point["lam"])
        return scorer, scorer.margins(self.rows.x[self.rows.valid.point])

    def solve(self, miss: float, lam: float, rounds: int = ROUNDS) -> tuple[Floats, list[Floats]]:
        """The atoms and each class's codes. Both kinds of update lower the objective."""
        atoms = self._start.copy()
        codes = [np.zeros((len(sample), len(atoms))) for sample in self.samples]
        # The three squares expand to one quadratic, in which these count each pair of atoms and each atom.
        pairs, singles = [], []
        for label, k in enumerate((1.0, miss)):
            own = self.owner == label
            pairs.append(1 + np.outer(own, own) + k * np.outer(~own, ~own))
            singles.append(1.0 + own)
        for _ in range(rounds):
            usage, pull = np.zeros((len(atoms),) * 2), np.zeros(atoms.shape)
            for sample, count, code, pair, single in zip(self.samples, self.counts, codes, pairs, singles, strict=True):
                _shrink(atoms @ atoms.T * pair, sample @ atoms.T * single, lam, code, _STEPS)
                weighted = code.T * count
                usage += weighted @ code * pair
                pull += weighted @ sample * single[:, None]
            _update_atoms(atoms, usage, pull)
        return atoms, codes


@compiled()
def _update_atoms(atoms: Floats, usage: Floats, pull: Floats) -> None:
    """Least squares for one atom after another, each drawn back into the unit ball."""
    for atom in range(len(atoms)):
        if usage[atom, atom] > 0:
            moved = atoms[atom] + (pull[atom] - usage[atom] @ atoms) / usage[atom, atom]
            atoms[atom] = moved / max(1.0, np.sqrt(moved @ moved))


def _shrink(gram: Floats, targets: Floats, lam: float, codes: Floats, steps: int) -> None:
    """Soft-threshold gradient steps, in place, on each row's a' gram a - 2 a . target + lam |a|_1."""
    rate = 1 / max(np.linalg.eigvalsh(gram)[-1], 1e-12)
    _iterate(np.eye(len(gram)) - rate * gram, rate * targets, rate * lam / 2, codes, steps)


@compiled()
def _iterate(mixing: Floats, offsets: Floats, threshold: float, codes: Floats, steps: int) -> None:
    mixed = np.empty_like(codes)
    flat_codes, flat_mixed, flat_offsets = codes.reshape(-1), mixed.reshape(-1), offsets.reshape(-1)
    for _ in range(steps):
        np.dot(codes, mixing, mixed)
        for at in range(len(flat_codes)):
            value = flat_mixed[at] + flat_offsets[at]
            flat_codes[at] = value - min(max(value, -threshold), threshold)
