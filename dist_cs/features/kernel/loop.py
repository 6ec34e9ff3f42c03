"""Rows read the state, and events write to it, in order of time."""

from typing import Any

import numpy as np

from dist_cs.features.kernel.arithmetic import compute, fading, put
from dist_cs.features.kernel.code import (
    CHAIN,
    END_OF_BLOCKS,
    END_OF_OPS,
    FIRST_BLOCK,
    FIRST_OP,
    FIRST_READ,
    HEAD,
    JOURNALLED,
    KEYS,
    MORE_CELLS,
    MORE_KEYS,
    MORE_LANES,
    MOST_CELLS,
    MOST_KEYS,
    STREAM,
    TAIL,
    TIME,
    UNSEEN,
    USED,
    Array,
    Code,
    Memory,
    Read,
    Write,
    inlined,
    kernel,
)
from dist_cs.features.kernel.keys import FULLEST, ask_early, claim, find


@kernel
def replay(code: Code, memory: Memory, rows: Array, done: int, until: float, out: Array) -> int:
    """Give each row from `done` on its features in `out`, and then take it in. At the end, go on to the time `until`.

    Return how many rows are done. If `MORE_LANES` is then set, the caller must make room and call again. The queue must
    have room for the rows before its head.
    """
    counts, queue, registers, bounds = memory.counts, memory.queue, memory.of_rows, code.programs[0]
    counts[MORE_LANES] = asked = 0
    while done < len(rows) and not counts[MORE_LANES]:
        some, lanes = rows[done : done + registers.shape[1]], 0
        if len(some) > 1:
            first, asked = max(asked, counts[HEAD]), min(counts[HEAD] + 2 * len(some), counts[TAIL])
            ask_early(code, memory, some)
            ask_early(code, memory, queue[first:asked])
        while lanes < len(some) and _advance(code, memory, some[lanes, TIME]):
            if len(out):
                _read(code, memory, code.steps[bounds[FIRST_READ] : bounds[FIRST_OP]], some[lanes], registers, lanes)
            counts[HEAD] -= 1  # every other event in the queue is at least as late
            for field in range(rows.shape[1]):
                queue[counts[HEAD], field] = some[lanes, field]
            lanes += 1
        if len(out):
            compute(code.steps[bounds[FIRST_OP] : bounds[END_OF_OPS]], registers, lanes, code.faded)
            put(code.outputs, registers, out, done, lanes)
        done += lanes
    if done == len(rows) and until >= memory.present[0]:
        _advance(code, memory, until)
    return done


@kernel
def _advance(code: Code, memory: Memory, time: float) -> bool:
    """Move the present on to a time, and apply the events from before it. Say whether there was room for them all."""
    counts, queue = memory.counts, memory.queue
    memory.present[0] = max(memory.present[0], time)
    while counts[HEAD] < counts[TAIL] and queue[counts[HEAD], TIME] < memory.present[0]:
        low = high = counts[HEAD]
        cells = keys = 0
        while high < counts[TAIL] and queue[high, TIME] == queue[low, TIME]:
            cells += code.programs[int(queue[high, STREAM]) + 1, MOST_CELLS]
            keys += code.programs[int(queue[high, STREAM]) + 1, MOST_KEYS]
            high += 1
        if (
            counts[USED] + cells > len(memory.cells)
            or counts[KEYS] + keys > FULLEST * len(memory.slots)
            or high - low > len(memory.chains)
            or (counts[JOURNALLED] >= 0 and counts[JOURNALLED] + cells + 2 * keys > len(memory.journal))
        ):
            counts[MORE_CELLS], counts[MORE_KEYS], counts[MORE_LANES] = cells, keys, high - low
            return False
        for program in range(1, len(code.programs)):
            _apply(code, memory, program, queue[low:high])
        counts[HEAD] = high
    return True


