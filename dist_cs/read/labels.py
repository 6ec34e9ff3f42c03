"""Turn columns of labels and of split names into codes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dist_cs.errors import InputError
from dist_cs.messages import counted, listed, shown
from dist_cs.read.columns import decoded
from dist_cs.read.names import fold
from dist_cs.read.options import Classes, Label, Schema
from dist_cs.read.raw_table import RawTable
from dist_cs.read.subsets import NONE, SUBSETS

UNLABELLED = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}
IMPLIED = {"1": 1, "0": 0, "true": 1, "false": 0, "yes": 1, "no": 0, "y": 1, "n": 0}
MOST = 1000  # different values, beyond which a column is not examined


class Labels(NamedTuple):
    """A coded column: 1 is costly, 0 is the other class, and -1 is unlabelled."""

    codes: NDArray[np.int8]
    classes: Classes
    warnings: list[str]


def distinct_labels(raw: RawTable, name: str) -> tuple[list[Any], NDArray[np.int32]]:
    """Return a column's different labels, and which of them each row holds."""
    return _distinct(raw, name, "two classes", "Check --label.")


def read_labels(
    raw: RawTable, name: str, schema: Schema, classes: Classes | None = None, times: NDArray[np.int64] | None = None
) -> Labels:
    """Code a column by the schema's `positive` and `negative`. Given `classes`, it may hold either or neither.

    If the column only lists the different labels, `times` says how many rows have each.
    """
    values, index = distinct_labels(raw, name)
    values = ["" if value is None else value for value in values]
    named = [value for value in (schema.positive, *schema.negative, *(classes or ())) if value is not None]
    gaps = UNLABELLED - set(map(label_key, named))
    keys = [None if label_key(value) in gaps else label_key(value) for value in values]
    warnings: list[str] = []
    if schema.negative:
        keys, values, warnings = _with_negatives(f'{raw.name}: column "{name}"', keys, values, schema, classes)
    if classes is None:
        classes = _classes(raw, name, schema, values, keys, index, times)
    codes: dict[str | None, int] = {None: -1, label_key(classes[0]): 0, label_key(classes[1]): 1}
    if implied_costly(classes) is not None:  # then yes is as good as 1
        codes |= {word: int(code == IMPLIED[label_key(classes[1])]) for word, code in IMPLIED.items()}
    for place, key in enumerate(keys):
        if key not in codes:
            raise InputError(
                f"{raw.at(int(np.argmax(index == place)))}: the label {shown(values[place])} is not one of the "
                f"model's classes, {listed(classes)}. Correct it or leave it blank."
            )
    return Labels(np.array([codes[key] for key in keys], np.int8)[index], classes, warnings)


def confirmed_only(labels: Labels, where: str, rows: int, times: NDArray[np.int64] | int = 1) -> Labels:
    """Apply --positives-only. A column that labels all `rows` has no blank for the unknown, so its other class is."""
    others = np.sum((labels.codes == 0) * times)
    if not others or np.sum((labels.codes >= 0) * times) < rows:
        return labels
    warning = (
        f"{where} labels every row, so with --positives-only its {counted(int(others), 'row')} of class "
        f"{shown(labels.classes[0])} count as unlabelled. To keep rows that were cleared, leave the unknown ones blank."
    )
    return Labels(np.where(labels.codes == 1, 1, -1).astype(np.int8), labels.classes, [*labels.warnings, warning])


def list_of_cases(raw: RawTable, label: str, others: list[str]) -> str:
    """Return a warning that a file without the label column lists cases, or refuse one that may hold other labels."""
    for name in others:
        if pa.types.is_nested(raw.columns[name].type):
            continue
        values = raw.columns[name].unique().drop_null()
        if len(values) <= 3 and {0, 1} <= {IMPLIED.get(label_key(value)) for value in values.to_pylist()}:
            raise InputError(
                f'{raw.name} has no column "{label}", but its column "{name}" looks like labels. Name it with '
                "--label, or remove it if every row is a confirmed case."
            )
    return (
        f'{raw.name} has no column "{label}", so each of its rows is taken for a confirmed case, whatever '
        f"{listed(others)} may say."
    )


