# What the scripts share. Source it from the repository's root.

TOOLS="$PWD/.tools"
TARGET="${CARGO_TARGET_DIR:-$PWD/target}"
# What the scripts compile stays out of the user's own cache.
export KERNPAK_CACHE_DIR="${KERNPAK_CACHE_DIR:-$TARGET/kernpak-cache}"

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# Installs those of the given Debian packages that are missing. Where it cannot, it prints the one
# command that would, and fails.
debian_install() {
    local package missing=() sudo=()
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    ((EUID == 0)) || sudo=(sudo -n)
    if ! command -v apt-get >/dev/null || ! {
        "${sudo[@]}" apt-get update -qq &&
            "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    } >/dev/null; then
        die "cannot install packages here. On Debian or Ubuntu, run:
    sudo apt-get update && sudo apt-get install -y ${missing[*]}"
    fi
}

need_rust() {
    command -v cargo >/dev/null || die "kernpak needs Rust 1.95 or later; see https://rustup.rs"
    # The zstd library is C.
    command -v cc >/dev/null || debian_install build-essential
}

# NVRTC and slangc come as wheels from their makers. Neither needs a GPU.
need_compilers() {
    python3 -m pip --version >/dev/null 2>&1 || debian_install python3-pip
    local wheels=(nvidia-cuda-nvrtc-cu12==12.4.127 nvidia-cuda-runtime-cu12==12.4.127 slangtorch==1.3.22)
    if [[ "$(cat "$TOOLS/wheels/installed" 2>/dev/null)" != "${wheels[*]}" ]]; then
        say "installing ${wheels[*]} in .tools"
        rm -rf "$TOOLS/wheels"
        python3 -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --target "$TOOLS/wheels" "${wheels[@]}"
        chmod +x "$TOOLS/wheels/slangtorch/bin/slangc"
        echo "${wheels[*]}" >"$TOOLS/wheels/installed"
    fi
    export KERNPAK_NVRTC="$TOOLS/wheels/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    export KERNPAK_SLANGC="$TOOLS/wheels/slangtorch/bin/slangc"
}

# lavapipe: Mesa's Vulkan driver for the CPU.
LAVAPIPE=(libvulkan1 mesa-vulkan-drivers)
TEST_TOOLS=(vulkan-validationlayers glslang-tools)

# The benchmarks hold no tests, and wgpu would double the time to build.
TESTED=(--locked --workspace --exclude kernpak-bench --all-features)
