"""Apply the zones to a column of written times, and refuse to mix times that have one with times that have none.

A column is held either as moments, or, if nothing says what its zone is, as its writer's clock showed it. Its *basis*
says which: the name of the zone in which the moments are shown, or `NO_ZONE`. Models keep these words.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import shown
from dist_cs.read import duck, zones
from dist_cs.read.dates import Written
from dist_cs.read.options import NO_ZONE, Schema, is_zone
from dist_cs.read.raw_table import RawTable
from dist_cs.read.spellings import LETTERS, offset_of
from dist_cs.read.zones import DAY, Seconds

NAME_THE_ZONE = "Name the zone of the times that have none, as in --time-zone Europe/London or --time-zone UTC."


class Style(NamedTuple):
    """How a column of dates was written. It is a plain tuple, so that a task of `prepare` can hand it back."""

    order: str  # as in `Written`
    basis: str


@dataclass(frozen=True)
class Zoning:
    raw: RawTable
    name: str
    schema: Schema
    kept: str | None = None  # the basis that the fit found, which then holds
    loose_dates: bool = False  # whether a date with no time of day may stand beside times with a zone
    fold: int = 0  # 1 takes the later of two moments at which the clocks show a time

    def apply(self, written: Written) -> tuple[Seconds, str]:
        """Return the column's seconds since 1970, and its basis."""
        own, names = self.schema.time_zone, written.zones.dictionary.to_pylist()
        codes, seconds, read = written.zones.indices.to_numpy(), written.seconds.copy(), written.read
        zoned = np.array([name != "" for name in names])[codes] & read
        for code in np.unique(codes[zoned]) if len(names) > 1 else range(int(zoned.any())):
            rows = np.flatnonzero((codes == code) & read)
            seconds[rows] = self._moments(seconds[rows], names[code], rows)
        plain = read & ~zoned
        if own is None:
            if self.schema.lenient:
                return seconds, NO_ZONE
            self._refuse_mixed(zoned, plain & (seconds % DAY > 0) if self.loose_dates else plain)
            return seconds, self.kept or ("UTC" if zoned.any() else NO_ZONE)
        self._refuse_other_letters(written, seconds, own)
        if self.kept == NO_ZONE:
            seconds[zoned] = zones.to_local(seconds[zoned], own)
        else:
            moments = zones.from_local(seconds[plain], own)
            if self.fold:
                later = np.maximum(moments, zones.from_local(seconds[plain], own, fold=1))
                moments = np.where(seconds[plain] % DAY > 0, later, moments)  # a date starts at its first midnight
            seconds[plain] = moments
        return seconds, self.kept or own

    def _moments(self, local: Seconds, zone: str, rows: NDArray[np.intp]) -> Seconds:
        """Return the moments of the times that end in one zone."""
        own = self.schema.time_zone
        if (offset := offset_of(zone)) is not None:
            return local - offset
        if not LETTERS.fullmatch(zone):
            if is_zone(zone):
                return zones.from_local(local, zone)
            raise InputError(f"{self._cell(rows[0])} ends in {shown(zone)}, which is no time zone. Correct it.")
        if own is None:
            if self.schema.lenient and (guessed := duck.in_zone(pa.array(local), zone)) is not None:
                return guessed
            raise InputError(
                f"{self._cell(rows[0])} ends in the letters {zone}, and such letters mean different zones in different "
                "countries. Name the zone, as in --time-zone Europe/London or --time-zone America/New_York."
            )
        moments = zones.from_lettered(local, zone, own)
        if (faults := np.isnan(moments)).any():
            raise InputError(
                f"{self._cell(rows[faults.argmax()])} ends in {zone}, which is not what --time-zone {own} has on that "
                "day. Give the right zone, or write the times with offsets such as +01:00."
            )
        return moments

    def _refuse_other_letters(self, written: Written, moments: Seconds, own: str) -> None:
        """In a zone with no letters on record, any were taken for its own. Two kinds for one offset cannot both be."""
        codes, seen = written.zones.indices.to_numpy(), dict[float, str]()
        for code, letters in enumerate(written.zones.dictionary.to_pylist()):
            if LETTERS.fullmatch(letters) and offset_of(letters) is None:
                rows = np.flatnonzero((codes == code) & written.read)
                offsets, firsts = np.unique(np.round(written.seconds[rows] - moments[rows]), return_index=True)
                for offset, row in zip(offsets, rows[firsts], strict=True):
                    if (other := seen.setdefault(offset, letters)).upper() != letters.upper():
                        raise InputError(
                            f"{self._cell(row)} ends in {letters} and others in {other}, which cannot both be "
                            f"--time-zone {own}. Write the times with offsets such as +01:00."
                        )

    def _refuse_mixed(self, zoned: NDArray[np.bool_], plain: NDArray[np.bool_]) -> None:
        if zoned.any() and plain.any():
            other = int(zoned.argmax())
            raise InputError(
                f"{self._cell(plain.argmax())} has no time zone, but {shown(self.raw.columns[self.name][other])} in "
                f"{self.raw.beside(other)} has one. {NAME_THE_ZONE}"
            )
        if self.kept == NO_ZONE and zoned.any():
            raise InputError(
                f"{self._cell(zoned.argmax())} has a time zone, but the model was fitted on times with none. "
                f"{NAME_THE_ZONE}"
            )
        if self.kept not in (None, NO_ZONE) and plain.any():
            raise InputError(
                f"{self._cell(plain.argmax())} has no time zone, but the model was fitted on times with one. "
                f"{NAME_THE_ZONE}"
            )

    def _cell(self, row: int | np.integer) -> str:
        cell = self.raw.columns[self.name][int(row)]
        return f'{self.raw.at(int(row))}: in column "{self.name}", {shown(cell)}'
