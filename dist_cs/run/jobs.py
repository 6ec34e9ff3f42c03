"""`prepare`, `fit`, `predict` and `explain`. Whatever can be refused is refused before the work."""

import logging
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from dist_cs.data.table import Table
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.leads import Leads
from dist_cs.decision.monitoring import Check, NewCounts, NewRows, compare
from dist_cs.decision.reasons import find_rows
from dist_cs.decision.scoring import Scoring
from dist_cs.engine.keeping import keep_workers
from dist_cs.errors import InputError
from dist_cs.report.record import Metrics, RunFacts
from dist_cs.run.against import read_baseline
from dist_cs.run.cases import view_of, with_cases
from dist_cs.run.contents import FEATURES, MODEL, SCORES
from dist_cs.run.finished import FinishedRun
from dist_cs.run.folder import OutputFolder, check_lasting, model_folder
from dist_cs.run.inputs import Inputs
from dist_cs.run.models import build, deciding, load_with_kind
from dist_cs.run.notices import Notices, gathering
from dist_cs.run.queue import Explain, reasoned_queue
from dist_cs.run.results import About, run_metrics, write_results
from dist_cs.run.resuming import checkpointing, claim_for_fit, fingerprint_of, is_done, result_names
from dist_cs.run.row_page import Evidence, claim_page
from dist_cs.store.commit import write_parquet
from dist_cs.store.location import Location, Place

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    folder: OutputFolder
    notices: Notices
    reasons: int | None
    features: bool = False
    explain_command: Sequence[str] = ()
    """The words of the command that explains a row of this run."""
    start: float = field(default_factory=time.monotonic)

    def finish(
        self,
        about: About,
        scoring: Scoring,
        *,
        checks: Sequence[Check] | None = None,
        explain: Explain | None = None,
        features: pa.Table | None = None,
    ) -> Metrics:
        """Write the results.

        `checks` compare the rows with the fit's, if that has been done. `explain` gives the reasons and `features` the
        inputs, if these rows alone do not.
        """
        model = scoring.model
        with ExitStack() as stack:
            staging = cache(lambda: stack.enter_context(self.folder.staging()))
            if checks is None:
                leads, checks = self._write_monitored(scoring, lambda: staging() / SCORES)
            else:
                leads, _ = scoring.write(lambda: staging() / SCORES)
            table, run = scoring.rows_behind(leads), dict(model.run_)  # finding the reasons refreshes it
            queue, reasons = reasoned_queue(model, table, leads.table(), self.reasons, explain)
            queue, cases = with_cases(model, view_of(table, leads.scores), queue, reasons)
            run["restarts"] = max(run["restarts"], model.run_["restarts"])
            run["seconds"] = round(time.monotonic() - self.start, 2)
            metrics = run_metrics(about, model, leads, cast(RunFacts, run), self.notices.messages, checks)
            if self.features:
                metrics["features"] = True
                if features is None:
                    model.scoring(table).write_features(staging() / FEATURES)
                else:
                    write_parquet(staging() / FEATURES, features)
            if MODEL in self.folder.names:
                model.save(staging() / MODEL)
            write_results(staging(), leads, queue, metrics, model.past_scores_, cases, shlex.join(self.explain_command))
        return metrics

    def _write_monitored(self, scoring: Scoring, place: Callable[[], Location]) -> tuple[Leads, list[Check]]:
        """Write the scores, and compare the new rows with those of the fit."""
        model, table = scoring.model, scoring.rows
        decider, cutoff = model.decider_, model.decider_.row_cutoff(model.policy())
        threshold = cutoff.threshold if cutoff else None
        leads, counts = scoring.write(place, NewCounts.counter(table, decider.profile, threshold))
        rows = NewRows.of(table, counts, threshold, model.uses_labels_)
        checks, warnings = compare(rows, decider.usual, decider.profile, model.policy())
        self.notices.add(warnings)
        return leads, checks


def prepare_job(inputs: Inputs, out: Place, *, resume: bool, overwrite: bool) -> str:
    """Prepare a graph in `out`, and return a description of it."""
    from dist_cs.shards.preparing import prepare

    check_lasting(Location.of(out))
    if inputs.prepared:
        raise InputError(f"{inputs.nodes} is prepared already. Give it to `dist-cs fit`.")
    where: dict[str, Any] = {"workers": inputs.workers, "address": inputs.address}
    with gathering():
        graph = prepare(
            inputs.nodes, inputs.edges, out=out, resume=resume, overwrite=overwrite, **where, **inputs.options
        )
    return graph.describe()