def implied_costly(classes: Iterable[Any]) -> int | None:
    """Return the place of the costly one of two classes, if their words say which it is, as yes and no do."""
    meanings = [IMPLIED.get(label_key(value)) for value in classes]
    return meanings.index(1) if meanings in ([0, 1], [1, 0]) else None


def check_costly(positive: Label, classes: Classes) -> None:
    """A fitted model's costly class cannot be changed."""
    given, costly = label_key(positive), label_key(classes[1])
    if IMPLIED.get(given, given) != IMPLIED.get(costly, costly):
        raise InputError(
            f"--positive is {shown(positive)}, but the model's costly class is {shown(classes[1])}. Leave out "
            "--positive, or fit again with it."
        )


def read_subsets(raw: RawTable, name: str) -> NDArray[np.int8]:
    values, index = _distinct(raw, name, "train, valid and test", "Check --split.")
    codes = dict.fromkeys(UNLABELLED | {"none"}, NONE) | SUBSETS
    for place, value in enumerate(values):
        if label_key(value) not in codes:
            raise InputError(
                f'{raw.at(int(np.argmax(index == place)))}: column "{name}" holds {shown(value)}. A split is train, '
                "valid, test or blank."
            )
    return np.array([codes[label_key(value)] for value in values], np.int8)[index]


def _with_negatives(
    where: str, keys: Sequence[str | None], values: Sequence[Any], schema: Schema, classes: Classes | None
) -> tuple[list[str | None], list[Any], list[str]]:
    """Give all of --negative the key and the spelling of one class. With --positive too, other codes become gaps."""
    negatives = {label_key(value): value for value in schema.negative}
    costly = schema.positive if classes is None else classes[1]
    if costly is not None and label_key(costly) in negatives:
        raise InputError(f"--negative names {shown(costly)}, which is the costly class. Name only the other class.")
    held = [value for key, value in zip(keys, values, strict=True) if key is not None]
    warnings = []
    if classes is None:
        present = [key for key in negatives if key in keys]
        if held and not present:
            raise InputError(f"{where} holds {listed(held)}, but --negative is {listed(schema.negative)}.")
        if held and costly is not None and label_key(costly) not in keys:
            raise InputError(f"{where} holds {listed(held)}, but --positive is {shown(costly)}.")
        if absent := [value for key, value in negatives.items() if key not in keys]:
            warnings.append(f"{where} never holds {listed(absent)}, which --negative names. Check the spelling.")
        other = values[keys.index(present[0])] if present else ""
    else:
        other = classes[0]
    merged = [label_key(other) if key in negatives else key for key in keys]
    if schema.positive is not None:
        merged = [key if key in (label_key(other), label_key(costly)) else None for key in merged]
    if held and all(key is None for key in merged):
        warnings.append(
            f"{where} holds {listed(held)}, none of which is --positive or --negative, so no row is labelled."
        )
    spelled = [
        other if key in negatives and key != label_key(other) else v for key, v in zip(keys, values, strict=True)
    ]
    return merged, spelled, warnings


