# What the scripts share. Source it from the repository's root.

# KERNPAK_TOOLS lets several checkouts share their downloads.
TOOLS="$(realpath -m "${KERNPAK_TOOLS:-.tools}")"
TARGET="$(realpath -ms "${CARGO_TARGET_DIR:-target}")"
# The scripts keep out of the user's own caches: kernpak's, and those of the drivers.
export KERNPAK_CACHE_DIR="${KERNPAK_CACHE_DIR:-$TARGET/cache}"
export XDG_CACHE_HOME="$TARGET/cache" CUDA_CACHE_PATH="${CUDA_CACHE_PATH:-$TARGET/cache/cuda}"

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# It asks for a password only where someone can type one.
as_root() {
    if ((EUID == 0)); then "$@"; elif [[ -t 0 && -t 2 ]]; then sudo "$@"; else sudo -n "$@"; fi
}

# Installs those of the given Debian packages that are missing. Where it cannot, it prints the one
# command that would, and fails.
debian_install() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        say "this system has no apt; if what follows fails, install its equivalents of: $*"
        return 0
    fi
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    if ! {
        as_root apt-get update -qq &&
            as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    } >/dev/null; then
        die "cannot install packages here. Run this as root, and then try again:
    apt-get update && apt-get install -y ${missing[*]}"
    fi
}

need_rust() {
    local wanted found
    wanted="$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
    # Until the next login, rustup's folder is not on PATH.
    command -v cargo >/dev/null || export PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
    command -v cargo >/dev/null || die "kernpak needs Rust $wanted or later; see https://rustup.rs"
    found="$(cargo --version | cut -d' ' -f2)"
    printf '%s\n' "$wanted" "$found" | sort -CV ||
        die "kernpak needs Rust $wanted or later, and this is $found. Run: rustup update, or see https://rustup.rs"
    # The zstd library is C.
    command -v cc >/dev/null || debian_install build-essential
}

# install_wheels FOLDER --target|--prefix WHEEL...: fills the folder, unless it holds just these wheels.
install_wheels() {
    local folder="$1" layout="$2"
    shift 2
    [[ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ]] || return 0
    python3 -m pip --version >/dev/null 2>&1 || debian_install python3-pip
    say "installing $* in $folder"
    rm -rf "$folder"
    python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --ignore-installed "$layout" "$folder" "$@" ||
        die "pip cannot install $*, with $(python3 --version)"
    echo "$*" >"$folder/installed"
}

# NVRTC and slangc come as wheels from their makers. Neither needs a GPU.
need_compilers() {
    install_wheels "$TOOLS/wheels" --target nvidia-cuda-nvrtc-cu12==12.4.127 nvidia-cuda-runtime-cu12==12.4.127 \
        nvidia-cuda-cccl-cu12==12.4.127.post1 slangtorch==1.3.22
    chmod +x "$TOOLS/wheels/slangtorch/bin/slangc"
    export KERNPAK_NVRTC="$TOOLS/wheels/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    export KERNPAK_SLANGC="$TOOLS/wheels/slangtorch/bin/slangc"
}

