from pathlib import Path  # noqa: F401

import kernpak

ops, device = kernpak.load("ops.kpk"), kernpak.Device()
x, y = device.array([1, 2], "f32"), device.array([10, 20], "f32")
a = b = device.array([[1, 2], [3, 4]], "f32")
# BLOCK
