"""The parameters of a pyhf workspace: what its modifiers imply, and what a measurement changes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..likelihood.histfactory import Auxiliary
from ..likelihood.histfactory.defaults import BIN_BOUNDS, bin_constraints
from ..model.columns import Array
from ..model.variables import Parameter
from .json_files import Node

_KEYS = ("name", "inits", "bounds", "auxdata", "sigmas", "factors", "fixed")
#: For each family: the law of its auxiliary measurement, and the key of that law's scale.
_LAWS: dict[str, Any] = {
    "systematic": ("gaussian", "sigmas"),
    "lumi": ("gaussian", "sigmas"),
    "staterror": ("gaussian", "sigmas"),
    "shapesys": ("poisson", "factors"),
}


@dataclass
class ParameterSet:
    """All the modifiers of one name. A normsys and a histosys are of one family, "systematic"."""

    name: str
    family: str
    #: The first of them.
    node: Node
    #: For per-bin families, by channel: the summed contents and variances of the samples.
    channels: dict[str, Array] = field(default_factory=dict)
    parameters: tuple[Parameter, ...] = ()

    def add(self, channel: str, counts: Array, uncertainties: Array) -> None:
        with np.errstate(over="ignore"):
            own = np.array([counts, uncertainties**2])
        self.channels[channel] = self.channels.get(channel, 0) + own

    def _stacked(self) -> Array:
        """A staterror has other parameters in each channel; a shapefactor has the same ones."""
        used = sorted(self.channels)[: 1 if self.family == "shapefactor" else None]
        return np.hstack([self.channels[channel] for channel in used])

    @property
    def size(self) -> int:
        return self._stacked().shape[1] if self.channels else 1

    def in_channel(self, channel: str) -> tuple[Parameter, ...]:
        if self.family != "staterror":
            return self.parameters
        start = sum(own.shape[1] for name, own in self.channels.items() if name < channel)
        return self.parameters[start : start + self.channels[channel].shape[1]]

    def settle(self, settings: Node | None, shared: Mapping[str, Parameter]) -> list[Auxiliary]:
        """Makes `parameters`, and returns their auxiliary measurements."""
        size = self.size
        names = [f"{self.name}[{k}]" for k in range(size)] if self.channels else [self.name]
        found = self._defaults(settings)
        law, scale = _LAWS.get(self.family, (None, None))
        for key in settings.mapping(_KEYS) if settings else ():
            assert settings is not None
            node = settings[key]
            if key == "fixed":
                found[key] = node.flag()
            elif key == "bounds":
                pairs = [pair.elements(2) for pair in node.elements(size)]
                found[key] = np.array([[end.number(finite=False) for end in p] for p in pairs])
            elif key == "inits" or (law and key in ("auxdata", scale)):
                found[key] = node.numbers(size)
            elif key != "name":
                node.fail(f"'{self.name}' is a {self.node['type'].value}, which has no {key}.")
        bounds = np.broadcast_to(found.pop("bounds"), (size, 2)).tolist()
        columns = {key: np.broadcast_to(column, size).tolist() for key, column in found.items()}
        parameters, auxiliaries = [], []
        with (settings or self.node).blamed():
            for k, name in enumerate(names):
                value, fixed, (low, high) = columns["inits"][k], columns["fixed"][k], bounds[k]
                if low == value == high:
                    fixed, low, high = True, None, None
                own = Parameter(name, value, bounds=(low, high), fixed=fixed)
                parameters.append(shared.get(name, own))
                # A luminosity without an error is written as fixed, with a width of zero.
                if law and not (fixed and columns[scale][k] == 0):
                    measured = columns["auxdata"][k], columns[scale][k]
                    auxiliaries.append(Auxiliary(name, law, parameters[-1], *measured))
        self.parameters = tuple(parameters)
        return auxiliaries

    def _defaults(self, settings: Node | None) -> dict[str, Any]:
        if self.family == "systematic":
            return {"inits": 0.0, "bounds": (-5, 5), "fixed": False, "auxdata": 0.0, "sigmas": 1.0}
        found: dict[str, Any] = {"inits": 1.0, "fixed": False}
        found["bounds"] = BIN_BOUNDS.get(self.family, (0, 10))
        if self.family == "lumi":
            if settings is None:
                self.node.fail(
                    f"the measurement's parameters need an entry '{self.name}' with the "
                    "luminosity's auxdata and sigmas."
                )
            nominal = settings["auxdata"].elements(1)[0].number()
            found |= {"inits": nominal, "bounds": (0, 10 * nominal), "sigmas": settings["sigmas"]}
        elif self.family in _LAWS:
            observed, scales, valid = bin_constraints(self.family, *self._stacked())
            found |= {"auxdata": observed, _LAWS[self.family][1]: scales, "fixed": ~valid}
        return found
