"""`load_histfactory`: pyhf's JSON workspaces."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..likelihood import BaseLikelihood
from ..likelihood.histfactory import (
    Channel,
    Description,
    HistFactory,
    HistoSys,
    Modifier,
    NormFactor,
    NormSys,
    Sample,
    ShapeFactor,
    ShapeSys,
    StatError,
)
from ..model.columns import Array
from ..model.variables import Parameter, UnknownName, by_name, suggestion
from .json_files import Node, read_json
from .patches import apply_patches, read_patches
from .workspace_parameters import ParameterSet

MAX_PARAMETERS = 20_000
MAX_BINS = 100_000
#: In one channel: samples, and bins × parameters.
MAX_SAMPLES = 500
MAX_DERIVATIVES = 10**8

_PER_BIN = {"staterror": StatError, "shapesys": ShapeSys, "shapefactor": ShapeFactor}
_FAMILIES = {"normsys": "systematic", "histosys": "systematic"}
_FAMILIES |= {kind: kind for kind in ("normfactor", "lumi", *_PER_BIN)}


class _Use(NamedTuple):
    """A modifier, checked, whose parameters are yet to be made."""

    node: Node
    kind: str
    parameters: ParameterSet
    numbers: Any


class _Sample(NamedTuple):
    node: Node
    counts: Array
    uses: list[_Use]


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
    if listed := read_patches(patches):
        own = root.value is not workspace
        root = apply_patches(root, listed, lambda now: _config(now, measurement), own=own)
    if not root.get("version", "1.0.0").text().startswith("1."):
        root["version"].fail(f"only version 1 of the format is known, not {root['version'].value}.")

    sets: dict[str, ParameterSet] = {}
    nodes = _some(root["channels"], "channel").named()
    channels = {name: _read_samples(node, name, sets) for name, node in nodes.items()}
    _check_size(root["channels"], channels, sets)

    config = _config(root, measurement)
    settings = config.get("parameters", []).named()
    given = share.parameters if isinstance(share, BaseLikelihood) else by_name(share)
    shared = {parameter.name: parameter for parameter in given}
    auxiliaries = [a for name, own in sets.items() for a in own.settle(settings.get(name), shared)]
    poi = _poi(config, sets, required=bool(listed))

    observations = root["observations"].named()
    built = []
    for name, samples in channels.items():
        if name not in observations:
            root["observations"].fail(f"none is for '{name}'. {suggestion(name, observations)}")
        built.append(_channel(nodes[name], observations[name]["data"], samples))
    with root["channels"].blamed():
        return HistFactory.from_description(Description(tuple(built), tuple(auxiliaries)), poi=poi)


def _some(node: Node, what: str) -> Node:
    if not len(node.elements()):
        node.fail(f"there must be at least one {what}.")
    return node


def _config(root: Node, chosen: str | int | None) -> Node:
    named = _some(root["measurements"], "measurement").named()
    known: dict[Any, Node] = {None: next(iter(named.values())), **named}
    known |= dict(enumerate(named.values()))
    if chosen not in known:
        raise UnknownName(
            f"{root.source}, at /measurements: there is no measurement {chosen!r}. "
            + suggestion(chosen, named)
        )
    known[chosen]["config"].mapping(("poi", "parameters"))
    return known[chosen]["config"]


def _poi(config: Node, sets: dict[str, ParameterSet], *, required: bool) -> Parameter | None:
    """Published background-only workspaces name a parameter that only their patches bring."""
    name = config.get("poi", "").text()
    if name in sets and len(sets[name].parameters) > 1:
        config["poi"].fail(f"'{name}' has a parameter for each bin. Name one: '{name}[0]'.")
    known = {p.name: p for own in sets.values() for p in own.parameters}
    found = sets[name].parameters[0] if name in sets else known.get(name)
    if name and found is None and (required or name.lower() in map(str.lower, known)):
        config["poi"].fail(f"no modifier is called '{name}'. {suggestion(name, sets)}")
    return found


def _read_samples(channel: Node, name: str, sets: dict[str, ParameterSet]) -> list[_Sample]:
    channel.mapping(("name", "samples"))
    nodes = _some(channel["samples"], "sample").named()
    if len(nodes) > MAX_SAMPLES:
        channel["samples"].fail(f"{len(nodes)} samples are over the limit of {MAX_SAMPLES}.")
    samples: list[_Sample] = []
    for node in nodes.values():
        node.mapping(("name", "data", "modifiers"))
        counts = node["data"].numbers()
        if not len(counts):
            node["data"].fail("there must be at least one bin.")
        if samples and len(counts) != len(samples[0].counts):
            first = f"{samples[0].node['data'].path} has {len(samples[0].counts)}"
            node["data"].fail(f"this sample of '{name}' has {len(counts)} bins, but {first}.")
        uses: dict[tuple[str, str], _Use] = {}
        for modifier in node["modifiers"].elements():
            use = _read_modifier(modifier, name, counts, sets)
            twin = uses.setdefault((use.kind, use.parameters.name), use)
            if twin is not use:
                modifier.fail(
                    f"the sample already has the {use.kind} '{use.parameters.name}', at "
                    f"{twin.node.path}. pyhf would apply it once and ROOT twice; remove one."
                )
        samples.append(_Sample(node, counts, list(uses.values())))
    return samples


def _read_modifier(node: Node, channel: str, counts: Array, sets: dict[str, ParameterSet]) -> _Use:
    node.mapping(("name", "type", "data"))
    name, kind = node["name"].text(), node["type"].text()
    if kind not in _FAMILIES:
        node["type"].fail(f"'{kind}' is not a type of modifier. {suggestion(kind, _FAMILIES)}")
    if not name:
        node["name"].fail("a modifier needs a name.")
    if name not in sets:
        sets[name] = ParameterSet(name, _FAMILIES[kind], node)
    own = sets[name]
    if own.family != _FAMILIES[kind] or (kind == "shapesys" and own.node is not node):
        node["name"].fail(
            f"the {kind} '{name}' cannot share its name with the {own.node['type'].value} at "
            f"{own.node.path}. Rename one."
        )
    numbers: Any = None
    if kind == "normsys":
        data = node["data"]
        numbers = data["lo"].number(), data["hi"].number()
    elif kind == "histosys":
        data = node["data"]
        numbers = data["lo_data"].numbers(len(counts)), data["hi_data"].numbers(len(counts))
    elif kind in ("staterror", "shapesys"):
        numbers = node["data"].numbers(len(counts))
        # Converters multiply a relative error by the content, which may be negative.
        for k in np.flatnonzero((numbers < 0) & (counts > 0))[:1]:
            node["data"].elements()[k].fail(f"the uncertainty of {kind} '{name}' is negative.")
        own.add(channel, counts, numbers)
    elif node.get("data").value is not None:
        node["data"].fail(f"a {kind} has no data; write null.")
    if kind == "shapefactor":
        if own.channels and own.size != len(counts):
            node.fail(f"'{name}' has {len(counts)} bins here, but {own.size} at {own.node.path}.")
        own.add(channel, counts, 0 * counts)
    return _Use(node, kind, own, numbers)


def _check_size(
    node: Node, channels: dict[str, list[_Sample]], sets: dict[str, ParameterSet]
) -> None:
    sizes = {name: own.size for name, own in sets.items()}
    bins = {name: len(samples[0].counts) for name, samples in channels.items()}
    checks = [
        (sum(sizes.values()), MAX_PARAMETERS, "parameters"),
        (sum(bins.values()), MAX_BINS, "bins"),
    ]
    for name, samples in channels.items():
        used = {use.parameters.name for sample in samples for use in sample.uses}
        product = bins[name] * sum(sizes[key] for key in used)
        checks.append((product, MAX_DERIVATIVES, f"bins × parameters in '{name}'"))
    for count, limit, what in checks:
        if count > limit:
            node.fail(f"{count} {what} are over the limit of {limit}.")


def _channel(node: Node, data: Node, samples: list[_Sample]) -> Channel:
    name, observed = node["name"].value, data.numbers(len(samples[0].counts))
    for k in np.flatnonzero(observed < 0)[:1]:
        data.elements()[k].fail(f"the count observed in '{name}' is negative.")
    built = []
    for sample in samples:
        modifiers = tuple(_modifier(use, name) for use in sample.uses)
        with sample.node.blamed():
            built.append(Sample(sample.node["name"].value, sample.counts, modifiers))
    with node.blamed():
        return Channel(name, observed, tuple(built))


def _modifier(use: _Use, channel: str) -> Modifier:
    name, parameters = use.parameters.name, use.parameters.in_channel(channel)
    if use.kind in _PER_BIN:
        return _PER_BIN[use.kind](name, use.numbers, factors=parameters)
    if use.kind == "histosys":
        return HistoSys(parameters[0], *use.numbers, name=name)
    if use.kind == "normsys":
        try:
            return NormSys(parameters[0], *use.numbers, name=name)
        except ValueError as error:
            use.node["data"]["lo" if use.numbers[0] <= 0 else "hi"].fail(str(error))
    return NormFactor(parameters[0], name=name)
