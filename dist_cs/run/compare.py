"""`compare`: from tables to a study's cells, tallies and plots."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dist_cs.data.table import Table
from dist_cs.decision.costs import Cost
from dist_cs.errors import InputError, warn
from dist_cs.evaluate.study.entrants import chosen_names, preset_of
from dist_cs.evaluate.study.outcomes import Outcomes
from dist_cs.evaluate.study.protocol import INTERVALS, REPEATS, Protocol, StudyRun, run_study
from dist_cs.messages import without_keys
from dist_cs.report.study import study_text
from dist_cs.report.study_plots import PICTURES, pictures
from dist_cs.run.contents import KEPT, STUDY
from dist_cs.run.folder import OutputFolder
from dist_cs.run.inputs import Inputs
from dist_cs.run.notices import gathering
from dist_cs.store.location import Place, reading

log = logging.getLogger(__name__)

CELLS, TEXT = "cells.parquet", "study.md"


class _RunFacts(StudyRun):
    resumed: bool
    seconds: float


class _MethodSummary(TypedDict):
    preset: str
    relative_cost: float
    standard_error: float | None
    win_tie_loss: dict[str, list[list[int]]]


class _Summary(TypedDict):
    """This is the shape of study.json."""

    tables: tuple[str, ...]
    intervals: list[list[float]]
    repeats: int
    methods: dict[str, _MethodSummary]
    seed: int
    run: _RunFacts
    warnings: list[str]


def compare_job(
    inputs: Sequence[Inputs],
    out: Place,
    *,
    methods: Sequence[str] = (),
    preset: str = "default",
    costs: Sequence[str] = (),
    repeats: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Outcomes:
    """Run the study on these tables and fill `out`. With `resume`, whatever `out` holds already is not run again."""
    start = time.monotonic()
    own_split = any("split" in one.options or "splits" in one.options for one in inputs)
    if own_split and repeats not in (None, 1):
        raise InputError(f"A given split cannot be drawn {repeats} times. Leave out --repeats, or the split.")
    intervals = tuple(dict.fromkeys(map(Cost.parse, costs))) or INTERVALS
    protocol = Protocol(chosen_names(methods, preset), intervals, repeats or (1 if own_split else REPEATS), seed)
    names = _table_names(inputs)
    files = [file for one in inputs for file in one.files]
    results = (CELLS, *PICTURES, TEXT, STUDY)
    folder = OutputFolder.claim(out, results, overwrite=overwrite or resume, inputs=files, beside=[KEPT])
    kept = folder.location / KEPT
    with reading(kept):
        begun, is_folder = kept.exists(), kept.is_folder()
    if begun and not is_folder:
        raise InputError(f"{kept} is a file, where a folder has to go. Choose another --out.")
    if begun and not (resume or overwrite):
        raise InputError(f"{folder.location} holds an unfinished study. Add --resume, or --overwrite to start again.")
    with gathering() as notices:
        tables = {name: _evenly(name, one.read()) for name, one in zip(names, inputs, strict=True)}
        for name, table in tables.items():
            log.info("%s: %s", name, ". ".join(table.describe().splitlines()))
        outcomes, run = run_study(tables, protocol, kept, reuse=resume, workers=workers, address=address)
    facts: _RunFacts = {**run, "resumed": run["reused"] > 0, "seconds": round(time.monotonic() - start, 2)}
    _write(folder, outcomes, _summary(outcomes, seed, facts, notices.messages))
    return outcomes


def _evenly(name: str, table: Table) -> Table:
    """Return rows that all count alike. The sample of a large prepared table favours its rarer class."""
    if (weights := table.weights_of(labelled := table.labels >= 0)) is None:
        return table
    kept = labelled.copy()
    kept[labelled] = np.random.default_rng(0).random(len(weights)) * weights.max() < weights
    warn(f"{name} has {table.count(labelled):,} labelled rows. The study uses an even sample of {kept.sum():,}.")
    return replace(table.among(kept), stands_for=None)


def _table_names(inputs: Sequence[Inputs]) -> list[str]:
    """Name each table by its file's stem. If two share a stem, all keep the names that were given."""
    files = [str(one.nodes) for one in inputs]
    for file in files:
        if files.count(file) > 1:
            raise InputError(f"The table {without_keys(file)} was given twice, so it would count twice. Give it once.")
    stems = [PurePath(one.subject).stem for one in inputs]
    return stems if len(set(stems)) == len(stems) else list(map(without_keys, files))


def _write(folder: OutputFolder, outcomes: Outcomes, summary: _Summary) -> None:
    drawn, cells = pictures(outcomes), pa.BufferOutputStream()
    pq.write_table(outcomes.cells(), cells, compression="zstd")
    text = json.dumps(summary, indent=1, allow_nan=False)
    results = {CELLS: cells.getvalue(), **drawn, TEXT: study_text(outcomes, drawn).encode(), STUDY: text.encode()}
    with folder.staging() as stage:
        for name, content in results.items():
            (stage / name).write(content)


def _summary(outcomes: Outcomes, seed: int, run: _RunFacts, warned: list[str]) -> _Summary:
    return {
        "tables": outcomes.tables,
        "intervals": [[cost.low, cost.high] for cost in outcomes.intervals],
        "repeats": outcomes.repeats,
        "methods": {
            method: {
                "preset": preset_of(method),
                "relative_cost": float(outcomes.mean_relative(method).mean()),
                "standard_error": outcomes.standard_error(method),
                "win_tie_loss": {
                    other: outcomes.tally(method, other).tolist() for other in outcomes.methods if other != method
                },
            }
            for method in outcomes.methods
        },
        "seed": seed,
        "run": run,
        "warnings": warned,
    }
