"""The expression graph: immutable nodes, shared wherever they are equal."""

from __future__ import annotations

import inspect
import numbers
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np

MAX_NODES = 1_000_000
MAX_DEPTH = 20_000

Operand: TypeAlias = "Expression | float"


@dataclass(frozen=True)
class Operation:
    """What a node computes. `operations.py` and `special.py` define them all."""

    #: The NumPy function. Leaves and loops are no operations: the evaluators know them by name.
    evaluate: Any = None
    #: (result, *arguments) -> the derivative in each argument; None for a step function.
    partials: Callable[..., Sequence[Operand]] | None = None
    #: (*arguments) -> a simpler equal expression, or None.
    simplify: Callable[..., Expression | None] | None = None
    #: (*arguments) -> the same function in plain arithmetic, for SIMD code.
    expand: Callable[..., Expression] | None = None
    #: The function's name in `scipy.special.cython_special`, for machine code to call.
    native: str | None = None


OPERATIONS: dict[str, Operation] = {}
#: NumPy and SciPy functions, by name, and what builds each from expressions.
FUNCTIONS: dict[str, Callable[..., Expression]] = {}
#: Nodes whose first argument is a variable that they bind in their second.
BINDERS = frozenset({"sum", "mesh", "interpolate", "table"})

_NOTHING: frozenset[Expression] = frozenset()
_interned: weakref.WeakValueDictionary[Any, Expression] = weakref.WeakValueDictionary()


def _binary(name: str, reflected: bool = False) -> Callable[[Any, Any], Expression]:
    def method(self: Expression, other: Any) -> Expression:
        if not isinstance(other, _OPERANDS):
            if not hasattr(other, "__array__"):
                return NotImplemented
            other = np.asarray(other)
        if isinstance(other, np.ndarray) and other.dtype == object:
            return np.frompyfunc(lambda item: method(self, item), 1, 1)(other)
        return FUNCTIONS[name](other, self) if reflected else FUNCTIONS[name](self, other)

    return method


