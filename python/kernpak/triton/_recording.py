"""A recording, from its first launch to its package."""

import contextlib
import os
import re
import tempfile
import warnings
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import kernpak

from .._spelling import identifier
from . import _hooks, _manifest, _skeleton
from ._check import check
from ._collector import Collector
from ._contract import Contract
from ._declare import declare
from ._errors import RecordingError, RecordingWarning
from ._overlay import Entry, Overlay

PathLike = str | os.PathLike[str]


class Recording:
    """What `record` gives. `warnings` and `skeleton` are set when its block has ended."""

    #: What the package does not do, as the `RecordingWarning`s say it.
    warnings: list[str]
    #: The overlay to fill in, if one was written.
    skeleton: Path | None

    def __init__(self, collector: Collector, capabilities: set[int]) -> None:
        """Only `record` makes one."""
        self._collector: Collector | None = collector
        self._capabilities = capabilities
        self.warnings, self.skeleton = [], None

    def declare(
        self, kernel: Any, /, *args: Any, grid: Any = None, config: Any = None, **kwargs: Any
    ) -> None:
        """Adds a launch without running it, which needs neither a GPU nor PyTorch.

        The arguments are the kernel's. A tensor can be a `Tensor` or a type such as `"f16*"`, and a number
        can be `"i32"`, `"i64"`, `"f32"` or `"bool"`. An autotuned kernel takes `config`, or else its first.
        """
        if self._collector is None:
            raise RecordingError("the recording has ended; declare kernels inside its `with` block")
        if not self._capabilities:
            raise RecordingError('a declared kernel needs `targets`, such as `targets=["sm_90"]`')
        self._collector.add(declare(kernel, args, kwargs, grid, config, max(self._capabilities)))


@contextlib.contextmanager
def record(
    output: PathLike,
    *,
    targets: Sequence[str] = (),
    manifest: PathLike | None = None,
    only: Collection[str] | None = None,
    test_bytes: int = 0,
    keep: PathLike | None = None,
) -> Iterator[Recording]:
    """Packs every Triton kernel that runs in a `with` block into the file `output`.

    If the block or the packing fails, that file is left as it was.

    Args:
        targets: What to build for besides the GPU that ran the kernels, as in `["sm_80", "sm_90"]`.
        manifest: An overlay with shapes, access, grids and derived constants. For the kernels that it lacks,
            one to fill in is written beside `output`.
        only: The names of the functions to record. By default it is all of them.
        test_bytes: Keeps each build's first launch whose tensors fit in this many bytes, for `kpk test`.
        keep: A folder to leave the generated manifest and Triton's output in.
    """
    # The block may change the working directory, and should not run for hours before a bad option shows.
    path, kept = Path(output).absolute(), Path(keep).absolute() if keep else None
    if not path.parent.is_dir() or path.is_dir():
        raise RecordingError(f"cannot write {output}: it is {'a' if path.is_dir() else 'not in a'} folder")
    if kept and not _manifest.may_write(kept):
        raise RecordingError(
            f"{kept / _manifest.FILE_NAME} is not from a recording, so it cannot be replaced"
        )
    overlay = Overlay.read(Path(manifest)) if manifest else Overlay()
    overlay_path = overlay.path and overlay.path.absolute()
    names = None if only is None else {only} if isinstance(only, str) else set(only)
    collector = Collector(names, test_bytes)
    recording = Recording(
        collector, set(map(_capability, [targets] if isinstance(targets, str) else targets))
    )
    try:
        with _hooks.installed(collector):
            yield recording
    finally:
        recording._collector = None
    contracts = _contracts(collector, overlay, recording.warnings)
    for name in sorted((names or set()) - {contract.launches[0].source.name for contract in contracts}):
        recording.warnings.append(f"`only` names `{name}`, which never ran")
    ran = {launch.capability for contract in contracts for launch in contract.launches if launch.capability}
    capabilities = sorted(recording._capabilities | ran, reverse=True)
    with tempfile.TemporaryDirectory(prefix="kernpak-triton-") as scratch:
        folder = kept or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        recording.warnings += _pack(_manifest.write(folder, overlay, contracts, capabilities), path, overlay)
    lacking = [contract for contract in contracts if contract.entry.function not in overlay.entries]
    skeleton = path.with_suffix(".skeleton.toml")
    if lacking and skeleton != overlay_path and _skeleton.write(skeleton, lacking):
        recording.skeleton = skeleton
    recording.warnings = list(dict.fromkeys(recording.warnings))
    for warning in recording.warnings:
        warnings.warn(warning, RecordingWarning, stacklevel=3)


def _capability(target: str) -> int:
    found = re.fullmatch(r"sm_?(\d{2,3})a?", str(target))
    if found is None or int(found[1]) < 70:
        raise RecordingError(f"`{target}` is not a target such as `sm_80`, `sm_90` or `sm_100`")
    return int(found[1])


def _contracts(collector: Collector, overlay: Overlay, problems: list[str]) -> list[Contract]:
    if not collector.launches:
        raise RecordingError("no Triton kernel ran or was declared, so there is nothing to pack")
    contracts: dict[str, Contract] = {}
    for launches in collector.launches.values():
        function = launches[0].source.name
        name = identifier(function, contracts)
        if function in contracts:
            problems.append(f"two different functions are called `{function}`, so the later one is `{name}`")
        contract = contracts[name] = Contract(
            overlay.entries.get(name) or Entry(name, name, f"kernel `{name}`"), launches, problems.append
        )
        check(contract)
        if any(launch.tuning.has_host_work for launch in launches):
            contract.warn(
                "a package does not run its config's `pre_hook`, so the caller must do what that does"
            )
    for entry in (entry for function, entry in overlay.entries.items() if function not in contracts):
        problems.append(
            f"{entry.origin}: `{entry.function}` never ran; those that did are {', '.join(contracts)}"
        )
    return list(contracts.values())


def _pack(manifest: Path, output: Path, overlay: Overlay) -> list[str]:
    try:
        problems = kernpak.pack([manifest], output)
    except kernpak.Error as error:
        origin = f" from {overlay.path}" if overlay.path else ""
        raise RecordingError(f"cannot pack the manifest that was made{origin}:\n{error}") from error
    # A fallback is often one that the recorded builds leave nothing for.
    return [problem for problem in problems if "can never be chosen" not in problem]
