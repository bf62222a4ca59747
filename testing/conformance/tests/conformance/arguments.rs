//! Arguments reach a kernel as its signature says, or are refused by name.

use half::{bf16, f16};
use kernpak::{Arg, Buffer, DType};
use kernpak_conformance::{Needs, another, kernel, on_each_device, refusal};

use crate::counting;

const EVERY_WIDTH: Needs = Needs::BASELINE.with(&[
    "shaderInt8",
    "shaderInt16",
    "shaderInt64",
    "shaderFloat16",
    "shaderFloat64",
    "uniformAndStorageBuffer8BitAccess",
    "uniformAndStorageBuffer16BitAccess",
]);

#[test]
fn scalars_are_converted_by_the_signature() {
    on_each_device(EVERY_WIDTH, |device| {
        let (scalars, stream) = (kernel(device, "scalars")?, device.stream()?);
        let bits = device.empty(DType::U64, &[9])?;
        let eighths = [-3_i64 as u64, 0x3fc0 << 48, 0x3000, 7, 9, 0x3e00_0000, 0x3e00, -5_i64 as u64, 1];

        let (narrow, brain) = (f16::from_f32(0.125), bf16::from_f32(0.125));
        scalars.launch(&stream, (&bits, -3_i8, 0.125, narrow, 7_u64, 9_u16, 0.125_f32, brain, -5, true))?;
        assert_eq!(bits.read::<u64>()?, eighths, "each of its own type");

        stream.fill(&bits, 0)?;
        scalars
            .launch(&stream, (&bits, -3_i64, narrow, 0.125, 7_i8, 9_usize, 0.125, 0.125_f32, -5_i8, true))?;
        assert_eq!(bits.read::<u64>()?, eighths, "each of another type");

        // Both small floats lie halfway between two values, and round to the even one.
        scalars.launch(&stream, (&bits, 127, -2, 2051, u64::MAX, 65_535, 0.1, 259, i32::MIN, false))?;
        let edges = [127, 0xc000 << 48, 0x6802, u64::MAX, 65_535, 0x3dcc_cccd, 0x4382, i32::MIN as u64, 0];
        assert_eq!(bits.read::<u64>()?, edges);
        Ok(())
    });
}

#[test]
fn a_scalar_that_does_not_fit_is_refused() {
    on_each_device(EVERY_WIDTH, |device| {
        let (scalars, stream) = (kernel(device, "scalars")?, device.stream()?);
        let bits = device.zeros(DType::U64, &[9])?;
        let cases = [
            (1, Arg::from(128), "is 128, which does not fit i8"),
            (3, Arg::from(65_520.0), "is 65520.0, which does not fit f16"),
            (4, Arg::from(-1), "is -1, which does not fit u64"),
            (6, Arg::from(1e300), "is 1e300, which does not fit f32"),
            (8, Arg::from(2.0), "is the float 2.0, but the signature says i32"),
            (9, Arg::from(2), "is 2, which does not fit bool"),
        ];
        for (position, wrong, problem) in cases {
            let mut args = [Arg::from(1); 10];
            (args[0], args[position]) = ((&bits).into(), wrong);
            let name = &scalars.params()[position].name;
            assert_eq!(
                refusal(scalars.launch(&stream, &args)),
                format!("argument `{name}` of `scalars` {problem}")
            );
        }
        assert_eq!(bits.read::<u64>()?, [0; 9]);
        Ok(())
    });
}