# Puts Debian's docker-registry on PATH. It is unpacked and not installed, since installing starts a server.
need_registry() {
    local folder="$TOOLS/registry"
    debian_install skopeo ca-certificates openssl
    export PATH="$PATH:$folder/usr/bin"
    ! command -v docker-registry >/dev/null || return 0
    say "unpacking docker-registry in $folder"
    rm -rf "$folder" && mkdir -p "$folder"
    (
        cd "$folder"
        apt-get download -qq docker-registry 2>/dev/null ||
            { as_root apt-get update -qq && apt-get download -qq docker-registry; }
    ) || die "cannot download docker-registry. On Debian or Ubuntu, run: sudo apt-get update"
    dpkg-deb -x "$folder"/*.deb "$folder"
}

# Builds the Python package in place, and puts it and the tools for testing it on PYTHONPATH.
use_python() {
    # shellcheck disable=SC2046
    install_wheels "$TOOLS/python" --target $(cat python/tests/requirements.txt)
    cargo build --locked --quiet -p kernpak-python
    install "$TARGET/debug/libkernpak_native.so" python/kernpak/_native.abi3.so
    export PYTHONPATH="$PWD/python:$TOOLS/python" PATH="$PATH:$TOOLS/python/bin"
}

TVM_FFI=apache-tvm-ffi==0.1.16

# Puts Apache TVM on PYTHONPATH. `use_python` has brought what it depends on.
use_tvm() {
    install_wheels "$TOOLS/tvm" --target apache-tvm==0.27.0.post1 "$TVM_FFI"
    export PYTHONPATH="$PYTHONPATH:$TOOLS/tvm"
}

# lavapipe: Mesa's Vulkan driver for the CPU.
LAVAPIPE=(libvulkan1 mesa-vulkan-drivers)
TEST_TOOLS=(vulkan-validationlayers glslang-tools)
# For the C API.
C_TOOLS=(cmake make pkg-config g++ binutils)
# For OpenCL C. The last has ocloc.
OPENCL_COMPILERS=(clang-15 llvm-spirv-15 intel-opencl-icd)

# The benchmarks hold no tests, and wgpu would double the time to build.
TESTED=(--locked --workspace --exclude kernpak-bench --all-features)

# Runs `cargo test`, and ends a failure with the names and messages of the tests that failed, since a long
# log's reader may see only its end.
cargo_test() {
    local log status=0
    log="$(mktemp)"
    cargo test "$@" 2>&1 | tee "$log" || status=$?
    if ((status)); then
        say "what failed"
        grep -E -A6 'panicked at|Validation (Error|Warning)|\(signal: ' "$log" | cut -c1-400 | tail -n 80 || true
        grep -E '^test .* FAILED$|^error' "$log" || true
    fi
    rm "$log"
    return "$status"
}

# Level Zero without an Intel GPU: the two rigs of testing/ze-forward/README.md. Each function exports
# its rig's environment, so call it in a subshell to keep that from later commands.

use_level_zero_loader() {
    debian_install libze1 libze-dev
    export ZE_ENABLE_VALIDATION_LAYER=1 ZE_ENABLE_PARAMETER_VALIDATION=1
}

# Intel's own driver on two simulated devices. It builds and links, but runs nothing.
use_simulated_level_zero() {
    use_level_zero_loader
    debian_install intel-opencl-icd
    unset ZE_ENABLE_ALT_DRIVERS
    export NEOReadDebugKeys=1 SetCommandStreamReceiver=1 ProductFamilyOverride=tgllp CreateMultipleRootDevices=2
    # Otherwise the commands are recorded in large files in the current folder.
    export AUBDumpCaptureFileName=/dev/null
    export KERNPAK_TEST_LEVEL_ZERO=simulated
}

# testing/ze-forward over Intel's CPU OpenCL runtime, which is proprietary and takes 800 MB.
use_forwarding_level_zero() {
    need_rust
    use_level_zero_loader
    local runtime="$TOOLS/opencl-cpu"
    # A prefix, since these wheels hold their libraries as data files, which `--target` drops.
    install_wheels "$runtime" --prefix intel-opencl-rt==2026.2.1 intel-cmplr-lib-rt==2026.2.1 tbb==2023.2.0
    ZE_FORWARD_OPENCL="$(find "$runtime/" -name libintelocl.so -print -quit)"
    [[ -n "$ZE_FORWARD_OPENCL" ]] || die "$runtime has no libintelocl.so; remove the folder and try again"
    cargo build --quiet --locked --release -p kernpak-ze-forward
    ZE_ENABLE_ALT_DRIVERS="$(realpath "$TARGET/release/libkernpak_ze_forward.so")"
    export ZE_FORWARD_OPENCL ZE_ENABLE_ALT_DRIVERS KERNPAK_TEST_LEVEL_ZERO=forwarding
    export KERNPAK_TEST_BACKENDS="${KERNPAK_TEST_BACKENDS:-vulkan}"
    [[ ",$KERNPAK_TEST_BACKENDS," == *,level-zero,* ]] || KERNPAK_TEST_BACKENDS+=,level-zero
}
