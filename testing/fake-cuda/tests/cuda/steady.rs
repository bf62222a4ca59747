//! What a launch costs once its kernel has run.

use crate::*;

/// The calls of one more `launch`, which must allocate nothing although the first did.
#[track_caller]
fn steady_calls(fake: &Fake, launch: impl Fn() -> kernpak::Result<()>) -> String {
    let allocations = || {
        fake.take_calls();
        kernpak_allocations::count(|| launch().unwrap()).1
    };
    assert_ne!(allocations(), 0);
    assert_eq!((0..20).map(|_| allocations()).sum::<usize>(), 0);
    all_calls(fake)
}

#[test]
fn a_steady_launch_is_one_driver_call_and_no_allocation() {
    on_sm_90(|fake, device, stream| {
        let variants = "variant = [{ when = 'n % 4 == 0 && aligned(x, 16)' }, { shared = 'n * 100' }]";
        let guarded = kernel(device, &format!("{SAXPY}\n{variants}"));
        for count in [1024, 1023] {
            let (x, y) = (floats(device, count), floats(device, count));
            assert_eq!(steady_calls(fake, || guarded.launch(stream, (2.5_f32, &x, &y))), "cuLaunchKernelEx");
        }
        let (scratched, x) = (kernel(device, WITH_SCRATCH), floats(device, 1));
        assert_eq!(steady_calls(fake, || scratched.launch(stream, (&x, 300_000))), "cuLaunchKernelEx");
    });
}

#[test]
fn streams_that_share_a_buffer_to_read_are_as_steady() {
    on_sm_90(|fake, device, _| {
        let (read, x) = (kernel(device, READ), device.upload(&[1.0_f32]).unwrap());
        let streams = [(); 6].map(|()| device.stream().unwrap());
        let round = || streams.iter().try_for_each(|stream| read.launch(stream, (&x,)));
        assert_eq!(steady_calls(fake, round), ["cuLaunchKernelEx"; 6].join(" "));
    });
}

#[test]
fn a_stream_that_the_program_knows_is_also_asked_about_capture() {
    on_sm_90(|fake, device, stream| {
        let (read, x) = (kernel(device, READ), floats(device, 1));
        let borrowed = wrap_stream(device, handle_of(stream), Ownership::Borrowed).unwrap();
        assert_eq!(
            steady_calls(fake, || read.launch(&borrowed, (&x,))),
            "cuStreamIsCapturing cuLaunchKernelEx"
        );
    });
}

#[test]
fn no_feature_of_a_contract_allocates() {
    probe("u64 u64 b8[64]", repeats::EVERYTHING, |k| {
        let (matrix, bytes) = (k.buffer(DType::F16, &[4, 16]), k.buffer(DType::U8, &[24]));
        let (left, right) = (matrix.narrow(1, ..8).unwrap(), matrix.narrow(1, 8..).unwrap());
        let (w, none) = (k.buffer(DType::F16, &[8]), None::<&Buffer>);
        let round = || {
            k.kernel.launch(k.stream, (&left, &left))?;
            k.kernel.launch(
                k.stream,
                (&left, &right, &w, &w, &bytes, none, 0.5, 3, 1.0, 1, 2, true, "gelu", "q4"),
            )
        };
        assert_eq!(steady_calls(k.fake, round), "cuLaunchKernelEx cuLaunchKernelEx");
    });
}

#[test]
fn forms_that_keep_changing_allocate_nothing_either() {
    probe("u64 u64 b8[64]", repeats::EVERYTHING, |k| {
        let (x, next) = (k.floats(&[4, 8]), std::cell::Cell::new(6));
        let round = || {
            (0..20).try_for_each(|_| {
                let omitted = kernpak::Arg::Default;
                k.kernel.launch(
                    k.stream,
                    (&x, &x, omitted, omitted, omitted, omitted, 1, next.replace(next.get() + 1)),
                )
            })
        };
        assert_eq!(steady_calls(k.fake, round), ["cuLaunchKernelEx"; 20].join(" "));
    });
}