#[test]
fn a_wrong_argument_is_named_and_nothing_runs() {
    on_each_device(Needs::BASELINE, |device| {
        let (saxpy, stream) = (kernel(device, "saxpy")?, device.stream()?);
        let (x, y, doubles) =
            (device.upload(&[1_f32; 4])?, device.upload(&[2_f32; 4])?, device.upload(&[1_f64; 4])?);
        assert_eq!(
            refusal(saxpy.launch(&stream, (&x, &y))),
            "`saxpy` takes 3 arguments (a: f32, x: in f32[n], y: inout f32[n]), but was given 2"
        );
        let cases = [
            (saxpy.launch(&stream, (&x, 2.0, &y)), "a", "is f32[4], but the signature says f32"),
            (
                saxpy.launch(&stream, (2.0, 3_u8, &y)),
                "x",
                "is the scalar u8:3, but the signature says f32[n]",
            ),
            (saxpy.launch(&stream, (2.0, &doubles, &y)), "x", "is f64[4], but the signature says f32[n]"),
            (
                saxpy.launch(&stream, (2.0, None::<&Buffer>, &y)),
                "x",
                "is none, but the signature says f32[n]",
            ),
            (
                saxpy.launch(&stream, (2.0, &x.reshape(&[2, 2])?, &y)),
                "x",
                "is f32[2, 2], but the signature says f32[n]",
            ),
            (
                saxpy.launch(&stream, (2.0, &x, &y.slice(..3)?)),
                "y",
                "is f32[3], but the signature says f32[n], where n is 4",
            ),
            // Host memory is bytes to a launch, so it cannot pass for a buffer.
            (
                saxpy.launch(&stream, (2.0, &[0_u8; 16], &y)),
                "x",
                "is a struct of 16 bytes, but the signature says f32[n]",
            ),
        ];
        for (result, name, problem) in cases {
            assert_eq!(refusal(result), format!("argument `{name}` of `saxpy` {problem}"));
        }
        assert_eq!(y.read::<f32>()?, [2.0; 4]);
        Ok(())
    });
}

#[test]
fn a_view_is_refused_unless_the_signature_takes_its_strides() {
    on_each_device(Needs::BASELINE, |device| {
        let (rows, stream) = (kernel(device, "gather_rows")?, device.stream()?);
        let (x, y) = (device.upload(&counting(9))?.reshape(&[3, 3])?, device.zeros(DType::U32, &[3, 3])?);
        assert_eq!(
            refusal(rows.launch(&stream, (&x, &y.transpose(0, 1)?))),
            "argument `y` of `gather_rows` is u32[3, 3] strides[1, 3], a view that is not dense, but the \
             signature takes no strides"
        );
        assert_eq!(
            refusal(rows.launch(&stream, (&x.transpose(0, 1)?, &y))),
            "argument `x` of `gather_rows` is u32[3, 3] strides[1, 3], but the signature says u32[m, n] \
             strides[down, 1]"
        );
        rows.launch(&stream, (&x.narrow(1, ..2)?, &y.slice(..2)?.reshape(&[3, 2])?))?;
        assert_eq!(y.read::<u32>()?, [0, 1, 3, 4, 6, 7, 0, 0, 0]);
        kernel(device, "gather")?.launch(&stream, (&x.transpose(0, 1)?, &y))?;
        assert_eq!(y.read::<u32>()?, [0, 3, 6, 1, 4, 7, 2, 5, 8]);
        Ok(())
    });
}

#[test]
fn a_computed_value_must_fit_its_slot() {
    on_each_device(Needs::BASELINE, |device| {
        let (gather, stream) = (kernel(device, "gather")?, device.stream()?);
        let y = device.zeros(DType::U32, &[1, 1])?;
        let x = device.upload(&[1_u32])?.with_strides(&[1, 1], &[1 << 40, 1])?;
        let message = refusal(gather.launch(&stream, (&x, &y)));
        let expected = "cannot launch `gather`: `down` is 1099511627776, which does not fit its slot's ";
        assert!(message.starts_with(expected), "{message}");
        Ok(())
    });
}

#[test]
fn what_is_on_another_device_is_refused_with_both_places() {
    on_each_device(Needs::BASELINE, |device| {
        let (other, stream) = (another(device)?, device.stream()?);
        let (here, there) = (device.upload(&[1_u32])?, other.upload(&[2_u32])?);
        let cases = [
            (kernel(device, "step")?.launch(&stream, (&there, &here, 0, 0)), "argument `x` of `step`"),
            (kernel(&other, "step")?.launch(&stream, (&here, &here, 0, 0)), "`step`"),
            (stream.copy(&there, &here), "the buffer"),
            (stream.fill(&there, 0), "the buffer"),
            (stream.upload(other.host_buffer(4)?, &here).map(drop), "the host buffer"),
        ];
        for (result, what) in cases {
            assert_eq!(
                refusal(result),
                format!("{what} is on {other}, but the stream is on another context of {device}")
            );
        }
        assert_eq!(there.copy_to(device)?.read::<u32>()?, [2]);
        Ok(())
    });
}
