"""getML's FastProp over the child tables of a question's entity, and then XGBoost. related_tables.py starts this.

    python getml_peer.py JOB.toml SEED

It needs an environment of its own: pip install getml xgboost scikit-learn psutil. Its engine listens on loopback. The
last line that it prints is JSON, with the CPU time of this process and of the engine.
"""

import json
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import getml
import numpy as np
import pandas as pd
import psutil
import xgboost
from sklearn.metrics import average_precision_score, roc_auc_score

FEATURES = 200  # getML's default


def cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))


def frame(table: pd.DataFrame, name: str, key: str, time: str, left_out: list[str], categories: list[str]) -> Any:
    table = table.dropna(subset=[key]).astype({key: "int64"}).astype(dict.fromkeys([key, *categories], str))
    rest = [column for column in table if column not in (key, time, *left_out)]
    numbers = [column for column in rest if pd.api.types.is_numeric_dtype(table[column])]
    roles = {
        "join_key": [key],
        "time_stamp": [time],
        "target": [column for column in numbers if column == "label"],
        "numerical": [column for column in numbers if column != "label"],
        "categorical": [column for column in rest if column not in numbers],
    }
    table = table[[key, time, *rest]].astype(dict.fromkeys(numbers, float) | {time: "datetime64[ns]"})
    return getml.DataFrame.from_pandas(table.reset_index(drop=True), name, roles)


def features(file: Path, job: dict[str, Any], rows: pd.DataFrame) -> np.ndarray:
    (link,) = job["link"]
    key, entity = link.split("=")
    population = frame(rows.drop(columns="split"), "population", key, job["time"], [], [])
    train = frame(rows[rows["split"] == "train"].drop(columns="split"), "train", key, job["time"], [], [])
    model, children = getml.data.DataModel(population.to_placeholder()), {}
    for name, table in job["tables"].items():
        links = dict(one.split("=") for one in table.get("link", []))
        for column in (column for column, kind in links.items() if kind == entity):
            left_out = [table.get("key"), *links, *table.get("drop", [])]
            source = pd.read_parquet(file.parent / table["source"])
            children[name] = frame(source, name, column, table["time"], left_out, table.get("category", []))
            model.add(children[name].to_placeholder())
            # getML takes in rows of the question's own time, which a second's lag keeps out.
            model.population.join(model[name], on=(key, column), time_stamps=(job["time"], table["time"]), horizon=1)
    learner = getml.feature_learning.FastProp(num_features=FEATURES, num_threads=1, loss_function="CrossEntropyLoss")
    pipeline = getml.Pipeline(data_model=model, feature_learners=[learner])
    pipeline.fit(train, children, check=False)
    return np.asarray(pipeline.transform(population, children))


def main() -> None:
    file, seed = Path(sys.argv[1]), int(sys.argv[2])
    job = tomllib.loads(file.read_text())
    with TemporaryDirectory() as home:
        getml.engine.launch(allow_push_notifications=False, launch_browser=False, home_directory=home, quiet=True)
        try:
            getml.engine.set_project("peer")
            began = cpu_seconds()
            rows = pd.read_parquet(file.parent / job["rows"])
            inputs = features(file, job, rows)
            of_features = cpu_seconds() - began
        finally:
            getml.engine.shutdown()
    train, valid, test = (rows["split"].eq(name).to_numpy() for name in ("train", "valid", "test"))
    labels, began = rows["label"].to_numpy(), sum(psutil.Process().cpu_times()[:2])
    trees = xgboost.XGBClassifier(
        n_estimators=1000,
        learning_rate=0.05,
        max_depth=4,
        subsample=0.8,
        colsample_bytree=0.8,
        early_stopping_rounds=30,
        n_jobs=1,
        random_state=seed,
    )
    trees.fit(inputs[train], labels[train], eval_set=[(inputs[valid], labels[valid])], verbose=False)
    scores = trees.predict_proba(inputs)[test, 1]
    figures = {"auroc": roc_auc_score(labels[test], scores), "auprc": average_precision_score(labels[test], scores)}
    of_trees = sum(psutil.Process().cpu_times()[:2]) - began
    print("\n" + json.dumps(figures | {"cpu": of_features + of_trees, "features_cpu": of_features}))


if __name__ == "__main__":
    main()
