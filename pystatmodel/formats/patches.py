"""JSON patches (RFC 6902) and pyhf's patch sets, applied to a workspace."""

from __future__ import annotations

import copy
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..model.variables import UnknownName, suggestion
from .json_files import read_json
from .nodes import Node

#: The most text that "copy" operations may add, since each can double the document.
MAX_COPIED = 32 * 2**20


@dataclass(frozen=True, repr=False, eq=False)
class Patch:
    """One signal model of a `PatchSet`; `values` are its coordinates, such as masses."""

    name: str
    values: tuple[float | str, ...]
    operations: Node
    digests: Node

    def __repr__(self) -> str:
        return f"Patch({self.name!r}, values={self.values})"


class PatchSet(Mapping[Any, Patch]):
    """pyhf's collection of signal patches, from a path or parsed. Index it by name or by values.

    `load_histfactory(workspace, patch_set[name])` checks that the set was made for that workspace.

    >>> entry = {"metadata": {"name": "light", "values": [300, 50]}, "patch": []}
    >>> PatchSet({"metadata": {"labels": ["m1", "m2"]}, "patches": [entry]})[300, 50]
    Patch('light', values=(300, 50))
    """

    def __init__(self, source: Any) -> None:
        root = source if isinstance(source, Node) else read_json(source, "the patch set")
        metadata = root.get("metadata", {})
        #: What each of a patch's `values` means.
        self.labels = tuple(label.text() for label in metadata.get("labels", []).elements())
        self._named: dict[str, Patch] = {}
        self._placed: dict[Any, Patch] = {}
        for entry in root["patches"].elements():
            name, place = entry["metadata"]["name"], entry["metadata"].get("values", [])
            for value in place.elements(len(self.labels) or None):
                if not isinstance(value.value, str):
                    value.number()
            values = tuple(place.value)
            patch = Patch(name.text(), values, entry["patch"], metadata.get("digests", {}))
            if self._named.setdefault(patch.name, patch) is not patch:
                name.fail(f"two patches are called '{patch.name}'.")
            if values and (first := self._placed.setdefault(values, patch)) is not patch:
                place.fail(f"the patch '{first.name}' has the same values.")

    def __getitem__(self, key: Any) -> Patch:
        is_place = isinstance(key, tuple | list | int | float)
        place = tuple(key) if isinstance(key, tuple | list) else (key,)
        try:
            found = self._placed.get(place) if is_place else self._named.get(key)
        except TypeError:
            raise TypeError(
                f"A patch is found by its name or its values, not by {key!r}."
            ) from None
        if found is None:
            known = self._placed if is_place else self._named
            raise UnknownName(f"There is no patch {key!r}. {suggestion(key, known)}")
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)

    def __repr__(self) -> str:
        return f"PatchSet of {len(self)} patches in {', '.join(self.labels) or 'no labels'}"


def read_patches(patches: Any) -> list[Patch | Node]:
    """One patch or several, each a `Patch` or the node of its list of operations."""
    if patches is None:
        return []
    single = isinstance(patches, str | os.PathLike | Mapping | Patch)
    if single or hasattr(patches, "read") or hasattr(patches, "patch"):
        return [_read_patch(patches, "the patch")]
    if not isinstance(patches, Iterable):
        raise TypeError(f"`patches` is a list of paths or of parsed patches, not {patches!r}.")
    listed = list(patches)
    if listed and isinstance(listed[0], Mapping) and "op" in listed[0]:
        return [_read_patch(listed, "the patch")]
    return [_read_patch(patch, f"patch {k}") for k, patch in enumerate(listed)]


def _read_patch(source: Any, name: str) -> Patch | Node:
    if isinstance(source, Patch):
        return source
    if not isinstance(source, PatchSet):
        # A `jsonpatch.JsonPatch` keeps its operations in `patch`.
        root = read_json(getattr(source, "patch", source), name)
        if not isinstance(root.value, Mapping):
            return root
        if "patches" not in root:
            return root["patch"]
        source = PatchSet(root)
    if len(source) != 1:
        raise ValueError(
            f"{name.capitalize()} is a set of {len(source)} patches. Choose one: "
            f"PatchSet(path)[name]. {suggestion('', source)}"
        )
    return next(iter(source.values()))


def apply_patches(
    workspace: Node, patches: list[Patch | Node], settings: Callable[[Node], Node]
) -> Node:
    """The patched workspace. As in pyhf, paths under /parameters refer to its `settings`."""
    import jsonpatch
    import jsonpointer

    faults = jsonpatch.JsonPatchException, jsonpointer.JsonPointerException
    root, copied = Node(workspace.value, workspace.key), 0
    for patch in patches:
        if isinstance(patch, Patch):
            _verify(patch.digests, workspace)
        for step in (patch.operations if isinstance(patch, Patch) else patch).elements():
            operation, kind, target = dict(step.mapping()), step["op"].text(), step["path"].text()
            for key in operation.keys() & {"from", "path"}:
                if step[key].text().split("/")[:2] == ["", "parameters"]:
                    operation[key] = settings(root).path + operation[key]
            if kind in ("copy", "move"):
                step["from"].text()
            try:
                parts = [operation]
                if kind in ("copy", "move"):
                    value = jsonpointer.resolve_pointer(root.value, operation["from"])
                    parts = [{"op": "remove", "path": operation["from"]}] * (kind == "move")
                    parts.append({"op": "add", "path": operation["path"], "value": value})
                    copied += len(json.dumps(value, default=list)) * (kind == "copy")
                if copied > MAX_COPIED:
                    raise ValueError(f"patches copy more than the limit of {MAX_COPIED >> 20} MiB")
                for part in parts:
                    own = _copied_along(root.value, jsonpointer.JsonPointer(part["path"]))
                    root.value = jsonpatch.apply_patch(own, [part], in_place=True)
            except (*faults, LookupError, RecursionError, TypeError, ValueError) as error:
                # The libraries' messages can quote the whole workspace.
                step.fail(f"cannot {kind} {target} in {workspace.source}: {str(error)[:120]}")
    return Node(root.value, f"{workspace.source} as patched")


def _copied_along(document: Any, pointer: Any) -> Any:
    """A copy that can be changed at `pointer`, and shares everything else."""
    document = parent = copy.copy(document)
    for part in pointer.parts[:-1]:
        child = copy.copy(pointer.walk(parent, part))
        parent[pointer.get_part(parent, part)] = child
        parent = child
    return document


def _verify(digests: Node, workspace: Node) -> None:
    for algorithm, digest in digests.members().items():
        if algorithm in ("md5", "sha256"):
            text = json.dumps(workspace.value, sort_keys=True, ensure_ascii=False, default=list)
            found = hashlib.new(algorithm, text.encode(), usedforsecurity=False).hexdigest()
            if found != digest.text().lower():
                digest.fail(
                    f"the patch set was made for another workspace than {workspace.source}, whose "
                    f"{algorithm} is {found}. Use the one published with it or, if you changed it "
                    "on purpose, pass patch.operations.value."
                )
