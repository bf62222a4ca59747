"""A launch from Python on an NVIDIA GPU, beside the raw driver and four peers: `launch.py OPS.kpk IMAGE`.

IMAGE is the example's fatbin, which every contender but Triton and tvm-ffi runs. It exits with 1 if a
target is missed or a peer cannot run.
"""

import ctypes
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from measure import BLOCK, GROUPS, LAUNCHES, LENGTH, ROUNDS, WARM_UP, Chain, judge, medians, native

import kernpak

TVM_FFI_SHIM = r"""
__global__ void saxpy4(float a, const float4* x, float4* y, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n / 4) return;
  float4 p = x[i], q = y[i];
  y[i] = make_float4(q.x + a * p.x, q.y + a * p.y, q.z + a * p.z, q.w + a * p.w);
}

void saxpy(double a, tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
  DLDataType f32{kDLFloat, 32, 1};
  TVM_FFI_ICHECK(x.dtype() == f32 && y.dtype() == f32);
  TVM_FFI_ICHECK(x.ndim() == 1 && y.ndim() == 1 && x.size(0) == y.size(0));
  auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(x.device().device_type, x.device().device_id));
  unsigned n = x.size(0);
  saxpy4<<<(n + 1023) / 1024, 256, 0, stream>>>(a, (const float4*)x.data_ptr(), (float4*)y.data_ptr(), n);
}
"""

Inputs = list[Any]
"""The input of each launch in a chain."""


@triton.jit
def triton_saxpy(a, x, y, n, WIDTH: tl.constexpr):
    offsets = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    inside = offsets < n
    tl.store(y + offsets, tl.load(y + offsets, inside) + a * tl.load(x + offsets, inside), inside)


def succeed(code: int) -> None:
    if code:
        raise RuntimeError(f"a driver call failed with {code}")


def raw(inputs: Inputs, y: Any) -> Chain:
    cuda, module, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    succeed(cuda.cuModuleLoadData(ctypes.byref(module), Path(sys.argv[2]).read_bytes()))
    succeed(cuda.cuModuleGetFunction(ctypes.byref(function), module, b"saxpy4"))
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    addresses = (ctypes.c_uint64 * 2)(inputs[0].data_ptr(), inputs[1].data_ptr())
    launches, output = native().raw_launches, ctypes.c_uint64(y.data_ptr())
    arguments = (cuda.cuLaunchKernel, function, stream, GROUPS, BLOCK, addresses, output, LENGTH, LAUNCHES)
    return lambda: succeed(launches(*arguments))


def ours(inputs: Inputs, y: Any) -> Chain:
    ops = kernpak.load(sys.argv[1])
    return lambda: [ops.saxpy(1.0, x, y) for x in inputs]


def triton_ordinary(inputs: Inputs, y: Any) -> Chain:
    return lambda: [triton_saxpy[(GROUPS,)](1.0, x, y, LENGTH, 1024, num_warps=8) for x in inputs]


def triton_compiled(inputs: Inputs, y: Any) -> Chain:
    compiled = triton_saxpy[(GROUPS,)](0.0, inputs[0], y, LENGTH, 1024, num_warps=8)
    return lambda: [compiled[(GROUPS, 1, 1)](1.0, x, y, LENGTH, 1024) for x in inputs]


def tvm_ffi_shim(inputs: Inputs, y: Any) -> Chain:
    import tvm_ffi.cpp

    saxpy = tvm_ffi.cpp.load_inline("saxpy", cuda_sources=TVM_FFI_SHIM, functions=["saxpy"]).saxpy
    return lambda: [saxpy(1.0, x, y) for x in inputs]


def cupy_raw_kernel(inputs: Inputs, y: Any) -> Chain:
    import cupy

    cupy.cuda.Stream.from_external(torch.cuda.current_stream()).use()
    kernel = cupy.RawModule(path=sys.argv[2]).get_function("saxpy4")
    arrays, output = [cupy.from_dlpack(x) for x in inputs[:2]] * (LAUNCHES // 2), cupy.from_dlpack(y)
    a, length = np.float32(1), np.uint32(LENGTH)
    return lambda: [kernel((GROUPS,), (BLOCK,), (a, x, output, length)) for x in arrays]


def cuda_core(inputs: Inputs, y: Any) -> Chain:
    from cuda.core import Device, LaunchConfig, ObjectCode, launch

    device = Device(0)
    device.set_current()
    stream, config = device.create_stream(), LaunchConfig(grid=GROUPS, block=BLOCK)
    kernel = ObjectCode.from_fatbin(Path(sys.argv[2]).read_bytes()).get_kernel("saxpy4")
    addresses, output = [x.data_ptr() for x in inputs], y.data_ptr()
    a, length = np.float32(1), np.uint32(LENGTH)
    return lambda: [launch(stream, config, kernel, a, x, output, length) for x in addresses]


RAW, OURS, TRITON = "cuLaunchKernel, from C", "kernpak, PyTorch tensors", "Triton, ordinary call"
CONTENDERS: dict[str, Callable[[Inputs, Any], Chain]] = {
    RAW: raw,
    OURS: ours,
    TRITON: triton_ordinary,
    "Triton, compiled kernel": triton_compiled,
    "tvm-ffi, compiled shim": tvm_ffi_shim,
    "CuPy RawKernel, CuPy arrays": cupy_raw_kernel,
    "cuda.core, bare addresses": cuda_core,
}


def compare() -> bool:
    inputs = [torch.full((LENGTH,), value, device="cuda") for value in (1.0, 2.0)] * (LAUNCHES // 2)
    outputs = {name: torch.zeros(LENGTH, device="cuda") for name in CONTENDERS}
    chains = {}
    for name, prepare in CONTENDERS.items():
        try:
            chains[name] = prepare(inputs, outputs[name])
        except Exception:
            print(f"MISSING {name}: {traceback.format_exc(limit=-1)}")
    torch.cuda.synchronize()
    times = medians(chains, torch.cuda.synchronize)
    for name in chains:
        if not outputs[name].eq((WARM_UP + ROUNDS) * LAUNCHES * 1.5).all():
            raise RuntimeError(f"{name} computed wrong values")
    to_raw, gain = times[OURS] / times[RAW], times[TRITON] / times[OURS]
    verdicts = [
        judge("kernpak / the raw launch", to_raw, to_raw <= 1.25, "at most 1.25"),
        judge("Triton's ordinary call / kernpak", gain, gain >= 3, "at least 3"),
    ]
    return all(verdicts) and len(chains) == len(CONTENDERS)


def main() -> None:
    if not torch.cuda.is_available():
        print("# python-launch is skipped: PyTorch finds no GPU")
        return
    verdicts = []
    for name, stream in [("default", torch.cuda.default_stream()), ("second", torch.cuda.Stream())]:
        print(f"\n# python-launch on {torch.cuda.get_device_name()}, PyTorch's {name} stream")
        with torch.cuda.stream(stream):
            verdicts.append(compare())
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
