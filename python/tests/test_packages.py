import errno
import inspect
import pickle
import pydoc
import subprocess
import sys

import pytest

import kernpak

SAXPY = "saxpy(a: f32, x: in f32[n], y: inout f32[n])"


def test_importing_and_loading_touch_no_framework_and_no_driver(root):
    script = f"""
import sys, kernpak
kernpak.load({str(root / "examples/ops/kernpak.toml")!r}).saxpy
print(sorted({{"numpy", "torch", "triton", "cupy", "jax"}} & set(sys.modules)))
print([line for line in open("/proc/self/maps") if "libvulkan" in line or "libcuda" in line])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n[]\n"


def test_help_and_repr_show_signatures(ops, portable):
    assert repr(ops.saxpy) == f"<kernpak.Kernel {SAXPY}>"
    for text in (repr(ops), pydoc.plain(pydoc.render_doc(ops)), pydoc.plain(pydoc.render_doc(ops.saxpy))):
        assert SAXPY in text
    assert "Allocated and returned if left out: c." in ops.matmul.__doc__
    assert str(inspect.signature(portable.blend)).startswith(
        "(x: in u32[n], y: out u32[n] = kernpak.DEFAULT, w: in u32[n]? = None,"
    )
    assert dir(ops) == list(ops) == ["mandelbrot", "matmul", "row_sums", "saxpy"]


def test_a_kernel_may_have_any_name(declare):
    module = declare("params = ['lambda: f32', 'stream: i32']", name="package")
    assert module.package is module["package"]
    assert [param.name for param in module.package.params] == ["lambda", "stream"]


def test_an_unknown_kernel_is_an_attribute_error_with_a_hint(ops):
    assert not hasattr(ops, "saxpi")
    assert ("saxpy" in ops, "saxpi" in ops) == (True, False)
    with pytest.raises(LookupError, match="did you mean `saxpy`"):
        ops["saxpi"]


def test_packing_gives_a_package_that_opens_from_a_path_or_bytes(root, tmp_path):
    path = tmp_path / "ops é.kpk"
    assert kernpak.pack(root / "examples/ops/kernpak.toml", path, jobs=1) == []
    for package in (kernpak.Package(path), kernpak.Package(str(path)), kernpak.Package(path.read_bytes())):
        package.verify()
        assert (package.name, package.version, len(package.kernel_names())) == ("ops", "1.0.0", 4)
        x = package.params("saxpy")[1]
        assert (x.kind, x.access, x.dtype, x.shape, x.optional) == ("buffer", "in", "f32", ["n"], False)


def test_a_failed_pack_keeps_the_old_file(tmp_path):
    path = tmp_path / "ops.kpk"
    path.write_bytes(b"old")
    with pytest.raises(kernpak.PackageError, match="unknown key `fiel`"):
        kernpak.pack([], path, manifest="[kernel.k]\nfiel = 'a.spv'")
    assert path.read_bytes() == b"old"


def test_errors_are_ordinary_exceptions(tmp_path):
    with pytest.raises(OSError, match=r"^cannot \w+ .*absent.kpk") as missing:
        kernpak.load(tmp_path / "absent.kpk")
    copy = pickle.loads(pickle.dumps(missing.value))
    assert (type(copy), str(copy), copy.errno) == (kernpak.FileError, str(missing.value), errno.ENOENT)
    with pytest.raises(kernpak.PackageError, match="is not a kernpak package"):
        kernpak.load(b"x" * 200)
    with pytest.raises(kernpak.ArgumentError, match="a path or bytes, not a int"):
        kernpak.load(3)
    with pytest.raises(kernpak.ArgumentError, match="did you mean `vulkan`"):
        kernpak.Device("vulcan")


def test_devices_are_listed_and_opened_once(device):
    info = next(info for info in kernpak.devices() if str(info) == str(device))
    assert {kernpak.Device(info), kernpak.Device(str(info)), device.stream().device} == {device}
    assert info.name in repr(device)
    with pytest.raises(kernpak.DeviceError, match="there is no device 99"):
        kernpak.Device(f"{info.backend}:99")


def test_expressions_can_be_evaluated():
    assert kernpak.evaluate("cdiv(n, 256) * 2", {"n": 1000}) == 8
    assert kernpak.evaluate("-7 / 2") == -3
    with pytest.raises(kernpak.ArgumentError, match="unknown name `m`"):
        kernpak.evaluate("m")


def test_a_forked_child_is_refused_and_can_drop_what_it_has(root):
    script = f"""
import os, sys, kernpak
ops, device = kernpak.load({str(root / "examples/ops/kernpak.toml")!r}), kernpak.Device("vulkan")
stream, x, y = device.stream(), device.zeros(4, "f32"), device.zeros(4, "f32")
ops.saxpy(1, x, y, stream=stream)
if os.fork() == 0:
    # On NVIDIA's driver, whatever a child makes breaks the next such thing that its parent makes.
    for work in [y.numpy, device.stream, lambda: device.empty(1 << 24, "f32")]:
        try:
            work()
        except kernpak.DeviceError as error:
            print(error)
    del ops, device, stream, x, y
    sys.stdout.flush()
    os._exit(0)
print(os.wait()[1], y.numpy().sum())
"""
    output = subprocess.check_output([sys.executable, "-W", "ignore", "-c", script], text=True, timeout=60)
    assert output.count("was forked") == 3
    assert output.endswith("0 0.0\n")
