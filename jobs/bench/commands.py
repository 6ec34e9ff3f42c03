"""The CPU time of whole commands and the quality of their fits, alone or beside those of another checkout.

    python jobs/bench/commands.py GRAPHS --work DIR --out DIR [--against CHECKOUT] [--only PART...]

GRAPHS holds the seven labelled graphs. Both checkouts run on the same libraries, in turns, after a small run that warms
their caches. The part `quality` needs the other checkout. Inputs and runs go into --work.
"""

import argparse
import json
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.datasets import make_classification

from checkouts import HERE, Checkout
from dist_cs.data.generate import write_graph
from ledger import Ledger, Row, markdown
from speed_cases import generated

PARTS = ("fits", "scoring", "table", "quality", "growth")
UNDIRECTED = {
    "tolokers": True,
    "minesweeper": True,
    "amazon": True,
    "reddit": True,
    "amlsim": False,
    "nftgraph": False,
    "weibo": True,
}
SPLITS = 5
REPEATS = 3  # of a command that is not part of a mean. One timing can be off by a quarter.

# This runs a command, and writes beside its folder the CPU seconds in which networks were training.
_CLOCKED = """
import atexit, pathlib, sys, time
from dist_cs.cli import main
from dist_cs.gnn.training import Trainer
spans, seconds = Trainer.spans, []
def clocked(*given):
    began = time.process_time()
    yield from spans(*given)
    seconds.append(time.process_time() - began)
Trainer.spans = clocked
atexit.register(lambda: pathlib.Path(sys.argv[-2] + ".seconds").write_text(str(sum(seconds))))
main()
"""


