"""Which driver calls follow from other libraries' arrays. No kernel runs here."""

import gc
import re
import weakref

import numpy as np
import pytest
from producers import (
    Capsule,
    Exchange,
    Interface,
    JaxLike,
    OldCapsule,
    TorchLike,
    Versioned,
    capsule_pointer,
)

import kernpak

PRODUCERS = [Exchange, TorchLike, Capsule, OldCapsule, Interface]


@pytest.fixture(autouse=True)
def default_stream():
    Exchange.current.clear()


def new_stream(fake, device=0):
    return fake.create_stream(context=fake.contexts[device])


def words(launch):
    return [int.from_bytes(bytes(param), "little") for param in launch["params"]]


def refused(message):
    return pytest.raises(kernpak.ArgumentError, match=re.escape(message))


@pytest.mark.parametrize("producer", PRODUCERS)
def test_arrays_are_passed_in_place_on_their_device(fake, ops, producer):
    for device in (0, 1, 0):
        x, y = producer(fake, (7,), offset=8, device=device), producer(fake, (7,), device=device)
        ops.saxpy(2.0, x, y)
        [launch] = fake.take_launches()
        assert (launch["device"], words(launch)) == (device, [0x40000000, x.address, y.address, 7])


@pytest.mark.parametrize("producer", PRODUCERS)
def test_what_cannot_be_passed_is_named(fake, ops, producer):
    y = producer(fake, (4,))
    # A kernel's later calls try a shorter path first.
    ops.saxpy(1, producer(fake, (4,)), y)
    fake.take_launches()
    faults = [
        (producer(fake, (4,), "i32"), "is i32[4], but the signature says f32[n]"),
        (producer(fake, (4,), strides=(2,)), "is f32[4] strides[2], a view that is not dense"),
        (producer(fake, (4,), strides=(-1,), offset=64), "has a negative stride"),
        (producer(fake, (4,), "complex64"), "has elements that kernpak has no type for"),
        (producer(fake, (1,) * 9), "has 9 dimensions"),
        (producer(fake, (4,), offset=2), "cannot be used: the address"),
    ]
    for x, problem in faults:
        with refused(f"argument `x` of `saxpy` {problem}"):
            ops.saxpy(1, x, y)
    with refused("argument `y` of `saxpy` is on cuda:0, but the call is on cuda:1"):
        ops.saxpy(1, producer(fake, (4,), device=1), y)
    with refused("argument `y` of `saxpy`"):
        ops.saxpy(1, y, y)
    assert fake.take_launches() == []


@pytest.mark.parametrize("producer", [Exchange, Capsule, Interface, JaxLike])
def test_read_only_arrays_are_inputs_only(fake, ops, producer):
    fixed, free = producer(fake, (4,), read_only=producer is not JaxLike), Capsule(fake, (4,))
    ops.saxpy(1, fixed, free)
    with refused("argument `y` of `saxpy` is read-only, but the signature says inout f32[n]"):
        ops.saxpy(1, free, fixed)
    assert len(fake.take_launches()) == 1


def test_an_address_on_the_host_is_refused(fake, ops):
    x = Interface(fake, (4,))
    x.address = 0x1000
    with refused("argument `x` of `saxpy` is on the host"):
        ops.saxpy(1, x, Interface(fake, (4,)))


def test_a_call_follows_the_current_stream_and_makes_no_other_driver_call(fake, ops):
    x, y = TorchLike(fake, (8,)), TorchLike(fake, (8,))
    streams = [0, new_stream(fake), new_stream(fake)] * 2
    for round_ in range(2):
        fake.take_calls()
        for stream in streams:
            Exchange.current[0] = stream
            ops.saxpy(1, x, y)
            fake.complete()
        assert [launch["stream"] for launch in fake.take_launches()] == streams
        assert round_ == 0 or fake.calls() == ["cuLaunchKernelEx"] * 6


def test_a_given_stream_wins_in_any_form(fake, ops):
    x, y, handle = TorchLike(fake, (8,)), TorchLike(fake, (8,)), new_stream(fake)
    forms = [{"cuda_stream": handle}, {"ptr": handle}, {"__cuda_stream__": lambda _: (0, handle)}]
    own = kernpak.Device("cuda").stream()
    for stream in [handle, *(type("Stream", (), form)() for form in forms)]:
        ops.saxpy(1, x, y, stream=stream)
    fake.complete()
    ops.saxpy(1, x, y, stream=own)
    assert [launch["stream"] for launch in fake.take_launches()] == [handle] * 4 + [own.__cuda_stream__()[1]]