def fit_job(
    inputs: Inputs,
    settings: Mapping[str, Any],
    out: Place,
    *,
    command_line: str,
    subject: str | None = None,
    reasons: int | None = None,
    features: bool = False,
    input_words: Sequence[str] = (),
    overwrite: bool = False,
    resume: bool = False,
    against: Place | None = None,
) -> Metrics:
    """Fit the estimator that `settings` describes, fill `out`, and return what metrics.json holds.

    `input_words` are those of the command line that `explain` needs in order to read the same rows.
    """
    folder, finished = claim_for_fit(out, inputs, against, features=features, overwrite=overwrite, resume=resume)
    checkpoints = checkpointing(folder, resume=resume, graph=inputs.is_graph)
    with gathering() as notices, keep_workers(), checkpoints as keywords:
        job = Job(folder, notices, reasons, features, _explaining(out, input_words))
        model = build(settings, graph=inputs.is_graph)
        model.policy()  # a senseless flag is refused before the files are read
        table = inputs.read_to_fit(model.cost_column)
        baseline = None if against is None else read_baseline(against, inputs)
        if baseline is not None:
            table = baseline.fenced(table)
        fingerprint = fingerprint_of(table, inputs, model, reasons, against) | (
            {"--features": "given"} if features else {}
        )
        if finished is not None and is_done(folder, finished, fingerprint):
            return finished
        about = About("fit", command_line, subject or inputs.subject, described(table), fingerprint)
        model.fit(table, **keywords)
        notices.add(model.warnings_)
        if baseline is not None:
            log.info("Scoring the test rows with the earlier model")
            model.against_ = baseline.compared(model, table)
        return job.finish(about, model.scoring(table).of_fit(), checks=())


def predict_job(
    saved: Place,
    inputs: Inputs,
    settings: Mapping[str, Any],
    out: Place,
    *,
    command_line: str,
    reasons: int | None = None,
    features: bool = False,
    input_words: Sequence[str] = (),
    overwrite: bool = False,
) -> Metrics:
    """Score with a saved model, fill `out`, and return what metrics.json holds."""
    folder = OutputFolder.claim(out, result_names(features), overwrite=overwrite, inputs=inputs.files, beside=[MODEL])
    with gathering() as notices, keep_workers():
        # Given the fit's own folder, `explain` would answer for the fit.
        job = Job(folder, notices, reasons, features, _explaining(model_folder(saved), input_words))
        model, table = _load_and_read(saved, inputs, settings)
        folder.check_model(saved)
        about = About("predict", command_line, inputs.subject, described(table))
        return job.finish(about, model.scoring(table))


def explain_job(
    saved: Place,
    inputs: Inputs,
    settings: Mapping[str, Any],
    ids: Sequence[str],
    top: int,
    *,
    out: Place | None = None,
    overwrite: bool = False,
) -> tuple[pa.Table, pa.Table]:
    """Return the score rows of these ids and the reasons for them. With `out`, write them as a page too."""
    page = None if out is None else claim_page(out, len(set(ids)), overwrite=overwrite)
    with gathering() as notices, keep_workers():
        model, table = _load_and_read(saved, inputs, settings)
        table = table.including(ids)
        wanted = table.ids.take(list(dict.fromkeys(find_rows(table, ids).tolist())))
        scoring, leads, run = _as_in_the_run(saved, model.scoring(table), inputs, settings)
        table, scores = scoring.rows_behind(leads), run.scores if run else leads.scores
        rows = pc.index_in(wanted, scores["id"].combine_chunks())
        if rows.null_count:
            raise InputError(f"The row {wanted.filter(rows.is_null())[0]} is from before --from, so it has no rank.")
        explained = scores.take(rows)
        by_flag = {flag: explained.filter(pc.field("flag") == flag)["id"].to_pylist() for flag in (True, False)}
        reasons = pa.concat_tables(
            model.explain(table, some, top=top, raising=flag) for flag, some in by_flag.items() if some
        )
        if page is not None:
            Evidence(model, table, leads, run).write(page, explained, reasons, inputs.subject, notices.messages)
        return explained, reasons


def _as_in_the_run(
    saved: Place, scoring: Scoring, inputs: Inputs, settings: Mapping[str, Any]
) -> tuple[Scoring, Leads, FinishedRun | None]:
    """Score the rows. If they are those of a run in `saved`, do so with the labels that it knew, and return it too."""
    run = FinishedRun.of(saved, scoring.rows)
    if run is None or not run.decided_as(scoring.model, settings):
        return scoring, scoring.leads(), None
    labelled = replace(scoring, rows=run.with_labels(scoring.rows, inputs))
    if run.agrees_with(leads := labelled.leads()):
        return labelled, leads, run
    return scoring, leads if labelled.rows is scoring.rows else scoring.leads(), None


def _explaining(model: Place, input_words: Sequence[str]) -> list[str]:
    return ["dist-cs", "explain", str(model), *input_words] if input_words else []


def _load_and_read(saved: Place, inputs: Inputs, settings: Mapping[str, Any]) -> tuple[Estimator, Table]:
    kind, model = load_with_kind(saved, to_score=True)
    if kind == "cascade" and not inputs.has_edges and not model.schema_.connects_rows:
        raise InputError(f"{saved} is a graph model ({model.method}), so it needs --edges.")
    if kind == "table" and inputs.is_graph and not inputs.prepared:
        given = "--link" if inputs.edges is None else "--edges"
        raise InputError(f"{saved} is a table model ({model.method}), which takes no edges. Leave out {given}.")
    deciding(model, settings)
    return model, inputs.keeping(model.cost_column).read_for(model)


def described(table: Table) -> str:
    description = table.describe()
    for line in description.splitlines():
        log.info("%s", line)
    return description
