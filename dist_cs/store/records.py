"""Turn any dataclass into a state that an archive can hold, and back.

A state names no class. What is built from it follows from the annotations of the fields alone, so a loaded file can
make only the classes that they name. Where they leave a choice, as a union or a base class does, each class has a
`kind`, which is saved with its fields.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, ClassVar, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pyarrow as pa

from dist_cs.errors import InputError
from dist_cs.messages import shown

Record = TypeVar("Record")

_hints = cache(get_type_hints)


def to_state(value: Any) -> Any:
    """Return nested dicts and lists of JSON values and arrays. The arrays are those of `value`, not copies."""
    if is_dataclass(value):
        kind = {"kind": name} if (name := _kind(type(value))) else {}
        return kind | {field.name: to_state(getattr(value, field.name)) for field in fields(value) if field.init}
    if isinstance(value, pa.LargeStringArray):  # two arrays cost less than a list of many texts
        _, starts, text = value.buffers()
        bounds = np.frombuffer(starts, np.int64, len(value) + 1, offset=8 * value.offset)
        return {"starts": bounds, "utf8": np.frombuffer(text, np.uint8, bounds[-1])}
    if isinstance(value, Mapping):
        return {key: to_state(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_state(item) for item in value]
    return value


def from_state(annotation: type[Record], state: Any) -> Record:
    """Return the value of this type whose state `to_state` gave. A field that the state lacks takes its default."""
    return _built(annotation, state)


def _built(annotation: Any, state: Any) -> Any:
    if state is None:
        return None
    if classes := list(_dataclasses(annotation)):
        return _record(classes, dict(state))
    if len(choices := _choices(annotation)) > 1:
        return state
    origin, items = get_origin(choices[0]), get_args(choices[0])
    if choices[0] is pa.LargeStringArray:
        starts, text = state["starts"], state["utf8"]
        texts = pa.LargeStringArray.from_buffers(len(starts) - 1, pa.py_buffer(starts), pa.py_buffer(text))
        texts.validate(full=True)
        return texts
    if origin is dict:
        return {key: _built(items[1], item) for key, item in state.items()}
    if origin is tuple and ... not in items:
        return tuple(_built(*pair) for pair in zip(items, state, strict=True))
    if origin in (list, tuple):
        return origin(_built(items[0], item) for item in state)
    return state


def _record(classes: list[Any], state: dict[str, Any]) -> Any:
    chosen = classes[0]
    if _kind(chosen):
        kind = state.pop("kind", None)
        if not (chosen := next((one for one in classes if _kind(one) == kind), None)):
            raise InputError(f"The saved file holds a kind, {shown(kind)}, that this version lacks. Upgrade dist-cs.")
    if unknown := state.keys() - {field.name for field in fields(chosen)}:
        raise InputError(
            f"The saved file holds a field, {shown(min(unknown))}, that this version lacks. Upgrade dist-cs."
        )
    return chosen(**{name: _built(_hints(chosen)[name], value) for name, value in state.items()})


def _kind(cls: Any) -> str | None:
    return cls.kind if get_origin(_hints(cls).get("kind")) is ClassVar else None


def _choices(annotation: Any) -> list[Any]:
    """Return the members of a union other than None, or else the type itself."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [member for member in members if member is not NoneType]


def _dataclasses(annotation: Any) -> Iterator[type]:
    """Yield the dataclasses that an annotation names. A base class that declares a `kind` names its subclasses."""
    for choice in _choices(annotation):
        if is_dataclass(choice) and isinstance(choice, type):
            yield choice
        elif "kind" in getattr(choice, "__annotations__", ()):
            yield from filter(is_dataclass, choice.__subclasses__())
