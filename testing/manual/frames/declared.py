from kernels import layer_norm_kernel  # noqa: F401

import kernpak.triton

# BLOCK
assert list(kernpak.load("ops.kpk")) == ["layer_norm"]
