import contextlib

import triton
import triton.language as tl
from fake import tensor

import kernpak.triton


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr = 256):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


n = 1000
x, y, out = (tensor("f32", n) for _ in range(3))
recording = contextlib.ExitStack()
recording.enter_context(kernpak.triton.record("add.kpk"))
# BLOCK
recording.close()
assert "grid [3, 1, 1]" in kernpak.load("add.kpk").add.explain(x, y, out, 700)
