"""The exceptions. Each is also the built-in one that general code would catch.

`__module__` gives tracebacks and pickles their public names.
"""


class Error(Exception):
    """Any failure of kernpak's."""

    __module__ = "kernpak"

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class ArgumentError(Error, TypeError, ValueError):
    """A call is wrong, or does not suit the signature. Nothing was enqueued."""

    __module__ = "kernpak"


class NoVariantError(Error, ValueError):
    """No variant suits the device or the arguments. The message says why for each."""

    __module__ = "kernpak"


class PackageError(Error):
    """A package is damaged, or an input cannot be packed."""

    __module__ = "kernpak"


class NoKernelError(PackageError, LookupError):
    """A package has no kernel or constant of that name, or several kernels."""

    __module__ = "kernpak"


class FileError(PackageError, OSError):
    """A file cannot be read or written."""

    __module__ = "kernpak"

    def __init__(self, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno

    def __reduce__(self) -> tuple[type["FileError"], tuple[str, int | None]]:
        return type(self), (str(self), self.errno)


class BuildError(Error):
    """A compiler or a driver refused some code. The message holds its log."""

    __module__ = "kernpak"


class DeviceError(Error, RuntimeError):
    """There is no such driver or device, or it cannot do what was asked."""

    __module__ = "kernpak"


class DriverError(DeviceError):
    """A driver call failed. `code` is the `CUresult`, `VkResult` or `ze_result_t`."""

    __module__ = "kernpak"

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.code = code


class OutOfMemoryError(Error, MemoryError):
    """The device or the host has too little memory."""

    __module__ = "kernpak"
