"""The samplers by name, with the options that each takes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ...model.variables import find, number, suggestion, whole_number
from ..geometry.cube import Cube
from ..target import Target
from .chains import Draws, Kernel, run_chains
from .ensemble import run_ensemble
from .metropolis import JUMPS, Metropolis
from .nested import run_nested
from .nuts import Nuts
from .slices import Gibbs, Slice
from .tempering import Tempering

METHODS = ("nuts", "metropolis", "gibbs", "slice", "tempering", "ensemble", "nested")
_KERNELS: dict[str, type[Kernel]] = {
    "nuts": Nuts,
    "metropolis": Metropolis,
    "gibbs": Gibbs,
    "slice": Slice,
    "tempering": Tempering,
}
#: The method that each option belongs to.
_OWNERS = {
    "acceptance": "nuts",
    "proposal": "metropolis",
    "conditionals": "gibbs",
    "temperatures": "tempering",
    "live_points": "nested",
}


def read_method(
    target: Target, method: Any, given: Mapping[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The method, None for the default, and those options that were given, checked."""
    if method is not None and method not in METHODS:
        raise ValueError(f"There is no sampler {method!r}. {suggestion(method, METHODS)}")
    options = {key: value for key, value in given.items() if value is not None}
    for key in options:
        method = method or _OWNERS[key]
        if method != _OWNERS[key]:
            raise ValueError(f"`{key}` is an option of method='{_OWNERS[key]}', not of '{method}'.")
    if not 0 < number(options.get("acceptance", 0.8), "The acceptance") < 1:
        raise ValueError(f"The acceptance must lie between 0 and 1, not {options['acceptance']}.")
    ranges = {"temperatures": (3, 1000), "live_points": (4 * len(target.parameters) + 10, 10**6)}
    for key in ranges.keys() & options.keys():
        options[key] = whole_number(options[key], key, *ranges[key])
    if "proposal" in options:
        proposal = options["proposal"]
        listed = tuple(proposal) if isinstance(proposal, list | tuple) else (proposal,)
        if not listed or not all(
            callable(p) or (isinstance(p, str) and p in JUMPS) for p in listed
        ):
            raise ValueError(
                f"A proposal is a function of (values, rng), one of {list(JUMPS)}, or a list of "
                f"those; not {proposal!r}."
            )
        options["proposal"] = listed
    if "conditionals" in options:
        draws = options["conditionals"]
        if not isinstance(draws, Mapping) or not all(map(callable, draws.values())):
            raise TypeError("`conditionals` maps parameters to functions of (values, rng).")
        options["conditionals"] = {find(p, target.parameters).name: f for p, f in draws.items()}
    return method, options


def default_method(target: Target) -> str:
    return "nuts" if target.has_gradient else "slice"


def sample(
    target: Target,
    method: str,
    options: Mapping[str, Any],
    sizes: tuple[int, int, int | None, int],
    rng: np.random.Generator,
) -> Draws:
    """`sizes` are the draws, chains, warm-up and thinning."""
    # Users' functions move the parameters themselves, not their pulls in a hierarchy.
    by_user = options.get("conditionals") or any(map(callable, options.get("proposal", ())))
    found = target.survey(not by_user)
    with np.errstate(all="ignore"):
        if method == "nested":
            return run_nested(Cube(target, quick=True), *sizes[:2], rng, **options)
        if method == "ensemble":
            return run_ensemble(found, *sizes, rng)
        return run_chains(partial(_KERNELS[method], **options), found, *sizes, rng)
