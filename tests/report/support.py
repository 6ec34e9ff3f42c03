"""Ways to make a page from given scores, and to read one."""

import json
import re
import shlex
from html import unescape
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pyarrow as pa

from dist_cs import Table
from dist_cs.cases.case import Case
from dist_cs.data.task import StaticTask
from dist_cs.decision.calibration import Calibration
from dist_cs.decision.cutoffs import Cutoff
from dist_cs.decision.decider import Decider
from dist_cs.decision.estimator import Estimator
from dist_cs.decision.scoring import Scoring
from dist_cs.read.review import Review
from dist_cs.read.subsets import NONE, TEST, TRAIN, VALID
from dist_cs.report.marks import label_file
from dist_cs.report.page import render
from dist_cs.run.results import About, run_metrics

FETCHES = r'src=|href="[^#]|url\(|@import|<link'
HOSTILE = '<script>alert("=1+1")</script>'


def words(page):
    """What a page says without its script."""
    return " ".join(unescape(re.sub(r"<(style|script|template)\b.*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)).split())


def queue_data(page):
    """What the page's script is given."""
    return json.loads(re.search(r'<script type="application/json" id="queue-data">(.*?)</script>', page, re.DOTALL)[1])


def tags(page):
    """The names of a page's elements, as a browser would find them."""
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, _: found.append(name)
    parser.feed(page)
    return found


STAGES = [
    {"name": "trees", "kept": True, "valid_auroc": 0.7},
    {"name": "network 1", "kept": True, "valid_auroc": 0.8, "residuals": [[2, 0.1], [4, 1e-3], [6, 0.0]]},
]


class Model(Estimator, SimpleNamespace):
    """A model whose margins are given."""

    task_ = StaticTask(positives_only=False)


def run_of(margins, labels, split, *, text="amount", ids=None, stages=STAGES, by=None, cases=(), **policy):
    """The metrics and the page of a run in which every name that a user could choose holds `text`."""
    count = len(margins)
    ids = pa.array([f"{text}{row}" for row in range(count)] if ids is None else ids)
    features = pa.table({text: np.arange(count) % 30})
    segments = {} if by is None else {text: pa.chunked_array([by], pa.string())}
    review = Review(kept={text: features[text]}, segments=segments)
    table = Table(ids=ids, features=features, labels=np.array(labels, np.int8), classes=("other", text), review=review)
    decider = Decider(Calibration(), Cutoff(0.5, "a rule"), share=0.1, rows=300)
    undecided = dict.fromkeys(["cost", "threshold", "budget", "cost_column", "base_rate", "review_cost"])
    model = Model(**undecided | policy, decider_=decider, classes_=table.classes, costly_class_=text)
    model.method, model.preset, model.seed, model.stages_ = "cascade", "default", 0, stages
    model.schema_ = table.schema
    scoring = Scoring(model, table)
    scores = scoring.decided(np.array(margins, float), np.array(split, np.int8))
    leads, about = scoring.leads_of(scores), About("fit", shlex.join(["dist-cs", "fit", text]), text, text)
    metrics = json.loads(json.dumps(run_metrics(about, model, leads, {"seconds": 1.0}, [text]), allow_nan=False))
    queue = leads.table()
    queue = queue.append_column("reasons", pa.repeat(f"{text} 9 (usual 1) (+1.00); {text} (+0.50)", len(queue)))
    queue = queue.append_column("case", [np.arange(len(queue)) // 3 + 1])
    shown = [Case(number, queue[3 * number - 3 : 3 * number], 1.0, ring) for number, ring in enumerate(cases, 1)]
    return SimpleNamespace(metrics=metrics, queue=queue, page=render(metrics, scores, queue, label_file(table), shown))


def generated(count, *, shuffled=False, seed=0, **options):
    rng = np.random.default_rng(seed)
    margins = rng.normal(-3, 2, count)
    labels = (rng.random(count) < 1 / (1 + np.exp(-margins))).astype(int)
    split = rng.choice([NONE, TRAIN, VALID, TEST], count)
    return run_of(rng.permutation(margins) if shuffled else margins, labels, split, **options)