class Expression:
    """A formula in parameters and observables, usable wherever a number is.

    Arithmetic, comparisons, `&`, `|`, `~`, NumPy ufuncs, `numpy.where` and the common
    `scipy.special` functions all build expressions. `==` is identity; between something that
    depends on an observable and a number, it is also the comparison in each event.

    >>> import numpy as np, pystatmodel as psm
    >>> np.sqrt(2 * psm.Parameter("a", 1.0))
    sqrt(2 * a)
    """

    __slots__ = ("__weakref__", "args", "depth", "level", "op", "payload", "varying")

    op: str
    args: tuple[Expression, ...]
    payload: Any
    #: The columns and loop variables that the value changes with.
    varying: frozenset[Expression]
    #: The highest number of any loop variable inside, so that a new loop can take the next.
    level: int
    depth: int

    # Otherwise a pandas column would put the whole result into each of its rows.
    __pandas_priority__ = 5000
    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _binary("floor_divide", True)
    __mod__, __rmod__ = _binary("remainder"), _binary("remainder", True)
    __pow__, __rpow__ = _binary("power"), _binary("power", True)
    __and__, __rand__ = _binary("logical_and"), _binary("logical_and", True)
    __or__, __ror__ = _binary("logical_or"), _binary("logical_or", True)
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)

    def __eq__(self, other: object) -> Any:
        return self._compared("equal", other) if self.varying else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self._compared("not_equal", other) if self.varying else NotImplemented

    __hash__ = object.__hash__

    def _compared(self, function: str, other: object) -> Any:
        if not isinstance(other, _NUMBERS):
            return NotImplemented
        return _Comparison(FUNCTIONS[function](self, other), truth=function == "not_equal")

    def __matmul__(self, other: Any) -> Expression:
        return FUNCTIONS["matmul"](self, other)

    def __rmatmul__(self, other: Any) -> Expression:
        return FUNCTIONS["matmul"](other, self)

    @property
    def T(self) -> Expression:
        return FUNCTIONS["transpose"](self)

    def __neg__(self) -> Expression:
        return apply("negative", self)

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return apply("absolute", self)

    def __invert__(self) -> Expression:
        return apply("logical_not", self)

    def __bool__(self) -> bool:
        raise TypeError(
            f"{self!r} is an expression and has no truth value. Use numpy.where(condition, a, b) "
            "for `if`, & and | for `and` and `or`, and numpy.maximum for `max`."
        )

    def __float__(self) -> float:
        if self.op != "constant":
            raise TypeError(
                f"{self!r} is an expression, not a number. Use NumPy's functions (numpy.exp), "
                "not those of `math`; a parameter's own value is its `.value`."
            )
        return float(self.payload)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if any(isinstance(x, np.ndarray) and x.dtype == object for x in inputs):
            whole = (isinstance(x, Expression) and FUNCTIONS["shape"](x) for x in inputs)
            if ufunc.signature or any(whole):
                return _function(ufunc.__name__)(*map(FUNCTIONS["asarray"], inputs))
            boxed = (np.array(x, dtype=object) for x in inputs)
            return np.frompyfunc(_function(ufunc.__name__), len(inputs), 1)(*boxed)
        return _function(ufunc.__name__)(*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        builder = _function(function.__name__)
        try:
            inspect.signature(builder).bind(*args, **options)
        except TypeError as error:
            raise TypeError(
                f"On expressions, numpy.{function.__name__} takes {inspect.signature(builder)}: "
                f"{error}."
            ) from None
        return builder(*args, **options)

    def __reduce__(self) -> Any:
        # A flat list, so that deep graphs do not exhaust pickle's recursion.
        nodes = ordered([self])
        position = {node: k for k, node in enumerate(nodes)}
        return _rebuild, (
            [
                n if n.op == "symbol" else (n.op, [position[a] for a in n.args], n.payload)
                for n in nodes
            ],
        )

    def __repr__(self) -> str:
        return _text(self, 8, 0)


_NUMBERS = (float, int, numbers.Real, np.bool_)  # the usual ones first, as the third is slow
_OPERANDS = (Expression, np.ndarray, *_NUMBERS)


class _Comparison(Expression):
    """`column == number`: identity to Python's `if` and `in`, and event by event in a formula."""

    __slots__ = ("truth",)

    def __init__(self, comparison: Expression, *, truth: bool) -> None:
        for field in ("args", "depth", "level", "op", "payload", "varying"):
            setattr(self, field, getattr(comparison, field))
        self.truth = truth

    def __bool__(self) -> bool:
        return self.truth


class Symbol(Expression):
    """A named leaf, equal only to itself. A `column` has one value for each row of a table."""

    name: str

    def __init__(self, name: str, *, column: bool = False) -> None:
        varying = frozenset([self]) if column else _NOTHING
        self._set(op="symbol", args=(), payload=None, varying=varying, level=0, depth=0, name=name)

    def _set(self, **fields: Any) -> None:
        for field, value in fields.items():
            object.__setattr__(self, field, value)

    def __setattr__(self, field: str, value: Any) -> None:
        raise AttributeError(
            f"'{self.name}' is immutable, so its {field} cannot be set. Pass `values` or `start`, "
            "or use fix(), free() or replace(), which return copies."
        )

    def __reduce__(self) -> Any:
        return _rebuild_symbol, (type(self), bool(self.varying), self.__dict__)


class _Placeholder(Symbol):
    def __reduce__(self) -> Any:
        return placeholder, (self.name,)


@cache
def placeholder(name: str) -> Symbol:
    """The package's own column of this name, such as the weights: one object, also when pickled."""
    return _Placeholder(name, column=True)


def _rebuild_symbol(kind: type[Symbol], column: bool, fields: dict[str, Any]) -> Symbol:
    symbol = kind.__new__(kind)
    Symbol.__init__(symbol, fields["name"], column=column)
    symbol._set(**fields)
    return symbol


def _rebuild(entries: list[Any]) -> Expression:
    nodes: list[Expression] = []
    for entry in entries:
        if isinstance(entry, Symbol):
            nodes.append(entry)
        elif entry[0] == "array":
            nodes.append(array(entry[2]))
        else:
            nodes.append(node(entry[0], tuple(nodes[k] for k in entry[1]), entry[2]))
    return nodes[-1]


def _function(name: str) -> Callable[..., Expression]:
    if name not in FUNCTIONS:
        raise TypeError(
            f"The function '{name}' cannot be used on expressions. These can: "
            + ", ".join(sorted(FUNCTIONS))
        )
    return FUNCTIONS[name]


def node(op: str, args: tuple[Expression, ...], payload: Any = None) -> Expression:
    """The one node with this operation, arguments and payload; nothing is simplified."""
    key = (op, args, payload)
    found = _interned.get(key)
    if found is not None:
        return found
    new = Expression()
    varying, level, depth = _NOTHING, 0, 0
    for arg in args:
        if arg.varying is not varying and arg.varying:
            varying = varying | arg.varying if varying else arg.varying
        if arg.level > level:
            level = arg.level
        if arg.depth > depth:
            depth = arg.depth
    if op in BINDERS:
        varying = (args[1].varying - {args[0]}).union(*(a.varying for a in args[2:]))
    elif op == "row_sum":
        varying = _NOTHING
    elif op == "variable":
        varying, level = frozenset([new]), payload
    if depth >= MAX_DEPTH:
        raise ValueError(f"An expression may be nested at most {MAX_DEPTH} operations deep.")
    new.op, new.args, new.payload = op, args, payload
    new.varying, new.level, new.depth = varying, level, depth + 1
    _interned[key] = new
    return new


def array(values: Any) -> Expression:
    """A constant array, for `take` or for arithmetic on whole vectors."""
    frozen = np.array(values, dtype=np.float64, order="C")
    frozen.flags.writeable = False
    leaf = node("array", (), (frozen.shape, frozen.tobytes()))
    leaf.payload = frozen
    return leaf


def lift(value: Any) -> Expression:
    """`value` as an expression."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, _NUMBERS):
        number = float(value) + 0.0  # one zero, and below, one NaN
        return node("constant", (), number if number == number else np.nan)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return array(value) if value.ndim else lift(value.item())
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return lift(value.item())
    raise TypeError(f"Expected a number, a parameter or an expression, not {value!r}.")


ZERO, ONE = lift(0), lift(1)


def apply(op: str, *operands: Any) -> Expression:
    """The operation on these operands, with constants folded and identities simplified."""
    args = tuple([a if isinstance(a, Expression) else lift(a) for a in operands])
    operation = OPERATIONS[op]
    if args[0].op == "constant" and operation.evaluate and all(a.op == "constant" for a in args):
        if op == "exp" and 200 < abs(args[0].payload) < 1e200:
            return node(op, args)  # kept apart, to cancel against another before it underflows
        with np.errstate(all="ignore"):
            return lift(operation.evaluate(*(np.float64(a.payload) for a in args)))
    simpler = operation.simplify(*args) if operation.simplify else None
    return node(op, args) if simpler is None else simpler


def ordered(
    roots: Iterable[Expression],
    children: Callable[[Expression], Sequence[Expression]] | None = None,
) -> list[Expression]:
    """Every node under `roots` once, each after its children."""
    seen: set[Expression] = set()
    result: list[Expression] = []
    stack = [(None, iter(roots))]  # type: list[tuple[Any, Any]]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                below = children(child) if children else child.args
                if below:
                    stack.append((child, iter(below)))
                    break
                result.append(child)
        else:
            result.append(stack.pop()[0])
            if len(result) > MAX_NODES:
                raise ValueError(f"An expression may hold at most {MAX_NODES} operations.")
    return result[:-1]


def is_inside(n: Expression, variable: Expression) -> bool:
    """Whether a node under a loop changes with its variable, or with that of a loop within it."""
    return any(v.op == "variable" and v.level <= variable.level for v in n.varying)


def symbols(*roots: Expression) -> list[Symbol]:
    """The named leaves, in order of first use."""
    return [n for n in ordered(roots) if isinstance(n, Symbol)]


def substitute_all(roots: Sequence[Expression], changes: Mapping[Any, Any]) -> list[Expression]:
    """Copies of `roots` with the nodes in `changes` replaced."""
    new: dict[Expression, Expression] = {}
    for n in ordered(roots, lambda n: () if n in changes else n.args):
        if n in changes:
            new[n] = lift(changes[n])
        elif (args := tuple([new[a] for a in n.args])) == n.args:
            new[n] = n
        else:
            new[n] = apply(n.op, *args) if n.op in OPERATIONS else node(n.op, args, n.payload)
    return [new[root] for root in roots]


def substitute(root: Expression, changes: Mapping[Any, Any]) -> Expression:
    """A copy of `root` with the nodes in `changes` replaced."""
    return substitute_all([root], changes)[0]


_INFIX = {
    "less": ("<", 1), "less_equal": ("<=", 1), "logical_or": ("|", 2), "logical_and": ("&", 3),
    "add": ("+", 4), "subtract": ("-", 4), "multiply": ("*", 5), "divide": ("/", 5),
    "power": ("**", 7),
}  # fmt: skip


def _text(n: Expression, depth: int, binding: int) -> str:
    if isinstance(n, Symbol):
        return n.name
    if n.op == "constant":
        return f"{n.payload:.12g}"
    if depth == 0 or n.op == "array":
        return "…"
    if n.op == "hidden":
        return "hidden(…)"
    op, args = n.op, n.args
    if op == "multiply" and args[1].op == "reciprocal":
        op, args = "divide", (args[0], args[1].args[0])
    if op not in _INFIX:
        return f"{op}({', '.join(_text(a, depth - 1, 0) for a in args)})"
    sign, strength = _INFIX[op]
    left = _text(args[0], depth - 1, strength + (op == "power"))
    text = f"{left} {sign} {_text(args[1], depth - 1, strength + 1)}"
    return f"({text})" if strength < binding else text
