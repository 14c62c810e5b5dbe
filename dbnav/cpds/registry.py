"""The keys that name a distribution in a model file, and the way from a declaration to its distribution."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeVar

import numpy as np

from dbnav.cpds import mixture
from dbnav.cpds.distribution import Distribution
from dbnav.cpds.links import linked
from dbnav.cpds.named import NamedParameter
from dbnav.cpds.stationary import Stationary
from dbnav.cpds.unscored import Unscored
from dbnav.errors import DbnavError, suggestion
from dbnav.language import parameters
from dbnav.language.declaration import STATIONARY, UNSCORED, Declaration
from dbnav.language.forms import Setting
from dbnav.language.formulas import Formula, mentions_parameters
from dbnav.language.nodes import NODE_KEYS, RULE_KEYS
from dbnav.language.reading import read_python
from dbnav.language.source import Entry, about_node

GROUP = "dbnav.distributions"
BUILT_IN = {
    "table": "table:Table",
    "gaussian": "gaussian_forms:AnyGaussian",
    "integers": "integers:Integers",
    "additive": "additive:Additive",
    "softmax": "softmax:Softmax",
    "poisson": "poisson:Poisson",
    "gamma": "families:Gamma",
    "von_mises": "families:VonMises",
    "student_t": "families:StudentT",
    "negative_binomial": "families:NegativeBinomial",
    "beta": "families:Beta",
    "bernoulli": "bernoulli:Bernoulli",
    "duration": "duration:Duration",
    "soft_evidence": "soft_evidence:SoftEvidence",
}
IMPLIED: dict[str, type[Distribution]] = {parameters.KIND: NamedParameter, STATIONARY: Stationary, UNSCORED: Unscored}
"""The kinds that the language itself declares. No key of a model file names them."""

Class = TypeVar("Class", bound=type[Distribution])
_registered: dict[str, type[Distribution]] = {}


def register(kind: str) -> Callable[[Class], Class]:
    """A class decorator that makes `kind` a key of model files in this process. Packages use an entry point."""
    if not isinstance(kind, str) or not kind.isidentifier():
        raise DbnavError('`register` needs the key that model files will use, as in @register("laplace")')
    if kind in (*BUILT_IN, *NODE_KEYS, *RULE_KEYS, "when"):
        raise DbnavError(f"'{kind}' is already a key of model files; give the distribution another name")

    def decorate(family: Class) -> Class:
        if not (isinstance(family, type) and issubclass(family, Distribution)):
            raise DbnavError(f"the distribution '{kind}' must be a subclass of dbnav.cpds.Distribution")
        _registered[kind] = family
        kinds.cache_clear()
        return family

    return decorate


@cache
def kinds() -> dict[str, EntryPoint | type[Distribution]]:
    """The keys that name a distribution in a model file. None is imported until a model uses it."""
    built_in = {kind: EntryPoint(kind, f"{__package__}.{where}", GROUP) for kind, where in BUILT_IN.items()}
    installed = {point.name: point for point in entry_points(group=GROUP) if point.name not in built_in}
    return {**built_in, **installed, **_registered}


def family_of(kind: str) -> type[Distribution]:
    found = kinds()[kind]
    return found if isinstance(found, type) else found.load()


def forms() -> dict[str, Setting]:
    """What each key takes, for the schema."""
    families = {kind: family_of(kind) for kind in kinds()}
    return {kind: family.form(_added_settings(family)) for kind, family in families.items()}


def declare_all(declarations: Mapping[str, Declaration]) -> dict[str, Distribution]:
    """All the distributions of a model."""
    found = linked({name: declare(declaration) for name, declaration in declarations.items()})
    read = {name for each in found.values() for name in each.declaration.named_parameters}
    for name, each in found.items():
        if isinstance(each, NamedParameter) and name not in read:
            raise each.declaration.entry.key_error(f"no formula uses the parameter '{name}'")
        if isinstance(each, Stationary):
            each.check()
            moves = found[each.follows.name]
            if not (moves.takes_constraints or moves.declaration.fixed):
                cause = f"this `{moves.declaration.kind}` cannot be trained with `initial: stationary`"
                raise each.declaration.error(cause, "Use a table without `backoff`, or give `initial` a rule.")
    return found


def declare(declaration: Declaration) -> Distribution:
    """The distribution that a model file describes, holding whatever numbers the file gives."""
    if declaration.kind in IMPLIED:
        return IMPLIED[declaration.kind].declare(declaration)
    given = declaration.settings or {declaration.kind: declaration.entry}  # A table's numbers stand under its key.
    if formulas := {key: entry for key, entry in given.items() if mentions_parameters(entry, declaration.scope)}:
        with about_node(declaration.node):
            return _with_formulas(declaration, formulas)
    return _with_plain_numbers(declaration)


def _with_formulas(declaration: Declaration, written: Mapping[str, Entry]) -> Distribution:
    """The formulas are worked out at the parameters' starts, and the family reads the results as any numbers."""
    if declaration.fixed or declaration.held & written.keys():
        raise declaration.error("numbers that are formulas of parameters cannot be `fixed`; use constants")
    unconstrained = replace(declaration, held=frozenset(), shared=frozenset())
    arrays = {*family_of(declaration.kind).axes, "weights", *written}
    blank = _with_plain_numbers(unconstrained.without(arrays))
    starts = {name: parameter.start for name, parameter in declaration.scope.parameters.items()}
    formulas, numbers = {}, {}
    for key, entry in written.items():
        if key not in blank.axes or not blank.takes_constraints:
            raise entry.error(f"`{key}` cannot be a formula of parameters here")
        reader = declaration if blank.by_row(key) else declaration.without_parents()
        formulas[key] = formula = Formula(entry, reader, blank.row_shape(key), blank.by_row(key))
        numbers[key] = entry.holding(formula.evaluate(starts).reshape(*reader.shape, *blank.row_shape(key)))
    entry = declaration.entry.holding(declaration.settings | numbers)
    found = _with_plain_numbers(replace(declaration, entry=entry, formulas=formulas))
    if all(declaration.scope.parameters[name].has_start for name in found.declaration.named_parameters):
        return found
    if isinstance(found, mixture.Mixture):
        raise declaration.error("the parameters in a mixture's formulas need a `start`")
    return found.holding(**{name: array for name, array in found.arrays.items() if name not in formulas})


