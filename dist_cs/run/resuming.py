"""What `--resume` finds in a fit's output folder: checkpoints, which are never dropped unasked, or a finished run."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np

from dist_cs.data.digests import Column, content_digest, dated_labels, digest
from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.engine.checkpoints import holds_checkpoints, remove_checkpoints
from dist_cs.errors import InputError, RunError
from dist_cs.read.options import OPTIONS
from dist_cs.report.record import Metrics
from dist_cs.run.contents import CHECKPOINT, FEATURES, METRICS, MODEL, PAST, RESULTS
from dist_cs.run.folder import OutputFolder, model_folder
from dist_cs.run.inputs import Inputs
from dist_cs.store.location import Place, reading

log = logging.getLogger(__name__)

_WHERE = ("workers", "threads", "address")  # these settings change no result


def result_names(features: bool) -> tuple[str, ...]:
    """Return the files that a fit or a prediction writes, but for a model."""
    return (FEATURES, *RESULTS) if features else RESULTS


def claim_for_fit(
    out: Place, inputs: Inputs, against: Place | None, *, features: bool, overwrite: bool, resume: bool
) -> tuple[OutputFolder, Metrics | None]:
    """Claim the folder. With `resume` alone, also return the metrics of a finished fit that it holds."""
    names = (MODEL, *[PAST] * inputs.has_horizon, *result_names(features))
    read: list[Place] = [*inputs.files] if against is None else [*inputs.files, model_folder(against)]
    claim = partial(OutputFolder.claim, out, names, inputs=read, beside=[CHECKPOINT])
    if resume and not overwrite:
        folder = claim(overwrite=True)
        if (finished := _finished_fit(folder)) is not None:
            return folder, finished
    return claim(overwrite=overwrite), None


def fingerprint_of(
    table: Table, inputs: Inputs, model: Estimator, reasons: int | None, against: Place | None
) -> dict[str, str]:
    """Digest all that the results of a fit depend on. The names of files and the place of the work do not count."""
    names = table.features.column_names
    settings = {name: value for name, value in model.get_params().items() if name not in _WHERE}
    flags = {name: value for name, value in inputs.options.items() if OPTIONS[name].metavar not in ("FILE", "TABLES")}
    if against is not None:
        flags["against"] = str(against)
    return {
        "ids": digest([table.ids]),
        "features or edges": digest([_as_column([names, content_digest(table, names)]), *table.aside.values()]),
        "labels": digest([table.labels, *dated_labels(table)]),
        "splits": digest([subsets for subsets in (table.split, table.earlier_subsets) if subsets is not None]),
        "input flags": digest([_as_column(flags), *_review_columns(table)]),
        "settings": digest([_as_column([model.method, settings, reasons])]),
    }


def is_done(folder: OutputFolder, finished: Metrics, fingerprint: Mapping[str, str]) -> bool:
    """Whether the `finished` fit leaves nothing to do. One of other inputs or settings is refused."""
    if other := [name for name, value in fingerprint.items() if finished["fingerprint"].get(name) != value]:
        raise InputError(
            f"Cannot resume: {folder.location} already holds a finished fit with other {', '.join(other)}. "
            "Choose another --out, or add --overwrite to replace it."
        )
    # Checkpoints beside it may be its own or a later fit's. Going on from them either clears them or is refused.
    if holds_checkpoints(folder.location / CHECKPOINT):
        return False
    log.info("%s already holds this fit, so there is nothing to do", folder.location)
    return True


@contextmanager
def checkpointing(folder: OutputFolder, *, resume: bool, graph: bool) -> Iterator[dict[str, Any]]:
    """The keywords for the estimator's `fit`. The checkpoints go if the block, which writes the results, ends well."""
    place = folder.location / CHECKPOINT
    unfinished = holds_checkpoints(place)
    if unfinished and not (resume or folder.overwrite):
        raise InputError(
            f"{folder.location} holds an unfinished fit. Add --resume to go on with it, or --overwrite to start again."
        )
    if resume and not graph:
        if unfinished:
            raise InputError(f"Cannot resume: {place} is that of a fit on a graph. Give the same files and settings.")
        log.info("A fit on a table keeps no checkpoints")
    yield {"checkpoint": place, "resume": resume} if graph else {}
    if graph or unfinished:
        try:
            remove_checkpoints(place)
        except RunError as error:
            log.warning("%s The results are whole, and that folder can be deleted.", error)


def _finished_fit(folder: OutputFolder) -> Metrics | None:
    """The metrics of a fit whose files are all there, if they say what it was given."""
    with reading(folder.location):
        if not all((folder.location / name).exists() for name in folder.names):
            return None
        try:
            metrics = json.loads((folder.location / METRICS).read())
        except ValueError:
            return None
    if isinstance(metrics, dict) and isinstance(metrics.get("fingerprint"), dict) and metrics["fingerprint"]:
        return cast(Metrics, metrics)
    return None


def _review_columns(table: Table) -> list[Column]:
    review = table.review
    columns = (review.allowed, review.earlier, *review.kept.values(), *review.segments.values())
    return [column for column in columns if column is not None]


def _as_column(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value, sort_keys=True, default=str).encode(), np.uint8)
