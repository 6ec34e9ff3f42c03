"""Load the earlier run that `fit --against` names, and read the new fit's files as its model does."""

from dataclasses import replace

from dist_cs.decision.baseline import Baseline
from dist_cs.errors import InputError, silenced
from dist_cs.read.options import OPTIONS
from dist_cs.run.inputs import Inputs
from dist_cs.run.models import load_with_kind
from dist_cs.store.location import Place

# These say what the new fit makes of the files, and not what the files are like.
_OF_THE_FIT = (
    *("drop", "category", "undirected", "weight", "edge_type", "edge_features", "link"),
    *("time", "label_delay", "unlabelled", "horizon", "positives_only", "exclude", "since"),
)


def read_baseline(run: Place, inputs: Inputs) -> Baseline:
    kind, model = load_with_kind(run)
    listed = inputs.options.get("positives_only")
    options = {name: value for name, value in inputs.options.items() if name not in _OF_THE_FIT}
    options |= {"only": "", "keep": "", "by": ""}
    if kind == "cascade" and not inputs.has_edges and not model.schema_.connects_rows:
        raise InputError(f"--against {run} is a graph model ({model.method}), so it needs --edges.")
    if kind == "table":
        inputs = replace(
            inputs, edges=None, options={name: one for name, one in options.items() if not OPTIONS[name].graph}
        )
    else:
        inputs = replace(inputs, options=options)
    try:
        with silenced():  # the new fit has warned of the same files
            rows = inputs.read(model)
    except InputError as error:
        if listed and not model.task_.positives_only:
            raise InputError(
                f"The model of --against {run} was fitted without --positives-only, and cannot read these files as it "
                f"did its own. Leave out --against. It said: {error}"
            ) from None
        raise InputError(f"The model of --against {run} cannot read these files. {error}") from None
    return Baseline.of(model, rows)
