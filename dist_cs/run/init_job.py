"""`init`: survey a folder or a database, and write the draft of a job file."""

import os

from dist_cs.draft.drafting import Draft
from dist_cs.draft.survey import Survey
from dist_cs.errors import InputError
from dist_cs.messages import without_keys
from dist_cs.read.job_file import is_job_file
from dist_cs.read.options import Schema
from dist_cs.read.sources import is_server, without_password
from dist_cs.run.folder import OutputFolder
from dist_cs.shards.folder import is_prepared
from dist_cs.store.location import Location, reading, writing


def init_job(
    source: str,
    out: str,
    *,
    rows: str | None = None,
    label: str | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Draft:
    """Write the job file `out` for the tables of `source`."""
    file = Location.of(out)
    if not is_job_file(out):
        raise InputError(f"--out {file} must name a job file, such as job.toml.")
    if is_prepared(source):
        raise InputError(f"{source} is prepared already, and needs no job file. Give it to `dist-cs fit`.")
    _check_free(file, overwrite)
    OutputFolder.claim(file.parent, (), overwrite=True)
    survey = Survey(Schema(encoding=encoding).encoding, view=rows)
    survey.look_at(source)
    if not survey.tables:
        hint = (
            survey.left_out[0] if survey.left_out else "Give a folder of files such as CSV or Parquet, or a database."
        )
        raise InputError(f"No table could be read in {without_password(source)}. {hint}")
    draft = Draft(survey, lambda one: _spelt(one, file), rows, label)
    if is_server(source) and without_password(source) != source:
        draft.to_do.append("Put the password into the environment variable PGPASSWORD. It is not in the file.")
    _check_free(file, overwrite)  # again, as a large database takes a while
    with writing(file):
        file.parent.make_folder()
        file.write(draft.text().encode(errors="replace"))
    return draft


def _check_free(file: Location, overwrite: bool) -> None:
    with reading(file):
        if file.is_folder():
            raise InputError(f"--out {file} is a folder. Name a file, such as job.toml.")
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists already. Choose another --out, or add --overwrite to replace it.")


def _spelt(source: str, job: Location) -> str:
    """Return a source as the job file names it: with no password, and as a rule from that file's folder."""
    if "://" in source:
        return without_password(source) if is_server(source) else without_keys(source)
    path, folder = Location.of(source).path, os.path.dirname(job.path)
    if not job.is_local:
        return path
    if os.path.commonpath([path, folder]) == folder:
        return os.path.relpath(path, folder)
    # A step up from a linked folder leads to the parent of its target.
    return path if os.path.isabs(source) else os.path.relpath(path, os.path.realpath(folder))
