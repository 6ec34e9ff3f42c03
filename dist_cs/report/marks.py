"""How the page must write a reviewer's marks, so that --labels takes them beside the run's own labels."""

import math
from typing import TypedDict

from dist_cs.data.table import Table
from dist_cs.read.clock import time_formats
from dist_cs.read.ids import ROW_NUMBER
from dist_cs.read.spellings import UNIX


class MarkTimes(TypedDict):
    """A mark is dated when it is made, unless the data's clock is not today's. It then gets the data's end."""

    dated: bool  # or else the times are plain numbers
    end: float | None  # of the data; in seconds since 1970 if it is dated
    zoned: bool
    ticks: float | None  # in a second, if the labels' times are Unix times


class LabelFile(TypedDict):
    header: list[str]
    classes: list[str]  # the other, and the costly one
    times: MarkTimes | None


def label_file(table: Table) -> LabelFile:
    schema = table.schema
    id = ROW_NUMBER if table.numbered else schema.id or "id"
    header = [id, schema.label or "label", *filter(None, [schema.label_time])]
    classes = [str(name) for name in table.classes or (0, 1)]
    return {"header": header, "classes": classes, "times": _times(table)}


def _times(table: Table) -> MarkTimes | None:
    if (name := table.schema.label_time) is None:
        return None
    ticks = next((UNIX[form] for form in time_formats(name, table.schema) if form in UNIX), None)
    if (line := table.timeline) is None:
        return {"dated": True, "end": None, "zoned": False, "ticks": ticks}
    end = math.ceil(line.now) if math.isfinite(line.now) else None
    if end is None and line.verdicts is not None:  # only the labels have times, and a mark must be later than them all
        end = math.floor(line.verdicts.times.max(initial=0)) + 1
    return {"dated": line.clock.dated, "end": end, "zoned": line.clock.zone is not None, "ticks": ticks}
