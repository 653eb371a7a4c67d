"""`load_histfactory`: pyhf's JSON workspaces."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..likelihood import BaseLikelihood
from ..likelihood.histfactory import (
    Channel,
    HistFactory,
    HistoSys,
    Modifier,
    NormFactor,
    NormSys,
    Sample,
)
from ..likelihood.histfactory.defaults import complete
from ..likelihood.histfactory.modifiers import BIN_KINDS
from ..model.columns import Array
from ..model.variables import Parameter, by_name, suggestion
from .json_files import read_json
from .measurements import FAMILIES, Measurement, ParameterSet, find_config
from .nodes import Node
from .patches import apply_patches, read_patches

MAX_PARAMETERS = 20_000
MAX_BINS = 100_000
#: In one channel: samples, and bins × parameters.
MAX_SAMPLES = 500
MAX_DERIVATIVES = 10**8


def load_histfactory(
    workspace: Any,
    patches: Any = (),
    *,
    measurement: str | int | None = None,
    share: BaseLikelihood | Iterable[Parameter] = (),
) -> HistFactory:
    """The likelihood of a pyhf workspace, with pyhf's parameter names, bounds and `nll`.

    `workspace` is a path (`.json` or `.json.gz`) or the parsed JSON, which is left unchanged.
    `patches` are applied in order: paths, parsed patches, or entries of a `PatchSet`. `measurement`
    is a name or a position, by default the first. Where `share`, a likelihood or some parameters,
    has a parameter of the same name, that one is used, so that the likelihoods can be added.

    A fault in a file raises ValueError with its JSON path.

    >>> mu = {"name": "mu", "type": "normfactor", "data": None}
    >>> signal = {"name": "signal", "data": [10], "modifiers": [mu]}
    >>> likelihood = load_histfactory({
    ...     "channels": [{"name": "search", "samples": [signal]}],
    ...     "observations": [{"name": "search", "data": [25]}],
    ...     "measurements": [{"name": "rate", "config": {"poi": "mu", "parameters": []}}],
    ...     "version": "1.0.0",
    ... })
    >>> round(likelihood.fit().values[likelihood.poi], 6)
    2.5
    """
    root = read_json(workspace, "the workspace")
    if "distributions" in root and "channels" not in root:
        root.fail("this is HS3, not a pyhf workspace. Read it with load_hs3.")
    if listed := read_patches(patches):
        root = apply_patches(root, listed, lambda now: find_config(now, measurement))
    if not root.get("version", "1.0.0").text().startswith("1."):
        root["version"].fail(f"only version 1 of the format is known, not {root['version'].value}.")

    chosen = Measurement(find_config(root, measurement), _shared(share))
    channels = _Reader(root, chosen).channels()
    with root["channels"].blamed():
        description = chosen.applied(complete(channels))
        return HistFactory.from_description(description, poi=chosen.poi(required=bool(listed)))


def _shared(share: Any) -> tuple[Parameter, ...]:
    if isinstance(share, BaseLikelihood):
        return share.parameters
    listed = list(share) if isinstance(share, Iterable) else [share]
    if not all(isinstance(item, Parameter) for item in listed):
        raise TypeError(f"`share` is a likelihood or a list of Parameter objects, not {share!r}.")
    return by_name(listed)


class _Reader:
    """Reads the channels, and tells the measurement which parameters their modifiers have."""

    def __init__(self, root: Node, measurement: Measurement) -> None:
        self.root, self.measurement, self.sets = root, measurement, measurement.sets
        self.observations = root["observations"].named()

    def channels(self) -> list[Channel]:
        listed = self.root["channels"]
        channels = [self._channel(node) for node in _some(listed, "channel").values()]
        _limit(listed, sum(own.size for own in self.sets.values()), MAX_PARAMETERS, "parameters")
        _limit(listed, sum(len(channel.observed) for channel in channels), MAX_BINS, "bins")
        return channels

    def _channel(self, node: Node) -> Channel:
        name = node.mapping(("name", "samples"))["name"]
        nodes = list(_some(node["samples"], "sample").values())
        _limit(node["samples"], len(nodes), MAX_SAMPLES, "samples")
        samples = [self._sample(one, name, nodes[0]["data"]) for one in nodes]
        bins, used = len(samples[0].counts), {m.name for s in samples for m in s.modifiers}
        parameters = sum(self.sets[key].bins.get(name, 1) for key in used)
        _limit(node, bins * parameters, MAX_DERIVATIVES, "bins × parameters")
        if name not in self.observations:
            hint = suggestion(name, self.observations)
            self.root["observations"].fail(f"none is for '{name}'. {hint}")
        data = self.observations[name]["data"]
        observed = data.numbers(bins)
        for k in np.flatnonzero(observed < 0)[:1]:
            data.elements()[k].fail(f"the count observed in '{name}' is negative.")
        with node.blamed():
            return Channel(name, observed, tuple(samples))

    def _sample(self, node: Node, channel: str, first: Node) -> Sample:
        name, data = node.mapping(("name", "data", "modifiers"))["name"], node["data"]
        counts = data.numbers()
        if not len(counts):
            data.fail("there must be at least one bin.")
        if len(counts) != len(first.value):
            other = f"{first.path} has {len(first.value)}"
            data.fail(f"this sample of '{channel}' has {len(counts)} bins, but {other}.")
        modifiers: dict[tuple[str, str], Modifier] = {}
        for one in node["modifiers"].elements():
            m = self._modifier(one, channel, counts)
            if modifiers.setdefault((m.kind, m.name), m) is not m:
                one.fail(
                    f"the sample already has the {m.kind} '{m.name}'. pyhf would apply it once "
                    "and ROOT twice; remove one."
                )
        with node.blamed():
            return Sample(name, counts, tuple(modifiers.values()))

    def _modifier(self, node: Node, channel: str, counts: Array) -> Modifier:
        node.mapping(("name", "type", "data"))
        name, kind = node["name"].text(), node["type"].text()
        own, bins = self._parameters(node, name, kind), len(counts)
        if kind == "histosys":
            data = node["data"]
            down, up = data["lo_data"].numbers(bins), data["hi_data"].numbers(bins)
            return HistoSys.unchecked(own.scalar, down, up, name)
        if kind == "normsys":
            lo, hi = node["data"]["lo"], node["data"]["hi"]
            factors = lo.number(), hi.number()
            try:
                return NormSys(own.scalar, *factors, name=name)
            except ValueError as error:
                (lo if factors[0] <= 0 else hi).fail(str(error))
        if kind in ("staterror", "shapesys"):
            own.bins[channel], errors = bins, node["data"].numbers(bins)
            # Converters multiply a relative error by the content, which may be negative.
            for k in np.flatnonzero((errors < 0) & (counts > 0))[:1]:
                node["data"].elements()[k].fail(f"the uncertainty of {kind} '{name}' is negative.")
            return BIN_KINDS[kind](name, abs(errors))
        if node.get("data").value is not None:
            node["data"].fail(f"a {kind} has no data; write null.")
        if kind != "shapefactor":
            return NormFactor(own.scalar, name=name)
        if own.bins and own.size != bins:
            node.fail(f"'{name}' has {bins} bins here, but {own.size} at {own.node.path}.")
        own.bins[channel] = bins
        return BIN_KINDS[kind](name)

    def _parameters(self, node: Node, name: str, kind: str) -> ParameterSet:
        if kind not in FAMILIES:
            node["type"].fail(f"'{kind}' is not a type of modifier. {suggestion(kind, FAMILIES)}")
        if not name:
            node["name"].fail("a modifier needs a name.")
        own = self.sets.get(name) or self.measurement.add(node)
        if own.family != FAMILIES[kind] or (kind == "shapesys" and own.node is not node):
            node["name"].fail(
                f"the {kind} '{name}' cannot share its name with the {own.node['type'].value} at "
                f"{own.node.path}. Rename one."
            )
        return own


def _some(node: Node, what: str) -> dict[str, Node]:
    return node.named() or node.fail(f"there must be at least one {what}.")


def _limit(node: Node, count: int, limit: int, what: str) -> None:
    if count > limit:
        node.fail(f"{count} {what} are over the limit of {limit}.")
