"""A Delta Lake table, through its own library. Its log says which of the folder's rows count."""

from __future__ import annotations

from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from dist_cs.errors import InputError
from dist_cs.messages import without_keys
from dist_cs.read.formats.frames import from_arrow
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.store.location import Location

LOG = "_delta_log"


def is_delta(folder: Location) -> bool:
    return (folder / LOG).is_folder()


def read_delta(folder: Location, expected: Expected) -> RawTable:
    """Read the newest version, in an order that depends on nothing else."""
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError, DeltaProtocolError
    except ImportError:
        raise InputError(
            f"{folder} is a Delta Lake table, which needs its own library. Install it with "
            "`pip install 'dist-cs[delta]'`."
        ) from None
    from pyarrow.dataset import FileSystemDataset

    try:
        delta = DeltaTable(folder.path if folder.is_local else f"{folder.shown.partition(':')[0]}://{folder.path}")
        try:
            files = delta.to_pyarrow_dataset(filesystem=fs.SubTreeFileSystem(folder.path, folder.filesystem))
        except DeltaProtocolError:  # only the library's own engine knows deletion vectors, and it keeps no order
            return from_arrow(str(folder), _sorted(pa.table(delta.scan())), expected)
        added = pa.table(delta.get_add_actions()).select(["path", "modification_time"]).to_pylist()
        written = {unquote(one["path"]): one["modification_time"] for one in added}
        parts = sorted(files.get_fragments(), key=lambda part: (written.get(part.path, 0), part.path))
        table = FileSystemDataset(parts, files.schema, files.format, files.filesystem).to_table()
    except (DeltaError, pa.ArrowInvalid) as error:
        cause = without_keys(str(error)).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read the Delta Lake table {folder}: {cause}.") from None
    return from_arrow(str(folder), table, expected)


def _sorted(table: pa.Table) -> pa.Table:
    wide = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    table = table.cast(pa.schema([one.with_type(wide.get(one.type, one.type)) for one in table.schema]))
    return table.sort_by([(one.name, "ascending") for one in table.schema if not pa.types.is_nested(one.type)])
