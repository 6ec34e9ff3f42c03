"""`predict --state`: take a day's files into a state, or only read it, and write the usual results."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, cast

import numpy as np
import pyarrow as pa
from scipy.special import logit

from dist_cs.data.graph import Graph
from dist_cs.data.table import Table
from dist_cs.decision.drift import check_rows
from dist_cs.decision.leads import ranked_rows
from dist_cs.decision.profile import drift_warnings
from dist_cs.decision.pu_calibration import bound_warnings
from dist_cs.decision.reasons import feature_table
from dist_cs.decision.scoring import Scoring
from dist_cs.errors import InputError, warn
from dist_cs.features.calendar import calendar
from dist_cs.features.declarations import History
from dist_cs.live.files import Files
from dist_cs.live.ledger import Ledger
from dist_cs.live.model import RowModel
from dist_cs.live.monitor import feature_columns, lacks, watch
from dist_cs.live.reasons import input_names
from dist_cs.live.runs import Label, LoggedRow
from dist_cs.messages import counted, listed, shown
from dist_cs.read.names import match
from dist_cs.read.options import NO_ZONE, flag
from dist_cs.read.review import review_columns
from dist_cs.read.single_cells import id_name
from dist_cs.read.subsets import NONE
from dist_cs.read.timeline import Verdicts
from dist_cs.read.zones import DAY
from dist_cs.report.record import Metrics
from dist_cs.run.contents import MODEL
from dist_cs.run.folder import OutputFolder
from dist_cs.run.inputs import Inputs
from dist_cs.run.jobs import Job, described
from dist_cs.run.models import RULES, deciding, load_with_kind
from dist_cs.run.notices import gathering
from dist_cs.run.results import About
from dist_cs.run.resuming import result_names
from dist_cs.store.location import Place, file_name

log = logging.getLogger(__name__)

_RUN = 20_000  # rows that are typed and scored at a time
_QUEUED_FROM = "first row with enough history"
_WATCHED = 50_000  # of the latest rows, which are compared with the fit's


@dataclass
class _Answers:
    """What the log holds of a table's rows, which are added in any order."""

    count: int
    keeps_history: bool
    labels: list[tuple[int, float | None, int]] = field(default_factory=list)  # a row, a time and a class
    watched: list[LoggedRow] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.numbers = np.empty((4, self.count))  # the model, the margin, the probability and the flag
        self.history = np.empty((0, self.count), np.float32)  # a line for each feature

    def add(self, ledger: Ledger, places: np.ndarray, logged: Sequence[LoggedRow], ranked: np.ndarray) -> None:
        self.numbers[:, places] = np.transpose([(row.model, row.margin, row.probability, row.flag) for row in logged])
        if self.keeps_history:
            self._add_history(ledger, places, logged, ranked)
        labels = ledger.log.labels_of([row for row in logged if row.id is not None])
        for place, row in zip(places.tolist(), logged, strict=True):
            own = labels.get(row.id, [] if row.label is None else [Label(row.label)])
            self.labels += [(place, label.time, label.code) for label in own]
        self.watched = [*self.watched, *(row for row, one in zip(logged, ranked[places], strict=True) if one)][
            -_WATCHED:
        ]

    def _add_history(self, ledger: Ledger, places: np.ndarray, logged: Sequence[LoggedRow], ranked: np.ndarray) -> None:
        width = len(cast(History, ledger.model.history).features)
        if len(self.history) != width:
            self.history = np.zeros((width, self.count), np.float32)
        for place, row in compress(zip(places.tolist(), logged, strict=True), ranked[places]):
            if row.model != ledger.folder.model_number:
                raise InputError(
                    f"The row {shown(row.id)} was scored by another model, so the state holds that one's inputs. Give "
                    "a later --from, or leave out --features."
                )
            self.history[:, place] = ledger.inputs(row)[:width]


