//! Buffers, their views, and fills and copies between them.

use kernpak::{DType, Error};
use kernpak_conformance::{Needs, kernel, on_each_device, refusal};

use crate::counting;

#[test]
fn a_buffer_keeps_its_type_shape_and_values() {
    on_each_device(Needs::BASELINE, |device| {
        let matrix = device.upload(&counting(24))?.reshape(&[4, 6])?;
        assert_eq!(
            (matrix.dtype(), matrix.shape(), matrix.strides()),
            (DType::U32, &[4, 6][..], &[6, 1][..])
        );
        assert_eq!((matrix.len(), matrix.byte_len(), matrix.device()), (24, 96, device));
        assert_eq!(matrix.read::<u32>()?, counting(24));
        assert_eq!(device.upload(&[-1.5_f64, 1e300])?.read::<f64>()?, [-1.5, 1e300]);
        assert_eq!(device.upload_bytes(DType::U16, &[], &[1, 2])?.read::<u16>()?, [0x201]);
        Ok(())
    });
}

#[test]
fn zeros_are_zeros_in_memory_that_was_used_before() {
    on_each_device(Needs::BASELINE, |device| {
        for bytes in [1, 3, 4, 255, 4099] {
            drop(device.upload(&vec![0xff_u8; bytes])?);
            assert_eq!(device.zeros(DType::U8, &[bytes])?.read::<u8>()?, vec![0; bytes]);
        }
        Ok(())
    });
}

#[test]
fn a_sub_range_shares_its_parents_memory_and_outlives_it() {
    on_each_device(Needs::BASELINE, |device| {
        let whole = device.upload(&counting(10))?;
        let inner = whole.slice(2..9)?.slice(1..=3)?;
        assert_eq!(inner.read::<u32>()?, [3, 4, 5]);
        inner.write(&[30_u32, 40, 50])?;
        assert_eq!(whole.read::<u32>()?, [0, 1, 2, 30, 40, 50, 6, 7, 8, 9]);
        drop(whole);
        let _other = device.upload(&[0_u32; 10])?;
        assert_eq!(inner.reinterpret(DType::U16, &[6])?.read::<u16>()?, [30, 0, 40, 0, 50, 0]);
        Ok(())
    });
}

#[test]
fn a_kernel_writes_nothing_outside_its_sub_range() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let (x, y) = (device.upload(&counting(256))?, device.zeros(DType::U32, &[256])?);
        // 65 is one more than the work-group, so the second group has one live thread.
        step.launch(&stream, (&x.slice(128..193)?, &y.slice(64..129)?, 1, 0))?;
        let expected: Vec<_> =
            (0..256).map(|i| if (64..129).contains(&i) { 3 * (i + 64) + 1 } else { 0 }).collect();
        assert_eq!(y.read::<u32>()?, expected);
        Ok(())
    });
}

#[test]
fn strided_views_reach_a_kernel_that_takes_strides() {
    on_each_device(Needs::BASELINE, |device| {
        let (gather, stream) = (kernel(device, "gather")?, device.stream()?);
        let matrix = device.upload(&counting(3 * 128))?.reshape(&[3, 128])?;
        let views = [
            (matrix.narrow(1, 64..66)?, [64, 65, 192, 193, 320, 321]),
            (matrix.narrow(1, 64..66)?.transpose(0, 1)?, [64, 192, 320, 65, 193, 321]),
            (matrix.slice(1..)?.with_strides(&[2, 3], &[0, 5])?, [128, 133, 138, 128, 133, 138]),
        ];
        for (view, expected) in views {
            let dense = device.empty(DType::U32, view.shape())?;
            gather.launch(&stream, (&view, &dense))?;
            assert_eq!(dense.read::<u32>()?, expected, "{view:?}");
        }
        Ok(())
    });
}

#[test]
fn empty_buffers_go_everywhere_and_do_nothing() {
    on_each_device(Needs::BASELINE, |device| {
        let stream = device.stream()?;
        let whole = device.upload(&[7_u32; 3])?;
        for empty in [device.upload::<u32>(&[])?, device.zeros(DType::U32, &[0])?, whole.slice(3..)?] {
            empty.write::<u32>(&[])?;
            stream.fill(&empty, 1)?;
            stream.copy(&empty, &whole.slice(1..1)?)?;
            kernel(device, "step")?.launch(&stream, (&empty, &empty, 1, 0))?;
            let host = stream.download(&empty, device.host_buffer(0)?)?.wait()?;
            assert!(host.as_slice::<u8>().is_empty());
            assert!(empty.copy_to(device)?.read::<u32>()?.is_empty());
        }
        assert_eq!(whole.read::<u32>()?, [7; 3]);
        Ok(())
    });
}

