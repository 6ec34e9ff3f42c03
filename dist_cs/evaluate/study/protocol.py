"""The CIHL paper's protocol: every method on repeated thirds of every table, for every cost interval."""

from __future__ import annotations

import hashlib
import json
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from typing import TypedDict, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.data.leaks import judge, leaks_in
from dist_cs.data.splits import resolve_split
from dist_cs.data.table import Table
from dist_cs.decision.costs import Cost
from dist_cs.engine.tasks import fan_out, worker_count
from dist_cs.errors import InputError, warn
from dist_cs.evaluate.study.entrants import FAMILIES, NAMES, Contest
from dist_cs.evaluate.study.outcomes import Outcomes
from dist_cs.features.encoding import Scaling
from dist_cs.read.columns import is_text
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID
from dist_cs.store.location import Location, reading, writing
from dist_cs.tabular.rows import Labelled, Points, Rows, encode

log = logging.getLogger(__name__)

_TABLE_1 = "1:5 1:10 1:15 6:10 5:15 5:20 11:15 10:20 10:25 15:25 15:30 16:20 20:30"
INTERVALS = tuple(map(Cost.parse, _TABLE_1.split()))
REPEATS = 30
_MANY_JOBS = 50  # from which a study is worth starting Ray for
_PROGRESS_SECONDS = 10.0

Errors = dict[str, list[list[int]]]  # by method, for each interval: misses and false alarms on the test rows


class StudyRun(TypedDict):
    workers: int
    restarts: int
    reused: int  # fits that were on disk already


@dataclass(frozen=True)
class Protocol:
    methods: tuple[str, ...] = NAMES
    costs: tuple[Cost, ...] = INTERVALS
    repeats: int = REPEATS
    seed: int = 0


@dataclass(frozen=True)
class Subject:
    """A table, encoded once for all its splits."""

    name: str
    points: dict[Scaling, Points]
    labels: NDArray[np.int8]
    given: NDArray[np.int8] | None  # its own split, which takes the place of the thirds
    digest: str

    @classmethod
    def of(cls, name: str, table: Table, seed: int) -> Subject:
        try:
            split = resolve_split(table, seed)  # which also refuses too few labels
            if table.split is not None and not {0, 1} <= set(table.labels[split == TEST].tolist()):
                raise InputError("Methods are compared on the split's test rows, so label both classes among them.")
            for message in judge(leaks_in(table, split, table.times if table.timed else None), table.schema.trust):
                warn(f"{name}: {message}")
            encoded = {scaling: encode(table.features, scaling)[1] for scaling in get_args(Scaling)}
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        given = None if table.split is None else split
        return cls(name, encoded, table.labels, given, _digest(table, given))

    def split(self, seed: int, repeat: int) -> NDArray[np.int8]:
        return thirds(self.labels, seed, repeat) if self.given is None else self.given


@dataclass(frozen=True)
class _FamilyFit:
    """The members of one family on one split, over all intervals and the whole parameter grid."""

    subject: int
    repeat: int
    family: int
    names: tuple[str, ...]


def thirds(labels: NDArray[np.int8], seed: int, repeat: int) -> NDArray[np.int8]:
    """Draw a third of each class for training, for validation and for test."""
    rng = np.random.default_rng([seed, repeat])
    split = np.full(len(labels), NONE, np.int8)
    for label in (0, 1):
        rows = rng.permutation(np.flatnonzero(labels == label))
        split[rows] = np.resize([TRAIN, VALID, TEST], len(rows))
    return split


