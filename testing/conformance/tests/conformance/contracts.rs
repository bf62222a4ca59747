//! What a contract adds to a binary: optional buffers, overlap rules, specialized constants and structs.

use kernpak::{Arg, DType, Geometry, Kernel};
use kernpak_conformance::{Needs, Outcome, SLOW, kernel, on_each_device, refusal, stepped};

#[test]
fn absent_inputs_and_outputs_are_never_touched() {
    on_each_device(Needs::BASELINE, |device| {
        let (blend, stream) = (kernel(device, "blend")?, device.stream()?);
        let (x, w) = (device.upload(&[1_u32, 2])?, device.upload(&[100_u32, 200])?);
        let mut checks = Vec::new();
        // Nothing waits in between, so on Vulkan these launches have the dummy at the same time.
        for (has_w, has_copy) in [(false, false), (true, false), (false, true), (true, true)].repeat(2) {
            let (y, copy) = (device.upload(&[0_u32; 2])?, device.upload(&[0_u32; 2])?);
            checks.push((has_w, has_copy, y, copy));
        }
        for (has_w, has_copy, y, copy) in &checks {
            blend.launch(&stream, (&x, y, has_w.then_some(&w), has_copy.then_some(copy)))?;
        }
        for (has_w, has_copy, y, copy) in checks {
            let sums = if has_w { [121, 222] } else { [21, 22] };
            assert_eq!(y.read::<u32>()?, sums);
            assert_eq!(copy.read::<u32>()?, if has_copy { sums } else { [0; 2] });
        }
        Ok(())
    });
}

#[test]
fn streams_leave_out_the_same_output_side_by_side() {
    on_each_device(Needs::BASELINE, |device| {
        let (blend, streams) = (kernel(device, "blend")?, [device.stream()?, device.stream()?]);
        let (x, outputs) = (device.upload(&[1_u32])?, [device.upload(&[0_u32])?, device.upload(&[0_u32])?]);
        for add in 0..4 {
            for (stream, y) in streams.iter().zip(&outputs) {
                blend.launch(stream, (&x, y, Arg::None, Arg::Default, add))?;
                stream.flush()?;
            }
        }
        assert_eq!([outputs[0].read::<u32>()?, outputs[1].read::<u32>()?], [[4], [4]]);
        Ok(())
    });
}

#[test]
fn a_buffer_in_two_slots_is_replaced_in_both() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream) = (kernel(device, "step_within")?, device.stream()?);
        let buffers = [device.upload(&[1_u32; 70])?, device.upload(&[2_u32; 70])?];
        for add in 0..6 {
            step.launch(&stream, (&buffers[add % 2], add, if add < 2 { SLOW } else { 0 }))?;
        }
        assert_eq!(buffers[0].read::<u32>()?, [stepped(1, [0, 2, 4]); 70]);
        assert_eq!(buffers[1].read::<u32>()?, [stepped(2, [1, 3, 5]); 70]);
        Ok(())
    });
}

#[test]
fn views_of_one_allocation_are_refused_only_if_they_overlap() {
    on_each_device(Needs::BASELINE, |device| {
        let (step, stream, memory) =
            (kernel(device, "step")?, device.stream()?, device.upload(&[1_u32; 256])?);
        step.launch(&stream, (&memory.slice(..128)?, &memory.slice(128..)?, 1, 0))?;
        assert_eq!(
            refusal(step.launch(&stream, (&memory.slice(..128)?, &memory.slice(64..192)?, 1, 0))),
            "argument `y` of `step` is written, and overlaps `x` without being the same view"
        );
        assert_eq!(memory.read::<u32>()?, [[1; 128], [4; 128]].concat());
        Ok(())
    });
}