def _classes(
    raw: RawTable,
    name: str,
    schema: Schema,
    values: list[Any],
    keys: list[str | None],
    index: NDArray[np.int32],
    times: NDArray[np.int64] | None,
) -> Classes:
    spellings: dict[str, Any] = {}
    sizes: dict[str, int] = {}
    for key, value, size in zip(keys, values, np.bincount(index, times, len(keys)), strict=True):
        if key is not None:
            spellings[key] = min(spellings.get(key, value), value, key=str)
            sizes[key] = sizes.get(key, 0) + size
    where = f'{raw.name}: column "{name}"'
    if not spellings:
        raise InputError(f"{where} has no labels: every cell is blank. Label some rows of each class.")
    if len(spellings) == 1 and (schema.positives_only or schema.label_delay is not None or schema.horizon is not None):
        spellings |= _unwritten_class(spellings, schema)
    if len(spellings) == 1:
        remedy = "Label some rows of the other, or if these are confirmed cases, give --positives-only"
        if schema.positives_only:
            remedy = "With --positives-only that must be the costly one. If it is, name it with --positive"
        raise InputError(f"{where} holds only one class, {listed(spellings.values())}. {remedy}.")
    if len(spellings) > 2:
        common = sorted(sizes, key=sizes.__getitem__, reverse=True)
        raise InputError(
            f"{raw.at(int(np.argmax(index == keys.index(common[2]))))}: the label {shown(spellings[common[2]])} is a "
            f'third class. Column "{name}" holds {listed(spellings[key] for key in common)}, and there must be two. '
            "Correct the others or leave them blank, check --label, or name the two with --positive and --negative."
        )
    if schema.positive is not None:
        if (costly := label_key(schema.positive)) not in spellings:
            raise InputError(f"{where} holds {listed(spellings.values())}, but --positive is {shown(schema.positive)}.")
    elif schema.negative:
        (costly,) = spellings.keys() - set(map(label_key, schema.negative))
    elif (place := implied_costly(spellings)) is not None:
        costly = list(spellings)[place]
    elif len(sizes) == 1:  # the other class was never written
        (costly,) = sizes
    else:
        raise InputError(
            f"{where} holds {listed(spellings.values())}, which do not say which class is the costly one. Name it "
            "with --positive."
        )
    (other,) = spellings.keys() - {costly}
    if all(isinstance(value, str) for value in spellings.values()):
        if {other, costly} == {"true", "false"}:
            return other == "true", costly == "true"
        if all(key.removeprefix("-").isdecimal() and len(key) < 18 for key in spellings):
            return int(other), int(costly)
        return spellings[other].strip(), spellings[costly].strip()
    if spellings[other] == "":  # blanks were named as the other class, and both classes need one type
        return "", str(_whole(spellings[costly]))
    return _whole(spellings[other]), _whole(spellings[costly])


def _unwritten_class(spellings: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Return the key and a spelling of the other class, if the only one that was written is the costly one."""
    ((key, value),) = spellings.items()
    if schema.positive is None and IMPLIED.get(key, int(schema.positives_only)) != 1:
        return {}
    if schema.positive is not None and label_key(schema.positive) != key:
        return {}
    if isinstance(value, str):
        other: Any = {"1": "0", "true": "false", "yes": "no", "y": "n"}.get(key, f"not {value.strip()}")
    else:
        other = not value if isinstance(value, bool) else int(value == 0)
    return {label_key(other): other}


def _distinct(raw: RawTable, name: str, wanted: str, remedy: str) -> tuple[list[Any], NDArray[np.int32]]:
    """Return a column's different values, and which of them each row holds."""
    column = decoded(raw.columns[name])
    if pa.types.is_nested(column.type):
        raise InputError(f'{raw.name}: column "{name}" holds {column.type}, not {wanted}. {remedy}')
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)):
        column = column.cast(pa.string(), safe=False)
    values = column.unique()
    if len(values) > MOST:
        raise InputError(
            f'{raw.name}: column "{name}" holds {len(values):,} different values, such as '
            f"{listed(values[:3].to_pylist())}, not {wanted}. {remedy}"
        )
    return values.to_pylist(), pc.index_in(column, values).to_numpy()


def label_key(value: Any) -> str:
    """Return one spelling for a label, so that Spam is spam and 1.0 is 1."""
    text = fold(str(value))
    try:
        return str(_whole(float(text.replace(",", "."))))
    except ValueError:
        return text


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and math.isfinite(value) and value.is_integer() else value
