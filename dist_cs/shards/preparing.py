"""`prepare`: check its options, claim its folder, run its stages, and commit the result in one step."""

import hashlib
import json
import logging
import os
import re
from contextlib import nullcontext
from typing import Any

from dist_cs.engine.runtime import on_cluster, ray_session
from dist_cs.engine.shelves import FolderShelf
from dist_cs.engine.tasks import worker_count
from dist_cs.errors import InputError, warn
from dist_cs.read.edge_files import check_sources, edge_sources
from dist_cs.read.formats.parts import parts_of
from dist_cs.read.options import Layout, Occasion, divide, flag, takes_options
from dist_cs.shards.folder import BEGUN, INDEX, WORK, Prepared, write_table
from dist_cs.shards.graph import PreparedGraph
from dist_cs.shards.marks import Marks
from dist_cs.shards.plan import Plan, Stages
from dist_cs.shards.stages import Preparation, Sources
from dist_cs.store.archive import is_archive
from dist_cs.store.location import PARTIAL, Location, Place, writing

log = logging.getLogger(__name__)

_BUCKET_BYTES = 2**24  # of input, for each bucket of ids
_MOST_BUCKETS = 2**12
_LARGE_BYTES = 2**25  # of input, from which the work repays starting Ray
_FILES = re.compile(r"blocks-[0-9a-f]{16}")


@takes_options(graph=True)
def prepare(
    nodes: Place | None,
    edges: Any = None,
    *,
    out: Place,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> PreparedGraph:
    """Write a graph as a folder of blocks that workers load for themselves, and return it as `PreparedGraph.open` does.

    The files are Parquet or text, or folders of such parts, where every worker can reach them. The options are those
    of `Graph.read`. With `resume`, the stages that an earlier call finished are not run again.
    """
    layout, occasion = divide(options, Layout(), graph=True)
    _check_options(layout, occasion, nodes, edges)
    sources = Sources(
        [] if nodes is None else parts_of(nodes),
        [] if edges is None else [(kind, part) for kind, source in edge_sources(edges) for part in parts_of(source)],
        "" if nodes is None else str(Location.of(nodes)),
    )
    marks, folder = Marks.of(layout, occasion, has_nodes=nodes is not None), Location.of(out)
    stages = Stages(
        FolderShelf(folder / WORK), worker_count(workers, address, large=sources.size > _LARGE_BYTES), address
    )
    stamp = _stamp(sources, marks, occasion.as_of)
    prepared = _claim(folder, stages, stamp, marks, resume=resume, overwrite=overwrite)
    with ray_session(address, cpus=stages.workers) if stages.workers > 1 or on_cluster(address) else nullcontext():
        if prepared is None:
            buckets = min(1 + sources.size // _BUCKET_BYTES, _MOST_BUCKETS)
            plan = Plan(stages.shelf, marks.layout, buckets, edges is not None, occasion.as_of)
            prepared = Preparation(stages, plan, sources, marks).run(folder, f"blocks-{stamp}")
            for name, table in marks.tables().items():
                prepared.checksums.update(write_table(folder / prepared.files, name, table))
        # This checks the labels' ids, and its messages name their own files.
        graph = PreparedGraph.of(prepared, {**marks.sheets, "split": marks.split}, None, stages.workers, address)
    prepared.save()
    with writing(folder):
        for name in folder.names():
            if name == WORK or (_FILES.fullmatch(name) and name != prepared.files):
                (folder / name).remove()
        prepared.remove_other_files()
    for message in graph.warnings:
        warn(message, stacklevel=2)
    return graph


def _stamp(sources: Sources, marks: Marks, as_of: object) -> str:
    """Return a digest of all that the blocks depend on. Files count by their names, sizes and times."""
    parts = [*(("", part) for part in sources.nodes), *sources.edges]
    files = [(kind, part.file.path, part.size, part.changed) for kind, part in parts]
    terms = [
        files,
        len(sources.nodes),
        marks.layout.to_state(),
        marks.columns,
        as_of,
        not sources.nodes and marks.stamp,
    ]
    return hashlib.sha256(json.dumps(terms, default=str).encode()).hexdigest()[:16]


def _check_options(layout: Layout, occasion: Occasion, nodes: Place | None, edges: Any) -> None:
    if edges is None and not layout.link:
        raise InputError("`dist-cs prepare` is for a graph. Give its edges with --edges, or connect rows with --link.")
    if nodes is None and layout.link:
        raise InputError("--link names a column of the node file, but there is none. Give it as NODES.")
    for name in ("horizon", "positives_only"):
        if getattr(layout, name):
            raise InputError(f"A prepared graph cannot have {flag(name)}. Fit from the files themselves.")
    for name, value in vars(occasion).items():
        if value is not None and value is not False and name not in ("labels", "splits", "split", "as_of"):
            raise InputError(f"{flag(name)} is about one fit or one queue, so `dist-cs prepare` does not take it.")
    if occasion.as_of is not None and layout.time is None:
        raise InputError("--as-of needs times. Name their column with --time.")
    sources = [] if edges is None else edge_sources(edges)
    if not all(
        isinstance(one, str | os.PathLike | Location) for one in (nodes or "", *(source for _, source in sources))
    ):
        raise InputError("`prepare` takes files and folders that its workers can read, and no tables in memory.")
    check_sources(sources, layout)


def _claim(
    folder: Location, stages: Stages, stamp: str, marks: Marks, *, resume: bool, overwrite: bool
) -> Prepared | None:
    """Make the folder ready for the work. With `resume`, return the graph if it is prepared already."""
    with writing(folder):
        if not folder.is_object_store and folder.exists() and not folder.is_folder():
            raise InputError(f"--out {folder} is a file. Give a folder.")
        begun, finished = is_archive(folder / BEGUN), is_archive(folder / INDEX)
        names = [name for name in folder.names() if not name.startswith(PARTIAL)]
        if not (begun or finished) and (names not in ([], [WORK]) or set((folder / WORK).names()) - {"done"}):
            raise InputError(f"{folder} holds {names[0]} and was not prepared by dist-cs. Choose another --out.")
    if finished:
        earlier = Prepared.open(folder)  # which refuses an index that is none of ours
        if resume and (earlier.files, earlier.marks) == (f"blocks-{stamp}", marks.stamp):
            log.info("%s already holds this graph", folder)
            return earlier
        if not overwrite:
            raise InputError(
                f"{folder} already holds a prepared graph. Choose another --out, or add --overwrite. Newer labels need "
                "neither: give them to `fit` with --labels."
            )
    if begun and not (resume or overwrite):
        raise InputError(f"{folder} is partly prepared. Add --resume to go on, or --overwrite to start again.")
    if begun and not (resume and stages.once("inputs", lambda: stamp) == stamp):
        if not overwrite:
            raise InputError(f"Cannot resume: {folder} was begun with other files or flags. Add --overwrite.")
        with writing(folder):
            (folder / WORK).remove()
    stages.once("inputs", lambda: stamp)
    return None
