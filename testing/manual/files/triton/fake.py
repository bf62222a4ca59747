"""Triton on the fake CUDA driver, where it launches but computes nothing."""

import os
from pathlib import Path

from rig import Rig

tensor = Rig(os.environ["KERNPAK_TEST_FAKE_CUDA"], Path.cwd()).tensor
x, y, w = tensor("f32", 5, 1000), tensor("f32", 5, 1000), tensor("f32", 1000)
