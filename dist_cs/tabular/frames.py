"""Turn what scikit-learn callers pass, arrays or data frames with labels of any type, into a Table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from dist_cs.data.table import Table
from dist_cs.errors import InputError, warn
from dist_cs.read.columns import is_text
from dist_cs.read.features import type_features
from dist_cs.read.formats import read_raw
from dist_cs.read.indexes import is_pandas, order_warnings
from dist_cs.read.labels import implied_costly
from dist_cs.read.names import match
from dist_cs.read.nodes import Fitted
from dist_cs.read.options import Label, Schema
from dist_cs.read.raw_table import Expected, RawTable
from dist_cs.read.subsets import TRAIN


def has_names(X: Any) -> bool:
    names = X.column_names if isinstance(X, pa.Table) else getattr(X, "columns", None)
    return isinstance(X, Table) or (names is not None and all(isinstance(name, str) for name in names))


def unlabelled_table(X: Any, names: Sequence[str] | None, like: Fitted) -> Table:
    """Return rows for a fitted model to score. If `names` are given, the columns take them in order."""
    return _table(X, names, like)._warned()


def labelled_table(X: Any, y: Any, positive: Label | None) -> tuple[Table, np.ndarray]:
    """Return the table, in which every row is for fitting, and the sorted classes in y's own type."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None. Only a Table has its own labels.")
    table = _table(X, None, None)
    disorder = order_warnings({"X": X, "y": y})
    y = column_or_1d(y, warn=True)
    if len(y) != len(table):
        raise InputError(f"X has {len(table):,} rows and y has {len(y):,}. Give one label for each row.")
    check_classification_targets(y)
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    shown = classes.tolist()
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported, and y has {len(classes):,} classes.")
    if len(classes) < 2:
        raise InputError(f"y has only one class, {shown[0]!r}. Fitting needs rows of both.")
    if counts.min() < 2:
        raise InputError(f"y has 1 sample of class {shown[counts.argmin()]!r}. Fitting needs at least 2 of each.")
    costly = _costly(shown, counts, positive)
    labelled = replace(
        table,
        labels=(codes == costly).astype(np.int8),
        split=np.full(len(table), TRAIN, np.int8),
        classes=(shown[1 - costly], shown[costly]),
        schema=table.schema.updated(positive=positive),
        warnings=(*table.warnings, *disorder),
    )
    return labelled._warned(), classes


def _table(X: Any, names: Sequence[str] | None, like: Fitted | None) -> Table:
    """Type a data frame's columns as a file's are typed, except that every one is a feature."""
    if not hasattr(X, "columns"):
        values = check_array(X, dtype=np.float64, ensure_all_finite="allow-nan", input_name="X")
        columns = {f"x{at}": pa.array(column, from_pandas=True) for at, column in enumerate(values.T)}
        return _numbered(pa.table(_renamed(columns, names, like)))
    raw = _raw(X)
    raw.columns = _renamed(raw.columns, names, like)
    schema, feature_types = (Schema(), None) if like is None else (like.schema_, like.encoder_)
    verbatim = {}
    if feature_types is not None and schema.frame_text_as_written:
        words = {match(name, raw.columns) for name, text in feature_types.is_text.items() if text}
        verbatim = {name: column for name, column in raw.columns.items() if name in words and is_text(column)}
    try:
        typed = type_features(raw, [name for name in raw.columns if name not in verbatim], schema, feature_types)
    except InputError as error:
        raise InputError(
            f"{error} For a data frame, change the column's type or leave it out, or pass the frame through "
            "Table.read, which takes these keywords."
        ) from None
    features = typed.features
    for name, column in verbatim.items():
        features = features.append_column(name, column)
    # Days as plain numbers are only warned of, since they are what a Table's own features hold.
    return _numbered(features, dates=typed.dates, schema=typed.schema, warnings=(*typed.warnings, *typed.date_faults))


def _raw(frame: Any) -> RawTable:
    """Return a frame's columns under their exact names, without a pandas index."""
    if is_pandas(frame):
        frame = frame.reset_index(drop=True)
    # An edge list is the one kind of raw table that may have any number of rows, and so may X.
    raw = read_raw(frame, "X", Expected(edges=True))
    exact = {str(name).strip(): str(name) for name in (frame.column_names if _is_arrow(frame) else frame.columns)}
    raw.columns = {exact.get(name, name): column for name, column in raw.columns.items()}
    return raw


def _is_arrow(frame: Any) -> bool:
    return isinstance(frame, pa.Table | pa.RecordBatch)


def _renamed(columns: dict[str, Any], names: Sequence[str] | None, like: Fitted | None) -> dict[str, Any]:
    if names is None:
        return columns
    if len(columns) != len(names):
        raise InputError(
            f"X has {len(columns)} features, but {type(like).__name__} is expecting {len(names)} features as input."
        )
    return dict(zip(names, columns.values(), strict=True))


def _numbered(features: pa.Table, **fields: Any) -> Table:
    ids, labels = pa.array(np.arange(len(features))), np.full(len(features), -1, np.int8)
    return Table(ids=ids, features=features, labels=labels, numbered=True, **fields)


def _costly(classes: list[Label], counts: np.ndarray, positive: Label | None) -> int:
    if positive is not None:
        if positive not in classes:
            raise InputError(
                f"positive={positive!r} is not a class of y, which has {classes[0]!r} and {classes[1]!r}. "
                "Inside VotingClassifier and the like, the classes are recoded as 0 and 1 in sorted order."
            )
        return classes.index(positive)
    if classes == [-1, 1]:
        return 1
    if (implied := implied_costly(classes)) is not None:
        return implied
    rarer = 1 if counts[1] <= counts[0] else 0
    warn(
        f"The labels do not say which class is costly, so the rarer one, {classes[rarer]!r}, is taken. "
        "Set positive= to choose."
    )
    return rarer
