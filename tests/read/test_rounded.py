"""Ids and link values that a spreadsheet has rounded are refused, and other long numbers are not."""

import pytest

from dist_cs import Graph, InputError, Table

ROUNDED = [
    ["4.11111E+15", "5.5E+15", "c7"],
    ["4,11111E+15", "4111111111111111", "17"],
    ["4E+11", "1", "2"],
    [4.11111e15, 5.50001e15, 4.2e15],
    ["4111110000000000", "5500010000000000.0", "17"],
]
WHOLE = [
    ["4E15", "12e45", "1.5"],
    [4_000_000_000_000_000, 4_000_000_000_000_001, 4_000_000_000_000_002],
    [4111111111111111.0, 5500000000000004.0, 17.0],
]
READERS = {
    "link": lambda cells, **options: Graph.read({"card": cells * 2}, link="card", **options),
    "id": lambda cells, **options: Table.read({"card": cells}, id="card", **options),
    "end": lambda cells, **options: Graph.read(None, {"source": [1, 2, 3], "card": cells}, target="card", **options),
}


@pytest.mark.filterwarnings("ignore::dist_cs.DistCSWarning")
@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_rounded_values_are_refused_unless_they_are_trusted(reader):
    for cells in ROUNDED:
        with pytest.raises(InputError, match=r'row 1: in column "card".*spreadsheet has rounded'):
            reader(cells)
        assert len(reader(cells, trust="card")) >= 3
    for cells in WHOLE:
        assert len(reader(cells)) >= 3


def test_a_list_of_rounded_ids_is_refused_where_it_would_match_nothing():
    rows, listed = {"id": [4111111111111111, 7, 8]}, {"id": ["4.11111E+15", "7", "8"], "y": [1, 1, 0]}
    for options in ({"exclude": listed}, {"labels": listed, "label": "y", "unknown_ids": "skip"}):
        with pytest.raises(InputError, match="spreadsheet has rounded"):
            Table.read(rows, **options)


def test_rows_after_the_moment_have_no_say():
    rows = {"card": ["1", "1", "2", "4.1E+15"], "ts": [1, 2, 3, 4]}
    assert len(Graph.read(rows, link="card", time="ts", as_of=4)) == 3
