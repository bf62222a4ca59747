"""`python -m kernpak`, which is also the `kpk` that pip installs, behaves as the binary does."""

import os
import signal
import subprocess
import sys

import pytest

MODULE = [sys.executable, "-m", "kernpak"]


@pytest.fixture
def ops_folder(root):
    return root / "examples/ops"


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (b"--version", 0),
        (b"run --help", 0),
        (b"inspect kernpak.toml --json", 0),
        (b"run kernpak.toml saxpy -2.5 cases/x.npy cases/y.npy --expect y=cases/saxpy.npy", 1),
        (b"verify caf\xe9.kpk", 1),
        (b"unpack", 2),
        (b"", 2),
    ],
)
def test_it_answers_as_the_binary_does(ops_folder, line, status):
    if "KERNPAK_TEST_KPK" not in os.environ:
        pytest.skip("KERNPAK_TEST_KPK does not name a kpk")
    module, binary = (
        subprocess.run([*program, *line.split()], cwd=ops_folder, capture_output=True)
        for program in (MODULE, [os.environ["KERNPAK_TEST_KPK"]])
    )
    assert (module.returncode, module.stdout, module.stderr) == (status, binary.stdout, binary.stderr)
    assert binary.returncode == status


def test_a_path_need_not_be_utf8(ops_folder, tmp_path):
    subprocess.run(
        [*MODULE, "pack", ops_folder / "kernpak.toml", "-o", b"caf\xe9.kpk"], cwd=tmp_path, check=True
    )
    assert os.listdir(bytes(tmp_path)) == [b"caf\xe9.kpk"]


@pytest.mark.parametrize(
    ("line", "status"), [("--help", 0), ("inspect kernpak.toml", 0), ("verify absent", 1)]
)
def test_a_closed_pipe_or_stream_changes_no_status(ops_folder, line, status):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert subprocess.call([*MODULE, *line.split()], cwd=ops_folder, stdout=pipe, stderr=pipe) == status
    closing = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    assert subprocess.call([*closing, *MODULE, *line.split()], cwd=ops_folder) == status


@pytest.mark.parametrize(("handler", "status"), [(signal.SIG_DFL, -signal.SIGINT), (signal.SIG_IGN, 1)])
def test_ctrl_c_ends_it_at_once_unless_that_is_ignored(ops_folder, tmp_path, handler, status):
    os.mkfifo(tmp_path / "x.npy")
    command = [*MODULE, "run", "kernpak.toml", "saxpy", "2", tmp_path / "x.npy", "cases/y.npy"]
    with subprocess.Popen(
        command,
        cwd=ops_folder,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, handler),
    ) as process:
        # This returns once the command has opened its input, for which it then waits.
        with open(tmp_path / "x.npy", "wb"):
            process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == status


def test_it_imports_no_other_package_and_not_typing():
    command = [sys.executable, "-X", "importtime", *MODULE[1:], "--version"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    names = [line.split("|")[-1].strip().split(".")[0] for line in lines]
    assert set(names[names.index("site") + 1 :]) - sys.stdlib_module_names == {"kernpak"}
    assert "typing" not in names[names.index("site") + 1 :]
