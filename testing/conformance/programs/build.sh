#!/bin/sh
# Rebuilds the images that tests/programs uses. The committed ones are from nvcc 12.9.86, glslang 12.0.0,
# and clang 15 with llvm-spirv. Vulkan's importer and exporter are kernpak-link's fixtures.
set -eu
cd "$(dirname "$0")"
mkdir -p cuda vulkan level-zero

for name in basic constants importer exporter; do
  macro=-D$(echo $name | tr a-z A-Z)
  case $name in *porter) linkage=-rdc=true ;; *) linkage= ;; esac
  "${NVCC:-nvcc}" -ptx -arch=compute_75 -I ../../../include "$macro" $linkage kernels.cu -o cuda/$name.ptx
  clang-15 -c -target spir64 -cl-std=CL2.0 -O2 -emit-llvm -Xclang -no-opaque-pointers "$macro" kernels.cl -o - |
    llvm-spirv-15 --spirv-max-version=1.2 -o level-zero/$name.spv
done

for pair in sizes:basic reverse:reverse constants:constants; do
  entry=${pair%:*}
  glslangValidator --quiet --target-env vulkan1.2 -D"$(echo "$entry" | tr a-z A-Z)" -e "$entry" \
    --source-entrypoint main kernels.comp -o "vulkan/${pair#*:}.spv"
done
cp ../../../crates/kernpak-link/tests/fixtures/spirv/use_triple.spv vulkan/importer.spv
cp ../../../crates/kernpak-link/tests/fixtures/spirv/triple.spv vulkan/exporter.spv
