"""`prepare`: check its options, claim its folder, run its phases, and commit the result in one step."""

import hashlib
import json
import os
from contextlib import nullcontext
from typing import Any

from dist_cs.engine.runtime import on_cluster, ray_session
from dist_cs.engine.tasks import worker_count
from dist_cs.errors import InputError
from dist_cs.read.edge_files import check_sources, edge_sources
from dist_cs.read.formats.parts import parts_of
from dist_cs.read.implied import refuse_links
from dist_cs.read.job_file import with_job
from dist_cs.read.options import ReadOptions, Schema, divide, flag, takes_options
from dist_cs.read.sources import DatabaseTable
from dist_cs.shards.annotations import Annotations
from dist_cs.shards.claim import claimed
from dist_cs.shards.graph import PreparedGraph, sample_of
from dist_cs.shards.phases import Preparation, Sources
from dist_cs.shards.plan import Phases, Plan
from dist_cs.shards.scanning import Scanner
from dist_cs.store.location import Location, Place
from dist_cs.store.records import to_state

_BUCKET_BYTES = 2**24  # of input, for each bucket of ids
_MOST_BUCKETS = 2**12
_LARGE_BYTES = 2**25  # of input, from which the work repays starting Ray


@takes_options(graph=True)
def prepare(
    nodes: Place | DatabaseTable | None,
    edges: Any = None,
    *,
    out: Place,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> PreparedGraph:
    r"""Write a graph or a table as a folder of blocks that workers load for themselves, and open it.

    Args:
        nodes, edges: Parquet or text files, or folders of such parts, where every worker can reach them. Or a
            table of a database, or a job file, as in `Graph.read`.
        out: The folder to write, as a path or a URI.
        workers, address: How many processes work, and on which Ray cluster.
        resume: Skip the phases that an earlier call finished.
        overwrite: Replace a graph that `out` holds already.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = pathlib.Path(folder, "edges.csv").write_text("source,target\na,b\nb,c\n")
        ...     _ = prepare(None, f"{folder}/edges.csv", out=f"{folder}/blocks", workers=1)
        ...     len(PreparedGraph.open(f"{folder}/blocks"))
        3
    """
    nodes, edges, options = with_job(nodes, edges, options)
    schema, read_options = divide(options, Schema(), graph=True)
    _check_options(schema, read_options, nodes, edges)
    sources = Sources(
        [] if nodes is None else parts_of(nodes),
        [] if edges is None else [(kind, part) for kind, source in edge_sources(edges) for part in parts_of(source)],
        "" if nodes is None else str(nodes if isinstance(nodes, DatabaseTable) else Location.of(nodes)),
    )
    annotations, folder = Annotations.of(schema, read_options, has_nodes=nodes is not None), Location.of(out)
    workers = worker_count(workers, address, large=sources.size > _LARGE_BYTES)
    stamp = _stamp(sources, annotations, read_options.as_of)
    with claimed(folder, stamp, annotations.stamp, resume=resume, overwrite=overwrite) as claim:
        with ray_session(address, cpus=workers) if workers > 1 or on_cluster(address) else nullcontext():
            if (prepared := claim.finished) is None:
                phases = Phases(claim, workers, address)
                buckets = min(1 + sources.size // _BUCKET_BYTES, _MOST_BUCKETS)
                plan = Plan(
                    phases.spill, annotations.schema, buckets, edges is not None, read_options.as_of, nodes is None
                )
                prepared = Preparation(phases, plan, sources, annotations).run(folder, claim.files)
            # This checks the labels' ids, and its messages name their own files.
            given = {**annotations.raw_tables, "split": annotations.split, "trust": schema.trust}
            graph = PreparedGraph(sample_of(Scanner(prepared, workers, address), given, None))
        claim.commit(prepared)
    return graph.warned()


def _stamp(sources: Sources, annotations: Annotations, as_of: object) -> str:
    """Return a digest of all that the blocks depend on. Files count by their names, sizes and times."""
    parts = [*(("", part) for part in sources.nodes), *sources.edges]
    files = [(kind, part.place, part.size, part.changed) for kind, part in parts]
    terms = [
        files,
        len(sources.nodes),
        to_state(annotations.schema),
        annotations.columns,
        as_of,
        not sources.nodes and annotations.stamp,
    ]
    return hashlib.sha256(json.dumps(terms, default=str).encode()).hexdigest()[:16]


def _check_options(schema: Schema, read_options: ReadOptions, nodes: Any, edges: Any) -> None:
    if nodes is None and edges is None and not schema.link:
        raise InputError("Give a file of rows as NODES. Only a graph without features needs none.")
    if nodes is None:
        refuse_links(schema)
    for name, value in vars(read_options).items():
        if value is not None and value is not False and name not in ("labels", "splits", "split", "as_of", "tables"):
            raise InputError(f"{flag(name)} is about one fit or one queue, so `dist-cs prepare` does not take it.")
    if read_options.as_of is not None and schema.time is None:
        raise InputError("--as-of needs times. Name their column with --time.")
    sources = [] if edges is None else edge_sources(edges)
    if not all(
        isinstance(one, str | os.PathLike | Location | DatabaseTable)
        for one in (nodes or "", *(source for _, source in sources))
    ):
        raise InputError("`prepare` takes files and folders that its workers can read, and no tables in memory.")
    check_sources(sources, schema)
