"""What this machine offers to the examples."""

import functools
import importlib.util
import json
import os
import shutil
import subprocess
from pathlib import Path

from pages import ROOT

KPK = Path(os.environ.get("KERNPAK_TEST_KPK", ROOT / "target/debug/kpk"))
C_PREFIX = os.environ.get("KERNPAK_TEST_C_PREFIX")
CARGO_MESSAGES = os.environ.get("KERNPAK_TEST_CARGO_MESSAGES")
REQUIRED = os.environ.get("KERNPAK_TEST_BACKENDS", "vulkan").split(",")

DRIVERS = {"cuda": "KERNPAK_CUDA_LIBRARY", "level-zero": "KERNPAK_LEVEL_ZERO_LIBRARY"}
PROGRAMS = {"nvcc": "nvcc", "ocloc": "ocloc", "registry": "docker-registry"}
MODULES = {"torch", "triton", "tvm"}
LIBRARIES = {
    "c": (C_PREFIX, "scripts/test-manual"),
    "fake-cuda": (os.environ.get("KERNPAK_TEST_FAKE_CUDA"), "scripts/test-triton"),
    "rust": (CARGO_MESSAGES, "scripts/test-manual"),
}


@functools.cache
def backends():
    listing = subprocess.run([KPK, "devices", "--json"], check=True, stdout=subprocess.PIPE).stdout
    return {device["backend"] for device in json.loads(listing)["devices"]}


def lack_of(need):
    """Why a block with this need cannot run here, if it cannot."""
    if need in DRIVERS:
        return None if need in backends() else f"there is no {need} device"
    if need in PROGRAMS:
        return None if shutil.which(PROGRAMS[need]) else f"{PROGRAMS[need]} is not on PATH"
    if need in MODULES:
        return None if importlib.util.find_spec(need) else f"python3 has no {need}"
    given, script = LIBRARIES[need]
    return None if given else f"only {script} builds the library for {need}"


def environment_for(needs):
    """Vulkan is the only back end unless a block needs another, so that outputs are the same everywhere."""
    hidden = {variable: "none" for backend, variable in DRIVERS.items() if backend not in needs}
    path = os.pathsep.join([str(KPK.parent), os.environ["PATH"]])
    # A reader has no validation layer, and Debian's is too old to know Slang.
    inherited = {name: value for name, value in os.environ.items() if name != "VK_INSTANCE_LAYERS"}
    # Triton 3.9 warns unless it is told whether to fuse.
    quiet = {"PYTHONDONTWRITEBYTECODE": "1", "TRITON_DEFAULT_FP_FUSION": "1"}
    return {**inherited, **hidden, **quiet, "PATH": path, "ROOT": str(ROOT)}


@functools.cache
def rust_flags():
    """For rustc to link the crates that Cargo has built."""
    flags = []
    for message in map(json.loads, Path(CARGO_MESSAGES).read_text().splitlines()):
        name = message.get("target", {}).get("name")
        if message["reason"] == "compiler-artifact" and name in ("kernpak", "kernpak_build"):
            # The metadata always lies among the dependencies, where the library may not.
            metadata = Path(next(file for file in message["filenames"] if file.endswith(".rmeta")))
            flags += [
                "--extern",
                f"{name}={metadata.with_suffix('.rlib')}",
                f"-Ldependency={metadata.parent}",
            ]
        elif message["reason"] == "build-script-executed":
            flags += [f"-L{folder}" for folder in message["linked_paths"]]
    return flags
