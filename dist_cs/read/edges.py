"""One file of edges: which of its columns plays which part, and their checked values."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read.clock import ignored_dates
from dist_cs.read.formats import read_raw
from dist_cs.read.ids import different_ids, locate, skip_unknown
from dist_cs.read.options import Schema, Source
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.values import TypeInference

HEAVIEST = 1e30  # sums of such weights still fit in float32
LIGHTEST = 1e-30
EARLIEST = 19_000_000  # a date written as 20240131 is larger, and so is any Unix time after 1970


@dataclass
class EdgeList:
    raw: RawTable
    ends: list[str]  # the source and target columns
    weights: NDArray[np.float32] | None
    decimal: str | None = None  # the decimal mark that the weights showed
    type: str = ""  # of all its edges, if it was given as TYPE=FILE

    @classmethod
    def read(cls, source: Source, schema: Schema, ids: pa.Array | None, saved_encoding: bool = False) -> EdgeList:
        names = [schema.source or "source", schema.target or "target", schema.weight or "weight"]
        extras = [name for name in (*schema.time_columns, schema.edge_type, *schema.edge_features) if name is not None]
        expected = Expected([*names, *extras], ids, edges=True, encoding=schema.encoding, saved_encoding=saved_encoding)
        raw = read_raw(source, "the edge table", expected)
        if raw.symmetric and schema.undirected:  # or each edge would count twice
            raw.keep(pc.greater_equal(raw.columns[names[0]], raw.columns[names[1]]).to_numpy())
        if not raw.columns:
            raw.columns = dict.fromkeys(names[:2], pa.chunked_array([], pa.string()))
        elif not raw.header:  # by position, unless a flag names a position
            chosen = [raw.find(name) for name in names]
            free = (name for name in raw.columns if name not in (*chosen, *map(raw.find, extras)))
            by_flag = [found or next(free, name) for found, name in zip(chosen, names, strict=True)]
            names = [*by_flag[:2], names[2] if any(chosen[:2]) else by_flag[2]]
        ends = [
            raw.require(
                name,
                "Name the two columns of ids with --source and --target. If the first row is an edge, use "
                "--source column1 --target column2.",
            )
            for name in names[:2]
        ]
        if ends[0] == ends[1]:
            raise InputError(f'--source and --target both name column "{ends[0]}" of {raw.name}. Name two columns.')
        weight = raw.find(names[2])
        used = {*ends, weight, *map(raw.find, extras)}
        if others := [name for name in raw.columns if name not in used]:
            hint = "" if weight else ", or one that holds the weights with --weight"
            ignored = f"column {listed(others)} was" if len(others) == 1 else f"columns {listed(others)} were"
            raw.warnings.append(
                f"{raw.name}: the {ignored} ignored. Name those that should count with --edge-features{hint}."
            )
        if schema.time is None:
            raw.warnings += ignored_dates(raw, used, "--time")
        weights, decimal = (None, None) if weight is None else _weights(raw, weight, schema)
        if weights is not None and not raw.header and schema.weight is None and not schema.lenient:
            _refuse_doubtful_weights(raw, weights)
        return cls(raw, ends, weights, decimal)

    def named_ids(self) -> list[pa.Array]:
        return [different_ids(self.raw, name) for name in self.ends if len(self.raw)]

    def skip_unknown(self, ids: pa.Array, home: str) -> None:
        """Drop the edges that have an end which is not among the ids."""
        stays, warnings = skip_unknown(self.raw, self.ends, ids, home)
        self.raw.warnings += warnings
        if self.weights is not None:
            self.weights = self.weights[stays]

    def located(self, ids: pa.Array, home: str, remedy: str) -> list[NDArray[np.int32]]:
        """Return the positions of the sources and of the targets. This empties the raw table."""
        ends = locate(self.raw, self.ends, ids, home, remedy)
        self.raw.columns.clear()
        pa.default_memory_pool().release_unused()  # or the fit, which uses another allocator, could not reuse it
        return ends


def _weights(raw: RawTable, name: str, schema: Schema) -> tuple[NDArray[np.float32], str | None]:
    remedy = "Give each edge a weight of 0 or more"
    remedy += "." if raw.header else ". With no header, the third column is the weight."
    inference = TypeInference(raw, [name], schema, schema.weight_decimal)
    column = inference.numbers(name, remedy)
    raw.warnings += inference.warnings
    values = (column if pa.types.is_floating(column.type) else column.cast(pa.float64(), safe=False)).to_numpy()
    faults = ~(((values >= LIGHTEST) & (values <= HEAVIEST)) | (values == 0))
    if faults.any():
        row = int(faults.argmax())
        value = shown(raw.columns[name][row].as_py())
        fault = "holds no number" if np.isnan(values[row]) else f"holds the negative weight {value}"
        if values[row] > 0:
            fault, remedy = f"holds {value}", f"Scale the weights to lie between {LIGHTEST} and {HEAVIEST}."
        raise InputError(f'{raw.at(row)}: column "{name}" {fault}. {remedy}')
    return values.astype(np.float32), inference.found_mark


def _refuse_doubtful_weights(raw: RawTable, weights: NDArray[np.float32]) -> None:
    """Refuse a column that is the weight only by its position, if it looks like something else, such as a time."""
    if len(zeros := np.flatnonzero(weights == 0)):
        doubt = f"it is 0 in row {raw.rows[zeros[0]]}, which removes that edge ({counted(len(zeros), 'edge')} in all)"
    elif len(weights) and weights.min() > EARLIEST:
        doubt = "its values are as large as times are"
    else:
        return
    raise InputError(
        f"{raw.name} has no header, so its third column would be the weight, but {doubt}. Ignore the column with "
        "--source column1 --target column2, or confirm it with --weight column3."
    )
