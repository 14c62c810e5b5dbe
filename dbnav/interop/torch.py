"""The log-likelihood as a function that PyTorch can differentiate. dbnav's engines do the work, on the CPU."""

from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from dbnav import cpds
from dbnav.cpds import Distribution
from dbnav.cpds.links import linked
from dbnav.cpds.soft_evidence import SoftEvidence
from dbnav.cpds.stationary import Stationary
from dbnav.engine.choosing import engine_for
from dbnav.engine.evidence import Frames
from dbnav.engine.options import Settings, read_options
from dbnav.engine.reading import Reader
from dbnav.errors import DbnavError, suggestion
from dbnav.language.assignment import Assignment
from dbnav.language.graph import Rule
from dbnav.learning.gradients import gradients
from dbnav.model import Model
from dbnav.model.calls import AnyInputs, as_list, is_list
from dbnav.model.loading import GIVEN_WEIGHT, with_given_weights

try:
    import torch
except ImportError:
    raise DbnavError("dbnav.interop.torch needs PyTorch: install dbnav with its extra `torch`") from None


def log_likelihood(
    model: Model,
    frames: Frames | Sequence[Frames],
    inputs: AnyInputs = None,
    *,
    weights: Mapping[str, torch.Tensor] | None = None,
    parameters: Mapping[str, Mapping[str, torch.Tensor]] | None = None,
    **settings: Unpack[Settings],
) -> torch.Tensor:
    """What `model.score` gives, as a float64 tensor that is differentiable in three kinds of tensor.

    - In `frames`: the (frames, rows) scores of a `soft_evidence` node.
    - `weights`: for an observed node, a number or one for each sequence, by which its stream weight is multiplied.
    - `parameters`: arrays in the form of `model.parameters`, which take the place of the model's. A row of
      probabilities is divided by its sum, and a covariance matrix is averaged with its transpose.
    """
    sequences = as_list(frames)
    if not all(hasattr(each, "items") for each in sequences):
        raise DbnavError("a sequence must be a dictionary from node names to their frames, as in {'scores': tensor}")
    call = _Call(model, sequences, inputs, weights or {}, parameters or {}, settings)
    scores = _LogLikelihood.apply(call, *call.tensors())
    return scores if is_list(frames) else scores[0]


class _LogLikelihood(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, call: "_Call", *tensors: torch.Tensor) -> torch.Tensor:
        context.call = call
        return torch.from_numpy(call.log_likelihoods(any(context.needs_input_grad)))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        pairs = zip(context.call.gradients(_array(upstream)), context.call.tensors(), strict=True)
        return None, *(torch.from_numpy(gradient).reshape(tensor.shape).to(tensor) for gradient, tensor in pairs)


