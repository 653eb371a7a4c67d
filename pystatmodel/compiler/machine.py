"""Turns IR into machine code for this processor, or for a named one."""

from __future__ import annotations

import ctypes
import os
import re
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from .ir import Module

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Target(NamedTuple):
    """A processor, and how many rows a loop takes at a time on it."""

    cpu: str
    features: str
    width: int
    #: For a long loop. Two registers for each value hide waiting, until there are too few.
    long_width: int = 4


@cache
def _host() -> Target:
    features = llvm.get_host_cpu_features()
    widths = (8 if features.get(name) else 4 for name in ("avx2", "avx512f"))
    return Target(llvm.get_host_cpu_name(), features.flatten(), *widths)


def target() -> Target:
    """This processor; with PYSTATMODEL_CPU=baseline, only what its whole architecture has."""
    return Target("", "", 4) if os.environ.get("PYSTATMODEL_CPU") == "baseline" else _host()


def thread_count() -> int:
    """The cores this process may use, unless PYSTATMODEL_THREADS or OMP_NUM_THREADS says less."""
    limit = os.environ.get("PYSTATMODEL_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit():
        return max(1, int(limit))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class MachineCode:
    """A compiled module. Its code lives as long as this object."""

    def __init__(self, module: Module, processor: Target) -> None:
        plain, optimising = (
            llvm.Target.from_default_triple().create_target_machine(
                cpu=processor.cpu, features=processor.features, opt=level, jit=True
            )
            for level in (0, 1)
        )
        # A context of its own, as LLVM frees constants only with their context.
        self._context = llvm.create_context()
        hot = llvm.parse_assembly(module.text(optimised=True), self._context)
        self._engine = llvm.create_mcjit_compiler(hot, optimising)
        # Unoptimised code takes a seventh of the time, but only from a machine of its own.
        with llvm.parse_assembly(module.text(optimised=False), self._context) as cold:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(plain.emit_object(cold)))
        self._engine.finalize_object()

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()  # before its context goes

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def function(self, name: str, arity: int) -> Any:
        """A function of addresses and integers. It keeps the code alive, and releases the GIL."""
        function: Any = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arity)(self.address(name))
        function.code = self
        return function


_NO_BYTES = ctypes.c_char * 0


def address_of(array: Any) -> int:
    """Where a writeable, contiguous array begins; several times quicker than `ctypes.data`."""
    return ctypes.addressof(_NO_BYTES.from_buffer(array))


_signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def special_function(name: str) -> int:
    """The address of SciPy's C function of this name for doubles; its last argument is an int."""
    from scipy.special import cython_special

    for key, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key):
            signature = _signature_of(capsule)
            if re.fullmatch(rb"double \((double, )+int \w+\)", signature):
                return int(_pointer_in(capsule, signature))
    raise LookupError(f"scipy.special.cython_special has no function '{name}' of doubles.")


@cache
def blas_function(name: str) -> int:
    """The address of a routine of SciPy's BLAS, whose integers have 32 bits."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__[name]
    return int(_pointer_in(capsule, _signature_of(capsule)))
