"""What the reviewers ask of their queue: which rows may be in it, which columns it shows, and what it was before."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read.columns import blank, decoded, is_text, unescaped
from dist_cs.read.formats import read_raw
from dist_cs.read.ids import id_column, positions
from dist_cs.read.names import fold
from dist_cs.read.options import ReadOptions, Schema, Several, Source
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.rounded import check_unrounded
from dist_cs.read.several import joined_column, sources_of
from dist_cs.read.sources import DatabaseTable
from dist_cs.store.location import Location, Place, file_name, reading

FLAGGED = "flagged.csv"

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Review:
    """Each array has an entry for each row. None of this reaches a model or its test figures."""

    allowed: Mask | None = None  # the rows that may be queued, if not all may
    kept: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # columns for the queue, as they were written
    earlier: Mask | None = None  # the rows that an earlier run queued
    earlier_count: int = 0  # the length of that queue, some of whose rows may be gone
    segments: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # the columns of --by, as text or null

    def narrowed(self, allowed: Mask) -> Review:
        """Return this, with only those of its rows in the queue that are `allowed` too."""
        return replace(self, allowed=allowed if self.allowed is None else self.allowed & allowed)

    def among(self, rows: Mask) -> Review:
        return replace(
            self,
            allowed=None if self.allowed is None else self.allowed[rows],
            kept={name: column.filter(rows) for name, column in self.kept.items()},
            earlier=None if self.earlier is None else self.earlier[rows],
            segments={name: column.filter(rows) for name, column in self.segments.items()},
        )


def review_columns(schema: Schema) -> list[str]:
    """Return every column that --keep, --by and --only may mean. A name or a value may hold an equals sign."""
    starts = [option[:at] for option in schema.only for at, letter in enumerate(option) if letter == "="]
    return [name for name in (*schema.keep, *schema.by, *starts) if name]


@dataclass
class ReviewReader:
    raw: RawTable  # of the rows
    ids: pa.Array
    schema: Schema
    saved: Schema | None  # that of the model for which the rows are read
    warnings: list[str]

    def read(self, read_options: ReadOptions, *, numbered: bool) -> Review:
        review = Review(self._only(), self._kept(), segments=self._segments())
        if numbered and (read_options.exclude is not None or read_options.since is not None):
            self.warnings.append(
                f"{self.raw.name} has no ids, so --exclude and --since go by row number, which holds only while the "
                "rows keep their places. Name a column of ids with --id."
            )
        if read_options.exclude is not None:
            review = review.narrowed(~self._excluded(read_options.exclude))
        if read_options.since is not None:
            queued = self._listed_ids(_queue_files(read_options.since))
            review = replace(review, earlier=self._marked(queued)[0], earlier_count=len(queued))
        return review

    def excluded_ids(self, source: Source) -> pa.Array:
        """Return the ids of --exclude, as text and as they are in the rows."""
        return unescaped(self._listed_ids(source).cast(pa.string())).combine_chunks()

    def _kept(self) -> dict[str, pa.ChunkedArray]:
        return {name: decoded(self.raw.columns[name]) for name, _ in self._columns("keep", "the queue cannot show it")}

    def _segments(self) -> dict[str, pa.ChunkedArray]:
        return {
            name: pc.if_else(blank(decoded(self.raw.columns[name])), None, pc.utf8_trim_whitespace(text))
            for name, text in self._columns("by", "there are no figures by it")
        }

    def _columns(self, option: str, loss: str) -> Iterator[tuple[str, pa.ChunkedArray]]:
        """Yield the name and the text of each column of an option. One that only the model asks for may be absent."""
        for name in filter(None, getattr(self.schema, option)):
            if name in getattr(self.saved, option, ()) and self.raw.find(name) is None:
                self.warnings.append(f'{self.raw.name} has no column "{name}", so {loss}.')
            else:
                found = self.raw.require(name, f"Check --{option}.")
                yield found, self._as_text(found, f"--{option}")

    def _only(self) -> Mask | None:
        """Return the rows that have, in each column that --only names, one of the values given for it."""
        wanted: dict[str, list[str]] = {}
        for option in filter(None, self.schema.only):
            cuts = [at for at, letter in enumerate(option) if letter == "="]
            if not cuts:
                raise InputError(f"--only {shown(option)} is not of the form COL=VALUE, such as country=fr.")
            cut = next((at for at in cuts if self.raw.find(option[:at])), cuts[0])
            name = self.raw.require(option[:cut], 'Check --only. To lift that of a saved model, give --only "".')
            wanted.setdefault(name, []).append(option[cut + 1 :])
        if not wanted:
            return None
        allowed: Mask = np.logical_and.reduce([self._holding(name, values) for name, values in wanted.items()])
        return allowed

    def _holding(self, name: str, values: Sequence[str]) -> Mask:
        column = self._as_text(name, "--only").fill_null("")
        written = column.unique().to_pylist()
        meanings = list(map(_meaning, written))
        present, asked = set(meanings), set(map(_meaning, values))
        if absent := [value for value in values if _meaning(value) not in present]:
            message = (
                f'{self.raw.name}: no row has {listed(absent)} in column "{name}", which holds {listed(written)}. '
                "Check --only."
            )
            if self.saved is None and len(absent) == len(values):  # a later file may well have no such rows
                raise InputError(message)
            self.warnings.append(message)
        matching = [text for text, meaning in zip(written, meanings, strict=True) if meaning in asked]
        return np.asarray(pc.is_in(column, pa.array(matching, column.type)).to_numpy())

    def _as_text(self, name: str, flag: str) -> pa.ChunkedArray:
        column = self.raw.columns[name]
        try:
            return column.cast(pa.large_string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise InputError(
                f'{self.raw.name}: column "{name}" holds {column.type}. {flag} takes text, numbers or dates.'
            ) from None

    def _excluded(self, source: Source) -> Mask:
        named = self._listed_ids(source)
        marked, unmatched = self._marked(named)
        if unmatched:
            self.warnings.append(
                f"--exclude lists {counted(len(named), 'id')}, of which {len(unmatched):,} matched no row of "
                f"{self.raw.name}, such as {listed(unmatched[:3])}. Its ids look like {shown(self.ids[0])}."
            )
        return marked

    def _listed_ids(self, source: Source) -> pa.ChunkedArray:
        """Return the distinct ids in one or more files or tables, or in a plain sequence. There may be none."""
        lists = [self._ids_in(one) for one in sources_of(source, may_be_ids=True)]
        return pa.chunked_array([joined_column(lists).unique()])

    def _ids_in(self, source: Source) -> pa.ChunkedArray:
        own, encoding = self.schema.id or "id", self.schema.encoding
        if isinstance(source, str | os.PathLike | Location):
            if file_name(str(source)) == FLAGGED:
                own, encoding = "id", None  # as dist-cs writes it, whatever the input was like
        elif not isinstance(source, Mapping | DatabaseTable) and not hasattr(source, "columns"):
            source = {own: list(source) if isinstance(source, set | frozenset) else source}
        # A list of ids may be empty, as one of edges may.
        raw = read_raw(source, "the table of ids", Expected([own, "id"], self.ids, edges=True, encoding=encoding))
        self.warnings += raw.warnings
        if not len(raw):
            return pa.chunked_array([], pa.string())
        name = raw.find(own) or raw.find("id")
        if name is None and len(raw.columns) == 1:
            (name,) = raw.columns
        name = name or raw.require(own, "--exclude takes a file with the column of ids.")
        if not self.schema.trusts(self.schema.id or "id"):
            check_unrounded(raw, name, self.schema)
        column = id_column(raw, name)
        return column.filter(pc.invert(blank(column)))

    def _marked(self, named: pa.ChunkedArray) -> tuple[Mask, list[Any]]:
        """Return which rows these ids name, and the ids that name none."""
        found = positions(named, self.ids)
        if is_text(named):
            found = np.where(found < 0, positions(unescaped(named), self.ids), found)
        marked = np.zeros(len(self.ids), bool)
        marked[found[found >= 0]] = True
        return marked, named.filter(found < 0).to_pylist()


def _meaning(text: str) -> str | float:
    """Return one value for all spellings of a word, or of a number such as 7 and 7.0. A code such as 007 is a word."""
    text = fold(text)
    with suppress(ValueError):
        if text in (str(float(text)), f"{float(text):.0f}") and abs(float(text)) < 2**53:
            return float(text)
    return text


def _queue_files(runs: Any) -> Several:
    return Several(map(_queue_file, sources_of(runs)))


def _queue_file(run: Place) -> Location:
    folder = Location.of(run)
    with reading(folder):
        if file_name(str(run)) == FLAGGED and folder.exists():
            return folder
        if not folder.is_folder() or not (folder / FLAGGED).exists():
            raise InputError(f"--since {folder} holds no {FLAGGED}. Give the output folder of a fit or of predict.")
    return folder / FLAGGED
