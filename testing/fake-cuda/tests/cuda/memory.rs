//! Transfers, and when memory and code are given back.

use crate::*;

#[test]
fn copies_and_fills_move_the_right_bytes() {
    on_sm_90(|_, device, stream| {
        let (from, to) = (device.upload(&[1_u16, 2, 3, 4]).unwrap(), device.zeros(DType::U16, &[6]).unwrap());
        stream.copy(&from.slice(1..3).unwrap(), &to.slice(3..5).unwrap()).unwrap();
        stream.fill(&to.slice(1..2).unwrap(), 0xab).unwrap();
        assert_eq!(to.read::<u16>().unwrap(), [0, 0xabab, 0, 2, 3, 0]);
    });
}

#[test]
fn an_idle_buffer_is_freed_at_once() {
    on_sm_90(|fake, device, _| {
        drop(floats(device, 4));
        assert_eq!(calls(fake), "cuMemAlloc cuMemFree");
    });
}

#[test]
fn dropped_memory_and_code_outlive_their_work_on_every_stream_without_a_wait() {
    on_sm_90(|fake, device, stream| {
        let (read, x, other) = (kernel(device, READ), floats(device, 4), device.stream().unwrap());
        read.launch(stream, (&x.slice(1..).unwrap(),)).and(read.launch(&other, (&x,))).unwrap();
        drop((read, x));
        let held = || (fake.alive().device_memory, fake.alive().modules, fake.pending());
        assert_eq!(held(), (1, 1, 2));
        stream.synchronize().unwrap();
        assert_eq!(held(), (1, 1, 1));
        fake.complete();
        let _next = floats(device, 4);
        assert!(calls(fake).ends_with("cuModuleUnload cuMemFree cuMemAlloc"));
    });
}

#[test]
fn closing_the_device_waits_for_its_work() {
    with_driver(Config::default(), |fake| {
        let device = open(fake, 0);
        kernel(&device, WITH_SCRATCH).launch(&device.stream().unwrap(), (&floats(&device, 4), 64)).unwrap();
        assert_eq!((fake.pending(), fake.alive().device_memory), (1, 2));
        drop(device);
        assert_eq!(fake.pending(), 0);
    });
}

#[test]
fn outgrown_scratch_is_kept_until_its_work_is_done() {
    on_sm_90(|fake, device, stream| {
        let (scratched, x) = (kernel(device, WITH_SCRATCH), floats(device, 1));
        for bytes in [64, 4 << 20, (4 << 20) + 4096] {
            scratched.launch(stream, (&x, bytes)).unwrap();
        }
        assert_eq!(calls_of(fake, "cuMemAlloc"), [[4], [1 << 20], [5 << 20]]);
        assert_eq!(fake.alive().device_memory, 3);
        stream.synchronize().unwrap();
        assert_eq!(fake.alive().device_memory, 2);
    });
}

#[test]
fn an_allocation_waits_for_dropped_memory_before_it_gives_up() {
    on_device(Config { memory_bytes: 1024, ..Config::default() }, |fake, device, stream| {
        stream.fill(&floats(device, 200), 0).unwrap();
        let kept = floats(device, 200);
        assert_eq!(fake.pending(), 0);
        stream.fill(&kept, 0).unwrap();
        assert_eq!(message(device.empty(DType::U8, &[225])), "out of device memory for 225 bytes");
        assert_eq!(message(device.host_buffer(1025)), "out of page-locked host memory for 1025 bytes");
        assert_eq!(fake.pending(), 1);
    });
}

#[test]
fn asynchronous_transfers_run_in_order_and_give_their_memory_back() {
    on_sm_90(|fake, device, stream| {
        let (x, other) = (floats(device, 2), device.stream().unwrap());
        let [mut source, target] = [(); 2].map(|()| device.host_buffer(8).unwrap());
        source.as_mut_slice().copy_from_slice(&[1.5_f32, 2.5]);
        fake.take_calls();
        let upload = stream.upload(source, &x).unwrap();
        assert_eq!(calls(fake), "cuMemcpyAsync cuEventCreate cuEventRecord");
        let download = other.download(&x, target).unwrap();
        assert_eq!((upload.is_done().unwrap(), download.is_done().unwrap()), (false, false));
        other.fill(&x, 0).unwrap();
        assert_eq!(download.wait().unwrap().as_slice::<f32>(), [1.5, 2.5]);
        assert_eq!((upload.is_done().unwrap(), fake.pending()), (true, 1));
    });
}

#[test]
fn a_dropped_transfer_keeps_its_host_memory_until_it_ends() {
    on_sm_90(|fake, device, stream| {
        drop(stream.download(&floats(device, 2), device.host_buffer(8).unwrap()).unwrap());
        assert_eq!((fake.alive().host_memory, fake.pending()), (1, 1));
        device.synchronize().unwrap();
        assert_eq!((fake.alive().host_memory, fake.alive().device_memory), (0, 0));
    });
}
