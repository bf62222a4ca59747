"""Packs TIR functions whole: their kernels, and the host code that sizes and orders the launches.

kernpak.tvm.pack(softmax, "ops.kpk", targets=["sm_90", "vulkan1.2"])
"""

import tvm as _tvm

# TIR's classes and passes change with each release.
if not _tvm.__version__.startswith("0.27."):
    raise ImportError(f"kernpak.tvm needs Apache TVM 0.27, and this is {_tvm.__version__}")

from ._errors import TirError
from ._pack import pack

__all__ = ["TirError", "pack"]
