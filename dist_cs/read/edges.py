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
from dist_cs.read.formats import read_sheet
from dist_cs.read.ids import different_ids, locate, skip_unknown
from dist_cs.read.options import Layout, Source
from dist_cs.read.sheet import Expected, Sheet
from dist_cs.read.values import Typist

HEAVIEST = 1e30  # sums of such weights still fit in float32
LIGHTEST = 1e-30
EARLIEST = 19_000_000  # a date written as 20240131 is larger, and so is any Unix time after 1970


@dataclass
class EdgeList:
    sheet: Sheet
    ends: list[str]  # the source and target columns
    weights: NDArray[np.float32] | None
    decimal: str | None = None  # the decimal mark that the weights showed
    type: str = ""  # of all its edges, if it was given as TYPE=FILE

    @classmethod
    def read(cls, source: Source, layout: Layout, ids: pa.Array | None, saved_encoding: bool = False) -> EdgeList:
        names = [layout.source or "source", layout.target or "target", layout.weight or "weight"]
        extras = [name for name in (*layout.time_columns, layout.edge_type, *layout.edge_features) if name is not None]
        expected = Expected([*names, *extras], ids, edges=True, encoding=layout.encoding, saved_encoding=saved_encoding)
        sheet = read_sheet(source, "the edge table", expected)
        if sheet.symmetric and layout.undirected:  # or each edge would count twice
            sheet.keep(pc.greater_equal(sheet.columns[names[0]], sheet.columns[names[1]]).to_numpy())
        if not sheet.columns:
            sheet.columns = dict.fromkeys(names[:2], pa.chunked_array([], pa.string()))
        elif not sheet.header:  # by position, unless a flag names a position
            chosen = [sheet.find(name) for name in names]
            free = (name for name in sheet.columns if name not in (*chosen, *map(sheet.find, extras)))
            by_flag = [found or next(free, name) for found, name in zip(chosen, names, strict=True)]
            names = [*by_flag[:2], names[2] if any(chosen[:2]) else by_flag[2]]
        ends = [
            sheet.require(
                name,
                "Name the two columns of ids with --source and --target. If the first row is an edge, use "
                "--source column1 --target column2.",
            )
            for name in names[:2]
        ]
        if ends[0] == ends[1]:
            raise InputError(f'--source and --target both name column "{ends[0]}" of {sheet.name}. Name two columns.')
        weight = sheet.find(names[2])
        used = {*ends, weight, *map(sheet.find, extras)}
        if others := [name for name in sheet.columns if name not in used]:
            hint = "" if weight else ", or one that holds the weights with --weight"
            ignored = f"column {listed(others)} was" if len(others) == 1 else f"columns {listed(others)} were"
            sheet.warnings.append(
                f"{sheet.name}: the {ignored} ignored. Name those that should count with --edge-features{hint}."
            )
        if layout.time is None:
            sheet.warnings += ignored_dates(sheet, used, "--time")
        weights, decimal = (None, None) if weight is None else _weights(sheet, weight, layout)
        if weights is not None and not sheet.header and layout.weight is None and not layout.lenient:
            _refuse_doubtful_weights(sheet, weights)
        return cls(sheet, ends, weights, decimal)

    def named_ids(self) -> list[pa.Array]:
        return [different_ids(self.sheet, name) for name in self.ends if len(self.sheet)]

    def skip_unknown(self, ids: pa.Array, home: str) -> None:
        """Drop the edges that have an end which is not among the ids."""
        stays, warnings = skip_unknown(self.sheet, self.ends, ids, home)
        self.sheet.warnings += warnings
        if self.weights is not None:
            self.weights = self.weights[stays]

    def located(self, ids: pa.Array, home: str, remedy: str) -> list[NDArray[np.int32]]:
        """Return the positions of the sources and of the targets. This empties the sheet."""
        ends = locate(self.sheet, self.ends, ids, home, remedy)
        self.sheet.columns.clear()
        pa.default_memory_pool().release_unused()  # or the fit, which uses another allocator, could not reuse it
        return ends


def _weights(sheet: Sheet, name: str, layout: Layout) -> tuple[NDArray[np.float32], str | None]:
    remedy = "Give each edge a weight of 0 or more"
    remedy += "." if sheet.header else ". With no header, the third column is the weight."
    typist = Typist(sheet, [name], layout, layout.weight_decimal)
    column = typist.numbers(name, remedy)
    sheet.warnings += typist.warnings
    values = (column if pa.types.is_floating(column.type) else column.cast(pa.float64(), safe=False)).to_numpy()
    faults = ~(((values >= LIGHTEST) & (values <= HEAVIEST)) | (values == 0))
    if faults.any():
        row = int(faults.argmax())
        value = shown(sheet.columns[name][row].as_py())
        fault = "holds no number" if np.isnan(values[row]) else f"holds the negative weight {value}"
        if values[row] > 0:
            fault, remedy = f"holds {value}", f"Scale the weights to lie between {LIGHTEST} and {HEAVIEST}."
        raise InputError(f'{sheet.at(row)}: column "{name}" {fault}. {remedy}')
    return values.astype(np.float32), typist.found_mark


def _refuse_doubtful_weights(sheet: Sheet, weights: NDArray[np.float32]) -> None:
    """Refuse a column that is the weight only by its position, if it looks like something else, such as a time."""
    if len(zeros := np.flatnonzero(weights == 0)):
        doubt = f"it is 0 in row {sheet.rows[zeros[0]]}, which removes that edge ({counted(len(zeros), 'edge')} in all)"
    elif len(weights) and weights.min() > EARLIEST:
        doubt = "its values are as large as times are"
    else:
        return
    raise InputError(
        f"{sheet.name} has no header, so its third column would be the weight, but {doubt}. Ignore the column with "
        "--source column1 --target column2, or confirm it with --weight column3."
    )