class _Call:
    """One call's engine and tensors. `tensors` and `gradients` list the scores, the weights and then the parameters."""

    def __init__(
        self,
        model: Model,
        sequences: Sequence[Frames],
        inputs: AnyInputs,
        weights: Mapping[str, torch.Tensor],
        parameters: Mapping[str, Mapping[str, torch.Tensor]],
        settings: Mapping[str, Any],
    ) -> None:
        self.graph = model.graph
        self.scores = {
            (number, name): values
            for number, sequence in enumerate(sequences)
            for name, values in sequence.items()
            if isinstance(values, torch.Tensor) and values.requires_grad
        }
        self.weights = {name: _for_each_sequence(name, each, len(sequences)) for name, each in weights.items()}
        self.arrays = {
            (name, key): _valid_form(_differentiable(model, name, key), key, tensor)
            for name, own in parameters.items()
            for key, tensor in own.items()
        }
        self.rules = {name: self._rule(name) for name in {*self.weights, *(name for _, name in self.scores)}}
        for name in {name for _, name in self.scores}:
            if not isinstance(model.distributions[self.rules[name].parameter or ""], SoftEvidence):
                raise DbnavError(f"the values of '{name}' need a gradient, which only a `soft_evidence` node has")
        model = self._with_numbers(with_given_weights([model], list(weights))[0] if weights else model)
        self.distributions = model.distributions
        read = Reader(model.graph, model.distributions).read(
            [self._plain(n, each) for n, each in enumerate(sequences)], inputs
        )
        self.engine = engine_for(model.planner, read, read_options(model.graph, settings))

    def tensors(self) -> list[torch.Tensor]:
        return [*self.scores.values(), *self.weights.values(), *self.arrays.values()]

    def log_likelihoods(self, for_gradients: bool) -> np.ndarray:
        """If posteriors will be needed, the pass that gives them gives these too."""
        if for_gradients and self.rules:
            return np.array([marginals.log_likelihood for marginals in self._smoothed])
        return self.engine.log_likelihoods([self.distributions])[:, 0]

    def gradients(self, upstream: np.ndarray) -> list[np.ndarray]:
        """The gradient of upstream @ log-likelihoods in each of the `tensors`."""
        posteriors = {name: self._row_posteriors(rule) for name, rule in self.rules.items()}
        found = [upstream[n] * self._of_scores(n, name, posteriors[name][n]) for n, name in self.scores]
        found += [upstream * self._of_weights(name, posteriors[name]) for name in self.weights]
        wanted: dict[str, list[str]] = {}
        for name, key in self.arrays:
            wanted.setdefault(name, []).append(key)
        of_arrays = gradients(self.engine, self.distributions, wanted, upstream) if wanted else {}
        return found + [of_arrays[name][key] for name, key in self.arrays]

    def _of_scores(self, number: int, name: str, posteriors: np.ndarray) -> np.ndarray:
        """The gradient in a log score is the posterior of its row, times the stream's weight."""
        values, distribution = self.engine.sequences[number].values[name], self._distribution_of(name)
        assert isinstance(distribution, SoftEvidence)
        weight = self._written_weight(name) * (
            float(self.weights[name][number].detach()) if name in self.weights else 1
        )
        if not distribution.in_logs:
            posteriors = np.divide(posteriors, values, out=np.zeros_like(values), where=values > 0)
        return posteriors * np.where(np.isnan(values[:, :1]), 0, weight)

    def _of_weights(self, name: str, posteriors: Sequence[np.ndarray]) -> np.ndarray:
        """The gradient in a stream's weight is that stream's expected log-likelihood."""
        distribution, found = self._distribution_of(name), []
        for sequence, own in zip(self.engine.sequences, posteriors, strict=True):
            data = sequence.data(name, self.rules[name], distribution.dim or 1)
            logs = distribution.log_prob(data, np.arange(own.shape[1]))
            found.append((own * np.where(own > 0, logs, 0)).sum())
        return self._written_weight(name) * np.array(found)

    @cached_property
    def _smoothed(self) -> Sequence[Any]:
        lone_parents = {rule.parents[0].name for rule in self.rules.values() if len(rule.parents) == 1}
        return self.engine.smooth(self.distributions, sorted(lone_parents))

    def _row_posteriors(self, rule: Rule) -> list[np.ndarray]:
        """For each sequence, the (frames, rows) posteriors of a rule's discrete parents."""
        if len(rule.parents) == 1:
            return [marginals[rule.parents[0].name] for marginals in self._smoothed]
        return [each.reshape(len(each), -1) for each in self.engine.joint(self.distributions, rule.parents)]

    def _rule(self, name: str) -> Rule:
        """The one rule of a node whose scores or weight are differentiated."""
        if name not in self.graph.nodes:
            raise DbnavError(f"the model has no node '{name}'. {suggestion(str(name), self.graph.nodes)}")
        node = self.graph.nodes[name]
        is_plain = len(node.all_rules) == 1 and node.rules[0].parameter and not (node.weight and node.weight.reads)
        if not (is_plain and self.graph.is_leaf_observation(name)):
            raise DbnavError(
                f"node '{name}' has no gradient here. That needs an observation without children, with one "
                "distribution in all frames and a constant `weight`"
            )
        return node.rules[0]

    def _distribution_of(self, name: str) -> Distribution:
        return self.distributions[self.rules[name].parameter or ""]

    def _written_weight(self, name: str) -> float:
        weight = self.graph.nodes[name].weight
        return 1.0 if weight is None else float(Assignment(self.graph, {}).evaluate(weight))

    def _with_numbers(self, model: Model) -> Model:
        """The model with the tensors' numbers. It keeps its plans, unless they lack an arc that is now needed."""
        changes: dict[str, dict[str, np.ndarray]] = {}
        for (name, key), tensor in self.arrays.items():
            changes.setdefault(name, {})[key] = _array(tensor)
        if changes:
            changed = {name: cpds.with_numbers(model.distributions[name], own) for name, own in changes.items()}
            model = replace(model, distributions=linked({**model.distributions, **changed}))
        if not model.ready:
            raise DbnavError(f"model '{model.name}' lacks some numbers: train it, or give them in `parameters`")
        for (name, key), tensor in self.arrays.items():
            if tensor.numel() != model.distributions[name].arrays[key].size:
                shape = model.parameters[name][key].shape
                raise DbnavError(f"the `{key}` of '{name}' need the shape {shape}: `expand` a tensor that rows share")
        return model

    def _plain(self, number: int, frames: Frames) -> dict[str, Any]:
        """A sequence with arrays in place of tensors, and with its stream weights as given nodes."""
        plain = {name: _array(each) if isinstance(each, torch.Tensor) else each for name, each in frames.items()}
        for name, weights in self.weights.items():
            changing = (values for node, values in plain.items() if node not in self.graph.static)
            length = max((len(values) for values in changing if isinstance(values, Sized)), default=0)
            plain[GIVEN_WEIGHT.format(name)] = np.full(length, float(weights[number].detach()))
        return plain


def _for_each_sequence(name: str, weight: torch.Tensor, count: int) -> torch.Tensor:
    weight = torch.as_tensor(weight)
    if weight.shape not in ((), (1,), (count,)):
        raise DbnavError(
            f"the weight of '{name}' must be one number, or one for each of the {count} sequences, "
            f"but has the shape {tuple(weight.shape)}"
        )
    return weight.expand(count)


def _differentiable(model: Model, name: str, key: str) -> Distribution:
    """The distribution of this name, after checking that its array `key` has a gradient."""
    if name not in model.distributions:
        raise DbnavError(f"the model has no distribution '{name}'. {suggestion(str(name), model.distributions)}")
    each = model.distributions[name]
    followed = [other.follows.name for other in model.distributions.values() if isinstance(other, Stationary)]
    if each.declaration.formulas or not model.graph.users[name]:
        cause = "named parameters and their formulas have none"
    elif name in followed:
        cause = "a stationary start follows from its numbers"
    elif key in each.derived:
        cause = f"its `{key}` follows from other numbers"
    elif not each.takes_constraints:
        cause = f"this kind of `{each.declaration.kind}` has none"
    else:
        return each
    raise DbnavError(f"'{name}' has no gradient: {cause}")


def _valid_form(distribution: Distribution, key: str, tensor: torch.Tensor) -> torch.Tensor:
    """The nearest array that the distribution can have. PyTorch then carries the gradient back through this step."""
    tensor = torch.as_tensor(tensor).double()
    if key in distribution.probabilities:
        return tensor / tensor.sum(dim=-1, keepdim=True)
    return (tensor + tensor.mT) / 2 if key == "covariances" else tensor


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().cpu().numpy(), dtype=float)
