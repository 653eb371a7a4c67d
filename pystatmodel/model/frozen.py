"""Immutable objects that hold expressions, and their copies with some parameters changed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

from ..expression import Expression, substitute
from .arguments import one_or_many, read_expression
from .variables import Parameter, Values, find, given_values, is_fit

Outcome = TypeVar("Outcome")
_MEMOS_KEPT = 64
_MISSING: Any = object()


class _FreezeAfterInit(type):
    def __call__(cls, *args: Any, **options: Any) -> Any:
        instance = super().__call__(*args, **options)
        instance._complete()
        instance.__dict__["_memo"] = {}
        instance._validate()
        return instance


class Frozen(metaclass=_FreezeAfterInit):
    """Its attributes are set in `__init__` and never again; what derives from them is memoised."""

    _memo: dict[Any, Any]

    def _complete(self) -> None:
        """Runs once, after `__init__`; it may still set attributes."""

    def _validate(self) -> None:
        """Runs after construction, and on each copy with other parameters."""

    def __setattr__(self, name: str, value: Any) -> None:
        if "_memo" in self.__dict__:
            raise AttributeError(
                f"A {type(self).__name__} is immutable, so '{name}' cannot be set. "
                "fix(), free() and replace() return changed copies."
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memo": {}}

    def remember(self, key: Any, make: Callable[[], Outcome]) -> Outcome:
        """`make()`, worked out once for this object and key."""
        found = self._memo.get(key, _MISSING)
        if found is not _MISSING:
            return found
        if len(self._memo) > _MEMOS_KEPT:
            self._memo.clear()
        return self._memo.setdefault(key, make())

    def copy_with(self, **attributes: Any) -> Self:
        """A copy with these attributes, unchecked."""
        return self.copy_as(type(self), **attributes)

    def copy_as(self, kind: type[Outcome], /, **attributes: Any) -> Outcome:
        """Likewise, as a related class."""
        copy = object.__new__(kind)
        copy.__dict__.update(self.__getstate__(), **attributes)
        return copy

    def substituted(self, changes: Mapping[Any, Any]) -> Self:
        """A copy with symbols, or whole objects, replaced; the object itself if it has none."""
        if self in changes:
            return changes[self]
        state = {name: value for name, value in self.__dict__.items() if name != "_memo"}
        changed = _substituted(state, changes)
        if changed is state:
            return self
        copy = self.copy_with(**changed)
        copy._validate()
        return copy


def _substituted(item: Any, changes: Mapping[Any, Any]) -> Any:
    """`item` with the changes made all through it; the same object if nothing changes."""
    if isinstance(item, Expression):
        return substitute(item, changes)
    if isinstance(item, Frozen):
        return item.substituted(changes)
    if type(item) is dict:
        old = tuple(item.values())
        new = _substituted(old, changes)
        return item if new is old else dict(zip(item, new, strict=True))
    if type(item) in (tuple, list):
        parts = [_substituted(part, changes) for part in item]
        return item if all(a is b for a, b in zip(parts, item, strict=True)) else type(item)(parts)
    return item


def memoised(method: Callable[..., Outcome]) -> Callable[..., Outcome]:
    """Keep a `Frozen` object's answers, for hashable positional arguments."""
    name = method.__qualname__

    @functools.wraps(method)
    def cached(self: Frozen, *args: Any) -> Outcome:
        found = self._memo.get((name, *args) if args else name, _MISSING)
        if found is _MISSING:
            return self.remember((name, *args) if args else name, lambda: method(self, *args))
        return found

    return cached


class Parametrised(Frozen):
    """What PDFs and likelihoods share: parameters, and copies with those changed."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """All parameters, fixed ones too, sorted by name."""
        raise NotImplementedError

    @property
    @memoised
    def free_parameters(self) -> tuple[Parameter, ...]:
        """The parameters that a fit varies, sorted by name."""
        return tuple(p for p in self.parameters if not p.fixed)

    def fix(self, values: Values | Iterable[Parameter | str] | Parameter | str) -> Self:
        """A copy with these parameters fixed: at the given values, or else at their own."""
        if isinstance(values, Mapping) or is_fit(values):
            chosen = given_values(values, self.parameters)  # type: ignore[arg-type]
        else:
            chosen = {p: p.value for p in self._listed(values)}
        return self.substituted({p: p.variant(value, True) for p, value in chosen.items()})

    def free(self, parameters: Iterable[Parameter | str] | Parameter | str) -> Self:
        """A copy with these parameters free, starting from their present values."""
        return self.substituted({p: p.variant(p.value, False) for p in self._listed(parameters)})

    def replace(self, changes: Mapping[Any, Any]) -> Self:
        """A copy with each parameter replaced by an expression, a parameter or a number."""
        if not isinstance(changes, Mapping):
            raise TypeError(f"replace takes {{parameter: expression}}, not {changes!r}.")
        named = {p.name: p for p in self.parameters}
        read = {key: read_expression(new, "A replacement") for key, new in changes.items()}
        return self.substituted({find(key, named): new for key, new in read.items()})

    def _listed(self, keys: Any) -> list[Parameter]:
        named = {p.name: p for p in self.parameters}
        return [find(key, named) for key in one_or_many(keys)]
