"""Packaged GPU kernels, each with its launch contract, on CUDA, Vulkan and Level Zero.

    ops = kernpak.load("ops.kpk")
    ops.saxpy(2.5, x, y)

Arrays are PyTorch's, CuPy's, JAX's or kernpak's own. Importing this package imports none of those libraries.
"""

from ._errors import (
    ArgumentError,
    BuildError,
    DeviceError,
    DriverError,
    Error,
    FileError,
    NoKernelError,
    NoVariantError,
    OutOfMemoryError,
    PackageError,
)
from ._module import Module, constant, load
from ._native import (
    DEFAULT,
    Array,
    Batch,
    Device,
    DeviceInfo,
    Event,
    Global,
    Kernel,
    Omitted,
    Package,
    Param,
    Program,
    Step,
    Stream,
    __version__,
    devices,
    evaluate,
    pack,
)

# Importing `typing` would take most of the time that this import and the start of `kpk` need.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._protocols import ArrayLike, StreamLike
else:

    def __getattr__(name):
        if name not in ("ArrayLike", "StreamLike"):
            raise AttributeError(f"module 'kernpak' has no attribute {name!r}")
        from . import _protocols

        return getattr(_protocols, name)


del TYPE_CHECKING

__all__ = [
    "DEFAULT",
    "ArgumentError",
    "Array",
    "ArrayLike",
    "Batch",
    "BuildError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "DriverError",
    "Error",
    "Event",
    "FileError",
    "Global",
    "Kernel",
    "Module",
    "NoKernelError",
    "NoVariantError",
    "Omitted",
    "OutOfMemoryError",
    "Package",
    "PackageError",
    "Param",
    "Program",
    "Step",
    "Stream",
    "StreamLike",
    "__version__",
    "constant",
    "devices",
    "evaluate",
    "load",
    "pack",
]
