"""What a model relies on overall: how far each thing moves the scores of a sample of validation rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import NotRequired, TypedDict

import numpy as np

from dist_cs.features.descriptions import Description

_MOST_ROWS, _FEWEST_ROWS = 256, 16
COPIES = 4_096  # altered rows that are scored in all, unless the fewest rows need more
_CELLS = 4_000_000  # feature values scored at a time


class Reliance(TypedDict):
    kind: str
    """One of "feature", "link", "relation" and "summary"."""
    name: str
    share: float
    code: NotRequired[str]
    """That of the reasons which name it. A model of format 2 has none."""


def sample_rows(rows: np.ndarray, labels: np.ndarray, things: int, seed: int, copies: int = COPIES) -> np.ndarray:
    """Draw up to as many costly as other rows, shuffled. The more things there are to try, the fewer rows."""
    rng, count = np.random.default_rng(seed), int(np.clip(copies // max(things, 1), _FEWEST_ROWS, _MOST_ROWS))
    halves = [rng.permutation(rows[labels[rows] == label])[: count // 2] for label in (0, 1)]
    return rng.permutation(np.concatenate(halves))


def swapped(inputs: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the rows with the marked columns taken from the row before."""
    return np.where(columns, np.roll(inputs, 1, axis=0), inputs)


def shares(moved: Mapping[tuple[str, str, str], float]) -> list[Reliance]:
    """Turn the mean change of the scores, by kind, name and code, into shares of the whole."""
    total = sum(moved.values()) or 1.0
    return [
        {"kind": kind, "name": name, "share": float(size / total), "code": code}
        for (kind, name, code), size in moved.items()
    ]


def feature_reliance(
    margins: Callable[[np.ndarray], np.ndarray], encoded: np.ndarray, sources: Sequence[str], columns: Sequence[str]
) -> list[Reliance]:
    """Return an entry for each of the user's `columns`. `sources` has the column behind each encoded one."""
    moved = dict.fromkeys(columns, 0.0)
    before, used, source_of = margins(encoded), list(dict.fromkeys(sources)), np.array(sources, object)
    step = max(1, _CELLS // max(encoded.size, 1))
    for start in range(0, len(used), step):
        names = used[start : start + step]
        after = margins(np.concatenate([swapped(encoded, source_of == name) for name in names]))
        for name, changed in zip(names, after.reshape(len(names), -1), strict=True):
            moved[name] = float(np.abs(changed - before).mean())
    return shares({("feature", name, Description.of("", name).code): size for name, size in moved.items()})