def test_a_bare_handle_is_not_used_after_the_call(fake, ops):
    x, y, handle = TorchLike(fake, (8,)), TorchLike(fake, (8,)), new_stream(fake)
    ops.saxpy(1, x, y, stream=handle)
    fake.destroy_stream(stream=handle)
    fake.complete()
    fake.take_calls()
    kernpak.Device("cuda").synchronize()
    assert all(handle not in call["args"] for call in fake.take_calls())


def test_other_libraries_are_ordered_before_the_launch(fake, ops):
    Exchange.current[0] = ours = new_stream(fake)
    y, capsule, interface = TorchLike(fake, (8,)), Capsule(fake, (8,)), Interface(fake, (8,))
    ops.saxpy(1, capsule, y)
    assert capsule.streams == [ours]
    interface.stream = theirs = new_stream(fake)
    fake.take_calls()
    ops.saxpy(1, interface, y, stream=ours)
    calls = fake.take_calls()
    recorded = next(call["args"] for call in calls if call["name"] == "cuEventRecord")
    waited = next(call["args"] for call in calls if call["name"] == "cuStreamWaitEvent")
    assert (recorded[1], waited[:2]) == (theirs, [ours, recorded[0]])


def test_an_interface_names_the_stream_to_use(fake, ops):
    x, y = Interface(fake, (8,)), Interface(fake, (8,))
    x.stream = y.stream = new_stream(fake)
    ops.saxpy(1, x, y)
    assert fake.take_launches()[0]["stream"] == x.stream
    assert "cuStreamWaitEvent" not in fake.calls()


def test_an_array_on_no_stream_of_its_own_lives_until_the_work_is_done(fake, ops):
    x, y = Interface(fake, (8,)), kernpak.Device("cuda").zeros(8, "f32")
    ops.saxpy(1, x, y)
    alive = weakref.ref(x)
    del x
    ops.saxpy(1, Interface(fake, (8,)), y)
    assert alive() is not None
    fake.complete()
    y.device.synchronize()
    assert alive() is None


def test_a_call_goes_into_a_graph_capture(fake, root):
    Exchange.current[0] = stream = new_stream(fake)
    x, y = TorchLike(fake, (8,)), TorchLike(fake, (8,))
    fake.begin_capture(stream=stream, mode="Global")
    ops = kernpak.load(root / "examples/ops/kernpak.toml")
    ops.saxpy(1, x, y)
    ops.saxpy(1, Capsule(fake, (8,)), y)
    graph = fake.end_capture(stream=stream)["Ok"]
    assert (len(fake.take_launches()), fake.pending()) == (2, 0)
    del ops
    gc.collect()
    fake.launch_graph(graph=graph, stream=stream)
    fake.complete()
    fake.destroy_graph(graph=graph)


def test_outputs_are_kernpaks_where_the_library_makes_none(fake, declare):
    kernel = declare("""
        types = { T = ['bf16', 'f32'], q = { bytes = 18 } }
        let = { half = 'cols / 2', unused = 'numel(y)' }
        params = ['y: out T[..., half]', 'x: in T[..., cols]', 'blocks: out q[rows]', 'rows: i32 = 3']
    """).k
    y, blocks = kernel(x=JaxLike(fake, (5, 2, 8), "bf16", device=1))
    assert (y.dtype, y.shape, str(y.device)) == ("bf16", (5, 2, 4), "cuda:1")
    assert (blocks.dtype, blocks.shape) == ("u8", (54,))
    with refused("`rows` is -1, which cannot be a size"):
        kernel(x=Capsule(fake, (8,)), rows=-1)


def test_selectors_structs_and_types_have_python_forms(fake, declare):
    keys = "types = { T = ['f16', 'f32'] }\nparams = ['T: type', \"act: 'relu' | 'none'\", 's: struct[2]']"
    kernel = declare(keys).k
    for dtype in ("f16", "float32", np.float16, np.dtype("f4")):
        kernel(dtype, "relu", b"ab")
    assert len(fake.take_launches()) == 4
    with refused("argument `T` of `k` is the type i8, but must be f16 or f32"):
        kernel(np.int8, "relu", b"ab")


