//! Uploads and downloads, blocking and not.

use kernpak::DType;
use kernpak_conformance::{Needs, SLOW, kernel, on_each_device, refusal, stepped};

use crate::counting;

/// Bytes that repeat at no power of two, so that a misplaced chunk shows.
fn pattern(bytes: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..10_007_u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    let mut pattern = period.repeat(bytes.div_ceil(period.len()));
    pattern.truncate(bytes);
    pattern
}

#[test]
fn large_transfers_put_every_chunk_in_its_place() {
    on_each_device(Needs::BASELINE, |device| {
        for bytes in [1, (2 << 20) - 1, 2 << 20, (2 << 20) + 1, (70 << 20) + 12_345, 5] {
            let data = pattern(bytes);
            let whole = device.zeros(DType::U8, &[bytes + 6])?;
            whole.slice(3..3 + bytes)?.write(&data)?;
            // Reading from another offset keeps an equal fault in both directions from cancelling.
            assert!(whole.read::<u8>()? == [&[0; 3], &data[..], &[0; 3]].concat(), "{bytes} bytes");
            assert_eq!(whole.slice(bytes + 2..)?.read::<u8>()?, [data[bytes - 1], 0, 0, 0]);
        }
        Ok(())
    });
}

#[test]
fn asynchronous_transfers_are_ordered_with_launches() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let (x, mut host) = (device.empty(DType::U32, &[100])?, device.host_buffer(400)?);
        assert_eq!(host.as_slice::<u32>(), [0; 100]);
        host.as_mut_slice().copy_from_slice(&counting(100));
        let upload = stream.upload(host, &x)?;
        step.launch(&stream, (&x, &x, 5, SLOW))?;
        let download = stream.download(&x, device.host_buffer(400)?)?;
        step.launch(&stream, (&x, &x, 6, 0))?;
        assert_eq!(download.wait()?.as_slice::<u32>(), Vec::from_iter((0..100).map(|i| stepped(i, [5]))));
        assert_eq!(upload.wait()?.as_slice::<u32>(), counting(100));
        Ok(())
    });
}

#[test]
fn a_transfer_finishes_while_it_is_only_polled() {
    on_each_device(Needs::BASELINE, |device| {
        let data = pattern((9 << 20) + 1);
        let (stream, bytes) = (device.stream()?, device.upload(&data)?);
        let download = stream.download(&bytes, device.host_buffer(data.len())?)?;
        while !download.is_done()? {
            std::thread::yield_now();
        }
        assert!(download.wait()?.as_slice::<u8>() == data);
        Ok(())
    });
}

#[test]
fn a_host_buffer_goes_round_between_streams() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, streams) =
            (kernel(device, "step")?, [device.stream()?, device.stream()?, device.stream()?]);
        let (x, mut host) = (device.empty(DType::U32, &[8])?, device.host_buffer(32)?);
        for add in 0..6 {
            host = streams[0].upload(host, &x)?.wait()?;
            step.launch(&streams[1], (&x, &x, add, SLOW))?;
            host = streams[2].download(&x, host)?.wait()?;
        }
        assert_eq!(host.as_slice::<u32>(), [stepped(0, 0..6); 8]);
        Ok(())
    });
}

#[test]
fn a_dropped_upload_keeps_its_host_memory_until_it_is_done() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let (busy, x) = (device.zeros(DType::U32, &[64])?, device.zeros(DType::U32, &[64])?);
        let mut host = device.host_buffer(256)?;
        host.as_mut_slice().fill(9_u32);
        step.launch(&stream, (&busy, &busy, 0, SLOW))?;
        drop(stream.upload(host, &x)?);
        let _zeroed_in_its_place = device.host_buffer(256)?;
        assert_eq!(x.read::<u32>()?, [9; 64]);
        Ok(())
    });
}

#[test]
fn a_host_buffer_of_another_size_is_refused() {
    on_each_device(Needs::BASELINE, |device| {
        let refused = device.stream()?.upload(device.host_buffer(7)?, &device.empty(DType::F32, &[2])?);
        assert_eq!(refusal(refused), "the buffer is f32[2], 8 bytes, but the host's data is 7 bytes");
        Ok(())
    });
}
