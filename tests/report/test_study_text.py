from html import unescape

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt  # which Rich brings

from dist_cs.decision.costs import Cost
from dist_cs.evaluate.study.outcomes import Outcomes
from dist_cs.report.study import study_text

PIECES = [*"\\|`*_~[]()<>!&#;$:ab1", "<img src=x>", "[a](b)", "![a](b)", "&lt;", "**", "__", "http://a.example"]


def text(name):
    outcomes = Outcomes(("cihl",), (name,), (Cost(1, 5),), np.ones((1, 1, 1, 1, 2), int), np.array([[4, 10]]))
    return study_text(outcomes, [])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join))
def test_a_table_name_is_rendered_as_its_own_text_in_its_own_cell(name):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text(name))
    first, second = page.rpartition("<tbody>")[2].split("<td>")[1:]
    cell = first.removesuffix("</td>\n")
    assert "<" not in cell
    assert unescape(cell) == name
    assert second.startswith("0.40</td>")


@pytest.mark.parametrize("name", ["credit_card-2024", "more/one.csv", "données (1)"])
def test_an_ordinary_name_is_written_as_it_is(name):
    assert f"| {name} " in text(name)
