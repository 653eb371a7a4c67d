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
from .json_files import Node, check_nesting, read_json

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
        found = self._placed.get(place) if is_place else self._named.get(key)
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
    workspace: Node, patches: list[Patch | Node], settings: Callable[[Node], Node], *, own: bool
) -> Node:
    """The patched workspace; it is changed in place if it is our `own`.

    As in pyhf, paths under /parameters refer to the measurement's `settings`.
    """
    import jsonpatch
    import jsonpointer

    for patch in patches:
        if isinstance(patch, Patch):
            _verify(patch.digests, workspace)
    root = Node(workspace.value if own else copy.deepcopy(workspace.value), workspace.key)
    copied = 0
    for patch in patches:
        for step in (patch.operations if isinstance(patch, Patch) else patch).elements():
            operation = copy.deepcopy(dict(step.mapping()))
            kind, target = step["op"].text(), step["path"].text()
            for key in {"path", "from"} & set(operation):
                if step[key].text().split("/")[:2] == ["", "parameters"]:
                    operation[key] = settings(root).path + operation[key]
            try:
                if kind == "copy":
                    source = jsonpointer.resolve_pointer(root.value, operation["from"])
                    copied += len(json.dumps(source, default=list))
                if copied <= MAX_COPIED:
                    root.value = jsonpatch.apply_patch(root.value, [operation], in_place=True)
            except (
                jsonpatch.JsonPatchException,
                jsonpointer.JsonPointerException,
                LookupError,
                RecursionError,
                TypeError,
                ValueError,
            ) as error:
                # The libraries' messages can quote the whole workspace.
                step.fail(f"cannot {kind} {target} in {workspace.source}: {str(error)[:120]}")
            if copied > MAX_COPIED:
                step.fail(f"the patches copy more than the limit of {MAX_COPIED // 2**20} MiB.")
    patched = Node(root.value, f"{workspace.source} as patched")
    check_nesting(patched)
    return patched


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
