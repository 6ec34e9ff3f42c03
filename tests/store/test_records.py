"""Any dataclass comes back from an archive as it went in, and a file can make no class that is not annotated."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dist_cs import InputError
from dist_cs.store.codec import decode, encode
from dist_cs.store.records import from_state, to_state


class Shape:
    kind: ClassVar[str]


@dataclass
class Circle(Shape):
    kind = "circle"
    radius: float


@dataclass
class Group(Shape):
    kind = "group"
    members: list[Shape]


@dataclass
class Unrelated:
    kind: ClassVar[str] = "unrelated"


@dataclass
class Label:
    kind: str = "plain"  # an ordinary field


@dataclass
class Drawing:
    shapes: dict[str, Shape]
    corner: tuple[int, Label] | None
    tags: tuple[str, ...]
    note: str | float | None = None
    ids: pa.LargeStringArray = field(default_factory=lambda: pa.array([], pa.large_string()))


SHAPES = st.recursive(
    st.builds(Circle, st.floats(allow_nan=False)), lambda inner: st.builds(Group, st.lists(inner, max_size=3))
)
DRAWINGS = st.builds(
    Drawing,
    st.dictionaries(st.sampled_from(["kind", "$array", "a"]), SHAPES),
    st.none() | st.tuples(st.integers(), st.builds(Label, st.text())),
    st.lists(st.text()).map(tuple),
    st.none() | st.text() | st.floats(allow_nan=False),
    st.lists(st.text()).map(lambda texts: pa.array(["cut off", *texts], pa.large_string())[1:]),
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(DRAWINGS)
def test_a_dataclass_comes_back_equal(drawing):
    arrays = []
    assert from_state(Drawing, decode(encode(to_state(drawing), arrays), arrays)) == drawing


@pytest.mark.parametrize("shape", [{"kind": "unrelated"}, {}, {"kind": "circle", "radius": 1, "__class__": "os"}])
def test_a_class_or_a_field_that_is_not_annotated_is_refused(shape):
    with pytest.raises(InputError, match="this version lacks"):
        from_state(Drawing, {"shapes": {"a": shape}, "corner": None, "tags": []})


def test_texts_that_point_beyond_their_bytes_are_refused():
    with pytest.raises(ValueError, match=r"(?i)offset"):
        from_state(pa.LargeStringArray, {"starts": np.array([0, 99, 1]), "utf8": np.zeros(1, np.uint8)})