@inlined
def _apply(code: Code, memory: Memory, program: int, events: Array) -> None:
    """Apply those events of one time that are of one stream. All read before any writes, so their order is moot."""
    registers, chains, cells, bounds = memory.of_events, memory.chains, memory.cells, code.programs[program]
    lanes = np.int64(0)
    for event in range(len(events)):
        if events[event, STREAM] == program - 1:
            _read(code, memory, code.steps[bounds[FIRST_READ] : bounds[FIRST_OP]], events[event], registers, lanes)
            lanes += 1
    if lanes == 0:
        return
    operations = code.steps[bounds[FIRST_OP] : bounds[END_OF_OPS]]
    if lanes == 1:  # this is compiled apart, with no loops over lanes
        compute(operations, registers, np.int64(1), code.faded)
    else:
        compute(operations, registers, lanes, code.faded)
    for number in range(bounds[FIRST_BLOCK], bounds[END_OF_BLOCKS]):
        block = code.blocks[number]
        for lane in range(lanes):
            start = claim(code, memory, block[2], registers[block[0], lane], registers[block[1], lane])
            chains[lane, 0], chains[lane, 1] = start, cells[start + np.uint64(CHAIN)]
            if start:
                cells[start + np.uint64(CHAIN)] = lane
        for lane in range(lanes):
            own = cells[chains[lane, 0] :]
            if own[CHAIN] == lane:
                own[CHAIN] = -1
                _gather(code.writes[block[4] : block[6]], registers, chains, lane, memory.values)
                _write(code, block, own, events[0, TIME], memory.values)


@inlined
def _read(code: Code, memory: Memory, steps: Array, record: Array, registers: Array, lane: int) -> None:
    step, at = 0, np.uint64(lane)
    while step < len(steps):
        read, to, a, b, c = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3], steps[step, 4]
        if read == Read.FIELD:
            registers[to, at] = record[a]
        elif read == Read.FIND:
            start, copies = find(code, memory.slots, c, registers[a, at], registers[b, at]), steps[step + 1 :]
            for copy in range(to):
                registers[copies[copy, 1], at] = memory.cells[start + copies[copy, 3]]
            step += to
        else:
            start = claim(code, memory, c, registers[a, at], registers[b, at])
            registers[to, at], memory.cells[start + np.uint64(UNSEEN)] = memory.cells[start + np.uint64(UNSEEN)], 0
        step += 1


@inlined
def _gather(writes: Array, registers: Array, chains: Array, last: int, values: Array) -> None:
    """Find one value for each write from the chain of events with one key, in a way that does not feel their order."""
    if chains[last, 1] < 0:
        for write in range(len(writes)):
            values[write] = registers[writes[write, 2], np.uint64(last)]
        return
    for write in range(len(writes)):
        kind, value, error = writes[write, 0], registers[writes[write, 2], last], 0.0
        lane = chains[last, 1]
        while lane >= 0:
            other, lane = registers[writes[write, 2], lane], chains[lane, 1]
            if kind == Write.SUM or kind == Write.LATEST:
                value, error = _carried(value, other, error)
            elif np.isnan(value) or (other < value if kind == Write.LEAST else other > value):
                value = other
        values[write] = value + error


@inlined
def _carried(total: float, value: float, error: float) -> Any:
    """Add, and carry the rounding error along. That makes a sum exact, and so the same in any order."""
    larger = total + value
    part = larger - total
    return larger, error + ((total - (larger - part)) + (value - part)) if np.isfinite(larger) else 0.0


@inlined
def _write(code: Code, block: Array, cells: Array, time: float, values: Array) -> None:
    """Put values into the cells of a key. They may be from before its last event."""
    writes, sums, gap = code.writes[block[4] : block[6]], block[5] - block[4], time - cells[block[3]]
    kept = values[len(code.writes) :]
    kept[0] = 1
    for rate in range(1, len(code.rates)):
        kept[rate] = fading(abs(gap) * code.rates[rate], code.faded)
    if gap >= 0:
        cells[block[3]] = time
        for write in range(sums):
            cells[writes[write, 1]] = cells[writes[write, 1]] * kept[writes[write, 3]] + values[write]
    else:
        for write in range(sums):
            cells[writes[write, 1]] += values[write] * kept[writes[write, 3]]
    for write in range(np.int64(sums), len(writes)):
        kind, cell, value = writes[write, 0], writes[write, 1], values[write]
        if kind == Write.LATEST:
            if value > 0 and not cells[cell] > time:
                cells[cell] = time
            elif value < 0 and cells[cell] == time:
                cells[cell] = np.nan
        elif kind == Write.LAST:
            if not np.isnan(value) and (time > cells[cell + 1] or (time == cells[cell + 1] and value > cells[cell])):
                cells[cell], cells[cell + 1] = value, time
        elif np.isnan(cells[cell]) or (value < cells[cell] if kind == Write.LEAST else value > cells[cell]):
            cells[cell] = value
