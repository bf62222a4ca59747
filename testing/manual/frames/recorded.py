from fake import w, x, y
from kernels import layer_norm  # noqa: F401

import kernpak

# BLOCK
kernpak.load("ops.kpk").layer_norm(x, y, w)
