"""Expression text to terms. Python's `ast` reads the syntax; nothing is ever executed."""

import ast
import keyword
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dbnav.errors import suggestion
from dbnav.language.expressions import OPERATIONS, Environment, Expression, Term, Var
from dbnav.language.reading import scalar
from dbnav.language.scope import MAX_LAG, Scope
from dbnav.language.source import Entry, ModelError, Place
from dbnav.language.states import States
from dbnav.support.files import PARSING

MAX_EXPRESSION_LENGTH = 4000
MAX_EXPRESSION_DEPTH = 100
_REDUCTIONS = ("min", "max", "sum", "all", "any")
_OF_ONE_NUMBER = ("abs", "exp", "log", "sqrt")
_KEYWORDS = ("and", "or", "not", "if", "else", "in", "True", "False")
_RESERVED = sorted({*keyword.kwlist} - {*_KEYWORDS})
_NAME = rf"(?!({'|'.join(_KEYWORDS)})\b)\w+"
_HINTS = {
    r"[\u2018-\u201e]": "Use straight quotes.",
    r"^[-+.\deE]+[ ;]+[-+.\d]|^\d+,\d+$": "Write numbers with a decimal point, and lists with commas: [0.8, 0.2].",
    r"(?<![\w.])0\d": "Write numbers without leading zeros, and without commas between the thousands.",
    r"[^=!<>]=[^=]": "Equality is ==.",
    r"&&|\|\||![^=]": "Write and, or, not.",
    rf"\b({'|'.join(_RESERVED)})\b": "A word that Python reserves, such as class, cannot be a name in an expression.",
    rf"\b{_NAME} {_NAME}": "In an expression, a name has no spaces unless it is a state's, in quotes.",
}


class _Typed(NamedTuple):
    """A term and, if it holds a named state, the states in which its value counts."""

    term: Term
    states: States | None = None


def parse_expression(entry: Entry, scope: Scope, states: States | None = None) -> Expression:
    """Read an expression. `states` are those of the node that it defines, whose names it may use as values."""
    text = " ".join(entry.text().split())
    if states and states.names and states.index_of(text) >= 0 and scope.find_nodes(text) is None:
        return Expression(text, _constant(states.index_of(text)), entry.place)
    return Expression(text, _Parser(entry.place, scope).value(_read(text, entry), 0, states), entry.place)


def parse_condition(entry: Entry, scope: Scope) -> Expression:
    """Read an expression that is true or false."""
    text = " ".join(entry.text().split())
    return Expression(text, _Parser(entry.place, scope).truth(_read(text, entry), 0), entry.place)


def parse_formula(entry: Entry, scope: Scope) -> list[Term]:
    """Read a cell of an array that may use named parameters. One that names a list stands for all its numbers."""
    if isinstance(entry.value, int | float | np.ndarray):
        return [_constant(number) for number in np.ravel(entry.value)]
    parser = _Parser(entry.place, scope, reads_parameters=True)
    return [item.term for item in parser.values(_read(" ".join(entry.text().split()), entry), 0)]


def read_number(entry: Entry, scope: Scope) -> float:
    """A number, or an expression over constants."""
    term = _constant(entry.value) if isinstance(entry.value, int | float) else parse_expression(entry, scope).term
    if term.operation != "constant" or not np.isfinite(term.data):
        raise entry.error(f"expected a number or an expression over constants, not `{entry.text()}`")
    return float(term.data)


def read_integer(entry: Entry, scope: Scope, lowest: int, highest: int) -> int:
    number = read_number(entry, scope)
    if number != int(number) or not lowest <= number <= highest:
        raise entry.error(f"expected a whole number from {lowest:,} to {highest:,}, not {number:g}")
    return int(number)


def resolve(entry: Entry, scope: Scope) -> Entry:
    """The constant that `entry` names, or else `entry` itself."""
    return scope.constants.get(entry.value, entry) if isinstance(entry.value, str) else entry


def _read(text: str, entry: Entry) -> ast.expr:
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise entry.error(f"an expression may have at most {MAX_EXPRESSION_LENGTH:,} characters")
    try:
        return _syntax_tree(text)
    except SyntaxError as error:
        hint = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, text)), "")
        raise entry.error(f"cannot read the expression `{text:.200}`: {error.msg.partition(';')[0]}", hint) from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise entry.error(f"cannot read the expression `{text:.200}`: {error}") from None


