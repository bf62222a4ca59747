#!/usr/bin/env bash
# Rebuilds the .spv files. Those checked in come from Debian 12's clang 15.0.6 and llvm-spirv 15.
set -euo pipefail
cd "$(dirname "$0")"
for source in *.cl; do
    clang-15 -c -target spir64 -cl-std=CL2.0 -O2 -emit-llvm -cl-kernel-arg-info -Xclang -no-opaque-pointers "$source" -o - |
        llvm-spirv-15 --spirv-max-version=1.2 -o "${source%.cl}.spv"
done
