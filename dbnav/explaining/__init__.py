"""What a model says and what inference on it will do, as text and as facts."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from dbnav.engine.evidence import Frames, Inputs
from dbnav.engine.gaussian.plan import GaussianPlan
from dbnav.engine.options import Settings, read_options
from dbnav.explaining.forward import forward_steps
from dbnav.explaining.frontier import plan_facts
from dbnav.explaining.kalman import kalman_steps, system_facts
from dbnav.explaining.rules import rule_facts
from dbnav.explaining.text import as_text
from dbnav.model import Model

__all__ = ["Explanation", "explain"]


@dataclass(frozen=True, repr=False)
class Explanation:
    """`facts` hold plain lists, numbers and strings, ready for JSON. `text` summarises those that are long."""

    text: str
    facts: dict[str, Any]

    def __repr__(self) -> str:
        return self.text


def explain(
    model: Model, frames: Frames | None = None, inputs: Inputs | None = None, **settings: Unpack[Settings]
) -> Explanation:
    """The model's rules, frontier, stages and cost; with `frames`, also the forward pass, frame by frame.

    Without frames the model need not be trained, and an input that is left out gets an example value.

    >>> import dbnav
    >>> explain(dbnav.load("umbrella")).facts["frontier"]["states"]
    5
    """
    given = dict(inputs or {})
    used = given if frames is not None else model.graph.example_inputs() | given
    plan = model.plan(used, **settings)
    facts = {
        "name": model.name,
        "description": model.graph.description,
        "ready": model.ready,
        "inputs": {name: _words(value) for name, value in used.items()},
        "example_inputs": [name for name in used if name not in given],
        **rule_facts(model),
    }
    if isinstance(plan, GaussianPlan):
        facts |= system_facts(plan)
        facts["forward"] = None if frames is None else kalman_steps(model, frames, used, settings)
    else:
        facts |= plan_facts(model, plan, read_options(model.graph, settings))
        facts["forward"] = None if frames is None else forward_steps(model, frames, used, settings)
    return Explanation(as_text(facts), facts)


def _words(value: Any) -> str:
    return value if isinstance(value, str) else " ".join(map(str, np.ravel(value)))