#[test]
fn one_binding_is_read_as_the_type_of_the_call() {
    on_each_device(Needs::VULKAN, |device| {
        let (widen, stream, y) =
            (kernel(device, "widen")?, device.stream()?, device.empty(DType::F32, &[2])?);
        let pairs = device.upload(&[2_u32, 3, 4, 5])?.reinterpret(DType::U8, &[2, 8])?;
        for (x, expected) in [
            (device.upload(&[0.5_f32, -1.5])?, [0.5, -1.5]),
            (device.upload(&[7_i32, -8])?, [7.0, -8.0]),
            (pairs, [6.0, 20.0]),
        ] {
            widen.launch(&stream, (&x, &y))?;
            assert_eq!(y.read::<f32>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn each_listed_value_gets_its_own_constants_and_any_other_the_next_variant() {
    on_each_device(Needs::VULKAN, |device| {
        let (over, stream) = (kernel(device, "constants_over")?, device.stream()?);
        let y = device.empty(DType::F32, &[4])?;
        for (width, sign, variant, expected) in [
            (3, "plus", "built_in", [3.0, 0.0, 9.0, 1.5]),
            (12, "plus", "built_in", [12.0, 0.0, 36.0, 1.5]),
            (3, "minus", "built_in", [3.0, 1.0, 9.0, 1.5]),
            (13, "minus", "defaults", [2.0, 0.0, -1.0, 1.5]),
            (3, "plus", "built_in", [3.0, 0.0, 9.0, 1.5]),
        ] {
            assert_eq!(over.variant_for(&stream, &Geometry::new(), (&y, width, sign))?, variant);
            over.launch(&stream, (&y, width, sign))?;
            assert_eq!(y.read::<f32>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_listed_value_is_built_at_first_use_or_by_preloading() {
    on_each_device(Needs::VULKAN.alone(), |device| {
        let (stream, y) = (device.stream()?, device.empty(DType::F32, &[4])?);
        let allocations = |over: &Kernel, width: i16| -> Outcome<usize> {
            let (launched, count) = kernpak_allocations::count(|| over.launch(&stream, (&y, width)));
            launched?;
            assert_eq!(y.read::<f32>()?[0], f32::from(width));
            Ok(count)
        };
        let (lazy, preloaded) = (kernel(device, "constants_over")?, kernel(device, "constants_over")?);
        preloaded.preload()?;
        allocations(&lazy, 1)?;
        for width in [2, 12] {
            let counts =
                [allocations(&lazy, width)?, allocations(&lazy, width)?, allocations(&preloaded, width)?];
            // A build allocates many times as often as a launch of a new form does.
            assert!(counts[0] > 4 * counts[1].max(counts[2]), "{counts:?}");
        }
        Ok(())
    });
}

#[test]
fn constants_come_from_the_devices_limits() {
    on_each_device(Needs::VULKAN, |device| {
        let (limits, y) = (&device.info().profile.limits, device.empty(DType::F32, &[4])?);
        kernel(device, "limits")?.launch(&device.stream()?, (&y,))?;
        assert_eq!(
            y.read::<f32>()?,
            [
                (limits.block[2] / 2) as f32,
                1.0,
                limits.argument_bytes as f32,
                limits.storage_alignment as f32 / 2.0
            ]
        );
        Ok(())
    });
}

#[test]
fn a_struct_is_laid_out_as_the_cuda_compiler_expects() {
    on_each_device(Needs::CUDA, |device| {
        let (affine, stream, y) =
            (kernel(device, "affine")?, device.stream()?, device.empty(DType::F32, &[2, 3])?);
        let values = device.upload(&[0_f32, 2.0, 4.0, 6.0, 8.0, 10.0])?;
        for (x, tag, halves) in [
            (values.reshape(&[2, 3])?, -3_i8, [0_i8, 1, 2, 3, 4, 5]),
            (values.reshape(&[2, 3])?, 7, [0, 1, 2, 3, 4, 5]),
            (values.reshape(&[3, 2])?.transpose(0, 1)?, 7, [0, 2, 4, 1, 3, 5]),
            (values.slice(3..)?, 7, [3, 4, 5, 3, 4, 5]),
            (values.slice(..2)?.reshape(&[2, 1])?, 7, [0, 0, 0, 1, 1, 1]),
        ] {
            affine.launch(&stream, (&x, &y, 0.5, tag))?;
            assert_eq!(y.read::<f32>()?, halves.map(|half| f32::from(half + tag) + 200.25));
        }
        Ok(())
    });
}
