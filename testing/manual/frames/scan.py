from tvm.script import tirx as T

import kernpak.tvm  # noqa: F401


@T.prim_func(s_tir=True)
def scan(handle: T.handle):
    n = T.int32()
    x = T.match_buffer(handle, (n,), "float32")
    for level in range(n):
        for i in T.thread_binding(n, "blockIdx.x"):
            x[i] += T.Cast("float32", level)


# BLOCK
