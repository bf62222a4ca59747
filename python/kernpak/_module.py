"""A loaded package, whose kernels are its attributes."""

from __future__ import annotations

from ._errors import NoKernelError
from ._native import Array, Kernel, Loaded, Package

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._protocols import DeviceLike, PathLike

_MOST_LISTED = 40


class _NoAttributeError(NoKernelError, AttributeError):
    pass


class _Overview:
    """A module's `__doc__`, made when `help` asks, since that reads the kernels' records."""

    def __get__(self, module: Module | None, owner: type) -> str:
        if module is None:
            return "A package's kernels, as attributes and by name: `ops.saxpy` or `ops['saxpy']`."
        return "\n".join(_signatures(module))


class Module:
    __doc__ = _Overview()
    __module__ = "kernpak"

    def __init__(self, package: Package, device: DeviceLike | None = None) -> None:
        # Dunder names leave every other name free for a kernel.
        self.__kernpak_package__ = package
        self.__kernpak_loaded__ = Loaded(package, device)
        self.__kernpak_kernels__: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        kernels = self.__kernpak_kernels__
        return kernels.get(name) or kernels.setdefault(name, self.__kernpak_loaded__.kernel(name))

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        try:
            # From now on it is an ordinary attribute, which is the quickest to find.
            kernel = self.__dict__[name] = self[name]
        except NoKernelError as error:
            raise _NoAttributeError(*error.args) from None
        return kernel

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and self[name] is not None
        except NoKernelError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(self.__kernpak_package__.kernel_names())

    def __dir__(self) -> list[str]:
        return [name for name in self if name.isidentifier()]

    def __repr__(self) -> str:
        package = self.__kernpak_package__
        title = " ".join(filter(None, ["kernpak.Module", package.name, package.version]))
        return "\n  ".join([f"<{title}:", *_signatures(self)]) + ">"


def _signatures(module: Module) -> list[str]:
    names, params = list(module), module.__kernpak_package__.params
    lines = [f"{name}({', '.join(map(str, params(name)))})" for name in names[:_MOST_LISTED]]
    return [*lines, f"and {len(names) - len(lines)} more"] if len(names) > len(lines) else lines


def load(source: PathLike | bytes | Package, device: DeviceLike | None = None) -> Module:
    """Opens a package, or anything that `pack` takes. Its code is trusted, as an imported module's is.

    No driver is touched until a kernel is called, and each call goes to its arrays' device. `device` is
    for calls that have none; without it those go to the best device.
    """
    return Module(source if isinstance(source, Package) else Package(source), device)


def constant(module: Module, name: str, device: DeviceLike | None = None) -> Array:
    """A package's constant, on `device` or else the module's. It is uploaded once, and only to be read."""
    return module.__kernpak_loaded__.constant(name, device)
