"""The `init` command."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dist_cs.cli.console import reporting, say
from dist_cs.messages import counted, shown
from dist_cs.read.options import OPTIONS

if TYPE_CHECKING:
    from dist_cs.draft.drafting import Draft

_SOURCE = "A folder of files, a SQLite or DuckDB file, or postgresql://user@host/database."


def init(
    source: Annotated[str, Argument(metavar="SOURCE", help=_SOURCE)],
    out: Annotated[str, Option(metavar="FILE", help="The job file to write, such as job.toml.")],
    label: Annotated[str | None, Option(metavar="COL", help="The label. Its table holds the rows.")] = None,
    rows: Annotated[str | None, Option(metavar="TABLE", help="The table of the rows.  [default: a guess]")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help=OPTIONS["encoding"].help)] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Draft a job file with the tables, keys and times of a database.

    Keys that the database declares are taken as they are. Others are found from the columns' names and values.
    """
    with reporting():
        from dist_cs.run.init_job import init_job

        draft = init_job(source, out, rows=rows, label=label, encoding=encoding, overwrite=overwrite)
    say(_summary(draft, out))


def _summary(draft: "Draft", out: str) -> list[str]:
    links = sum(len(section.lists.get("link", ())) for section in (draft.sections[0], *draft.related))
    left_out = len(draft.sections) - 1 - len(draft.related) + len(draft.survey.left_out)
    lines = [f"Wrote {out}: {counted(len(draft.related), 'related table')} and {counted(links, 'link')}."]
    if left_out:
        lines[0] += f" Its comments name {left_out:,} more, and say why each was left out."
    lines.append(f"The rows to score are those of {shown(draft.rows.table or draft.rows.name)}.")
    if draft.named_rows is None and draft.label is None and len(draft.survey.tables) > 1:
        lines[-1] += " That is a guess: for another table, run this again with --label COL or --rows TABLE."
    steps = [*draft.to_do, "Read the comments, which say what each line rests on."]
    return [
        *lines,
        "",
        *(f"- {step}" for step in steps),
        "",
        f"Then: dist-cs fit {shlex.quote(out)} --cost LO:HI --out DIR",
    ]
