//! What only Level Zero does: local arguments, pointers that its driver cannot see, and kernels with state.

use kernpak::{Backend, Cache, Context, DType, Error, OpenOptions, Program};
use kernpak_conformance::{Needs, SLOW, another, kernel, on_each_device, refusal, skip, stepped, suite};

use crate::{assert_contains, counting};

#[test]
fn a_local_argument_takes_any_size_up_to_the_devices_limit() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let (local_sum, stream) = (kernel(device, "local_sum")?, device.stream()?);
        let most = device.info().profile.limits.shared_bytes / 4;
        for words in [1000, 10, most, 257] {
            let sum = device.zeros(DType::U32, &[1])?;
            local_sum.launch(&stream, (&sum, words))?;
            assert_eq!(sum.read::<u32>()?, [(words * (words + 1) / 2) as u32]);
        }
        let sum = device.zeros(DType::U32, &[1])?;
        assert_contains(&refusal(local_sum.launch(&stream, (&sum, most + 257))), "no variant of `local_sum`");
        Ok(())
    });
}

#[test]
fn local_arguments_do_not_overlap() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let (mirror, stream) = (kernel(device, "mirror")?, device.stream()?);
        for n in [3, 101, 7] {
            let mut values = Vec::from_iter((0..n).map(|i| 1_000_003 * i));
            let x = device.upload::<u32>(&values)?;
            mirror.launch(&stream, (&x,))?;
            values.reverse();
            assert_eq!(x.read::<u32>()?, values);
        }
        Ok(())
    });
}

#[test]
fn a_struct_is_laid_out_as_the_opencl_compiler_expects() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let (indirect, stream) = (kernel(device, "indirect")?, device.stream()?);
        let (x, y) = (device.upload(&counting(9))?, device.empty(DType::U32, &[3])?);
        for (view, tag, expected) in [
            (x.slice(1..4)?, -5, [295, 595, 895]),
            (x.slice(1..4)?, 5, [305, 605, 905]),
            (x.with_strides(&[3], &[4])?, 5, [5, 1205, 2405]),
        ] {
            indirect.launch(&stream, (&view, &y, 300, tag))?;
            assert_eq!(y.read::<u32>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn a_cooperative_grid_must_be_resident() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        if !device.info().profile.cooperative {
            skip(device, "it has no cooperative launch");
            return Ok(());
        }
        let (together, stream) = (kernel(device, "census_together")?, device.stream()?);
        let most = together.resident_groups(device, [32, 1, 1], 0)?.ok_or("the driver does not tell")?;
        let seen = device.zeros(DType::U32, &[7])?;
        together.launch(&stream, (&seen, most))?;
        assert_eq!(
            refusal(together.launch(&stream, (&seen, most + 1))),
            format!(
                "the cooperative grid has {} work-groups, but only {most} can be resident at once",
                most + 1
            )
        );
        assert_eq!(seen.read::<u32>()?, [32 * most, most, 1, 1, 32, 1, 1]);
        Ok(())
    });
}

#[test]
fn events_are_used_again_only_after_every_wait_for_them() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let (step, streams) = (kernel(device, "step")?, [device.stream()?, device.stream()?]);
        let x = device.upload(&[1_u32; 64])?;
        for add in 0..300 {
            step.launch(&streams[add % 2], (&x, &x, add, if add % 100 == 0 { SLOW } else { 0 }))?;
            streams[1 - add % 2].wait(&streams[add % 2].record()?)?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, 0..300); 64]);
        Ok(())
    });
}

#[test]
fn a_package_runs_on_all_devices_of_the_driver() {
    on_each_device(Needs::LEVEL_ZERO, |device| {
        let mut devices = Context::open(Backend::LevelZero)?.devices().to_vec();
        if devices.len() == 1 {
            devices.push(another(device)?);
        }
        // SAFETY: the suite's kernels keep their contracts.
        let step = unsafe { Context::new(devices.clone())?.load(suite()) }?.kernel("step")?;
        let mut x = device.upload(&[1_u32; 64])?;
        for (add, device) in (0..).zip(&devices) {
            x = x.copy_to(device)?;
            step.launch(&device.stream()?, (&x, &x, add, 0))?;
        }
        assert_eq!(x.read::<u32>()?, [stepped(1, 0..devices.len() as u32); 64]);
        assert_contains(&refusal(step.launch(&devices[0].stream()?, (&x, &x, 0, 0))), "but the stream is on");
        Ok(())
    });
}

/// Intel's own driver checks these calls even where it runs nothing.
#[test]
fn the_driver_takes_every_kind_of_command() {
    on_each_device(Needs::LEVEL_ZERO.without_results(), |device| {
        let (stream, other) = (device.stream()?, device.stream()?);
        let (x, y) = (device.upload(&counting(8))?, device.zeros(DType::U32, &[8])?);
        let start = stream.record_timed()?;
        kernel(device, "blend")?.launch(&stream, (&x, &y))?;
        kernel(device, "mirror")?.launch(&other, (&y,))?;
        kernel(device, "indirect")?.launch(&stream, (&y, &x, 2, 1))?;
        kernel(device, "local_sum")?.launch(&stream, (&x.slice(7..)?, 10))?;
        if device.info().profile.cooperative {
            kernel(device, "census_together")?.launch(&stream, (&y.slice(..7)?, 1))?;
        }
        kernel(device, "tally")?.launch(&stream, (&y, 1, 0, 0))?;
        stream.fill(&y.reinterpret(DType::U8, &[32])?.slice(1..)?, 7)?;
        other.copy(&y, &x)?;
        other.download(&x, device.host_buffer(32)?)?.wait()?;
        stream.record_timed()?.since(&start)?;
        assert_eq!(x.read::<u32>()?.len(), 8);

        let too_much = device.empty(DType::U8, &[device.info().memory_bytes as usize + 1]);
        assert!(matches!(too_much, Err(Error::OutOfMemory { .. })), "{too_much:?}");
        Ok(())
    });
}

fn program(context: &Context, il: &[u8]) -> kernpak::Result<Program> {
    // SAFETY: it is the suite's own code.
    unsafe { Program::from_il(&context.clone().with_cache(Cache::disabled()), il) }
}

#[test]
fn spirv_of_the_other_byte_order_is_turned_round_for_the_driver() {
    on_each_device(Needs::LEVEL_ZERO.without_results(), |device| {
        let mut il = std::fs::read("kernels/level-zero/special.spv")?;
        il.chunks_exact_mut(4).for_each(<[u8]>::reverse);
        let mut swapped = program(&Context::new([device.clone()])?, &il)?;
        swapped.build()?;
        Ok(swapped.kernel("mirror")?.preload()?)
    });
}

#[test]
fn a_driver_without_the_program_extension_links_dynamically() {
    on_each_device(Needs::LEVEL_ZERO.without_results(), |device| {
        let options = OpenOptions::new().without("ZE_experimental_module_program");
        let context = Context::new([options.open(Backend::LevelZero, device.info().index)?])?;
        let object = |name: &str| -> kernpak_conformance::Outcome<Program> {
            let mut object = program(&context, &std::fs::read(format!("programs/level-zero/{name}.spv"))?)?;
            object.compile()?;
            Ok(object)
        };
        let mut linked = Program::from_objects(&[&object("exporter")?, &object("importer")?])?;
        linked.link()?;
        linked.kernel(linked.kernel_names()?[0])?.preload()?;
        assert_contains(&refusal(linked.binaries()), "the driver keeps this code as 2 modules");
        Ok(())
    });
}
