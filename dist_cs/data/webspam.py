"""The WEBSPAM-UK2006 and UK2007 collections, read from their files as published."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from dist_cs.data.graph import MemoryGraph
from dist_cs.data.splits import resolve_split
from dist_cs.errors import InputError
from dist_cs.messages import listed, shown
from dist_cs.read.edge_sets import to_arcs
from dist_cs.read.formats import read_raw
from dist_cs.read.ids import locate, read_ids
from dist_cs.read.options import Schema
from dist_cs.read.raw_table import Expected
from dist_cs.read.subsets import NONE, TEST, TRAIN
from dist_cs.read.text import open_text
from dist_cs.read.values import TypeInference
from dist_cs.store.location import Location, Place, reason

GROUPS = {"content": 96, "link": 41, "transformed": 138}  # the feature files, and the columns of each
#: The feature sets of the cascade paper's Table 2. Its two L1 sets are selected from "all".
FEATURE_SETS = {
    "all": ("content", "link", "transformed"),
    "content+link": ("content", "link"),
    "content+transformed": ("content", "transformed"),
}
GENERATED = "GENERATED.txt"  # marks a folder whose files are not the real ones

#: The names under which each part is published, the usual one first. Each may also end in .gz.
FILES = {
    "uk2006": {
        "hosts": ("uk-2006-05.hostnames.txt", "new_hostnames.csv"),
        "graph": ("uk-2006-05.hostgraph.txt", "uk-2006-05.hostgraph_weighted.txt"),
        "train": ("webspam-uk2006-set1-labels-DomainOrTwoHumans.txt",),
        "test": ("webspam-uk2006-set2-labels-DomainOrTwoHumans.txt",),
        "content": ("uk-2006-05.content_based_features.csv",),
        "link": ("uk-2006-05.link_based_features.csv",),
        "transformed": ("uk-2006-05.link_based_features_transformed.csv",),
    },
    "uk2007": {
        "hosts": ("uk-2007-05.hostnames.txt", "WEBSPAM-UK2007-hostnames.txt"),
        "graph": ("uk-2007-05.hostgraph_weighted.graph-txt",),
        "train": ("WEBSPAM-UK2007-SET1-labels.txt",),
        "test": ("WEBSPAM-UK2007-SET2-labels.txt",),
        "content": ("uk-2007-05.content_based_features.csv",),
        "link": ("uk-2007-05.link_based_features.csv",),
        "transformed": ("uk-2007-05.link_based_features_transformed.csv",),
    },
}

_CODES = {"spam": 1, "nonspam": 0, "normal": 0, "undecided": -1}
_NOT_FEATURES = ("hostid", "hostname", "class", "assessmentscore")  # the last two are the label
_LINK = re.compile(r"\d{1,18}:\d{1,18}", re.ASCII)


@dataclass(frozen=True, eq=False, repr=False)
class Collection:
    """A collection has one row for each host, in the order of the host ids."""

    name: str  # "uk2006" or "uk2007"
    generated: bool
    hosts: pa.Array
    labels: NDArray[np.int8]  # 1 spam, 0 not, -1 undecided or never judged
    split: NDArray[np.int8]  # SET1 trains and SET2 tests
    links: sparse.csr_array  # the number of page-to-page links from host to host
    features: dict[str, pa.Table]  # by group; a host with no row in the file has gaps

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Collection:
        """Read the one collection that is in this folder or below it."""
        name, paths = find_files(folder)
        if missing := [names[0] for part, names in FILES[name].items() if part not in paths]:
            raise InputError(
                f"{folder} lacks {listed(missing, 7)}. Fetch the rest with `dist-cs download {name} --out {folder}`."
            )
        hosts = read_hosts(paths["hosts"])
        labels, split = read_labels(paths["train"], paths["test"], hosts)
        links = read_host_graph(paths["graph"], len(hosts))
        features = {group: read_features(paths[group], len(hosts)) for group in GROUPS}
        return cls(name, (paths["hosts"].parent / GENERATED).exists(), hosts, labels, split, links, features)

    def graph(self, features: str = "all", *, seed: int = 0, weighted: bool = False) -> MemoryGraph:
        """Build the directed host graph with one of FEATURE_SETS, named by host.

        The split is the official one, with a quarter of SET1, drawn by `seed`, for validation. Gaps take their
        column's median, so that a model has the paper's number of inputs. Each arc weighs 1 unless `weighted`.
        """
        if features not in FEATURE_SETS:
            raise InputError(f"{shown(features)} is not a feature set. Choose from {listed(FEATURE_SETS)}.")
        columns = {
            f"{group}.{name}": column.fill_null(pc.quantile(column)[0]) if column.null_count else column
            for group in FEATURE_SETS[features]
            for name, column in zip(self.features[group].column_names, self.features[group].columns, strict=True)
        }
        graph = MemoryGraph(
            ids=self.hosts,
            features=pa.table(columns),
            labels=self.labels,
            split=self.split,
            classes=("nonspam", "spam"),
            schema=Schema(label="label", positive="spam"),
            arcs=self.links if weighted else self.links.sign(),
        )
        return replace(graph, split=resolve_split(graph, seed))


def find_files(folder: str | os.PathLike[str]) -> tuple[str, dict[str, Path]]:
    """Find the name of the collection in this folder or below it, and the path of each part that is there."""
    there = files_in(folder)
    found = {
        name: paths
        for name, parts in FILES.items()
        if (paths := {part: there[file] for part, files in parts.items() for file in reversed(files) if file in there})
    }
    if not found:
        raise InputError(f"{folder} holds no WEBSPAM files. Fetch them with `dist-cs download uk2007 --out {folder}`.")
    if len(found) > 1:
        raise InputError(f"{folder} holds files of both UK2006 and UK2007. Give each a folder of its own.")
    return found.popitem()


def files_in(folder: str | os.PathLike[str]) -> dict[str, Path]:
    """List the files in this folder or below it, by their names without .gz."""
    paths = sorted(Path(folder).expanduser().rglob("*"))
    return {path.name.removesuffix(".gz"): path for path in paths if path.is_file()}


def read_hosts(path: Place) -> pa.Array:
    """Read the host names, from lines of `hostid hostname`."""
    names: dict[str, None] = {}
    for at, words in _lines(path):
        if not words:
            continue
        if len(words) != 2 or words[0] != str(len(names)):
            raise InputError(f"{at} is {shown(' '.join(words))}, where the id {len(names)} and a host name are due.")
        if words[1] in names:
            raise InputError(f"{at}: the host {shown(words[1])} is listed twice.")
        names[words[1]] = None
    if not names:
        raise InputError(f"{path} lists no hosts. Download it again.")
    return pa.array(list(names), pa.string())


def read_labels(train: Place, test: Place, hosts: pa.Array) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Read each host's label and its part of the official split. UK2006 gives hosts by name, and UK2007 by id."""
    rows = {key: row for row, name in enumerate(hosts.to_pylist()) for key in (name, str(row))}
    labels, split = np.full(len(hosts), -1, np.int8), np.full(len(hosts), NONE, np.int8)
    for path, part in ((train, TRAIN), (test, TEST)):
        for at, words in _lines(path):
            if not words:
                continue
            if len(words) < 2 or words[1] not in _CODES:
                raise InputError(f"{at} is {shown(' '.join(words))}, not a host and one of {listed(_CODES)}.")
            row = rows.get(words[0].removeprefix("http://"))
            if row is None:
                raise InputError(f"{at}: {shown(words[0])} is not one of the {len(hosts):,} hosts.")
            if split[row] != NONE:
                raise InputError(f"{at}: the host {shown(words[0])} is labelled a second time.")
            labels[row], split[row] = _CODES[words[1]], part
    split[labels < 0] = NONE
    return labels, split