@lru_cache(maxsize=1024)
def _syntax_tree(text: str) -> ast.expr:
    def depth(node: ast.AST) -> int:
        return 1 + max(map(depth, ast.iter_child_nodes(node)), default=0)

    with PARSING:
        tree = ast.parse(text, mode="eval").body
    if depth(tree) > MAX_EXPRESSION_DEPTH:
        raise ValueError(f"it is nested more than {MAX_EXPRESSION_DEPTH} deep")
    for node in ast.walk(tree):  # Python normalises names, so that the micro sign would become another letter.
        if isinstance(node, ast.Name | ast.Attribute):
            typed = text.encode()[node.col_offset : node.end_col_offset].decode().rpartition(".")[2].strip()
            setattr(node, "id" if isinstance(node, ast.Name) else "attr", typed)
    return tree


@lru_cache(maxsize=16)
def _table(constant: Entry) -> np.ndarray:
    """Kept, because every instance of a plate asks for it."""
    return np.array(constant.plain(), dtype=float)


def _constant(value: Any) -> Term:
    return Term("constant", data=np.asarray(value, dtype=float))


def _apply(operation: str, *arguments: Term) -> Term:
    term = Term(operation, arguments)
    if any(argument.operation != "constant" for argument in arguments):
        return term
    return _constant(Expression("", term, Place("")).evaluate(Environment(lambda _: np.empty(0))))