def predict_with_state(
    saved: Place,
    inputs: Inputs,
    settings: Mapping[str, Any],
    out: Place,
    *,
    state: Place,
    max_gap: Any,
    command_line: str,
    reasons: int | None,
    features: bool,
    overwrite: bool,
) -> Metrics:
    """Take in any rows and labels, and fill `out` with the scores of those rows, or else of the state's."""
    if inputs.prepared:
        raise InputError(
            f"{inputs.nodes} is a prepared folder, which is divided among workers, but a state takes its rows in order "
            "of time in one process. Give the files from which it was prepared, or leave out --state."
        )
    folder = OutputFolder.claim(out, result_names(features), overwrite=overwrite, inputs=inputs.files, beside=[MODEL])
    with gathering() as notices:
        job = Job(folder, notices, reasons, features)
        estimator = deciding(load_with_kind(saved, to_score=True)[1], settings)
        model, inputs = RowModel(estimator, inputs.options.get("trust")), inputs.keeping(estimator.cost_column)
        keeps_history = features and model.history is not None
        folder.check_model(saved)
        if inputs.has_edges or ("link" in inputs.options and not model.links):
            raise InputError("A state takes rows with the model's own links. Leave out --edges, and any other --link.")
        files = Files.read(inputs, model)
        if files.table is not None:
            estimator.check_times(files.table)
            model.policy.row_costs(files.table)
        writes = files.table is not None or "labels" in inputs.options or bool(files.related)
        with closing(Ledger(model, state, max_gap, writes=writes, starts=files.table is not None)) as ledger:
            with ledger.together():
                starts = ledger.folder.history is not None and not ledger.folder.history.rows
                along = _take_labels(ledger, files, inputs)
                if files.table is None:
                    _take_related(ledger, files, np.inf)
                    table, answers = _logged_rows(ledger, inputs, keeps_history)
                else:
                    table, answers = files.table, _Answers(len(files.table), keeps_history)
                    _take_rows(ledger, replace(files, along=files.along | along), answers)
                table = _with_labels(table, answers, labels_named="labels" in inputs.options or files.table is None)
                if starts:  # the file is then all that there is, as it is with no state
                    check_rows(model.for_rows_alone, table)
                checks, warnings = watch(ledger, answers.watched)
                warnings += lacks(ledger)
            ledger.folder.save()
            warnings += drift_warnings(model.decider.profile, table, np.flatnonzero(estimator.new_rows(table)))
            notices.add([*(bound_warnings(estimator.base_rate) if model.decider.pu_calibration else ()), *warnings])
            keeps_flags = estimator.budget is None and not settings.keys() & {*RULES, "base_rate", "review_cost"}
            scores = _scores(table, answers, model, keeps_flags)
            about = About("predict", command_line, inputs.subject or file_name(str(state)), described(table))
            explain = None if model.history is None else lambda ids, top: _reasons(ledger, ids, top)
            columns = _features(table, answers, model) if keeps_history else None
            return job.finish(
                about, Scoring(estimator, table, scores), checks=checks, explain=explain, features=columns
            )


def _take_labels(ledger: Ledger, files: Files, inputs: Inputs) -> dict[int, list[Label]]:
    """Take the labels of earlier rows, and return those of the new rows by their places."""
    places, along, later = dict[str, int](), dict[int, list[Label]](), []
    if files.labels and files.table is not None and not files.table.numbered:
        places = {id_name(id): place for place, id in enumerate(files.table.ids.to_pylist())}
    known = ledger.log.find([name for _, name, _ in files.labels if name in places]) if ledger.folder.history else {}
    for entry in files.labels:
        if entry[1] in places and entry[1] not in known:
            along.setdefault(places[entry[1]], []).append(entry[2])
        else:
            later.append(entry)
    unknown = [
        id for first in range(0, len(later), _RUN) for id in ledger.take_labels(later[first : first + _RUN])["unknown"]
    ]
    if unknown := list(dict.fromkeys(unknown)):
        ids = counted(len(unknown), "id")
        finding = f"--labels names {ids} that neither the state nor the rows have, such as {listed(unknown[:3])}."
        if inputs.options.get("unknown_ids", ledger.reader.schema.unknown_ids) != "skip":
            raise InputError(f"{finding} Give their rows, or leave those labels out with --unknown-ids skip.")
        warn(f"{finding} Those labels were left out.")
    return along


