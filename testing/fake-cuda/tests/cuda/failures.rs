//! Drivers that are absent, incomplete, failing or shut down.

use crate::*;

#[test]
fn no_driver_an_old_one_and_no_device_each_give_the_reason() {
    // SAFETY: one library does not exist, and the other is the system's.
    let reason = |library| message(unsafe { OpenOptions::new().library(library) }.list(Backend::Cuda));
    assert_eq!(
        reason("./absent/libcuda.so.1"),
        "cuda is unavailable: no driver (./absent/libcuda.so.1: cannot open shared object file: No such file or directory)"
    );
    assert_eq!(
        reason("libm.so.6"),
        "cuda is unavailable: the driver is older than CUDA 12 (it lacks cuGetProcAddress_v2)"
    );
    assert_eq!(
        with_driver(Config::new((13, 0), &[]), |fake| message(options(fake).open(Backend::Cuda, 0))),
        "cuda is unavailable: cuInit failed with CUDA_ERROR_NO_DEVICE: no device (code 100)"
    );
}

#[test]
fn a_code_that_the_driver_cannot_name_keeps_its_number() {
    on_sm_90(|fake, device, _| {
        fake.fail("cuStreamCreate", 1, 12_345);
        assert_eq!(message(device.stream()), "cuStreamCreate failed with an unknown error (code 12345)");
    });
}

#[test]
fn a_fault_on_the_device_is_reported_by_the_next_wait() {
    on_sm_90(|fake, device, stream| {
        kernel(device, READ).launch(stream, (&floats(device, 1),)).unwrap();
        fake.fail("cuStreamSynchronize", 1, code::ILLEGAL_ADDRESS);
        assert_eq!(
            message(stream.synchronize()),
            "cuStreamSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS: illegal memory access (code 700)"
        );
    });
}

#[test]
fn destructors_after_the_driver_has_shut_down_end_quietly() {
    with_leaky_driver(Config::default(), |fake| {
        let device = open(fake, 0);
        let (stream, x, scratched) =
            (device.stream().unwrap(), floats(&device, 1), kernel(&device, WITH_SCRATCH));
        scratched.launch(&stream, (&x, 64)).unwrap();
        let (event, transfer) =
            (stream.record().unwrap(), stream.download(&x, device.host_buffer(4).unwrap()));
        fake.shut_down();
        assert_eq!(
            message(scratched.launch(&stream, (&x, 64))),
            "cuLaunchKernelEx failed with CUDA_ERROR_DEINITIALIZED: shutting down (code 4)"
        );
        drop((device, stream, x, scratched, event, transfer.unwrap()));
        let last = fake.take_calls().into_iter().rfind(|call| !call.name.starts_with("cuGetError")).unwrap();
        assert_eq!((&*last.name, last.code), ("cuDevicePrimaryCtxRelease", code::DEINITIALIZED));
    });
}
