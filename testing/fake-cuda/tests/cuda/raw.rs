//! Handles that are borrowed from the program, or given over by it.

use Ownership::{Borrowed, Owned};

use crate::*;

fn wrap_context(fake: &Fake, context: u64, ownership: Ownership) -> kernpak::Result<Device> {
    // SAFETY: the fake checks every handle.
    unsafe { cuda::device_from_raw(context as *mut c_void, ownership, &options(fake)) }
}

/// Launches with a context, a stream and memory of the program's, and gives those.
fn launch_with_raw_handles(fake: &Fake, ownership: Ownership) -> [u64; 3] {
    let context = fake.create_context(1);
    let (stream, memory) = (fake.create_stream(context), fake.allocate(context, 64));
    let device = wrap_context(fake, context, ownership).unwrap();
    let (wrapped, x) = (wrap_stream(&device, stream, ownership), wrap_floats(&device, memory, 16, ownership));
    kernel(&device, READ).launch(&wrapped.unwrap(), (&x.unwrap(),)).unwrap();
    let launch = only_launch(fake);
    assert_eq!((device.info().index, context_of(&device)), (1, context));
    assert_eq!((launch.device, launch.stream, words(&launch)), (1, stream, vec![(8, memory)]));
    [context, stream, memory]
}

#[test]
fn borrowed_handles_are_left_to_the_program() {
    with_driver(Config::new((13, 0), &[80, 90]), |fake| {
        let [context, stream, memory] = launch_with_raw_handles(fake, Borrowed);
        assert_eq!(fake.alive(), Alive { contexts: 1, streams: 1, device_memory: 1, ..Alive::default() });
        fake.free(memory);
        fake.destroy_stream(stream);
        fake.destroy_context(context);
    });
}

#[test]
fn owned_handles_are_destroyed_with_the_context_last() {
    with_driver(Config::new((13, 0), &[80, 90]), |fake| {
        let [context, ..] = launch_with_raw_handles(fake, Owned);
        let last = fake.take_calls().pop().unwrap();
        assert_eq!((&*last.name, last.args), ("cuCtxDestroy", vec![context]));
    });
}

#[test]
fn a_primary_context_is_the_opened_device_and_can_only_be_borrowed() {
    with_driver(Config::default(), |fake| {
        let primary = fake.retain_primary(0);
        assert_eq!(
            message(wrap_context(fake, primary, Owned)),
            "a primary context is shared, so it can only be borrowed"
        );
        let (borrowed, opened) = (wrap_context(fake, primary, Borrowed).unwrap(), open(fake, 0));
        assert_eq!(borrowed, opened);
        drop(borrowed);
        fake.release_primary(0);
        assert_eq!(opened.zeros(DType::U8, &[2]).unwrap().read_bytes().unwrap(), [0, 0]);
    });
}

#[test]
fn handles_of_another_context_are_refused_and_stay_the_programs() {
    on_sm_90(|fake, device, stream| {
        let context = fake.create_context(0);
        let foreign = fake.create_stream(context);
        assert_eq!(
            message(wrap_stream(device, foreign, Owned)),
            format!("the stream belongs to another context than that of {GPU}")
        );
        fake.destroy_stream(foreign);
        let x = floats(&wrap_context(fake, context, Owned).unwrap(), 1);
        assert_eq!(
            message(stream.fill(&x, 0)),
            format!("the buffer is on {GPU}, but the stream is on another context of {GPU}")
        );
        assert_eq!(message(wrap_context(fake, 0, Borrowed)), "the CUDA context is null");
    });
}

#[test]
fn the_legacy_stream_is_used_in_the_devices_context_and_never_destroyed() {
    on_sm_90(|fake, device, _| {
        let (read, x) = (kernel(device, READ), floats(device, 1));
        for handle in [0, 1] {
            read.launch(&wrap_stream(device, handle, Owned).unwrap(), (&x,)).unwrap();
            assert_eq!(only_launch(fake).stream, handle);
        }
        assert_eq!(calls_of(fake, "cuStreamDestroy").len(), 0);
        assert_eq!(
            message(wrap_stream(device, 2, Borrowed)),
            "the per-thread default stream differs between threads, so it cannot be a `Stream`"
        );
    });
}

#[test]
fn an_address_must_be_on_the_device_and_have_room() {
    on_device(Config::new((13, 0), &[90, 90]), |fake, device, _| {
        let (here, there) = (floats(device, 16), floats(&open(fake, 1), 16));
        let (pageable, pinned) = ([0.0_f32; 4], device.host_buffer(16).unwrap());
        for (address, problem) in [
            (pageable.as_ptr() as u64, format!("is on the host, not on {GPU}")),
            (pinned.as_slice::<f32>().as_ptr() as u64, format!("is on the host, not on {GPU}")),
            (address(&there), format!("is on cuda:1, not on {GPU}")),
            (address(&here) + 52, "has 12 bytes left in its allocation, but f32[4] needs 16".into()),
        ] {
            assert_eq!(
                message(wrap_floats(device, address, 4, Owned)),
                format!("the memory at {address:#x} {problem}")
            );
        }
        assert_eq!(
            message(wrap_floats(device, 0x102, 4, Borrowed)),
            "the address 0x102 is not aligned for f32"
        );
        wrap_floats(device, address(&here) + 48, 4, Borrowed).unwrap().write(&[5.0_f32; 4]).unwrap();
        assert_eq!(here.read::<f32>().unwrap()[11..], [0.0, 5.0, 5.0, 5.0, 5.0]);
        assert!(wrap_floats(device, 0, 0, Borrowed).unwrap().is_empty());
    });
}

#[test]
fn waiting_for_a_stream_covers_what_the_program_enqueued_on_it() {
    on_sm_90(|fake, device, stream| {
        let (x, alias) = (floats(device, 1), wrap_stream(device, handle_of(stream), Borrowed).unwrap());
        stream.synchronize().unwrap();
        alias.fill(&x, 1).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(fake.pending(), 0);
    });
}

#[test]
fn a_context_that_is_given_over_while_borrowed_lasts_as_long_as_its_device() {
    with_driver(Config::default(), |fake| {
        let context = fake.create_context(0);
        let x = floats(&wrap_context(fake, context, Borrowed).unwrap(), 1);
        assert_eq!(&wrap_context(fake, context, Owned).unwrap(), x.device());
        assert_eq!(fake.alive().contexts, 1);
        x.write(&[1.0_f32]).unwrap();
    });
}
