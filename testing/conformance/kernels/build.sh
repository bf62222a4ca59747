#!/bin/sh
# Rebuilds the images beside their sources. The committed ones are from glslang 12.0.0, nvcc 12.9.86,
# and clang and llvm-spirv 15.
set -eu
cd "$(dirname "$0")"

glsl() {
  source=$1 image=$2
  shift 2
  glslangValidator --quiet --target-env vulkan1.2 "$@" "vulkan/$source.comp" -o "vulkan/$image.spv"
}
for name in addresses aliases blend census constants gather layout pairs quad scalars sets shared step subgroup tally; do
  glsl $name $name
done
glsl twice twice.u8 -DT=uint8_t
glsl twice twice.i16 -DT=int16_t
glsl twice twice.f16 -DT=float16_t
glsl twice twice.u64 -DT=uint64_t
glsl twice twice.f64 -DT=float64_t

for name in portable scalars special; do
  clang-15 -c -target spir64 -cl-std=CL2.0 -O2 -emit-llvm -cl-kernel-arg-info -Xclang -no-opaque-pointers \
    level-zero/$name.cl -o - | llvm-spirv-15 --spirv-max-version=1.2 -o level-zero/$name.spv
done

cuda() {
  "${NVCC:-nvcc}" -fatbin --compress-mode=size -Xfatbin=-compress-all "cuda/$1.cu" -o "cuda/$1.fatbin" \
    "-gencode=arch=compute_$2,code=compute_$2" "-gencode=arch=compute_$3,code=sm_$3"
}
cuda contracts 75 90
cuda portable 75 90
cuda special 75 90
cuda hopper 90 90a
