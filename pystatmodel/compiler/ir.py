"""Writes LLVM IR as text, with Python operators for arithmetic and `with` blocks for control.

`llvmlite.ir` does the same more generally, but would take as long as LLVM itself on our kernels.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

DOUBLE, INT, BOOL, POINTER = "double", "i64", "i1", "ptr"
# LLVM's time grows as the square of a function's length, or of a block's if it does not optimise.
_LONGEST_OPTIMISED, _LONGEST_BLOCK = 8000, 500


def vector(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def _operator(real: str, integer: str, swap: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        if not isinstance(other, Value):
            if not isinstance(other, int | float):
                return NotImplemented
            other = self.function.constant(other, self.type)
        left, right = (other, self) if swap else (self, other)
        instruction = real if DOUBLE in self.type else integer
        kind = vector(BOOL, self.width) if "cmp" in instruction else self.type
        return self.function.emit(kind, f"{instruction} {left}, {right.name}")

    return method


class Value:
    """A typed value in a function. A pointer can be indexed to load and store."""

    __slots__ = ("function", "name", "target", "type")

    def __init__(self, function: Function, kind: str, name: str, target: str = DOUBLE) -> None:
        self.function, self.type, self.name, self.target = function, kind, name, target

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def width(self) -> int:
        return int(self.type[1 : self.type.index(" ")]) if self.type[0] == "<" else 1

    __add__ = __radd__ = _operator("fadd contract", "add")
    __mul__ = __rmul__ = _operator("fmul contract", "mul")
    __sub__, __rsub__ = _operator("fsub contract", "sub"), _operator("fsub contract", "sub", True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", True)
    __floordiv__, __mod__ = _operator("", "sdiv"), _operator("", "srem")
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "lshr")
    __lt__, __gt__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ogt", "icmp sgt")
    __le__, __ge__ = _operator("fcmp ole", "icmp sle"), _operator("fcmp oge", "icmp sge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}")

    def __invert__(self) -> Value:
        return self ^ True

    def __abs__(self) -> Value:
        return self.function.intrinsic("fabs", self)

    def select(self, a: Any, b: Any) -> Value:
        """`a` where this condition holds, otherwise `b`; one may be a Python number."""
        kind = a.type if isinstance(a, Value) else b.type
        a, b = (x if isinstance(x, Value) else self.function.constant(x, kind) for x in (a, b))
        return self.function.emit(kind, f"select {self}, {a}, {b}")

    def at_most(self, limit: Any) -> Value:
        """The smaller of the two; NaN stays NaN."""
        return (self > limit).select(limit, self)

    def at_least(self, limit: Any) -> Value:
        return (self < limit).select(limit, self)

    def cast(self, instruction: str, element: str) -> Value:
        kind = vector(element, self.width)
        return self.function.emit(kind, f"{instruction} {self} to {kind}")

    def splat(self, width: int) -> Value:
        if width == 1:
            return self
        kind, emit = vector(self.type, width), self.function.emit
        first = emit(kind, f"insertelement {kind} poison, {self}, i32 0")
        return emit(kind, f"shufflevector {first}, {kind} poison, <{width} x i32> zeroinitializer")

    def lane(self, index: int) -> Value:
        if self.width == 1:
            return self
        element = self.type[self.type.index("x ") + 2 : -1]
        return self.function.emit(element, f"extractelement {self}, i32 {index}")

    def to(self, target: str) -> Value:
        """The same address, pointing to another type."""
        return Value(self.function, POINTER, self.name, target)

    def offset(self, index: Any) -> Value:
        if isinstance(index, int) and index == 0:
            return self
        step = index if isinstance(index, Value) else f"i64 {index}"
        moved = self.function.emit(POINTER, f"getelementptr {self.target}, {self}, {step}")
        return moved.to(self.target)

    def __getitem__(self, index: Any) -> Value:
        address = self.offset(index)
        if self.target == BOOL:  # a byte, as in NumPy
            return self.function.emit("i8", f"load i8, {address}").differs(0)
        return self.function.emit(self.target, f"load {self.target}, {address}, align 8")

    def __setitem__(self, index: Any, value: Any) -> None:
        value = value if isinstance(value, Value) else self.function.constant(value, self.target)
        stored = f"{value.cast('zext', 'i8') if self.target == BOOL else value}"
        alignment = 1 if self.target == BOOL else 8
        self.function.write(f"store {stored}, {self.offset(index)}, align {alignment}")


class Function:
    """One function under construction. Unless `hot`, it is compiled quickly, not well."""

    def __init__(self, module: Module, name: str, kinds: Sequence[str], hot: bool = True) -> None:
        self.module, self.name, self.hot, self.result = module, name, hot, "void"
        self.args = [Value(self, kind, f"%a{k}") for k, kind in enumerate(kinds)]
        self.address = Value(self, POINTER, f"@{name}")
        self._entry: list[str] = []
        self._body: list[str] = []
        self._lines, self._block, self._count = self._body, "start", 0
        self._block_start = 0
        module.functions.append(self)

    def write(self, line: str) -> None:
        self._lines.append(line)

    def emit(self, kind: str, instruction: str) -> Value:
        long_block = len(self._lines) > self._block_start + _LONGEST_BLOCK
        if long_block and self._lines is self._body and not self.is_optimised:
            label = self._label()
            self._enter(label, f"br label %{label}")
        self._count += 1
        self._lines.append(f"%v{self._count} = {instruction}")
        return Value(self, kind, f"%v{self._count}")

    def constant(self, number: Any, kind: str = DOUBLE) -> Value:
        text = "0x" + struct.pack(">d", number).hex() if DOUBLE in kind else str(int(number))
        if kind[0] == "<":
            text = f"splat ({kind[kind.index('x ') + 2 : -1]} {text})"
        return Value(self, kind, text)

    def call(self, callee: Value | Function | str, result: str, *args: Any) -> Value:
        """Call a function of this module, an address, or a C function by name."""
        values = [a if isinstance(a, Value) else self.constant(a, INT) for a in args]
        if isinstance(callee, str):
            kinds = ", ".join(v.type for v in values)
            self.module.declarations[callee] = f"declare {result} @{callee}({kinds})"
        name = callee.name if isinstance(callee, Value) else f"@{getattr(callee, 'name', callee)}"
        text = f"call {result} {name}({', '.join(map(str, values))})"
        if result == "void":
            self.write(text)
            return values[0]
        return self.emit(result, text)

    def intrinsic(self, name: str, *args: Value) -> Value:
        width = args[0].width
        suffix = "f64" if width == 1 else f"v{width}f64"
        return self.call(f"llvm.{name}.{suffix}", args[0].type, *args)

    def pointer(self, address: int) -> Value:
        return self.constant(address, INT).cast("inttoptr", POINTER)

    def clear(self, memory: Value, count: Any) -> None:
        byte, plain = self.constant(0, "i8"), self.constant(0, BOOL)
        self.call("llvm.memset.p0.i64", "void", memory, byte, count * 8, plain)

    def local(self, kind: str, count: int = 1) -> Value:
        """Memory on the stack."""
        with self.at_entry():
            return self.emit(POINTER, f"alloca {kind}, i64 {count}, align 8").to(kind)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """What is written inside runs first, before any loop."""
        previous, self._lines = self._lines, self._entry
        yield
        self._lines = previous

    def _label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def _enter(self, label: str, jump: str) -> None:
        self._lines += [jump, f"{label}:"]
        self._block, self._block_start = label, len(self._lines)

    def leave(self, result: Value | None = None) -> None:
        """Return from the function."""
        self.result = result.type if result else "void"
        self._enter(self._label(), f"ret {result or 'void'}")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        inside, after = self._label(), self._label()
        self._enter(inside, f"br {condition}, label %{inside}, label %{after}")
        yield
        self._enter(after, f"br label %{after}")

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """A while loop."""
        head = self._label()
        self._enter(head, f"br label %{head}")
        inside, after = self._label(), self._label()
        self._enter(inside, f"br {condition()}, label %{inside}, label %{after}")
        yield
        self._enter(after, f"br label %{head}")

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
        """for index in range(start, stop, step), with a positive step."""
        start = start if isinstance(start, Value) else self.constant(start, INT)
        before, head, inside, after = self._block, self._label(), self._label(), self._label()
        self._enter(head, f"br label %{head}")
        index, line = self.emit(INT, "phi i64 "), len(self._lines) - 1
        self._enter(inside, f"br {index < stop}, label %{inside}, label %{after}")
        yield index
        following = index + step
        self._lines[line] += f"[{start.name}, %{before}], [{following.name}, %{self._block}]"
        self._enter(after, f"br label %{head}")

    @property
    def is_optimised(self) -> bool:
        return self.hot and len(self._body) < _LONGEST_OPTIMISED

    @property
    def signature(self) -> str:
        return f"{self.result} @{self.name}({', '.join(map(str, self.args))})"

    def __str__(self) -> str:
        head = f"define {self.signature} nounwind #0 {{"
        end = "ret void" if self.result == "void" else "unreachable"
        return "\n".join([head, *self._entry, "br label %start", "start:", *self._body, end, "}"])


class Module:
    """Functions that are compiled together."""

    def __init__(self) -> None:
        self.functions: list[Function] = []
        self.declarations: dict[str, str] = {}

    def data(self, function: Function, kind: str, values: Sequence[Any]) -> Value:
        """A constant array."""
        name = f"data{len(self.declarations)}"
        items = ", ".join(str(function.constant(v, kind)) for v in values)
        self.declarations[name] = f"@{name} = private constant [{len(values)} x {kind}] [{items}]"
        return Value(function, POINTER, f"@{name}", kind)

    def text(self, *, optimised: bool) -> str:
        """The functions that are to be optimised, or the others; the rest are only declared."""
        wide = 'attributes #0 = { "prefer-vector-width"="512" "min-legal-vector-width"="512" }'
        functions = (
            str(f) if f.is_optimised == optimised else f"declare {f.signature}"
            for f in self.functions
        )
        return "\n".join([*self.declarations.values(), *functions, wide])
