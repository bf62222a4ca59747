//! The fake notices the faults that the other tests rely on it to notice.

use crate::*;

#[test]
fn conflicting_work_on_unordered_streams_is_a_violation() {
    on_sm_90(|fake, device, stream| {
        let (read, x, other) = (kernel(device, READ), floats(device, 1), device.stream().unwrap());
        // kernpak cannot know that these are the same memory.
        let alias = wrap_floats(device, address(&x), 1, Ownership::Borrowed).unwrap();
        read.launch(stream, (&x,)).and(read.launch(&other, (&alias,))).unwrap();
        assert_eq!(fake.take_violations(), [""; 0]);
        kernel(device, COPY).launch(&other, (&floats(device, 1), &alias)).unwrap();
        assert_eq!(fake.take_violations(), ["cuLaunchKernelEx: it races with work on another stream"]);
        device.synchronize().unwrap();
    });
}

#[test]
fn freeing_too_early_or_twice_is_a_violation() {
    on_sm_90(|fake, device, stream| {
        let (read, raw) = (kernel(device, READ), handle_of(stream));
        let [running, captured] = [(); 2].map(|()| {
            wrap_floats(device, fake.allocate(context_of(device), 4), 1, Ownership::Borrowed).unwrap()
        });
        read.launch(stream, (&running,)).unwrap();
        fake.begin_capture(raw, CaptureMode::Relaxed);
        read.launch(stream, (&captured,)).unwrap();
        let graph = fake.end_capture(raw).unwrap();
        [&running, &captured, &running].into_iter().for_each(|buffer| fake.free(address(buffer)));
        read.launch(stream, (&running,)).unwrap();
        assert_eq!(
            fake.take_violations(),
            [
                "the test: pending work uses the memory",
                "the test: a graph uses the memory",
                "the test: the memory is not live",
                "cuLaunchKernelEx: parameter 0 is not in live memory",
            ]
        );
        fake.destroy_graph(graph);
    });
}

#[test]
fn destroying_a_context_under_its_objects_is_a_violation() {
    with_driver(Config::default(), |fake| {
        let context = fake.create_context(0);
        let stream = fake.create_stream(context);
        fake.destroy_context(context);
        assert_eq!(fake.take_violations(), ["the test: the context is not empty"]);
        fake.destroy_stream(stream);
    });
}