def _take_rows(ledger: Ledger, files: Files, answers: _Answers) -> None:
    table, history = cast(Table, files.table), ledger.folder.history
    order = np.argsort(table.times, kind="stable") if table.timed else np.arange(len(table))
    ranked, present, span = ranked_rows(table), history.present if history else 0.0, ledger.model.decider.profile.span
    _check_tables(ledger, files)
    if present == -np.inf and span is not None and ledger.model.estimator.reads_others_:
        span.check_history(table)
    arrival, repeated, unheard, late = ledger.folder.arrival, 0, 0, 0
    for first in range(0, len(order), _RUN):
        places = order[first : first + _RUN]
        rows = files.rows(places, ledger.model)
        _take_related(ledger, files, rows.times[-1] if first + _RUN < len(order) else np.inf)
        logged = ledger.take(rows, source="first file" if present == -np.inf else "file").rows()
        answers.add(ledger, places, logged, ranked)
        again = {place: some[-1] for place, some in rows.labels.items() if logged[place].arrival <= arrival}
        known = ledger.log.labels_of([logged[place] for place in again])
        unheard += sum(one.code not in [old.code for old in known[rows.names[place]]] for place, one in again.items())
        repeated += sum(one.arrival <= arrival for one in logged)
        late += sum(one.late for one in logged if one.arrival > arrival)
    if history is not None and repeated < len(table):
        _check_history(ledger, table, present)
    if repeated:
        log.info("%s had been scored before, and kept those scores", counted(repeated, "row"))
    if unheard:
        warn(
            f"The file gives a new label to {counted(unheard, 'row')} that the state had already. A repeated row "
            "changes nothing, so give those labels with --labels."
        )
    if late:
        warn(
            f"{counted(late, 'row')} came late, after rows of later times. They were scored on all that the state "
            "held, and count for later rows at their true times."
        )


def _take_related(ledger: Ledger, files: Files, until: float | None) -> None:
    """Take the related rows up to a time. The later ones would only wait in memory."""
    for file in files.related:
        for rows in file.take(np.inf if until is None else until, _RUN):
            ledger.take_related(file.table, rows)


def _check_tables(ledger: Ledger, files: Files) -> None:
    given = [file.table.name for file in files.related]
    if missing := [name for name in ledger.empty_tables if name not in given]:
        raise InputError(
            f"The model reads the related table {listed(missing, 12)}, of which the state has no rows yet. Give the "
            "job file in place of the rows."
        )


def _check_history(ledger: Ledger, table: Table, present: float) -> None:
    """Refuse a file, now that it is taken in, whose scored rows had too little before them. The state was at `present`.

    A state's first file may have rows that are only history, whose answers are then kept out of later queues.
    """
    span, times = ledger.model.decider.profile.span, table.times[ranked_rows(table)]
    start = float(times.min(initial=table.now))
    ledger.admission.check_history(max(start, present))
    if present == -np.inf and span and (first := ledger.log.first_time) < start and span.is_short(first, first):
        ledger.log.note(_QUEUED_FROM, start)


