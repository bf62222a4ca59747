//! Streams wait for each other exactly where their accesses conflict.

use std::collections::HashMap;
use std::time::Duration;

use crate::*;

const NONE: [usize; 0] = [];

/// One buffer, and streams to use it on.
struct Scene<'a> {
    fake: &'a Fake,
    streams: [Stream; 8],
    x: Buffer,
    read: Kernel,
    /// The stream that each event was recorded on.
    events: HashMap<u64, usize>,
}

fn with_scene(test: impl FnOnce(&mut Scene<'_>)) {
    on_sm_90(|fake, device, _| {
        let (streams, read) = (std::array::from_fn(|_| device.stream().unwrap()), kernel(device, READ));
        test(&mut Scene { fake, streams, x: floats(device, 4), read, events: HashMap::new() });
    });
}

impl Scene<'_> {
    fn read(&mut self, stream: usize) -> Vec<usize> {
        self.read.launch(&self.streams[stream], (&self.x,)).unwrap();
        self.awaited_by(stream)
    }

    fn write(&mut self, stream: usize) -> Vec<usize> {
        self.streams[stream].fill(&self.x, 0).unwrap();
        self.awaited_by(stream)
    }

    /// The streams that `stream` has just been made to wait for. The host must not have waited.
    fn awaited_by(&mut self, stream: usize) -> Vec<usize> {
        let handles = self.streams.each_ref().map(handle_of);
        let index = |handle| handles.iter().position(|known| *known == handle).unwrap();
        let mut awaited = Vec::new();
        for call in self.fake.take_calls() {
            match &*call.name {
                "cuEventRecord" => _ = self.events.insert(call.args[0], index(call.args[1])),
                "cuStreamWaitEvent" => {
                    assert_eq!(index(call.args[0]), stream);
                    awaited.push(self.events[&call.args[1]]);
                }
                name => assert!(!name.ends_with("Synchronize"), "{name}"),
            }
        }
        awaited.sort_unstable();
        awaited
    }
}

#[test]
fn one_stream_never_waits_for_itself() {
    with_scene(|scene| {
        assert_eq!([scene.write(0), scene.read(0), scene.write(0), scene.write(0)], [NONE; 4]);
        assert!(scene.events.is_empty());
    });
}

#[test]
fn each_kind_of_conflict_waits_once() {
    with_scene(|scene| {
        scene.write(0);
        assert_eq!(scene.write(1), [0]);
        assert_eq!(scene.write(1), NONE);
        assert_eq!(scene.read(2), [1]);
        assert_eq!(scene.read(2), NONE);
        assert_eq!(scene.read(1), NONE);
        assert_eq!(scene.write(1), [2]);
        assert_eq!(scene.read(2), [1]);
        assert_eq!(scene.write(2), NONE);
    });
}

#[test]
fn many_readers_share_a_buffer_and_a_writer_waits_for_them_all() {
    with_scene(|scene| {
        (1..8).for_each(|reader| assert_eq!(scene.read(reader), NONE));
        for _ in 0..2 {
            assert_eq!(scene.write(0), [1, 2, 3, 4, 5, 6, 7]);
            (1..8).for_each(|reader| assert_eq!(scene.read(reader), [0]));
            (1..8).for_each(|reader| assert_eq!(scene.read(reader), NONE));
        }
        assert_eq!(scene.write(7), [1, 2, 3, 4, 5, 6]);
    });
}

#[test]
fn an_event_that_covers_the_conflict_spares_the_wait() {
    with_scene(|scene| {
        scene.write(0);
        let written = scene.streams[0].record().unwrap();
        scene.streams[1].wait(&written).unwrap();
        assert_eq!(scene.awaited_by(1), [0]);
        assert_eq!(scene.read(1), NONE);
        scene.write(0);
        scene.streams[2].wait(&written).unwrap();
        scene.awaited_by(2);
        assert_eq!(scene.read(2), [0]);
    });
}

#[test]
fn work_that_the_host_saw_finish_needs_no_wait() {
    with_scene(|scene| {
        scene.write(0);
        scene.streams[0].synchronize().unwrap();
        scene.fake.take_calls();
        assert_eq!(scene.write(1), NONE);
        let written = scene.streams[1].record().unwrap();
        assert!(!written.is_done().unwrap());
        scene.fake.complete();
        assert!(written.is_done().unwrap());
        assert_eq!(scene.write(2), NONE);
    });
}

#[test]
fn views_of_one_buffer_conflict_and_other_buffers_do_not() {
    with_scene(|scene| {
        let (whole, other) = (scene.x.clone(), floats(scene.x.device(), 4));
        scene.write(0);
        scene.x = other;
        assert_eq!(scene.write(1), NONE);
        scene.x = whole.slice(2..).unwrap();
        assert_eq!(scene.write(1), [0]);
    });
}

#[test]
fn a_kernels_signature_says_which_of_its_buffers_conflict() {
    with_scene(|scene| {
        let (copy, y) = (kernel(scene.x.device(), COPY), floats(scene.x.device(), 4));
        scene.read(0);
        copy.launch(&scene.streams[1], (&scene.x, &y)).unwrap();
        assert_eq!(scene.awaited_by(1), NONE);
        let (front, back) = (scene.x.slice(..2).unwrap(), scene.x.slice(2..).unwrap());
        copy.launch(&scene.streams[2], (&front, &back)).unwrap();
        assert_eq!(scene.awaited_by(2), [0, 1]);
    });
}

#[test]
fn the_work_of_a_dropped_stream_is_still_waited_for() {
    on_sm_90(|fake, device, _| {
        let x = floats(device, 1);
        for byte in 1..=3 {
            device.stream().unwrap().fill(&x, byte).unwrap();
        }
        assert_eq!((fake.pending(), fake.alive().streams), (5, 1));
        assert_eq!(x.read_bytes().unwrap(), [3; 4]);
    });
}

#[test]
fn short_lived_streams_leave_nothing_piling_up() {
    on_sm_90(|fake, device, _| {
        let (read, x) = (kernel(device, READ), floats(device, 1));
        for _ in 0..50 {
            read.launch(&device.stream().unwrap(), (&x,)).unwrap();
            fake.complete();
        }
        assert_eq!(fake.alive().events, 1);
    });
}

#[test]
fn a_blocking_read_waits_only_for_the_last_write() {
    on_sm_90(|fake, device, stream| {
        let (read, x, reader) = (kernel(device, READ), floats(device, 1), device.stream().unwrap());
        stream.fill(&x, 9).unwrap();
        read.launch(&reader, (&x,)).unwrap();
        assert_eq!(x.read_bytes().unwrap(), [9; 4]);
        assert_eq!(fake.pending(), 2);
        x.write(&[1.0_f32]).unwrap();
        assert_eq!(fake.pending(), 0);
    });
}

#[test]
fn only_timed_events_read_the_devices_clock() {
    on_sm_90(|fake, device, stream| {
        let (x, start) = (floats(device, 1), stream.record_timed().unwrap());
        (0..3).for_each(|byte| stream.fill(&x, byte).unwrap());
        let (end, untimed) = (stream.record_timed().unwrap(), stream.record().unwrap());
        assert_eq!(calls_of(fake, "cuEventCreate"), [[0], [0], [2]]);
        assert_eq!(end.since(&start).unwrap(), Duration::from_millis(3));
        assert_eq!(message(start.since(&end)), "the earlier event came later");
        assert_eq!(message(untimed.since(&start)), "only events from `record_timed` can be timed");
    });
}