def read_host_graph(path: Place, hosts: int) -> sparse.csr_array:
    """Read link counts. UK2006 has lines of `src -> dest:nlinks ...`; UK2007 has the host count, then a line each."""
    sources, degrees, pairs = [], [], array("q")
    by_position = False
    for line, (at, words) in enumerate(_lines(path)):
        if line == 0 and len(words) == 1:
            by_position = True
            if words[0] != str(hosts):
                raise InputError(f"{at} gives {shown(words[0])} hosts, but there are {hosts:,} host names.")
            continue
        if by_position:
            source = line - 1
        elif words[1:2] == ["->"] and words[0].isdecimal():
            source, words = int(words[0]), words[2:]
        elif words:
            raise InputError(f'{at} is {shown(" ".join(words))}, not "src -> dest:nlinks ..." or the host count.')
        else:
            continue
        if (odd := next((word for word in words if not _LINK.fullmatch(word)), None)) is not None:
            raise InputError(f'{at}: {shown(odd)} is not of the form "dest:nlinks".')
        numbers = [int(number) for word in words for number in word.split(":")]
        targets = [int(word.partition(":")[0]) for word in words]
        if targets and (last := max(source, *targets)) >= hosts:
            raise InputError(f"{at} names host {last}, but the hosts are 0 to {hosts - 1}.")
        sources.append(source)
        degrees.append(len(words))
        pairs.extend(numbers)
    if not sources or (by_position and len(sources) < hosts):
        raise InputError(f"{path} ends after {len(sources):,} of {hosts:,} hosts. Download it again.")
    targets, counts = np.array(pairs).reshape(-1, 2).T
    return to_arcs(hosts, np.repeat(sources, degrees), targets, counts.astype(np.float32), undirected=False)


def read_features(path: Place, hosts: int) -> pa.Table:
    """Read a feature file, CSV or ARFF, with a row for every host. The columns that hold the label are left out."""
    raw = read_raw(path, "the feature file", Expected(["hostid", "hostname"]))
    id = raw.require("hostid", "Without it the rows cannot be matched to hosts: use the published CSV file.")
    read_ids(raw, id)
    (found,) = locate(raw, [id], pa.array(np.arange(hosts)), "the list of hosts", "Use the files of one collection.")
    rows = np.full(hosts, -1)
    rows[found] = np.arange(len(found))
    order = pa.array(rows, mask=rows < 0)
    names = [name for name in raw.columns if name.lower() not in _NOT_FEATURES and name not in raw.unnamed]
    inference = TypeInference(raw, names, Schema(decimal="."))
    return pa.table({name: inference.numbers(name, "Download the file again.").take(order) for name in names})


def _lines(path: Place) -> Iterator[tuple[str, list[str]]]:
    """Yield each line's place, as messages give it, and its words."""
    try:
        with open_text(Location.of(path)) as text:
            for number, line in enumerate(text, 1):
                yield f"{path} line {number}", line.split()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {reason(error).strip()}. Download it again.") from error
