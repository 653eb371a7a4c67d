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


@cache
def _host() -> Target:
    features = llvm.get_host_cpu_features()
    return Target(llvm.get_host_cpu_name(), features.flatten(), 8 if features.get("avx2") else 4)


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
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu=processor.cpu, features=processor.features, opt=1, jit=True
        )
        # A context of its own, as LLVM frees constants only with their context.
        self._context = llvm.create_context()
        parsed = llvm.parse_assembly(str(module), self._context)
        self._engine = llvm.create_mcjit_compiler(parsed, machine)
        self._engine.finalize_object()

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()  # before its context goes

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def function(self, name: str, arity: int) -> Any:
        """A function of addresses and integers. Calls release the GIL."""
        return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arity)(self.address(name))


_signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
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
                return int(_address_of(capsule, signature))
    raise LookupError(f"scipy.special.cython_special has no function '{name}' of doubles.")


@cache
def blas_function(name: str) -> int:
    """The address of a routine of SciPy's BLAS, whose integers have 32 bits."""
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__[name]
    return int(_address_of(capsule, _signature_of(capsule)))