def _joined(connective: str, terms: list[Term]) -> Term:
    """`a or b or c or d` as `(a or b) or (c or d)`, which means the same and stays shallow however long it is."""
    if not (half := len(terms) // 2):
        return terms[0]
    return _apply(connective, _joined(connective, terms[:half]), _joined(connective, terms[half:]))


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


class _Parser:
    def __init__(self, place: Place, scope: Scope, reads_parameters: bool = False) -> None:
        self.place, self.scope, self.reads_parameters, self.steps = place, scope, reads_parameters, 0

    def error(self, cause: str, hint: str = "") -> ModelError:
        return ModelError(self.place, cause, hint)

    def value(self, node: ast.expr, lag: int, states: States | None = None) -> Term:
        """One value; a named state is translated to the same name in `states`."""
        found = self.values(node, lag, states)
        if len(found) != 1:
            hint = "Reduce them with min, max, sum, all or any; sum gives 0 where there is no neighbour."
            raise self.error(f"`{ast.unparse(node)}` stands for {len(found)} values where one is needed", hint)
        term, own = found[0]
        if own and own.names and states and states.names and own.names != states.names:
            return _apply("index", _constant([states.index_of(name) for name in own.names]), term)
        return term

    def truth(self, node: ast.expr, lag: int) -> Term:
        if (states := self.named_states(node)) and states.true_comes_first:
            raise self.reversed_truth(states)
        return self.value(node, lag)

    def reversed_truth(self, states: States) -> ModelError:
        yes, no = states.names or ()
        cause = f"true counts as the second state and false as the first, but the states are [{yes}, {no}]"
        return self.error(
            cause, f"List them as [{no}, {yes}], or use their names: x == '{yes}'; '{yes}' if c else '{no}'."
        )

    def values(self, node: ast.expr, lag: int, states: States | None = None) -> list[_Typed]:
        self.steps += 1
        if self.steps > 2 * MAX_EXPRESSION_LENGTH:  # `a < b < c` reads b twice, and b may be such a chain itself
            raise self.error("the expression is too long once its chains of comparisons are written out")
        self.scope.all_terms.add(1, self.place)
        match node:
            case ast.Constant(value=str(name)):
                return [self.state(name, states)]
            case ast.Constant(value=int(number) | float(number)):
                if number > 1e308:
                    raise self.error("a number is above 1e308")
                if self.scope.find_nodes(str(number)) and type(number) is int:
                    raise self.error(f"{number} is both a number and a node", "Start the node's name with a letter.")
                return [self.literal(number, states)]
            case ast.Name() | ast.Attribute():
                return self.named(_dotted(node) or "", lag, states)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [_Typed(self.value(item, lag, states), states) for item in items]
            case ast.Call(func=ast.Name(id="prev"), args=[inner], keywords=[]) if lag < MAX_LAG:
                return self.values(inner, lag + 1, states)
            case ast.Subscript():
                return [self.indexed(node, lag)]
            case ast.IfExp():
                return [self.choice(node, lag, states)]
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Call(ast.Name("all" | "any")):
                if states and states.true_comes_first:
                    raise self.reversed_truth(states)
        return [_Typed(self.number(node, lag))]

    def number(self, node: ast.expr, lag: int) -> Term:
        match node:
            case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
                return self.call(function, arguments, lag)
            case ast.BinOp(left, operator, right) if type(operator).__name__ in OPERATIONS:
                return _apply(type(operator).__name__, self.value(left, lag), self.value(right, lag))
            case ast.UnaryOp(ast.Not(), operand):
                return _apply("Not", self.truth(operand, lag))
            case ast.UnaryOp(sign, operand) if type(sign).__name__ in OPERATIONS:
                return _apply(type(sign).__name__, self.value(operand, lag))
            case ast.BoolOp(connective, operands):
                return _joined(type(connective).__name__.lower(), [self.truth(each, lag) for each in operands])
            case ast.Compare(left, operators, rights):
                pairs = zip([left, *rights], operators, rights, strict=False)
                return _joined("and", [self.comparison(*pair, lag) for pair in pairs])
        raise self.error(f"`{ast.unparse(node)}` is not part of the expression language")

    def literal(self, number: float, states: States | None) -> _Typed:
        """A number, or true or false. Beside named states it is a position, unless it could be taken for a name."""
        if not (states and states.names):
            return _Typed(_constant(number))
        if (index := states.index_of(number)) >= 0:
            return _Typed(_constant(index))
        if states.true_comes_first:
            raise self.reversed_truth(states)
        return self.state(str(number), states) if states.has_numerals else _Typed(_constant(number))

    def state(self, name: str, states: States | None) -> _Typed:
        if not states or not states.names:
            raise self.error(f"the name '{name}' must be compared with, or given to, a node that has named states")
        if states.index_of(name) < 0:
            raise self.error(f"unknown state '{name}'", suggestion(name, states.names))
        return _Typed(_constant(states.index_of(name)), states)

    def named(self, name: str, lag: int, states: States | None) -> list[_Typed]:
        if (nodes := self.scope.find_nodes(name)) is not None:
            self.scope.all_terms.add(len(nodes), self.place)
            return [_Typed(Term("node", data=Var(node, lag)), self.scope.nodes[node]) for node in nodes]
        if name in self.scope.inputs:
            if self.scope.inputs[name].is_list:
                raise self.error(f"input '{name}' is a list: index it, as in {name}[0], or take its len()")
            return [_Typed(Term("input", (_constant(0),), name), self.scope.inputs[name].states)]
        if name in self.scope.constants:
            word = self.scope.constants[name].value
            if isinstance(word, str) and (word in ((states and states.names) or ()) or isinstance(scalar(word), str)):
                return [self.state(word, states)]
            self.scope.all_terms.add(self.table(name).size, self.place)
            return [self.literal(number, states) for number in self.table(name).ravel().tolist()]
        if name in self.scope.parameters:
            whole, shape = self.parameter(name), self.scope.parameters[name].start.shape
            self.scope.all_terms.add(int(np.prod(shape)), self.place)
            return [_Typed(Term("index", (whole, *map(_constant, at))) if at else whole) for at in np.ndindex(shape)]
        if name in ("true", "false"):
            return [self.literal(name == "true", states)]
        if states and name in (states.names or ()):
            return [self.state(name, states)]
        raise self.scope.unknown(
            self.place, "name", name, [*self.scope.constants, *self.scope.inputs, *self.scope.parameters]
        )

    def parameter(self, name: str) -> Term:
        if not self.reads_parameters:
            raise self.error(f"'{name}' is learnt, so only the numbers of a distribution can use it")
        return Term("parameter", data=name)

    def table(self, name: str) -> np.ndarray:
        try:
            return _table(self.scope.constants[name])
        except (TypeError, ValueError):
            raise self.error(f"constant '{name}' is not a number or a rectangular list of numbers") from None

    def indexed(self, node: ast.expr, lag: int) -> _Typed:
        indices: list[Term] = []
        while isinstance(node, ast.Subscript):
            items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            indices, node = [*(self.value(item, lag) for item in items), *indices], node.value
        name = _dotted(node) or ""
        if name in self.scope.inputs and self.scope.inputs[name].is_list and len(indices) == 1:
            return _Typed(Term("input", tuple(indices), name), self.scope.inputs[name].states)
        if name in self.scope.constants:
            table = self.table(name)
        elif name in self.scope.parameters:
            table = self.scope.parameters[name].start
        elif (listed := self.values(node, lag)) and all(item.term.operation == "constant" for item in listed):
            table = np.array([item.term.data for item in listed])
        else:
            raise self.error(f"`{ast.unparse(node)}` cannot be indexed; only list constants and list inputs can")
        if table.ndim != len(indices) or not table.size:
            raise self.error(f"`{ast.unparse(node)}` has shape {table.shape}, but {len(indices)} indices are given")
        is_learnt = name in self.scope.parameters and name not in self.scope.constants
        return _Typed(_apply("index", self.parameter(name) if is_learnt else _constant(table), *indices))

    def choice(self, node: ast.IfExp, lag: int, states: States | None) -> _Typed:
        test = self.truth(node.test, lag)
        if test.operation == "constant" and not test.may_be_undefined:
            # The other branch may name a neighbour that this instance lacks.
            return _Typed(self.value(node.body if test.data else node.orelse, lag, states), states)
        states = states or self.named_states(node.body, node.orelse)
        branches = (self.value(branch, lag, states) for branch in (node.body, node.orelse))
        return _Typed(_apply("if", test, *branches), states)

    def named_states(self, *nodes: ast.expr) -> States | None:
        """The states of the first of `nodes` that has named ones, from which a bare name gets its meaning."""
        for node in nodes:
            match node:
                case ast.Call(ast.Name("prev"), [inner]):
                    states = self.named_states(inner)
                case ast.IfExp(_, body, orelse):
                    states = self.named_states(body, orelse)
                case _:
                    name = _dotted(node.value if isinstance(node, ast.Subscript) else node) or ""
                    found, given = self.scope.find_nodes(name), self.scope.inputs.get(name)
                    states = self.scope.nodes[found[0]] if found else given.states if given else None
            if states and states.names:
                return states
        return None

    def comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr, lag: int) -> Term:
        states = self.named_states(left, right)
        first, kind = self.value(left, lag, states), type(operator).__name__
        if kind in ("In", "NotIn"):
            found = _apply("In", first, *(item.term for item in self.values(right, lag, states)))
            return found if kind == "In" else _apply("Not", found)
        if kind not in OPERATIONS:
            raise self.error("`is` is not part of the expression language; use ==")
        return _apply(kind, first, self.value(right, lag, states))

    def call(self, function: str, arguments: list[ast.expr], lag: int) -> Term:
        if function not in (known := (*_OF_ONE_NUMBER, "len", "prev", *_REDUCTIONS)):
            raise self.error(f"unknown function '{function}'", suggestion(function, known))
        if function in ("all", "any") and (states := self.named_states(*arguments)) and states.true_comes_first:
            raise self.reversed_truth(states)
        if function in _REDUCTIONS:
            terms = [item.term for argument in arguments for item in self.values(argument, lag)]
            if not terms and function in ("min", "max"):
                raise self.error(f"{function}() has no values")
            return _apply(function, *terms)
        if function == "prev":
            raise self.error(f"prev() takes one value, at most {MAX_LAG} frames back")
        if len(arguments) != 1:
            raise self.error(f"{function}() takes one value")
        if function in _OF_ONE_NUMBER:
            return _apply(function, self.value(arguments[0], lag))
        name = _dotted(arguments[0]) or ""
        if name in self.scope.inputs:
            return Term("len", data=name)
        if name in self.scope.constants:
            return _constant(len(self.scope.constants[name].items()))
        return _constant(len(self.values(arguments[0], lag)))
