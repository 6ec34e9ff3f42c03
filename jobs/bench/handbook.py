"""Quality, CPU time and peak memory on the Fraud Detection Handbook's payments, beside a user's script.

    python jobs/bench/handbook.py HANDBOOK --script FILE --work DIR --out DIR [--only PART...]

HANDBOOK holds payments.parquet, quarter.parquet and book-split.parquet. The script is run as
`python FILE PAYMENTS.parquet FIRST_TEST_TIME SCORES.parquet`, and writes the columns `id` and `probability`. It and the
whole default command take turns, and are judged on the same test rows. Inputs and runs go into --work.
"""

import argparse
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from checkouts import HERE, Checkout, measured
from dist_cs.metrics import auprc, auroc
from ledger import Ledger, Row, markdown

CASES = {"quarter": "A quarter of the cards", "payments": "All payments", "book": "The book's split"}
PARTS = (*CASES, "growth")
SEEDS = 3
_FLAGS = "--link", "card", "--link", "terminal", "--time", "time", "--label", "label", "--label-delay", "7d"
_TIME = pc.field("time")
_CUTS = {
    "book": (datetime(2018, 6, 10) <= _TIME) & (datetime(2018, 8, 15) > _TIME),
    "tenth": pc.field("card").isin(range(0, 5_000, 10)),
}
"""The rows of payments.parquet that make the other inputs."""


@dataclass(frozen=True)
class Bench:
    handbook: Path
    script: Path
    work: Path
    ledger: Ledger

    def both(self, case: str, seed: int) -> tuple[Row, Row]:
        return self.ours(case, seed), self.ledger.once(partial(self._script, case, seed), script=case, seed=seed)

    def ours(self, case: str, seed: int) -> Row:
        return self.ledger.once(lambda: self._fit(self._warm, case, seed), ours=case, seed=seed)

    def rows(self, case: str) -> int:
        return int(pq.read_metadata(self._file(case)).num_rows)

    @cached_property
    def _warm(self) -> Checkout:
        """This checkout, with its kernels compiled."""
        checkout = Checkout("now", HERE, self.work)
        self._fit(checkout, "tenth", SEEDS)
        return checkout

    def _fit(self, checkout: Checkout, case: str, seed: int) -> Row:
        split = ["--splits", self.handbook / "book-split.parquet", "--split", "split"] if case == "book" else []
        return checkout.run("fit", self._file(case), *_FLAGS, *split, "--seed", seed, out=f"{case}-{seed}")

    def _script(self, case: str, seed: int) -> Row:
        """Run the script, and judge it on the test rows of our fit."""
        file, out = self._file(case), self.work / "script.parquet"
        scores = Checkout("now", HERE, self.work).folder(f"{case}-{seed}") / "scores.parquet"
        tested = (pc.field("split") == "test") & pc.field("label").is_valid()
        test = pq.read_table(scores, columns=["id", "label"], filters=tested)
        start = pc.min(_of(test["id"], pq.read_table(file, columns=["id", "time"]))["time"]).as_py()
        row = measured([self.script, file, start, out], self.work)
        found = _of(test["id"], pq.read_table(out))["probability"]
        if found.null_count:
            raise SystemExit(f"The script gave no score to {found.null_count:,} of the test rows.")
        return row | {"auroc": auroc(found, test["label"]), "auprc": auprc(found, test["label"])}

    def _file(self, case: str) -> Path:
        if case not in _CUTS:
            return self.handbook / f"{case}.parquet"
        file = self.work / f"{case}.parquet"
        if not file.exists():
            pq.write_table(pq.read_table(self.handbook / "payments.parquet", filters=_CUTS[case]), file)
        return file


def _of(ids: pa.ChunkedArray, rows: pa.Table) -> pa.Table:
    return rows.take(pc.index_in(ids, rows["id"].cast(ids.type).combine_chunks()))


def _mean(rows: list[Row] | tuple[Row, ...]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in ("auroc", "auprc", "cpu", "peak")}


def _line(bench: Bench, case: str) -> list[str]:
    ours, theirs = map(_mean, zip(*(bench.both(case, seed) for seed in range(SEEDS)), strict=True))
    return [
        CASES[case],
        f"{bench.rows(case):,}",
        *(f"{side['auroc']:.3f} / {side['auprc']:.3f}" for side in (ours, theirs)),
        f"{ours['cpu']:.0f} and {theirs['cpu']:.0f}: {ours['cpu'] / theirs['cpu']:.2f}x",
        f"{ours['peak'] / 1e9:.2f} and {theirs['peak'] / 1e9:.2f}: {ours['peak'] / theirs['peak']:.2f}x",
    ]


def _growth(bench: Bench) -> str:
    turns = [[bench.ours(case, seed) for case in ("tenth", "payments")] for seed in range(SEEDS)]
    small, large = (_mean(rows)["cpu"] for rows in zip(*turns, strict=True))
    return (
        f"A tenth of the cards takes {small:.0f} CPU seconds, so {bench.rows('payments') / bench.rows('tenth'):.1f} "
        f"times the rows take {large / small:.1f} times the CPU."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("handbook", metavar="HANDBOOK", type=Path)
    parser.add_argument("--script", required=True, type=Path)
    parser.add_argument("--work", required=True, type=Path)
    parser.add_argument("--out", required=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    asked = parser.parse_args()
    asked.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(asked.handbook.absolute(), asked.script.absolute(), asked.work.absolute(), Ledger(asked.out))
    header = ["Data", "Rows", "dist-cs: test AUROC / AUPRC", "The script", "CPU seconds of each", "Peak GB of each"]
    lines = [_line(bench, case) for case in CASES if case in asked.only]
    texts = [markdown(header, lines)] if lines else []
    if "growth" in asked.only:
        texts.append(_growth(bench))
    bench.ledger.publish("\n\n".join(texts))


if __name__ == "__main__":
    main()