def test_our_arrays_are_lent_after_their_work_and_outlive_their_handle(fake, ops):
    device, theirs = kernpak.Device("cuda"), new_stream(fake)
    x, y = device.zeros((3, 4), "f32"), device.zeros((3, 4), "f32")
    ops.saxpy(1, x.reshape(12), y.reshape(12))
    address = words(fake.take_launches()[0])[2]
    fake.take_calls()
    capsule = y.transpose().__dlpack__(stream=theirs, max_version=(1, 0))
    assert [call["args"][0] for call in fake.take_calls() if call["name"] == "cuStreamWaitEvent"] == [theirs]
    interface = y[1:].__cuda_array_interface__
    assert (interface["data"], interface["strides"], interface["typestr"]) == (
        (address + 16, False),
        (16, 4),
        "<f4",
    )
    del x, y
    fake.complete()
    device.synchronize()
    alive = fake.alive()["device_memory"]
    tensor = Versioned.from_address(capsule_pointer(capsule, b"dltensor_versioned")).tensor
    assert (tensor.data, tensor.shape[:2], tensor.strides[:2], tensor.code) == (address, [4, 3], [1, 4], 2)
    del capsule
    assert fake.alive()["device_memory"] == alive - 1


def test_a_batch_follows_the_current_stream_and_holds_what_it_has_run_on(fake, ops):
    Exchange.current[0] = new_stream(fake)
    x, y, other = (TorchLike(fake, (8,)) for _ in range(3))
    batch, addresses = kernpak.Batch("cuda"), [x.address, other.address]
    batch.fill(y)
    step = batch.launch(ops.saxpy, 1, x, y)
    batch.submit()
    batch.update(step, 1, other, y)
    alive = [weakref.ref(array) for array in (x, y, other)]
    del x, y, other
    batch.submit()
    del batch
    launches = [(launch["stream"], words(launch)[1]) for launch in fake.take_launches()]
    assert launches == [(Exchange.current[0], address) for address in addresses]
    assert all(array() for array in alive)
    fake.complete()
    kernpak.Device("cuda").synchronize()
    assert not any(array() for array in alive)


def test_a_tensor_that_is_not_what_its_description_says_is_refused(fake, ops):
    hollow, negated = TorchLike(fake, (4,)), TorchLike(fake, (4,), strides=(2,))
    hollow.tensor.data, negated.negated = 0, True
    ops.saxpy(1, TorchLike(fake, (4,)), TorchLike(fake, (4,)))
    for x, problem in [(hollow, "has no memory"), (negated, "is negated lazily")]:
        with refused(f"argument `x` of `saxpy` {problem}"):
            ops.saxpy(1, x, TorchLike(fake, (4,)))


def test_a_bare_handle_costs_each_call_one_event_and_no_memory(fake, portable):
    y, handle = TorchLike(fake, (64,), "u32"), new_stream(fake)
    portable.relay(y, 1, 0, 0, stream=handle)
    fake.take_calls()
    for _ in range(50):
        portable.relay(y, 1, 0, 0, stream=handle)
    assert fake.calls() == ["cuLaunchKernelEx", "cuEventQuery", "cuEventCreate", "cuEventRecord"] * 50


def test_a_lender_on_another_stream_waits_for_the_launch(fake, ops):
    x, y = Interface(fake, (8,)), TorchLike(fake, (8,))
    x.stream, Exchange.current[0] = theirs, ours = new_stream(fake), new_stream(fake)
    ops.saxpy(1, x, y)
    work = [call for call in fake.take_calls() if call["name"] in ("cuStreamWaitEvent", "cuLaunchKernelEx")]
    assert [call["name"] for call in work] == ["cuStreamWaitEvent", "cuLaunchKernelEx", "cuStreamWaitEvent"]
    assert (work[0]["args"][0], work[2]["args"][0]) == (ours, theirs)


def test_libraries_mix_in_a_capture_in_any_order(fake, ops):
    x, capsule, y = Interface(fake, (8,)), Capsule(fake, (8,)), TorchLike(fake, (8,))
    x.stream, Exchange.current[0] = 1, new_stream(fake)
    fake.begin_capture(stream=Exchange.current[0], mode="Global")
    ops.saxpy(1, x, y)
    ops.saxpy(1, capsule, y)
    fake.destroy_graph(graph=fake.end_capture(stream=Exchange.current[0])["Ok"])
    assert (len(fake.take_launches()), fake.pending(), capsule.streams) == (2, 0, [-1])
