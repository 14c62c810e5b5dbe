"""What a model says and what inference on it will do, as text and as facts."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from dbnav.engine.evidence import Frames, Inputs
from dbnav.engine.gaussian.plan import GaussianPlan
from dbnav.engine.options import Settings, read_options
from dbnav.explaining.factorisation import factor_facts
from dbnav.explaining.forward import forward_steps
from dbnav.explaining.frontier import plan_facts
from dbnav.explaining.kalman import kalman_steps, system_facts
from dbnav.explaining.passes import later_passes
from dbnav.explaining.rules import rule_facts
from dbnav.explaining.text import as_markdown, as_text
from dbnav.model import Model
from dbnav.model.loading import check_loaded

__all__ = ["Explanation", "explain"]


@dataclass(frozen=True, repr=False)
class Explanation:
    """`facts` hold plain lists, numbers and strings, ready for JSON. `text` summarises those that are long."""

    text: str
    facts: dict[str, Any]

    def __repr__(self) -> str:
        return self.text

    def _repr_markdown_(self) -> str:
        """Notebooks show the joint distribution typeset."""
        return as_markdown(self.facts)


def explain(
    model: Model, frames: Frames | None = None, inputs: Inputs | None = None, **settings: Unpack[Settings]
) -> Explanation:
    """The model's rules, joint distribution, frontier, stages and cost.

    With `frames` it also works the forward pass, the backward pass, Viterbi and one step of EM. Without
    frames the model need not be trained, and an input that is left out gets an example value.

    >>> import dbnav
    >>> explain(dbnav.load("umbrella")).facts["frontier"]["states"]
    5
    """
    check_loaded(model)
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
        "factorisation": factor_facts(model.graph),
    }
    if isinstance(plan, GaussianPlan):
        facts |= system_facts(plan)
        facts["forward"] = None if frames is None else kalman_steps(model, frames, used, settings)
    else:
        facts |= plan_facts(model, plan, read_options(model.graph, settings))
        facts["forward"] = None if frames is None else forward_steps(model, frames, used, settings)
    facts |= {"backward": None, "viterbi": None, "em": None}
    if frames is not None and model.score(frames, used, **settings) > -np.inf:  # It may be too short to end.
        facts |= later_passes(model, frames, used, settings)
    return Explanation(as_text(facts), facts)


def _words(value: Any) -> str:
    return value if isinstance(value, str) else " ".join(map(str, np.ravel(value)))
