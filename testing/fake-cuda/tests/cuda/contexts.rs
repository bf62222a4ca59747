//! Devices, and the threads and contexts that they are used from.

use kernpak::DeviceKind;

use crate::*;

/// Makes, uses and drops one of everything.
fn exercise(device: &Device) {
    let (stream, x, y) =
        (device.stream().unwrap(), device.upload(&[1.0_f32, 2.0]).unwrap(), floats(device, 2));
    kernel(device, SAXPY).launch(&stream, (1.0, &x, &y)).unwrap();
    stream.copy(&x, &y).unwrap();
    let transfer = stream.download(&y, device.host_buffer(8).unwrap()).unwrap();
    assert_eq!(transfer.wait().unwrap().as_slice::<f32>(), [1.0, 2.0]);
    stream.synchronize().unwrap();
}

#[test]
fn listing_describes_each_device_and_opens_none() {
    with_driver(Config::new((12, 4), &[87, 90]), |fake| {
        let found = options(fake).list(Backend::Cuda).unwrap().into_iter().map(|info| {
            assert_eq!((&*info.driver, info.memory_bytes), ("CUDA 12.4", 1 << 30));
            let (profile, limits) = (&info.profile, &info.profile.limits);
            assert_eq!((profile.multiprocessors, profile.cooperative), (Some(4), true));
            (format!("{info} {}", profile.target), info.kind, limits.shared_bytes, limits.cluster)
        });
        assert_eq!(
            found.collect::<Vec<_>>(),
            [
                ("cuda:0 (Fake GPU) sm_87".into(), DeviceKind::Integrated, 166_912, 1),
                ("cuda:1 (Fake GPU) sm_90".into(), DeviceKind::Discrete, 232_448, 16),
            ]
        );
        assert_eq!(
            message(options(fake).open(Backend::Cuda, 2)),
            "cuda is unavailable: there is no device 2; the last is 1"
        );
        assert_eq!(calls_of(fake, "cuDevicePrimaryCtxRetain").len(), 0);
    });
}

#[test]
fn a_device_that_is_opened_twice_holds_its_primary_context_once() {
    on_sm_90(|fake, device, _| {
        assert_eq!(&open(fake, 0), device);
        assert_eq!(fake.alive().contexts, 1);
    });
}

#[test]
fn each_of_eight_mixed_devices_gets_its_own_image() {
    with_driver(Config::new((13, 0), &[75, 80, 86, 90, 90, 100, 120, 70]), |fake| {
        let context = options(fake).open_all(Backend::Cuda).unwrap();
        // SAFETY: the fake runs no code.
        let saxpy = unsafe { context.load(&package(SAXPY)) }.unwrap().kernel("k").unwrap();
        saxpy.preload().unwrap();
        assert_eq!((fake.alive().contexts, fake.alive().modules), (8, 7));
        let launch = |device: &Device| {
            let (x, y) = (floats(device, 4), floats(device, 4));
            saxpy.launch(&device.stream().unwrap(), (1.0, &x, &y))
        };
        let (oldest, others) = context.devices().split_last().unwrap();
        others.iter().try_for_each(launch).unwrap();
        let found =
            fake.take_launches().into_iter().map(|launch| format!("{}: {}", launch.device, launch.image));
        assert_eq!(
            found.collect::<Vec<_>>().join(", "),
            "0: sm_75 ptx, 1: sm_80 cubin, 2: sm_80 cubin, 3: sm_90 cubin, 4: sm_90 cubin, 5: sm_100 cubin, 6: sm_75 ptx"
        );
        assert_eq!(
            message(launch(oldest)).lines().next(),
            Some("no variant of `k` runs on Fake GPU (sm_70) with a CUDA 13.0 driver")
        );
    });
}

#[test]
fn between_devices_data_and_events_go_through_the_host_and_kernels_stay_put() {
    on_device(Config::new((13, 0), &[90, 80]), |fake, device, stream| {
        let (x, other) = (floats(device, 1), open(fake, 1));
        let far = other.stream().unwrap();
        stream.fill(&x, 7).unwrap();
        let filled = stream.record().unwrap();
        fake.take_calls();
        far.wait(&filled).unwrap();
        assert_eq!(calls(fake), "cuEventSynchronize");
        let copy = x.copy_to(&other).unwrap();
        assert_eq!(copy.read_bytes().unwrap(), [7; 4]);
        assert_eq!(
            message(kernel(device, READ).launch(&far, (&copy,))),
            format!("`k` is on {GPU}, but the stream is on cuda:1 (Fake GPU)")
        );
    });
}

#[test]
fn any_thread_can_use_a_device_and_keeps_its_contexts() {
    for streams_need_context in [false, true] {
        on_device(Config { streams_need_context, ..Config::new((13, 0), &[90, 90]) }, |fake, device, _| {
            let (ours, sibling, far) = (context_of(device), fake.create_context(0), fake.create_context(1));
            std::thread::scope(|scope| {
                for stack in [vec![], vec![ours], vec![sibling], vec![ours, far]] {
                    scope.spawn(move || {
                        stack.iter().for_each(|context| fake.push_context(*context));
                        exercise(device);
                        assert_eq!((fake.context_stack(), fake.capture_mode()), (stack, CaptureMode::Global));
                    });
                }
            });
            assert_eq!(fake.take_launches().len(), 4);
            [sibling, far].into_iter().for_each(|context| fake.destroy_context(context));
        });
    }
}

#[test]
fn a_context_that_is_already_current_is_not_pushed() {
    on_sm_90(|fake, device, _| {
        let on_thread = || {
            fake.push_context(context_of(device));
            exercise(device);
        };
        std::thread::scope(|scope| _ = scope.spawn(on_thread));
        assert_eq!(calls_of(fake, "cuCtxPushCurrent").len(), 0);
    });
}

#[test]
fn a_launch_that_is_refused_for_its_context_is_made_again_in_it() {
    on_device(Config { streams_need_context: true, ..Config::default() }, |fake, device, stream| {
        let (read, x) = (kernel(device, READ), floats(device, 1));
        read.preload().unwrap();
        fake.take_calls();
        read.launch(stream, (&x,)).unwrap();
        let again = |call| format!("{call} cuCtxGetCurrent cuCtxPushCurrent {call} cuCtxPopCurrent");
        assert_eq!(all_calls(fake), again("cuLaunchKernelEx"));
        assert_eq!(only_launch(fake).stream, handle_of(stream));
        read.launch(stream, (&x,)).unwrap();
        assert_eq!(
            all_calls(fake),
            format!("{} {}", again("cuStreamIsCapturing"), again("cuLaunchKernelEx"))
        );
    });
}
