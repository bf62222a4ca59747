import re
import threading

import numpy as np
import pytest

import kernpak


def refused(message, kind=kernpak.ArgumentError):
    return pytest.raises(kind, match=re.escape(message))


def words(device, *values):
    return device.array(values, "u32")


def test_arguments_are_positional_or_named(device, ops):
    x, y = device.array([1, 2, 3], "f32"), device.array([10, 20, 30], "f32")
    assert ops.saxpy(2, x, y) is None
    ops.saxpy(0.5, y=y, x=x)
    ops["saxpy"](x=x, a=np.float32(1), y=y)
    assert y.numpy().tolist() == [13.5, 27, 40.5]


def test_outputs_that_are_left_out_are_allocated_and_returned(device, ops):
    a, b = np.arange(6, dtype="f4").reshape(2, 3), np.arange(12, dtype="f4").reshape(3, 4)
    c = ops.matmul(device.array(a), device.array(b))
    assert (c.device, c.dtype, c.shape) == (device, "f32", (2, 4))
    np.testing.assert_array_equal(c, a @ b)
    assert ops.row_sums(c, kernpak.DEFAULT).numpy().tolist() == (a @ b).sum(1).tolist()
    assert ops.row_sums(device.empty((0, 5), "f32")).shape == (0,)


def test_an_output_with_no_shape_to_go_by_must_be_given(device, ops):
    assert (ops.mandelbrot.outputs, ops.matmul.outputs) == ([], ["c"])
    with refused("argument `pixels` of `mandelbrot` cannot be left out: no other argument gives `height`"):
        ops.mandelbrot(re=0.0, im=0.0, span=1.0, stream=device.default_stream)


def test_optional_arguments_and_defaults(device, portable):
    x, w, copy = words(device, 1, 2), words(device, 100, 200), words(device, 0, 0)
    assert portable.blend(x).numpy().tolist() == [21, 22]
    assert portable.blend(x, w=None, add=1).numpy().tolist() == [2, 3]
    assert portable.blend(x, w=w, copy=copy).numpy().tolist() == copy.numpy().tolist() == [121, 222]


def test_scalars_arrive_in_the_signatures_types(device, portable):
    values = (-3, 0.1, 0.125, 2**64 - 1, np.uint16(7), np.float64(1.5), -2, np.int64(-9), True)
    bits = portable.scalars(kernpak.DEFAULT, *values, stream=device.default_stream).numpy().tolist()
    assert bits[:6] == [2**64 - 3, 0x3FB999999999999A, 0x3000, 2**64 - 1, 7, 0x3FC00000]
    assert bits[7:] == [2**64 - 9, 1]


def test_views_go_in_with_their_strides(device, portable):
    data = np.arange(24, dtype="u4").reshape(4, 6)
    x = device.array(data)
    np.testing.assert_array_equal(portable.gather(x.transpose()), data.T)
    np.testing.assert_array_equal(portable.gather(x[::2, :5]), data[::2, :5])


def test_a_wrong_call_names_its_fault(device, ops):
    x, y = device.zeros(4, "f32"), device.zeros(4, "f32")
    faults = [
        (lambda: ops.saxpy(1, x, y, 2), "`saxpy` takes 3 arguments (a: f32, x: in f32[n], y: inout f32[n])"),
        (lambda: ops.saxpy(1, x), "argument `y` of `saxpy` (inout f32[n]) is missing"),
        (lambda: ops.saxpy(1, x, y, a=2), "argument `a` of `saxpy` is given twice"),
        (lambda: ops.saxpy(1, x, y, straem=None), "has no parameter `straem`; did you mean `stream`?"),
        (lambda: ops.saxpy(1, x.view("i32"), y), "argument `x` of `saxpy` is i32[4], but the signature says"),
        (lambda: ops.saxpy(x, x, y), "`a` of `saxpy` is a kernpak.Array, but the signature takes no array"),
        (lambda: ops.saxpy([1], x, y), "argument `a` of `saxpy` is a list, not a number"),
        (lambda: ops.saxpy(2**70, x, y), "argument `a` of `saxpy` does not fit 64 bits"),
        (lambda: ops.saxpy(1, [0.0], y), "`x` of `saxpy` is a list, but the signature takes an array"),
        (lambda: ops.saxpy(1, np.zeros(4, "f4"), y), "argument `x` of `saxpy` is on the host"),
        (lambda: ops.saxpy(1, None, y), "argument `x` of `saxpy` is none"),
        (lambda: ops.saxpy(1, y, y), "argument `y` of `saxpy`"),
        (lambda: ops.saxpy(1, x, y, stream="main"), "`stream` is a str, not a stream"),
        (lambda: ops.saxpy(1, x, y, grid=(1, 1, 1, 1)), "`grid` is (1, 1, 1, 1), but must be one to three"),
        (lambda: ops.saxpy(1, x, y, block=2**40), "`block` cannot be 1099511627776"),
        (lambda: ops.saxpy(1, x, y, shared=-1), "`shared` cannot be -1"),
    ]
    for call, message in faults:
        with refused(message):
            call()
    assert not y.numpy().any()


def test_a_variant_can_be_named_and_its_choice_explained(device, ops):
    x, y, backend = device.zeros(5, "f32"), device.zeros(5, "f32"), device.info.backend
    assert re.search(rf"{backend} +chosen", ops.saxpy.explain(1, x, y))
    with refused("n % 4 == 0", kernpak.NoVariantError):
        ops.saxpy.variant(f"{backend}-wide")(1, x, y)
    with refused("`saxpy` has no variant `fast`; it has cuda-wide, cuda"):
        ops.saxpy.variant("fast")
    assert ops.saxpy.variant("cuda").variants == ["cuda"]


def test_a_call_with_no_array_goes_to_the_modules_device(device, root):
    module = kernpak.load(root / "testing/conformance/kernels/portable.toml", device=str(device))
    module.scalars.preload()
    assert module.scalars(kernpak.DEFAULT, *[1] * 8, True).device == device


def test_streams_are_ordered_by_the_arrays_that_they_share(device, portable):
    x, first, second = device.zeros(64, "u32"), device.stream(), device.stream()
    start = first.record(timed=True)
    for add, stream in enumerate([first, second, first, second], 1):
        portable.step_within(x, add, 1000, stream=stream)
    end = second.record(timed=True)
    assert end.since(start) > 0
    assert end.is_done()
    assert set(x.numpy()) == {((1 * 3 + 2) * 3 + 3) * 3 + 4}


def test_threads_share_a_kernel(device, ops):
    x, y = device.array(np.ones(8, "f4")), device.zeros(8, "f32")
    threads = [threading.Thread(target=lambda: [ops.saxpy(1, x, y) for _ in range(50)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    device.synchronize()
    assert set(y.numpy()) == {200}
