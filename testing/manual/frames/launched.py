import contextlib

import triton  # noqa: F401
from fake import w, x, y
from kernels import layer_norm_kernel  # noqa: F401

import kernpak.triton

cols, eps = 1000, 1e-5
recording = contextlib.ExitStack()
recording.enter_context(kernpak.triton.record("launched.kpk", manifest="overlay.toml"))
# BLOCK
recording.close()
assert "grid [5, 1, 1]" in kernpak.load("launched.kpk").layer_norm.explain(x, y, w)
