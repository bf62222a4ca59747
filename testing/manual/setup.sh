#!/usr/bin/env bash
# `setup.sh PAGE` gives the current folder the files that a page takes for granted. It has `examples` already.
set -euo pipefail
files="$ROOT/testing/manual/files" samples="$ROOT/testing/samples"

ops() { kpk pack --fast examples/ops/kernpak.toml -o ops.kpk; }
affine() { kpk pack --fast "$ROOT/crates/kernpak-cli/tests/data/families.toml" -o affine.kpk; }
norm() { mkdir kernels && cp "$files"/norm/* kernels && kpk pack kernels/ops.toml -o ops.kpk; }
saxpy() {
    cp examples/ops/kernels/saxpy.comp .
    cp examples/ops/kernels/ops.cu saxpy.cu
}
# arrays NAME=EXPRESSION...
arrays() {
    python3 -c '
import sys, numpy as np
for name, value in (each.split("=") for each in sys.argv[1:]):
    np.save(name, np.array(eval(value), np.float32))' "$@"
}
small_arrays() { arrays x=1,2,3,4 y=10,20,30,40 result=12,24,36,48; }

case "$1" in
batches | c | python | registries) ops ;;
README) saxpy && small_arrays ;;
bindings) norm ;;
builds) norm && cp -r "$files"/builds/* . ;;
cache) kpk pack examples/build-script/kernels/ops.toml -o ops.kpk ;;
expressions | slots) saxpy && cp "$files"/slots/* . ;;
functions)
    cp examples/mlp/kernels/*.wgsl .
    arrays "down=np.ones((2, 8))" "up=np.ones((8, 2))"
    kpk run examples/ops/images/saxpy.spv main up.npy up.npy 0 0 --grid 1 --save y=model.safetensors
    ;;
inputs) cp -r "$samples"/triton/add_* . ;;
linking) cp "$files"/linking/* . ;;
manifest)
    saxpy && cp saxpy.cu saxpy4.cu && cp examples/ops/images/ops.fatbin saxpy.fatbin
    cp "$files"/manifest/* . && python3 weights.py
    ;;
microkernels) cp examples/micro/cuda/{gemm,matmul}.cu "$files"/microkernels/* . ;;
programs)
    glslangValidator --target-env vulkan1.2 "$files/programs/scale.comp" -o scale.spv
    cp "$ROOT"/testing/conformance/programs/vulkan/{importer,exporter}.spv .
    ;;
running) ops && affine && small_arrays ;;
rust) norm && mv ops.kpk norm.kpk && ops ;;
shipping) ops && affine ;;
signatures) cp "$files"/signatures/* . && cp examples/ops/kernels/saxpy.comp wide.comp && cp wide.comp narrow.comp ;;
test-cases)
    saxpy && small_arrays && cp "$files"/test-cases/* .
    arrays "a=np.arange(2048)" "sum=np.arange(2048).reshape(32, 64).T + 1"
    python3 -c 'import numpy as np; np.save("b_bits", np.full((64, 32), 0x3F80, np.uint16))'
    ;;
triton) cp "$files"/triton/* examples/triton/kernels.py "$ROOT"/python/tests/triton/{rig.py,libcuda.c} . ;;
tvm)
    ops
    cp "$samples"/tvm/v0.17/scale_bias_graph_vulkan.so model.so
    cp "$samples"/tvm/v0.27/tensors.params weights.params
    for ending in vulkan tvm_meta.json; do cp "$samples/tvm/v0.17/saxpy_vulkan.$ending" "saxpy.$ending"; done
    cp "$samples"/tvm/data/saxpy.X.npy x.npy
    cp "$samples"/tvm/data/saxpy.Y.npy y.npy
    cp "$samples"/tvm/data/saxpy.Y.expected.npy result.npy
    ;;
esac
