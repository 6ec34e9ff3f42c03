"""Nothing that a user named can act on the terminal."""

import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_cs.messages import printable
from tests.cli.support import dist_cs, python, read_scores, succeed

ACTIVE = "\x1b]0;t\x07\x9b2J\r\x08\u202e\u2066\nerror: forged"
SPELT = r"\x1b]0;t\x07\x9b2J\r\x08\u202e\u2066\nerror: forged"
FILE, OUT = f"t{ACTIVE}.parquet", f"o{ACTIVE}"


def check_inert(text):
    assert all(line.isprintable() for line in text.split("\n")), ascii(text)
    assert "\nerror: forged" not in text


@pytest.fixture(autouse=True)
def _table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, costly = np.random.default_rng(0), np.arange(90) % 3 == 0
    columns = {
        "id": [f"{ACTIVE}{row}" for row in range(90)],
        f"a{ACTIVE}": rng.normal(size=90) + 2 * costly,
        f"n{ACTIVE}": rng.permutation(90),  # which only numbers the rows, for a warning
        "kind": rng.choice(["plain", ACTIVE], 90),
        "amount": rng.integers(1, 9, 90),
        f"y{ACTIVE}": np.where(costly, ACTIVE, "fine"),
    }
    pq.write_table(pa.table(columns), FILE)


LABEL = ("--label", f"y{ACTIVE}", "--positive", ACTIVE)


def test_fit_predict_and_explain_spell_control_characters_out_and_the_files_keep_them():
    fitted = succeed("fit", FILE, *LABEL, "--set", "trees=5", "--out", OUT)
    scored = succeed("predict", OUT, FILE, "--out", f"later{ACTIVE}")
    explained = succeed("explain", OUT, FILE, "--node", f"{ACTIVE}3")
    for result in (fitted, scored, explained):
        check_inert(result.stdout + result.stderr)
        assert SPELT in result.stdout
    assert any(line.startswith("warning:") and SPELT in line for line in fitted.stderr.splitlines())
    assert f"{ACTIVE}3" in read_scores(Path(OUT))["id"].to_pylist()


@pytest.mark.filterwarnings("error:Glyph")
def test_compare_spells_them_out_in_its_log_its_summary_and_its_plots():
    result = succeed("compare", FILE, *LABEL, "--method", "nsglp", "--cost", 5, "--repeats", 1, "--out", OUT)
    check_inert(result.stdout + result.stderr + Path(OUT, "study.md").read_text())
    assert SPELT in result.stdout
    assert SPELT in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        ("fit", f"missing{ACTIVE}.csv", "--label", "y", "--out", "o"),
        ("fit", FILE, "--label", "y", "--out", "o"),
        ("fit", FILE, *LABEL, "--out", FILE),
        ("fit", FILE, FILE, "--label", "y", "--out", "o"),
        ("fit", f"--{ACTIVE}"),
        ("predict", OUT, FILE, "--out", "o"),
        ("download", "uk2006", "--out", FILE),
        (f"--{ACTIVE}",),
        (FILE,),
    ],
    ids=lambda words: ascii(words)[:40],
)
def test_refusals_spell_them_out(words):
    result = dist_cs(*words)
    assert result.exit_code == 2
    check_inert(result.stdout + result.stderr)
    assert r"\x1b]0;t" in result.stderr


def test_the_traceback_of_a_bug_spells_them_out():
    program = (
        "from dist_cs.cli import app, main\n@app.app.command()\ndef bug(): raise ValueError('\\x1b]0;t\\x07')\nmain()"
    )
    done = python("-c", program, "bug")
    assert done.returncode == 1
    assert done.stderr.startswith("Traceback")
    assert done.stderr.endswith("ValueError: \\x1b]0;t\\x07\n")


def test_the_help_page_of_a_bare_command_keeps_its_lines():
    assert "\nCommands:\n" in dist_cs().output


def test_every_control_and_reordering_character_is_spelt_out_and_no_letter_is():
    reordering = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    for letter in map(chr, range(0x10000)):
        category = unicodedata.category(letter)
        if category in ("Cc", "Cs", "Zl", "Zp") or unicodedata.bidirectional(letter) in reordering:
            assert printable(letter).isascii()
            assert printable(letter).isprintable()
        elif category != "Cf":
            assert printable(letter) == letter
