"""Measure the tables of docs/figures.md again, and write them into the page.

    python jobs/bench/figures.py DATA --script FILE --snapml PYTHON --work DIR [--only TABLE...]

DATA is laid out as ../shared/data is, and the script is the peer that handbook.py describes. Give it a machine that is
doing nothing else, and some hours. The other peers need the `bench` extra. Measurements are kept in --work, so a second
run of the same code goes on where the first stopped.
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from ledger import stamped

PAGE = Path(__file__).parents[2] / "docs" / "figures.md"

_COMMANDS = "commands.py", "{data}/graphs", "--work", "{work}/commands", "--out", "{out}", "--only"
_PREPARED = "prepared_scale.py", "{data}/graphs", "--work", "{work}/prepared", "--out", "{out}", "--only"
_GRAPHS = "graph_quality.py", "{data}/graphs", "--out", "{out}"
_HANDBOOK = "handbook.py", "{data}/events/handbook", "--work", "{work}/handbook", "--out", "{out}"
_PAYMENTS = "{data}/events/handbook/payments.parquet"
TABLES = {
    "handbook": (*_HANDBOOK, "--script", "{script}"),
    "graphs": (*_GRAPHS, "--model", "default", "less networks", "TL", "XGBoost", "XGBGraph", "RFGraph"),
    "networks": (*_GRAPHS, "--model", "deep GCN", "GraphSAGE"),
    "events": ("event_quality.py", "{data}", "--out", "{out}"),
    "history": ("history_speed.py", "--only", "history"),
    "related": ("related_tables.py", "{data}/databases", "--out", "{out}", "--getml", "{getml}"),
    "live": ("live_speed.py", _PAYMENTS, "--work", "{work}/live", "--snapml", "{snapml}"),
    "positives": ("positives_only.py", "{data}/graphs", "--out", "{out}"),
    "commands": (*_COMMANDS, "fits"),
    "epochs": ("speed.py", "{data}/graphs", "--out", "{out}", "--only", "epochs"),
    "growth": (*_COMMANDS, "growth"),
    "causes": ("reasons_truth.py", "{data}/events/handbook", "--out", "{out}"),
    "reasons": ("reasons_cost.py", "--out", "{out}"),
    "memory": (*_PREPARED, "memory"),
    "generated": (*_PREPARED, "generated"),
    "prepared": (*_PREPARED, "workers", "speed", "cut", "quality"),
}
"""Under the name that marks its place in the page, the job that prints each table."""


def measured(name: str, data: str, peers: dict[str, str], work: str) -> str:
    places = {"data": data, "work": work, "out": f"{work}/results/{name}", **peers}
    job, *words = (word.format(**places) for word in TABLES[name])
    return stamped(subprocess.check_output([sys.executable, Path(__file__).with_name(job), *words], text=True))


def with_table(page: str, name: str, table: str) -> str:
    """Return the page with this text between `<!-- name -->` and the next `<!-- end -->`."""
    place = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    if not place.search(page):
        raise SystemExit(f"The page has no place for the table {name}.")
    return place.sub(lambda found: f"{found[1]}{table}\n{found[2]}", page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--script", help="needed for the table handbook")
    parser.add_argument("--getml", default="", help="the Python that has getML, a peer in the table related")
    parser.add_argument("--snapml", help="the Python that has Snap ML, needed for the table live")
    parser.add_argument("--work", required=True)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--page", type=Path, default=PAGE)
    asked = parser.parse_args()
    if "handbook" in asked.only and not asked.script:
        parser.error("The table handbook needs --script.")
    if "live" in asked.only and not asked.snapml:
        parser.error("The table live needs --snapml.")
    peers = {"script": asked.script, "getml": asked.getml, "snapml": asked.snapml}
    for name in asked.only:
        table = measured(name, asked.data, peers, asked.work)
        asked.page.write_text(with_table(asked.page.read_text(encoding="utf-8"), name, table), encoding="utf-8")


if __name__ == "__main__":
    main()
