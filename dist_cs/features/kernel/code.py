"""What the kernel follows, and what it works on."""

from enum import IntEnum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from dist_cs.compiling import compiled

Array = NDArray[Any]

TIME, STREAM = 0, 1  # the first two fields of every record
VOID = -1  # the stream of an event that was taken back while it waited
UNSEEN, CHAIN = 0, 1  # the first two cells of every key: 1 until `Read.FIRST` has met it, and a scratch cell
# The entries of `Memory.counts`. The last three say what the events that wait for room may need.
USED, KEYS, HEAD, TAIL, JOURNALLED, MORE_CELLS, MORE_KEYS, MORE_LANES = range(8)

# The kernel allocates nothing, and so need not count references, which would cost as much as its own work.
kernel: Any = compiled(nogil=True, error_model="numpy", _nrt=False)
inlined: Any = compiled(nogil=True, error_model="numpy", _nrt=False, forceinline=True)


class Read(IntEnum):
    """The steps that depend on the state. A step is its kind, the register that it fills, and operands a, b and c."""

    FIELD = 0  # field a of the record
    FIND = 1  # the keys in registers a and b, in space c. In place of a register, it has the number of `CELL`s to come.
    CELL = 2  # cell b of the keys that were found last
    FIRST = 3  # 1 for the first event ever with the keys in registers a and b, in space c


class Op(IntEnum):
    """The steps of arithmetic, whose operands are registers.

    Registers hold float64 numbers, so that times and keys are exact, but what is calculated is rounded to float32.
    """

    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    LEAST = 4  # this and the next pass over a NaN in a
    GREATEST = 5
    ABOVE = 6
    GIVEN = 7  # 0 for a NaN
    WHERE = 8
    ROOT = 9
    LOG = 10
    LOG1P = 11
    LOG_SCALE = 12  # log(1 + |a| / b), with the sign of a
    FADING = 13  # what is left at time a of an event at time b, at rate c. It is not rounded.


class Write(IntEnum):
    """What an event does to a cell. A write is its kind, its cell, its register, and its place among the rates."""

    SUM = 0
    LATEST = 1  # the time of the last event with a positive value. A negative one takes that time back.
    LEAST = 2
    GREATEST = 3
    LAST = 4  # the next cell holds the value's time. Of values with one time, the greatest is the last.


# The columns of `Code.programs`, of which the first five bound runs of steps and of blocks.
FIRST_READ, FIRST_OP, END_OF_OPS, FIRST_BLOCK, END_OF_BLOCKS, MOST_CELLS, MOST_KEYS = range(7)


class Code(NamedTuple):
    """Its whole numbers have no sign, which spares each look-up Numba's test for a negative index."""

    programs: Array
    """One for a row, and then one for each stream."""
    steps: Array
    blocks: Array
    """The writes to one key: the registers of its two parts, its space, the cell of its sums' time, its first write,
    the end of its sums, and its end."""
    writes: Array
    spaces: Array
    """For each: where the cells of a key with no events start, and how many cells a key has."""
    direct: Array
    """The keys that a record holds itself, whose cells can be asked for early: its stream, a space and two fields."""
    rates: Array
    outputs: Array
    """The register of each feature."""
    faded: float


class Memory(NamedTuple):
    cells: Array
    slots: Array
    """A hash table. A row holds a pair of keys, and then the start of their cells and their space, or zeros if free."""
    queue: Array
    """From `HEAD` to `TAIL`, the records of the events that no row has seen yet, in order of time."""
    journal: Array
    """Unless `JOURNALLED` is negative: cells as they were before a change, each run followed by its start and size."""
    counts: Array
    present: Array
    of_rows: Array
    """The registers, with a lane for each of the rows that are done together. The constants are in place."""
    of_events: Array
    """Likewise for the events of one time."""
    chains: Array
    """For each lane of those: where its key's cells start, and the lane before it with that key."""
    values: Array
    """What each write is about to write, and then what is left at each rate."""
