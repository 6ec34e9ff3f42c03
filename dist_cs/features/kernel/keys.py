"""The hash table from keys to their cells. Keys only grow."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from dist_cs.features.kernel.code import JOURNALLED, KEYS, STREAM, USED, Array, Code, Memory, inlined, kernel

FULLEST = 2 / 3  # the share of the slots that may be used
SPACES = 2**16
_LINE = 8  # cells in a cache line

intrinsic: Any = extending.intrinsic  # untyped, as callers leave out the first argument that Numba's types show


@inlined
def find(code: Code, slots: Array, space: int, one: float, other: float) -> Any:
    """Return where the cells of a key start. A blank key is NaN, and like an unknown one has had no events."""
    if one >= 0 and other >= 0:
        entry = slots[_slot(slots, space, _joined(one, other)), 1]
        if entry:
            return np.uint64(entry // SPACES)
    return np.uint64(code.spaces[space, 0])


@inlined
def claim(code: Code, memory: Memory, space: int, one: float, other: float) -> Any:
    """Do as `find` for a key that is about to be written, and give a new one its cells. A blank one gets 0."""
    if not (one >= 0 and other >= 0):
        return np.uint64(0)
    cells, slots, counts, keys = memory.cells, memory.slots, memory.counts, _joined(one, other)
    slot, size = _slot(slots, space, keys), code.spaces[space, 1]
    if not slots[slot, 1]:
        slots[slot, 0], slots[slot, 1] = keys, counts[USED] * SPACES + space
        _copy(cells, code.spaces[space, 0], cells, counts[USED], size)
        counts[USED] += size
        counts[KEYS] += 1
    start, end = slots[slot, 1] // SPACES, counts[JOURNALLED]
    if end >= 0:
        _copy(cells, start, memory.journal, end, size)
        memory.journal[end + size], memory.journal[end + size + 1] = start, size
        counts[JOURNALLED] += size + 2
    return np.uint64(start)


@kernel
def ask_early(code: Code, memory: Memory, records: Array) -> None:
    """Ask for the slots of these records' keys, and then for their cells. Waiting for memory is much of the cost."""
    slots = memory.slots
    for cells_too in range(2):
        for key in range(len(code.direct)):
            stream, space, one, other = (
                code.direct[key, 0],
                code.direct[key, 1],
                code.direct[key, 2],
                code.direct[key, 3],
            )
            for record in range(len(records)):
                if records[record, STREAM] != stream or not (records[record, one] >= 0 and records[record, other] >= 0):
                    continue
                if cells_too:
                    start = find(code, slots, space, records[record, one], records[record, other])
                    for cell in range(0, code.spaces[space, 1] + _LINE - 1, _LINE):
                        _prefetch(memory.cells, np.int64(start) + cell)
                else:
                    _prefetch(
                        slots, 2 * _hashed(space, _joined(records[record, one], records[record, other]), len(slots))
                    )


@kernel
def undo(cells: Array, journal: Array) -> None:
    end = len(journal)
    while end:
        start, size = int(journal[end - 2]), int(journal[end - 1])
        end -= size + 2
        _copy(journal, end, cells, start, size)


@kernel
def rehash(entries: Array, slots: Array) -> None:
    """Put the used rows of one hash table into another, which is empty."""
    for entry in range(len(entries)):
        if entries[entry, 1]:
            slot = _slot(slots, np.uint32(entries[entry, 1] % SPACES), entries[entry, 0])
            slots[slot, 0], slots[slot, 1] = entries[entry, 0], entries[entry, 1]


@inlined
def _joined(one: float, other: float) -> int:
    return int(one) << 32 | int(other)


@inlined
def _hashed(space: int, keys: int, slots: int) -> Any:
    half, odd = np.uint64(32), np.uint64(0x9E3779B97F4A7C15)
    mixed = np.uint64(keys) * odd
    mixed = ((mixed ^ (mixed >> half)) + np.uint64(space)) * odd
    return np.int64(((mixed >> half) * np.uint64(slots)) >> half)


@inlined
def _slot(slots: Array, space: int, keys: int) -> Any:
    """Return the slot that holds these keys, or else the free one that they would take."""
    slot = _hashed(space, keys, len(slots))
    while slots[slot, 1] and (slots[slot, 0] != keys or slots[slot, 1] % SPACES != space):
        slot = slot + 1 if slot + 1 < len(slots) else 0
    return slot


@inlined
def _copy(source: Array, start: int, target: Array, place: int, size: int) -> None:
    for cell in range(np.uint64(size)):
        target[np.uint64(place) + cell] = source[np.uint64(start) + cell]


@intrinsic
def _prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Ask for an entry of a contiguous array ahead of its use. It may lie beyond the end."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entry = builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(entry, cgutils.voidptr_t), flag(0), flag(3), flag(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), code