/// Ranges of a 32-byte row, with every alignment at either end.
fn odd_ranges() -> Vec<std::ops::Range<usize>> {
    (0..5).flat_map(|start| [1, 2, 3, 4, 5, 6, 7, 8, 21].map(|bytes| start..start + bytes)).collect()
}

#[test]
fn a_fill_of_any_size_and_offset_sets_only_its_bytes() {
    on_each_device(Needs::BASELINE, |device| {
        let (stream, ranges) = (device.stream()?, odd_ranges());
        let mut expected = vec![0xee_u8; 32 * ranges.len()];
        let rows = device.upload(&expected)?;
        for (row, range) in ranges.into_iter().enumerate() {
            stream.fill(&rows.slice(32 * row..)?.slice(range.clone())?, row as u8)?;
            expected[32 * row..][range].fill(row as u8);
        }
        assert_eq!(rows.read::<u8>()?, expected);
        Ok(())
    });
}

#[test]
fn a_copy_of_any_size_and_offset_moves_only_its_bytes() {
    on_each_device(Needs::BASELINE, |device| {
        let (stream, ranges) = (device.stream()?, odd_ranges());
        let (bytes, mut expected) = (Vec::from_iter(1..=32_u8), vec![0_u8; 32 * ranges.len()]);
        let (source, rows) = (device.upload(&bytes)?, device.upload(&expected)?);
        for (row, range) in ranges.into_iter().enumerate() {
            let from = row % 7..row % 7 + range.len();
            stream.copy(&source.slice(from.clone())?, &rows.slice(32 * row..)?.slice(range.clone())?)?;
            expected[32 * row..][range].copy_from_slice(&bytes[from]);
        }
        assert_eq!(rows.read::<u8>()?, expected);
        Ok(())
    });
}

#[test]
fn fills_and_copies_within_one_buffer_run_in_order() {
    on_each_device(Needs::BASELINE, |device| {
        let (stream, bytes) = (device.stream()?, device.empty(DType::U8, &[11])?);
        stream.fill(&bytes, 1)?;
        stream.fill(&bytes.slice(1..3)?, 2)?;
        stream.copy(&bytes.slice(..4)?, &bytes.slice(5..9)?)?;
        stream.fill(&bytes.slice(2..7)?, 3)?;
        assert_eq!(bytes.read::<u8>()?, [1, 2, 3, 3, 3, 3, 3, 2, 1, 1, 1]);
        Ok(())
    });
}

#[test]
fn wrong_copies_and_transfers_are_refused() {
    on_each_device(Needs::BASELINE, |device| {
        let (stream, words) = (device.stream()?, device.upload(&counting(6))?);
        let columns = words.reshape(&[2, 3])?.transpose(0, 1)?;
        let cases = [
            (stream.copy(&words.slice(..2)?, &words.slice(3..)?), "cannot copy u32[2] to u32[3]"),
            (stream.copy(&words.slice(..3)?, &words.slice(2..5)?), "cannot copy between views that overlap"),
            (stream.fill(&columns, 0), "cannot fill u32[3, 2] strides[1, 3], which is not dense"),
            (columns.write(&[0_u32; 6]), "cannot transfer u32[3, 2] strides[1, 3], which is not dense"),
            (words.write(&[0_f32; 6]), "the buffer is u32[6], but the host's elements are f32"),
            (words.write(&[0_u32; 5]), "the buffer is u32[6], 24 bytes, but the host's data is 20 bytes"),
        ];
        for (result, expected) in cases {
            assert_eq!(refusal(result), expected);
        }
        assert_eq!(words.read::<u32>()?, counting(6));
        Ok(())
    });
}

/// `driver_errors` has the same for CUDA, where it is the driver that says no.
#[test]
fn more_than_a_vulkan_device_has_is_out_of_memory() {
    on_each_device(Needs::VULKAN, runs_out_of_memory);
}

pub fn runs_out_of_memory(device: &kernpak::Device) -> kernpak_conformance::Outcome {
    for bytes in [1 << 46, i64::MAX as usize] {
        assert_eq!(
            refusal(device.empty(DType::U8, &[bytes])),
            format!("out of device memory for {bytes} bytes")
        );
    }
    let (stream, y) = (device.stream()?, device.empty(DType::U32, &[1])?);
    let (relay, spare) = (kernel(device, "relay")?, 1_i64 << 46);
    let refused = relay.launch(&stream, (&y, 1, 0, spare));
    assert!(
        matches!(refused, Err(Error::OutOfMemory { .. } | Error::NoVariantForCall { .. })),
        "{refused:?}"
    );
    relay.launch(&stream, (&y, 2, 0, 0))?;
    assert_eq!(y.read::<u32>()?, [2]);
    Ok(())
}
