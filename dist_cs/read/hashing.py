"""Hashes that are the same on every machine and with every version of a library.

Saved files depend on them, so they never change.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.compiling import compiled

Hashes = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def text_hashes(values: pa.Array | pa.ChunkedArray) -> Hashes:
    """Hash each value as it is written, so that 17 and "17" agree. A null counts as an empty text."""
    texts = values.cast(pa.large_string()).fill_null("")
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    if not len(texts):
        return np.empty(0, np.uint64)
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    starts.flags.writeable = False  # Numba would compile a second kernel for arrays that can be written
    letters = np.frombuffer(data or b"", np.uint8)
    letters.flags.writeable = False
    return scrambled(_fnv1a(starts, letters))


def scrambled(numbers: NDArray[Any]) -> Hashes:
    """Mix the bits of whole numbers, as SplitMix64 does. Different numbers stay different."""
    mixed = numbers.astype(np.uint64) + _GOLDEN
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def uniform(hashes: Hashes, *seeds: int) -> NDArray[np.float64]:
    """Return a number in [0, 1) for each hash. It is as good as random, and depends only on the hash and the seeds."""
    salt = np.random.SeedSequence(seeds).generate_state(1, np.uint64)
    return (scrambled(hashes ^ salt) >> np.uint64(11)) * 2.0**-53


@compiled(nogil=True)
def _fnv1a(starts: NDArray[np.int64], letters: NDArray[np.uint8]) -> Hashes:
    hashes = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(hashes)):
        value = np.uint64(0xCBF29CE484222325)
        for place in range(starts[row], starts[row + 1]):
            value = (value ^ np.uint64(letters[place])) * np.uint64(0x100000001B3)
        hashes[row] = value
    return hashes
