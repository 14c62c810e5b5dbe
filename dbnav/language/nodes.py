"""Reading one node: its states and its rules."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from dbnav.language.declaration import MAX_MAGNITUDE, STATIONARY, UNSCORED, Declaration, Transitions
from dbnav.language.expressions import Expression, Term, Var
from dbnav.language.graph import Node, Rule
from dbnav.language.parsing import parse_condition, parse_expression, read_integer, read_number, resolve
from dbnav.language.scope import Scope
from dbnav.language.source import Entry, ModelError
from dbnav.language.states import MAX_STATES, States

NODE_KEYS = ("description", "states", "dim", "observed", "given", "static", "initial", "cases", "weight")
RULE_KEYS = ("parents", "equals", "tie", "fixed", "shared", "prior")
GIVEN_KEYS = ("description", "states", "dim", "given", "static")
MAX_DIM = 100_000
MAX_PARENTS = 60
"""A distribution has an axis for each discrete parent and up to three of its own, and NumPy allows 64."""
_NO_BRACKETS = re.compile(r"[^(\[,]*,.*|-?\d+( *\.\.+ *|-|:)-?\d+")
_LENGTH = re.compile(r"len\((\w+)\)")


def read_states(entry: Entry, scope: Scope) -> States:
    """States from a count, `{from: a, to: b}`, a list of names or of integers, or `len(INPUT)`."""
    states = _states(entry, scope)
    scope.all_states.add(len(states), entry.place)
    return states


def _states(entry: Entry, scope: Scope) -> States:
    if isinstance(entry.value, str) and (length := _LENGTH.fullmatch(entry.value)) and length[1] in scope.inputs:
        return States(range(1), length_of=length[1])
    listed = resolve(entry, scope)
    if isinstance(listed.value, dict):
        ends = listed.mapping(("from", "to"))
        if len(ends) < 2:
            raise listed.error("a range of states needs `from` and `to`")
        first = read_integer(ends["from"], scope, -(2**31), 2**31)
        return States(range(first, read_integer(ends["to"], scope, first, first + MAX_STATES - 1) + 1))
    if not isinstance(listed.value, list | np.ndarray):
        if _NO_BRACKETS.fullmatch(entry.text()):
            raise entry.error("cannot read these states", "Write a count, [dry, wet] or {from: 0, to: 3}.")
        return States(range(read_integer(entry, scope, 1, MAX_STATES)))
    items = listed.items()
    names = tuple(item.text() for item in items)
    if not 0 < len(set(names)) == len(names) <= MAX_STATES:
        raise listed.error(f"list each state once: at least one, and at most {MAX_STATES:,}")
    if fractions := [item for item in items if isinstance(item.value, float)]:
        hint = "Put quotes around it to make it a name. For its size in an expression, index a list constant."
        raise fractions[0].error("a state is a name, or a whole number without a decimal point", hint)
    if all(type(item.value) is int and abs(item.value) < 2**53 for item in items):
        return States(tuple(item.value for item in items))
    return States(range(len(names)), names)


class NodeReader:
    """Reads the rules of one node, and adds their distributions to `declarations`."""

    def __init__(
        self,
        name: str,
        scope: Scope,
        kinds: Collection[str],
        dims: Mapping[str, int | None],
        declarations: dict[str, Declaration],
    ) -> None:
        self.name, self.scope, self.kinds, self.dims, self.declarations = name, scope, kinds, dims, declarations
        self.states = scope.nodes[name]
        self.default_prior = None if scope.weak_priors else 0.0

    def read(self, entry: Entry) -> Node:
        parts = entry.mapping()
        observed, given = ("observed" in parts and parts["observed"].flag(), "given" in parts and parts["given"].flag())
        if self.states is None and self.dims[self.name] is None and not (observed or given):
            cause = "it has no `states`, so it is continuous, and a hidden continuous node must state its `dim`"
            raise entry.key_error(cause, "Add `states`, `dim`, or `observed: true`.")
        for key, part in parts.items():
            if given and key not in GIVEN_KEYS and not (key == "parents" and not part.items()):
                raise part.key_error(f"a given node has no distribution, so it cannot have `{key}`")
        rules = () if given else self.rules(entry, self.name, ())
        weight = parse_expression(parts["weight"], self.scope) if "weight" in parts else None
        place = entry.key_place or entry.place
        node = Node(self.name, place, self.states, self.dims[self.name], observed, given, rules, (), weight)
        if "static" in parts and parts["static"].flag():
            return self.static(entry, node)
        return replace(node, initial=self.initial(entry, node))

    def static(self, entry: Entry, node: Node) -> Node:
        """Its rule applies in the first frame, and every later frame repeats the one before."""
        if node.given:
            return replace(node, static=True)
        if "initial" in entry.mapping() or node.order:
            raise entry.key_error("it is static, so it can have neither `initial` nor a parent in an earlier frame")
        before = Var(self.name, 1)
        if self.states is None:
            repeat = self.implied(f"{self.name}/repeat", UNSCORED, entry.mapping()["static"], (), (before,))
        else:
            repeat = Rule(node.place, equals=Expression(str(before), Term("node", data=before), node.place))
        return replace(node, static=True, initial=node.rules, rules=(repeat,))

    def implied(
        self, name: str, kind: str, entry: Entry, parents: tuple[Var, ...], covariates: tuple[Var, ...]
    ) -> Rule:
        """A rule whose distribution has no settings."""
        if self.states is None and self.dims[self.name] is None:
            raise entry.error("the node must state its `dim` for this")
        self.declare(name, kind, {kind: entry.holding(None)}, parents, covariates)
        return Rule(entry.place, None, None, name, parents, covariates)

    def named_initial(self, entry: Entry, node: Node) -> Rule:
        """`initial: stationary` or `initial: given`."""
        word, name, main, before = entry.text().lower(), f"{self.name}/initial", node.rules[0], Var(self.name, 1)
        if word == "given":
            if self.states is not None or not node.observed or not node.order:
                raise entry.error(
                    "`initial: given` is for a continuous observed node with a parent in an earlier frame"
                )
            return self.implied(name, UNSCORED, entry, (), ())
        if word != "stationary":
            hint = "Write `stationary`, `given`, or a rule such as {table: learn}."
            raise entry.error(f"unknown initial rule '{word}'", hint)
        earlier = [var for var in (*main.parents, *main.covariates) if var.lag]
        if self.states is None or len(node.rules) > 1 or main.parameter is None or earlier != [before]:
            cause = (
                f"`initial: stationary` needs a discrete node with one distribution, whose only past parent is {before}"
            )
            raise entry.error(cause)
        rule = self.implied(name, STATIONARY, entry, tuple(var for var in main.parents if not var.lag), main.covariates)
        follows = Transitions(main.parameter, main.parents.index(before))
        self.declarations[name] = replace(self.declarations[name], follows=follows)
        return rule

    def initial(self, entry: Entry, node: Node) -> tuple[Rule, ...]:
        parts = entry.mapping()
        if "prior" in parts and read_prior(parts["prior"], self.scope) == 0:
            self.default_prior = 0.0  # Plain maximum likelihood is meant for the node's first frames too.
        if "initial" in parts and isinstance(parts["initial"].value, str):
            return (self.named_initial(parts["initial"], node),)
        if "initial" in parts:
            initial = parts["initial"]
            if isinstance(initial.value, list | np.ndarray):
                raise initial.error("`initial` takes a rule", "Write probabilities as `initial: {table: [0.5, 0.5]}`.")
            initial.mapping((*RULE_KEYS, "cases", *self.kinds))
        elif node.order == 0:
            return ()
        elif (
            "cases" not in parts and (main := self.declarations.get(node.rules[0].parameter or "")) and main.says_learn
        ):
            initial = Entry({main.kind: main.entry}, entry.place)
        else:
            past = next(var for var in node.parents if var.lag)
            hint = "Add one, such as `initial: {table: learn}` or `initial: {equals: 0}`."
            raise entry.key_error(f"it depends on {past}, so its first frame needs an `initial` rule", hint)
        inherited = () if "cases" in parts else (*node.rules[0].reads, *node.rules[0].covariates)
        rules = self.rules(initial, f"{self.name}/initial", tuple(var for var in inherited if not var.lag))
        for rule in rules:
            for var in (*rule.reads, *rule.covariates):
                if var.lag:
                    raise ModelError(rule.place, f"`initial` cannot depend on {var}: there is no earlier frame")
        return rules

    def rules(self, entry: Entry, label: str, parents: tuple[Var, ...]) -> tuple[Rule, ...]:
        parts = entry.mapping()
        if "cases" not in parts:
            return (self.rule(entry, label, parents),)
        for key, part in parts.items():
            if key != "parents" and (key in RULE_KEYS or key in self.kinds):
                raise part.key_error(f"with `cases`, `{key}` belongs inside a case")
        cases = parts["cases"].items()
        if not cases:
            raise parts["cases"].error("`cases` is empty")
        drawn = sum("equals" not in case.mapping(("when", *RULE_KEYS, *self.kinds)) for case in cases)
        for case in cases:
            if ("when" in case.mapping()) == (case is cases[-1]):
                raise case.error("every case needs a `when` except the last, which takes all that is left")
        rules = tuple(
            self.rule(case, label if drawn == 1 else f"{label}/case{number}", parents)
            for number, case in enumerate(cases, 1)
        )
        read = {var for rule in rules for var in (*rule.reads, *rule.covariates)}
        if "parents" in parts and set(self.parents(parts["parents"])) != read:
            hint = "Beside `cases`, it can only repeat all the nodes that they read."
            raise parts["parents"].key_error("with `cases`, `parents` belongs inside a case", hint)
        return rules

    def parents(self, entry: Entry) -> tuple[Var, ...]:
        parents = tuple(var for item in entry.items() for var in self.scope.parents(item))
        if len(set(parents)) < len(parents):
            raise entry.error("a parent is listed twice")
        return parents

    def rule(self, entry: Entry, label: str, parents: tuple[Var, ...]) -> Rule:
        parts = entry.mapping()
        found = [key for key in parts if key == "equals" or key in self.kinds]
        if len(found) != 1:
            cause = f"it has both `{found[0]}` and `{found[1]}`" if found else "it has no rule for its value"
            raise entry.key_error(cause, f"Give one of: equals, cases, {', '.join(self.kinds)}.")
        if "parents" in parts:
            parents = self.parents(parts["parents"])
        place = parts[found[0]].place
        when = self.discrete(parse_condition(parts["when"], self.scope)) if "when" in parts else None
        if found == ["equals"]:
            if self.states is None:
                raise parts["equals"].key_error("`equals` needs a node with `states`")
            equals = self.discrete(parse_expression(parts["equals"], self.scope, self.states))
            return Rule(place, when, equals, entry=entry)
        discrete = tuple(var for var in parents if self.scope.nodes[var.name] is not None)
        continuous = tuple(var for var in parents if self.scope.nodes[var.name] is None)
        name = parts["tie"].text() if "tie" in parts else label
        self.declare(name, found[0], parts, discrete, continuous)
        return Rule(place, when, None, name, discrete, continuous, entry)

    def discrete(self, expression: Expression) -> Expression:
        for var in expression.reads:
            if self.scope.nodes[var.name] is None:
                cause = f"'{var.name}' is continuous; only a `weight` expression can read such a node"
                raise ModelError(expression.place, cause)
        return expression

    def declare(
        self, name: str, kind: str, parts: dict[str, Entry], parents: tuple[Var, ...], covariates: tuple[Var, ...]
    ) -> None:
        entry = parts[kind]
        if len(parents) > MAX_PARENTS:
            raise entry.error(f"it has {len(parents):,} discrete parents; the limit is {MAX_PARENTS}")
        for var in (*parents, Var(self.name)):
            if (states := self.scope.nodes[var.name]) and states.length_of:
                raise entry.error(f"the states of '{var.name}' differ between recordings, so no {kind} can cover them")
        for var in covariates:
            if self.dims[var.name] is None:
                raise entry.error(f"the continuous parent '{var.name}' must state its `dim`")
        lists_arrays = "fixed" in parts and not parts["fixed"].is_flag()
        declared = Declaration(
            name=name,
            node=self.name,
            kind=kind,
            entry=entry,
            scope=self.scope,
            parents=parents,
            parent_states=tuple(states for var in parents if (states := self.scope.nodes[var.name])),
            states=self.states,
            dim=self.dims[self.name],
            covariate_dim=sum(self.dims[var.name] or 0 for var in covariates),
            fixed="fixed" in parts and not lists_arrays and parts["fixed"].flag(),
            prior=read_prior(parts["prior"], self.scope) if "prior" in parts else self.default_prior,
            held=_names(parts["fixed"]) if lists_arrays else frozenset(),
            shared=_names(parts["shared"]) if "shared" in parts else frozenset(),
        )
        if declared.rows * len(self.states or [0]) >= 2**62:
            raise entry.error("its states and its parents' have over 2**62 combinations")
        self.declarations[name] = _tied(self.declarations[name], declared) if name in self.declarations else declared


def read_prior(entry: Entry, scope: Scope) -> float:
    prior = read_number(entry, scope)
    if not 0 <= prior <= MAX_MAGNITUDE:
        raise entry.error(f"a prior is a number of observations, from 0 to {MAX_MAGNITUDE:g}")
    return prior


def _names(entry: Entry) -> frozenset[str]:
    return frozenset(item.text() for item in entry.items())


def _tied(first: Declaration, second: Declaration) -> Declaration:
    """The one declaration that two rules share. Either may give the numbers while the other says `learn`."""

    def form(declared: Declaration) -> str:
        own = len(declared.states) if declared.states else declared.dim
        return f"a {declared.kind} of shape {(*declared.shape, own)} with {declared.covariate_dim} continuous inputs"

    if form(first) != form(second):
        raise second.error(f"it is {form(second)}, but is tied as '{first.name}' to {form(first)} in '{first.node}'")
    bare = [first.says_learn, second.says_learn]
    if not any(bare) and first.entry is not second.entry and first.entry.plain() != second.entry.plain():
        raise second.error(
            f"it is tied as '{first.name}' to node '{first.node}', whose numbers differ", "Write `learn`."
        )
    chosen = second if bare[0] and not bare[1] else first
    return replace(
        chosen,
        fixed=first.fixed or second.fixed,
        prior=max((each.prior for each in (first, second) if each.prior is not None), default=None),
        held=first.held | second.held,
        shared=first.shared | second.shared,
    )
