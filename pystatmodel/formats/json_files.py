"""Reads and writes JSON files, plain or gzipped."""

from __future__ import annotations

import contextlib
import gc
import gzip
import json
import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .nodes import Node

#: The most text in a file, after decompression.
MAX_BYTES = 512 * 2**20


def read_json(source: Any, name: str = "the JSON") -> Node:
    """The root of a `.json` or `.json.gz` file, an open file, or a parsed object called `name`."""
    if isinstance(source, str) and source.lstrip()[:1] in ("{", "[") and not os.path.exists(source):
        raise ValueError(f"Give {name} as a path or parsed: this is JSON text. Use json.loads.")
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        with (gzip.open if _is_gzipped(name) else open)(name, "rb") as file:
            source = _parse(file, name)
    elif hasattr(source, "read"):
        source = _parse(source, name)
    return Node(source, name)


def _is_gzipped(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".gz")


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Python 3.11 would spend over half the parsing on looking for cycles among the new lists."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _parse(file: Any, name: str) -> Any:
    import jiter

    try:
        content = file.read(MAX_BYTES + 1)
        if len(content) <= MAX_BYTES:
            if isinstance(content, bytes):
                content = content.decode(json.detect_encoding(content))
            content = content.encode()
            with _no_collection():
                return jiter.from_json(content, catch_duplicate_keys=True)
        fault = f"is larger than the limit of {MAX_BYTES / 2**20:g} MiB"
    except UnicodeError:
        fault = "is not UTF-8 text. Save it as UTF-8; name it .gz if it is gzipped"
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fault = f"is not a whole gzip file: {error}"
    except ValueError as error:
        fault = f"is not valid JSON: {error}"
    raise ValueError(f"{name} {fault}.")


def write_json(document: Any, path: str | os.PathLike[str]) -> None:
    """Writes all of it or nothing. Its numbers must be finite; each NumPy array takes one line."""
    import orjson

    def on_one_line(array: Any) -> orjson.Fragment:
        numbers = np.ascontiguousarray(array) if array.ndim else array
        return orjson.Fragment(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY))

    content = orjson.dumps(document, on_one_line, orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    if _is_gzipped(path):
        content = gzip.compress(content, compresslevel=3, mtime=0)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    # A folder, not a temporary file, so that the file gets the usual permissions.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        draft = Path(folder, target.name)
        draft.write_bytes(content)
        draft.replace(target)
