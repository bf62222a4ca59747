"""What a recording raises and warns of."""

import kernpak


class RecordingError(kernpak.Error):
    """The launches cannot be made into a package, or the overlay disagrees with one of them."""

    __module__ = "kernpak.triton"


class RecordingWarning(UserWarning):
    """The package was written, but it takes fewer calls, or does less, than the Triton code."""

    __module__ = "kernpak.triton"