@dataclass(frozen=True)
class Bench:
    graphs: Path
    work: Path
    sides: tuple[Checkout, ...]
    ledger: Ledger

    def fit(self, name: str, split: int) -> list[Row]:
        nodes, edges, splits = (self.graphs / name / f"{part}.parquet" for part in ("nodes", "edges", "splits"))
        words = ["fit", nodes, "--edges", edges, "--label", "label", "--splits", splits, "--split", f"split_{split}"]
        words += ["--cost", "5:20", "--seed", split, *["--undirected"] * UNDIRECTED[name]]
        return self._both(f"fit {name} {split}", *words, out=name)

    def scoring(self) -> dict[str, list[Row]]:
        inputs = _generated(self.work, 1)
        found = {"fit": self._both("fit uk2007", "fit", *inputs, "--label", "label", "--cost", "5:20", out="uk2007")}
        found["predict"] = self._both("predict", "predict", Path("uk2007"), *inputs, out="predicted", repeats=REPEATS)
        node = pq.read_table(self.sides[0].folder("uk2007") / "scores.parquet").sort_by("rank")["id"][0]
        found["explain"] = self._both("explain", "explain", Path("uk2007"), *inputs, "--node", node, repeats=REPEATS)
        return found

    def table(self) -> list[Row]:
        words = "fit", _table(self.work, 200_000), "--label", "label", "--cost", "5:20"
        return self._both("table", *words, out="table", repeats=REPEATS)

    def uncut(self, times: int) -> Row:
        """Measure a default fit of `times` UK2007's size, with its networks' epochs apart from the rest."""
        side, out = self.sides[-1], f"uncut-{times}"
        _warm(side)
        words = ["fit", *_generated(self.work, times), "--label", "label", "--cost", "5:20"]
        row = side.run(*words, out=out, start=("-c", _CLOCKED))
        training = float(side.folder(f"{out}.seconds").read_text())
        stages = json.loads((side.folder(out) / "metrics.json").read_text())["stages"]
        epochs, sweeps = (sum(stage[name] or 0 for stage in stages) for name in ("epochs", "sweeps"))
        row |= {"epochs": epochs, "sweeps": sweeps / epochs}
        return row | {"epoch": training / epochs, "rest": row["cpu"] - training}

    def _both(self, key: str, *words: object, out: str | None = None, repeats: int = 1) -> list[Row]:
        """Return each side's median run of a command. A relative path among the words is a run of that side's own."""

        def measure(side: Checkout) -> Row:
            _warm(side)
            return side.run(*(side.work / side.name / w if isinstance(w, Path) else w for w in words), out=out)

        turns = [
            [
                self.ledger.once(partial(measure, side), command=key, side=str(side.source), turn=turn)
                for side in self.sides
            ]
            for turn in range(repeats)
        ]
        return [sorted(rows, key=lambda row: row["cpu"])[repeats // 2] for rows in zip(*turns, strict=True)]


@cache
def _warm(side: Checkout) -> None:
    """Compile every kernel that the measured commands use. The graph's cut and the table's search have two ways."""
    side.run("fit", *_generated(side.work, 0.6), "--label", "label", "--cost", 5, "--epochs", 1, out="warm")
    side.run("explain", side.folder("warm"), *_generated(side.work, 0.6), "--node", _first_id(side.folder("warm")))
    side.run(
        "fit", _table(side.work, 25_000), "--label", "label", "--set", "trees=2", "--set", "lam=1", out="warm-table"
    )


def _first_id(run: Path) -> object:
    return pq.read_table(run / "scores.parquet")["id"][0]


def _generated(work: Path, times: float) -> list[object]:
    folder = work / f"generated-{times}"
    if not (folder / "edges.parquet").exists():
        write_graph(generated(times).graph, folder)
    return [folder / "nodes.parquet", "--edges", folder / "edges.parquet"]


def _table(work: Path, rows: int) -> Path:
    x, y = make_classification(rows, 40, n_informative=10, weights=[0.95], random_state=0)
    file = work / f"table-{rows}.parquet"
    pq.write_table(pa.table({**{f"f{index}": column for index, column in enumerate(x.T)}, "label": y}), file)
    return file


def _line(title: str, rows: list[Row]) -> list[str]:
    quality = ", ".join(f"{row['auroc']:.3f}" for row in rows if row.get("auroc"))
    faster = [f"{rows[0]['cpu'] / rows[1]['cpu']:.2f}x"] if len(rows) > 1 else []
    return [title, *(f"{row['cpu']:.1f}" for row in rows), *faster, quality]


def _quality(bench: Bench) -> str:
    lines = []
    for name in UNDIRECTED:
        pairs = [bench.fit(name, split) for split in range(SPLITS)]
        theirs, ours = (np.array([[row["auroc"], row["auprc"]] for row in side]) for side in zip(*pairs, strict=True))
        gain = (ours - theirs)[:, 0]
        means = ["{:.3f} / {:.3f}".format(*side.mean(axis=0)) for side in (theirs, ours)]
        lines.append([name, *means, f"{gain.mean():+.4f}", f"{gain.std(ddof=1) / SPLITS**0.5:.4f}"])
    return markdown(["Graph", "The other: AUROC / AUPRC", "This", "Paired gain in AUROC", "Std. error"], lines)


def _growth(bench: Bench) -> str:
    small, large = (bench.ledger.once(partial(bench.uncut, times), uncut=times) for times in (1, 10))
    titles = {"seconds": "Seconds", "epochs": "Epochs run", "sweeps": "Sweeps in an epoch"}
    titles |= {"epoch": "CPU s of an epoch", "rest": "CPU s of the rest"}
    lines = [
        [title, f"{round(small[name], 2):g}", f"{round(large[name], 2):g}", f"{large[name] / small[name]:.1f}x"]
        for name, title in titles.items()
    ]
    return markdown(["An uncut default fit", "UK2007's size", "Ten times that", "Ratio"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", metavar="GRAPHS", type=Path)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--out", required=True)
    parser.add_argument("--against", metavar="CHECKOUT", type=Path, help="a folder with another version of the package")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    asked = parser.parse_args()
    work = asked.work.absolute()
    sides: tuple[Checkout, ...] = (Checkout("this", HERE, work),)
    header = ["Command", "CPU seconds", "Test AUROC"]
    if asked.against:
        if not (asked.against / "dist_cs").is_dir():
            parser.error(f"{asked.against} holds no folder dist_cs.")
        sides = (Checkout("other", asked.against.absolute(), work), *sides)
        header = ["Command", "The other, CPU s", "This", "Faster", "Test AUROC of each"]
    bench, lines = Bench(asked.graphs.absolute(), work, sides, Ledger(asked.out)), []
    if "fits" in asked.only:
        fits = {name: bench.fit(name, 0) for name in UNDIRECTED}
        lines += [_line(f"fit, {name}", rows) for name, rows in fits.items()]
        means = np.exp(np.log([[row["cpu"] for row in rows] for rows in fits.values()]).mean(axis=0))
        lines.append(_line("fit, geometric mean", [{"cpu": mean} for mean in means]))
    if "scoring" in asked.only:
        lines += [_line(f"{command}, UK2007's size", rows) for command, rows in bench.scoring().items()]
    if "table" in asked.only:
        lines.append(_line("fit, a table of 200,000 x 40", bench.table()))
    tables = [markdown(header, lines)] if lines else []
    if "quality" in asked.only and asked.against:
        tables.append(_quality(bench))
    if "growth" in asked.only:
        tables.append(_growth(bench))
    bench.ledger.publish("\n\n".join(tables))


if __name__ == "__main__":
    main()