def _logged_rows(ledger: Ledger, inputs: Inputs, keeps_history: bool) -> tuple[Table, _Answers]:
    """Return the state's rows from --from on, as a table."""
    model, reader = ledger.model, ledger.reader
    options = {name: value for name, value in inputs.options.items() if name not in ("labels", "label", "id", "tables")}
    schema = reader.schema.updated(keep=options.get("keep"), only=options.get("only"), by=options.get("by"))
    if schema.time is None and options.keys() & {"from_", "as_of"}:
        raise InputError("The model's rows have no times, so leave out --from and --as-of.")
    start, end = (reader.moment(options[one], flag(one)) if one in options else None for one in ("from_", "as_of"))
    if (earliest := ledger.log.fact(_QUEUED_FROM)) is not None:
        start = earliest if start is None else max(start, earliest)
    logged = [row for row in ledger.log.rows_from(start) if end is None or cast(float, row.time) < end]
    if not logged:
        raise InputError(f"The state holds no rows{'' if start is None else ' from --from on'}, so there is no queue.")
    typed = reader.reread(logged)
    columns: dict[str, Any] = {}
    for name in filter(None, (*review_columns(schema), model.policy.cost_column)):
        values = [row.cells.get(match(name, row.cells) or name) for row in logged]
        if any(value is not None for value in values) or name == model.policy.cost_column:
            columns[name] = pa.array([value if value is None else str(value) for value in values], pa.string())
    features = feature_columns(reader, typed)
    for name, column in zip(features.column_names, features.columns, strict=True):
        columns[name] = (
            _timestamps(column.to_numpy() * DAY, reader.dates[name].basis) if name in reader.dates else column
        )
    columns |= {name: pa.array(typed.cells[name], pa.string()) for name in reader.links}
    if all(row.id is not None for row in logged):
        columns[reader.id] = pa.array([row.id for row in logged])
    elif schema.id is not None:
        columns[reader.id] = pa.array([row.id or f"#{row.arrival}" for row in logged])
    if schema.time is not None:
        times = np.array([row.time for row in logged], np.float64)
        columns[schema.time] = _timestamps(times, schema.clock_zone) if reader.dated else pa.array(times)
        options |= {"time": schema.time, "from_": None, "as_of": None}
    options["trust"] = [reader.id, *reader.links, *schema.time_columns]
    table = (Graph if model.links else Table).read(columns, like=model.for_rows_alone, **options)
    answers = _Answers(len(table), keeps_history)
    answers.add(ledger, np.arange(len(table)), logged, np.ones(len(table), bool))
    return table, answers


def _timestamps(seconds: np.ndarray, basis: str | None) -> pa.Array:
    ticks = pa.array(np.round(seconds * 1e6), from_pandas=True).cast(pa.int64(), safe=False)
    return ticks.cast(pa.timestamp("us", None if basis in (None, NO_ZONE) else "UTC"))


def _with_labels(table: Table, answers: _Answers, *, labels_named: bool) -> Table:
    """Give the rows the labels that the state holds, as `Inputs.read_for` would have read them."""
    places, times, codes = np.array(answers.labels, np.float64).reshape(-1, 3).T
    rows, line = places.astype(np.int64), table.timeline
    if line is not None and table.timed and (line.delay is not None or table.schema.label_time):
        times = np.where(np.isnan(times), table.times[rows] + (line.delay or 0.0), times)
        line = replace(line, verdicts=Verdicts.of(rows, times, codes.astype(np.int8)))
        labels = line.final_labels(table.labels, table.split)
        return replace(table, timeline=line, labels=labels, reviewed=line.reviewed(len(table)))
    labels = Verdicts.of(rows, np.nan_to_num(times, nan=np.inf), codes.astype(np.int8)).latest(len(table))[0]
    unheeded = not labels_named and table.split is None
    return replace(table, labels=labels, split=np.full(len(table), NONE, np.int8) if unheeded else table.split)


def _scores(table: Table, answers: _Answers, model: RowModel, keeps_flags: bool) -> pa.Table:
    """The margins of two models cannot be ranked together, but their probabilities can."""
    models, margins, probabilities, flags = answers.numbers
    margins = logit(probabilities.clip(1e-300, 1 - 1e-16)) if np.ptp(models) else margins
    scores = Scoring(model.estimator, table).with_probabilities(margins, probabilities)
    if not keeps_flags:
        return scores
    return scores.set_column(scores.column_names.index("flag"), "flag", pa.array(flags[ranked_rows(table)] > 0))


def _features(table: Table, answers: _Answers, model: RowModel) -> pa.Table:
    """Return features.parquet as a batch has it."""
    values = dict(zip(cast(History, model.history).features, answers.history, strict=True))
    if model.calendar:
        values |= calendar(table.times, model.reader.clock)
    read = input_names(model).read
    derived = [(one.about.name, values[one.key]) for one in read if not one.own]
    return feature_table(table, [one.key for one in read if one.own], derived)


def _reasons(ledger: Ledger, ids: Sequence[Any], top: int) -> pa.Table:
    logged = ledger.log.find([id_name(id) for id in ids])
    found = [{"id": id, **reason} for id in ids for reason in ledger.reasons(logged[id_name(id)], top, raising=True)]
    return pa.Table.from_pylist(found) if found else pa.table({"id": [], "effect": pa.array([], pa.float64())})
