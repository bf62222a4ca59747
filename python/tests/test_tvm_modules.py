import numpy as np
import pytest

import kernpak


def test_a_kernel_takes_its_constants_and_either_form_of_sizes(device, root):
    samples = root / "testing/samples/tvm"
    if device.info.backend != "vulkan":
        pytest.skip("this sample is for Vulkan")
    package = kernpak.Package(samples / "v0.25/scale_bias_consts_vulkan.so")
    assert (package.constant_names(), package.constant_names("scale_bias")) == (["B", "W"], ["W", "B"])
    model = kernpak.load(package, device)
    w, b = (kernpak.constant(model, name) for name in "WB")
    x, expected = (np.load(samples / f"data/scale_bias.{name}.npy") for name in ["X", "Out.expected"])

    tagged = model.scale_bias_kernel.with_launch_values()
    assert tagged.signature.endswith("X_ptr: in f32*, blockIdx_x: i64, threadIdx_x: i64")
    for call in [model.scale_bias_kernel[4], lambda *args: tagged(*args, 4, 64)]:
        out = device.array(np.zeros(256, "f4"))
        call(b, out, w, device.array(x))
        np.testing.assert_allclose(out, expected, atol=1e-5)


def test_what_is_not_there_is_named(device, ops, root):
    with pytest.raises(kernpak.NoKernelError, match="no constant `W`"):
        kernpak.constant(ops, "W", device)
    with pytest.raises(kernpak.Error, match="no constants for the symbol `f`"):
        kernpak.Package(root / "testing/samples/tvm/v0.27/tensors.params").constant_names("f")
    with pytest.raises(kernpak.Error, match="it has no launch tags"):
        kernpak.load(root / "testing/samples/nvcc/kernels.ptx").saxpy.with_launch_values()
