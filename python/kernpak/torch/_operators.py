"""Defines an operator for each kernel."""

import keyword
from collections.abc import Iterable
from typing import Any

import torch

from .._errors import ArgumentError
from .._module import Module, load
from .._native import DEFAULT, Kernel, Param
from .._protocols import PathLike
from ._shapes import Shapes

# An operator lasts only as long as its definition.
_DEFINED: list[Any] = []


def register(
    package: Module | PathLike, namespace: str | None = None, *, kernels: Iterable[str] | None = None
) -> Any:
    """Defines `torch.ops.NAMESPACE.KERNEL` for each kernel, or for those named, and returns that namespace.

    The namespace is the package's name unless one is given. An operator takes the kernel's arguments
    without the outputs that can be allocated, and returns those. Its `out` overload takes them all.
    """
    module = package if isinstance(package, Module) else load(package)
    namespace = namespace or module.__kernpak_package__.name
    if not namespace or not _is_name(namespace):
        raise ArgumentError(f"give a `namespace` that is an identifier; {namespace!r} cannot be one")
    chosen = [module[name] for name in (module if kernels is None else kernels)]
    overloads = [overload for kernel in chosen for overload in _overloads(kernel)]
    operators = getattr(torch.ops, namespace)
    if taken := [kernel.name for kernel in chosen if hasattr(operators, kernel.name)]:
        raise ArgumentError(
            f"`torch.ops.{namespace}` already has {', '.join(taken)}; give another `namespace`"
        )
    for overload in overloads:
        name = f"{namespace}::{overload.name}"
        defined = torch.library.custom_op(
            name, overload.run, mutates_args=overload.written, schema=overload.schema
        )
        defined.register_fake(overload.trace)
        _DEFINED.append(defined)
    return operators


def _is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def _overloads(kernel: Kernel) -> list["_Overload"]:
    unfit = [str(param) for param in kernel.params if param.kind in ("bytes", "unknown")]
    if unfit or not _is_name(kernel.name):
        reason = f"PyTorch has no type for `{unfit[0]}`" if unfit else "its name is not an identifier"
        raise ArgumentError(f"`{kernel.name}` cannot be an operator: {reason}; list the others in `kernels`")
    allocating = _Overload(kernel, kernel.name, kernel.outputs)
    return [allocating, _Overload(kernel, f"{kernel.name}.out", [])] if kernel.outputs else [allocating]


class _Overload:
    def __init__(self, kernel: Kernel, name: str, outputs: list[str]) -> None:
        self.name, self._kernel = name, kernel
        self._returned = [param for param in kernel.params if param.name in outputs]
        self._taken = [param for param in kernel.params if param.name not in outputs]
        self._names = [param.name for param in self._taken]
        self.written = [_spelling(param) for param in self._taken if _is_written(param)]
        self.schema = self._schema()

    def _schema(self) -> str:
        needed = max((index for index, param in enumerate(self._taken) if not param.optional), default=-1)
        arguments = [
            f"{self._type(param, index)}{'?' * param.optional} {_spelling(param)}{'=None' * (index > needed)}"
            for index, param in enumerate(self._taken)
        ]
        if self._kernel.needs_grid:
            arguments += ["*", "SymInt[] grid"]
        return f"({', '.join(arguments)}) -> ({', '.join(['Tensor'] * len(self._returned))})"

    def _type(self, param: Param, index: int) -> str:
        if param.kind == "buffer":
            return f"Tensor(a{index}!)" if _is_written(param) else "Tensor"
        if param.kind == "type":
            has_blocks = set(self._kernel.types[param.name]) & set(self._kernel._block_bytes)
            return "str" if has_blocks else "ScalarType"
        if param.dtype is None or param.dtype in self._kernel.types:
            return "Scalar" if param.dtype else "str"
        return "bool" if param.dtype == "bool" else "SymInt" if param.dtype[0] in "iu" else "float"

    def _given(self, args: tuple[Any, ...]) -> dict[str, Any]:
        # PyTorch drops trailing arguments that have their defaults.
        return {name: value for name, value in zip(self._names, args, strict=False) if value is not None}

    def run(self, *args: Any, **options: Any) -> Any:
        given = self._given(args)
        return self._kernel(*(given.get(param.name, DEFAULT) for param in self._kernel.params), **options)

    def trace(self, *args: Any, **options: Any) -> Any:
        if not self._returned:
            return None
        shapes = Shapes(self._kernel, self._given(args))
        outputs = tuple(shapes.empty(param) for param in self._returned)
        return outputs[0] if len(outputs) == 1 else outputs


def _is_written(param: Param) -> bool:
    return param.kind == "buffer" and param.access != "in"


def _spelling(param: Param) -> str:
    return param.name if _is_name(param.name) else f"{param.name}_"