def _with_plain_numbers(declaration: Declaration) -> Distribution:
    """The family's distribution, or a mixture of it, after the checks that all families share."""
    family = family_of(declaration.kind)
    if family.discrete != (declaration.states is not None):
        needs = "a node with `states`" if family.discrete else "a continuous node: one with `dim`, not `states`"
        raise declaration.error(f"`{declaration.kind}` needs {needs}")
    if declaration.covariate_dim and not family.takes_covariates:
        hint = "`softmax`, `gaussian`, `poisson` and the other families of numbers can."
        raise declaration.error(f"`{declaration.kind}` cannot have a continuous parent", hint)
    added = _added_settings(family)
    with about_node(declaration.node):
        if family.settings is not None and declaration.settings:
            declaration.allow(*added, *family.keys())
        if added.keys() & mixture.SETTINGS.keys() & declaration.settings.keys():
            distribution = mixture.declare(family, declaration)
        else:
            distribution = family.declare(declaration)
    if declaration.fixed and not distribution.ready:
        raise declaration.error("it is `fixed`, so all its numbers must be given")
    if declaration.prior and not distribution.takes_priors:
        raise declaration.error(f"`{declaration.kind}` takes no `prior`")
    _check_constraints(distribution)
    return distribution


def _check_constraints(distribution: Distribution) -> None:
    """Refuse lists under `fixed` and `shared` that it cannot follow, or that its own numbers break."""
    declaration = distribution.declaration
    known = [name for name in distribution.parameter_names() if name in distribution.axes]
    for key, names in (("fixed", declaration.held), ("shared", declaration.shared)):
        if names and not distribution.takes_constraints:
            raise declaration.error(f"this `{declaration.kind}` takes no list under `{key}`")
        for name in sorted(names):
            if name not in known:
                raise declaration.error(f"`{key}` lists '{name}', which it does not have", suggestion(name, known))
            if key == "fixed" and name not in distribution.arrays and name not in declaration.settings:
                raise declaration.error(f"its `{name}` are fixed, so they must be given")
    for name in distribution.arrays.keys() & set(known):
        array = distribution.arrays[name]
        for axis in distribution.equal_axes(name):
            if not np.allclose(array, array.take([0], axis), rtol=1e-9, atol=0):
                where = {"rows": "row", "components": "component", "dim": "dimension"}[distribution.axes[name][axis]]
                raise declaration.error(f"its `{name}` must be the same in every {where}", key=name)


def with_numbers(distribution: Distribution, changes: Mapping[str, Any]) -> Distribution:
    """The distribution with some arrays changed. They are read as if its model file gave them."""
    declaration, known = distribution.declaration, distribution.parameter_names()
    for key in changes:
        if key not in known:
            raise DbnavError(f"'{declaration.name}' has no array '{key}'. {suggestion(str(key), known)}")
    present = distribution.shaped()
    numbers = {key: array for key, array in present.items() if key not in distribution.derived} | dict(changes)
    for key in distribution.derived:
        if key in present and key in changes and np.array_equal(present[key], changes[key]):
            del numbers[key]  # It was copied along, and is out of date if the other arrays have changed.
    given = read_python(numbers, f"the parameters of '{declaration.name}'")
    entry = given.holding(distribution.options() | given.mapping())
    changed = declare(replace(declaration, entry=entry, dim=distribution.dim))
    kept = {name: array for name, array in distribution.arrays.items() if name in distribution.for_training}
    return distribution.holding(**{**changed.arrays, **kept})


def _added_settings(family: type[Distribution]) -> Mapping[str, Setting]:
    """The settings that a family has without stating them, unless it uses their names for something of its own."""
    if family.discrete or not family.mixes or family.keys().keys() & mixture.SETTINGS.keys():
        return {}
    return mixture.SETTINGS
