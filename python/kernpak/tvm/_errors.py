"""What packing TIR raises."""

import kernpak


class TirError(kernpak.Error):
    """TVM cannot lower the TIR, or its host side does what a package function cannot."""

    __module__ = "kernpak.tvm"


def unexpressible(what: str) -> TirError:
    return TirError(f"a package cannot express {what}")