def run_study(
    tables: Mapping[str, Table],
    protocol: Protocol,
    kept: Location,
    *,
    reuse: bool = True,
    workers: int | None = None,
    address: str | None = None,
) -> tuple[Outcomes, StudyRun]:
    """Run whatever the folder `kept` lacks, and add it there as it finishes. Also say how the run went.

    Without `reuse` everything runs again.
    """
    subjects = [Subject.of(name, table, protocol.seed) for name, table in tables.items()]
    files = {
        (at, repeat): kept / _file_name(subject, protocol, repeat)
        for at, subject in enumerate(subjects)
        for repeat in range(protocol.repeats)
    }
    with reading(kept):
        present = set(kept.names() if reuse else ())
    done = {
        (at, repeat): _read(file, protocol) if _file_name(subjects[at], protocol, repeat) in present else {}
        for (at, repeat), file in files.items()
    }
    jobs = [
        _FamilyFit(at, repeat, number, missing)
        for (at, repeat), errors in done.items()
        for number, family in enumerate(FAMILIES)
        if (missing := tuple(name for name in family.names if name in protocol.methods and name not in errors))
    ]
    jobs.sort(key=lambda job: -subjects[job.subject].points["standard"].x.size)
    total = len(files) * len(protocol.methods)
    count = total - sum(len(job.names) for job in jobs)
    workers = worker_count(workers, address, large=len(jobs) >= _MANY_JOBS)
    run: StudyRun = {"workers": workers, "restarts": 0, "reused": count}
    log.info("%s fits of a method on a split, of which %s are already on disk", f"{total:,}", f"{count:,}")

    def count_restart() -> None:
        run["restarts"] += 1

    # A job lasts some tenths of a second, far above a task's overhead. Longer batches only lose more to a crash.
    batch = 1 if workers == 1 else int(np.clip(len(jobs) // (50 * workers), 1, 4))
    shared, shown = (subjects, protocol), time.monotonic()
    results = fan_out(_run, shared, jobs, workers=workers, address=address, batch=batch, on_retry=count_restart)
    with closing(results):
        for position, errors in results:
            key = jobs[position].subject, jobs[position].repeat
            done[key].update(errors)
            with writing(kept):
                kept.make_folder()
                files[key].write(json.dumps(done[key], sort_keys=True).encode())
            count += len(errors)
            if time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                log.info("%s of %s done, now at %s", f"{count:,}", f"{total:,}", subjects[key[0]].name)
    return _outcomes(subjects, protocol, done), run


def _run(shared: tuple[Sequence[Subject], Protocol], job: _FamilyFit) -> Errors:
    subjects, protocol = shared
    subject, family = subjects[job.subject], FAMILIES[job.family]
    points, split = subject.points[family.scaling], subject.split(protocol.seed, job.repeat)
    test = Labelled.of(points, subject.labels, split == TEST)
    rows = Rows.of(points, subject.labels, split)
    try:
        found = family.flags(Contest(rows, points.x[test.point], protocol.costs, protocol.seed + job.repeat), job.names)
    except InputError as error:
        raise InputError(f"{subject.name}: {error}") from None
    return {
        name: [[int(count) for count in test.errors(flags)] for flags in by_cost]
        for name, by_cost in zip(job.names, found, strict=True)
    }


def _outcomes(subjects: Sequence[Subject], protocol: Protocol, done: Mapping[tuple[int, int], Errors]) -> Outcomes:
    errors = np.array(
        [
            [[done[at, repeat][name] for repeat in range(protocol.repeats)] for at in range(len(subjects))]
            for name in protocol.methods
        ]
    )
    tested = [subject.labels[subject.split(protocol.seed, 0) == TEST] for subject in subjects]
    sizes = np.array([[np.count_nonzero(labels == label) for label in (1, 0)] for labels in tested])
    return Outcomes(protocol.methods, tuple(subject.name for subject in subjects), protocol.costs, errors, sizes)


def _digest(table: Table, split: NDArray[np.int8] | None) -> str:
    digest = hashlib.sha256(table.labels.tobytes() + (b"" if split is None else split.tobytes()))
    for column in table.features.columns:
        if is_text(column):
            digest.update(json.dumps(column.to_pylist()).encode())
        else:
            digest.update(column.cast(pa.float64(), safe=False).to_numpy().tobytes())
    return digest.hexdigest()


def _file_name(subject: Subject, protocol: Protocol, repeat: int) -> str:
    """Name the file after all that its content depends on, so that a study never takes up another's results."""
    key = [version("dist-cs"), subject.digest, protocol.seed, [[cost.low, cost.high] for cost in protocol.costs]]
    return f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:20]}-{repeat}.json"


def _read(file: Location, protocol: Protocol) -> Errors:
    try:
        errors = {
            name: np.array(counts, np.int64).reshape(len(protocol.costs), 2).tolist()
            for name, counts in json.loads(file.read()).items()
        }
    except (ValueError, TypeError, AttributeError):
        log.warning("%s is damaged, so its split runs again.", file)
        return {}
    return errors
