"""Records Triton kernels into a package, which then runs with no Python, no compiler and no PyTorch.

with kernpak.triton.record("ops.kpk", targets=["sm_80", "sm_90"], manifest="ops.toml"):
    matmul(a, b)
"""

import re as _re

import triton as _triton

if tuple(map(int, _re.findall(r"\d+", _triton.__version__)[:2])) < (3, 6):
    raise ImportError(f"kernpak.triton needs Triton 3.6 or later, and this is {_triton.__version__}")

from ._declare import Tensor
from ._errors import RecordingError, RecordingWarning
from ._recording import Recording, record

__all__ = ["Recording", "RecordingError", "RecordingWarning", "Tensor", "record"]
