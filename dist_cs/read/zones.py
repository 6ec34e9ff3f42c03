"""Between moments and what the clocks of an IANA zone show. Both are seconds since 1970, with NaN for a gap."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

Seconds = NDArray[np.float64]

DAY = 86_400
EPOCH = datetime(1970, 1, 1)
_LEVEL = (None, "none", "UTC")  # the bases with no offset
_YEARS = (-719_160 * DAY, 2_932_894 * DAY)  # Python's years 1 to 9999, less the days that an offset could leave


def to_local(moments: Seconds, zone: str) -> Seconds:
    """Return what the zone's clocks show at these moments."""
    rules = ZoneInfo(zone)
    return moments + _offsets(moments, lambda time: _offset(time.replace(tzinfo=UTC).astimezone(rules)))


def from_local(local: Seconds, zone: str, *, fold: int = 0) -> Seconds:
    """Return the moments at which the zone's clocks show these times.

    Around a change of the clocks, a time is shown twice or never. It then has the offset from before the change, or
    with `fold=1` the one from after it.
    """
    rules = ZoneInfo(zone)
    return local - _offsets(local, lambda time: _offset(time.replace(tzinfo=rules, fold=fold)))


def local_of(moment: float, zone: str | None) -> float:
    """Do as `to_local` for one moment. `zone` may be any basis of read/zoning.py."""
    if zone in _LEVEL:
        return moment
    return moment + _offset(_whole(moment).replace(tzinfo=UTC).astimezone(ZoneInfo(str(zone))))


def locals_of(moments: list[float], zone: str | None) -> list[float]:
    return moments if zone in _LEVEL else [local_of(moment, zone) for moment in moments]


def moment_of(local: float, zone: str | None, *, fold: int = 0) -> float:
    """Do as `from_local` for one time."""
    return local if zone in _LEVEL else local - _offset(_whole(local).replace(tzinfo=ZoneInfo(str(zone)), fold=fold))


def from_lettered(local: Seconds, letters: str, zone: str) -> Seconds:
    """Do as `from_local` for times that end in letters such as BST, with NaN where the zone then has other letters."""
    rules = ZoneInfo(zone)

    def offset(time: datetime) -> float:
        for fold in (0, 1):
            zoned = time.replace(tzinfo=rules, fold=fold)
            own = zoned.tzname() or ""
            # ET stands for EST and EDT. Many zones have no letters on record, and then any may be theirs.
            if letters.upper() in (own.upper(), re.sub("[SD]T$", "T", own)) or not own.isalpha():
                return _offset(zoned)
        return math.nan

    return local - _offsets(local, offset)


def _whole(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=math.floor(min(max(seconds, _YEARS[0]), _YEARS[1])))


def _offset(time: datetime) -> float:
    return (time.utcoffset() or timedelta()).total_seconds()


def _offsets(seconds: Seconds, offset_at: Callable[[datetime], float]) -> Seconds:
    """Look up the offset once for each day, and once for each second only on the days on which it changes."""

    def at(some: Seconds) -> Seconds:
        return np.array([offset_at(EPOCH + timedelta(seconds=second)) for second in some.tolist()], np.float64)

    whole = np.floor(np.clip(np.nan_to_num(seconds), *_YEARS))
    days, day = np.unique(whole // DAY * DAY, return_inverse=True)
    first, last = at(days), at(days + DAY - 1)
    offsets, changing = first[day], ~np.isclose(first, last, rtol=0, equal_nan=True)[day]
    distinct, place = np.unique(whole[changing], return_inverse=True)
    offsets[changing] = at(distinct)[place]
    return offsets
