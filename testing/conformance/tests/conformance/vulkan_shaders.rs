//! What a Vulkan shader can take: descriptors, blocks, addresses and constants.

use kernpak::package::{Code, PackageBuilder};
use kernpak::{DType, Error, Geometry, KernelOptions, Package};
use kernpak_conformance::{Needs, Outcome, SLOW, kernel, load, on_each_device, pack, refusal, skip, suite};

use crate::{assert_contains, counting};

#[test]
fn block_members_lie_where_the_shader_says() {
    on_each_device(Needs::VULKAN, |device| {
        let (layout, stream) = (kernel(device, "layout")?, device.stream()?);
        let outputs = [(device.empty(DType::F32, &[14])?, 1_u8), (device.empty(DType::F32, &[14])?, 101)];
        for (y, first) in &outputs {
            layout.launch(&stream, (y, *first))?;
        }
        for (y, first) in outputs {
            assert_eq!(y.read::<f32>()?, Vec::from_iter((first..first + 14).map(f32::from)));
        }
        Ok(())
    });
}

#[test]
fn descriptor_sets_may_have_gaps() {
    on_each_device(Needs::VULKAN, |device| {
        let (sets, step, stream) = (kernel(device, "sets")?, kernel(device, "step")?, device.stream()?);
        let inputs =
            [device.upload(&[1_u32; 64])?, device.upload(&[2_u32; 64])?, device.upload(&[3_u32; 64])?];
        let (rows, mut expected) = (device.empty(DType::U32, &[400 * 64])?, Vec::new());
        // Enough sets for several pools, between launches of another layout.
        for row in 0..400 {
            let ([a, b, c], y) = ([0, 1, 2].map(|i| (row + i) % 3), rows.slice(64 * row..64 * row + 64)?);
            sets.launch(&stream, (&inputs[a], &inputs[b], &inputs[c], &y, 1000 * row, row))?;
            let mut value = 1000 * row * (a + 1) + 10 * (b + 1) + 100 * (c + 1) + row;
            if row % 7 == 0 {
                step.launch(&stream, (&y, &y, 1, 0))?;
                value = 3 * value + 1;
            }
            expected.extend([value as u32; 64]);
        }
        assert!(rows.read::<u32>()? == expected);
        Ok(())
    });
}

#[test]
fn launches_through_addresses_are_ordered_with_those_through_descriptors() {
    on_each_device(Needs::VULKAN.with(&["bufferDeviceAddress"]), |device| {
        let (module, stream) = (load(device, suite())?, device.stream()?);
        let (saxpy, step) = (module.variant("saxpy", "vulkan_general")?, module.kernel("step")?);
        let (zeros, x, y) =
            (device.upload(&[0_u32; 5])?, device.empty(DType::U32, &[5])?, device.upload(&[1_f32; 5])?);
        step.launch(&stream, (&zeros, &x, 2_f32.to_bits(), SLOW))?;
        for start in 1..4 {
            saxpy.launch(
                &stream,
                (start, &x.reinterpret(DType::F32, &[5])?.slice(start..)?, &y.slice(start..)?),
            )?;
        }
        assert_eq!(y.read::<f32>()?, [1.0, 3.0, 7.0, 13.0, 13.0]);
        Ok(())
    });
}

#[test]
fn specialization_constants_come_from_the_code_the_manifest_or_the_caller() {
    on_each_device(Needs::VULKAN, |device| {
        let (module, stream, y) = (load(device, suite())?, device.stream()?, device.empty(DType::F32, &[4])?);
        // SAFETY: the shader works with any block and constants.
        let with = |options: &KernelOptions| unsafe { module.kernel_with("constants", options) };
        let (defaults, set) = (KernelOptions::new(), KernelOptions::new().variant("set"));
        let eighth = (device.info().profile.limits.threads / 8) as f32;
        let cases = [
            (defaults.clone(), [2.0, 0.0, -1.0, 1.5]),
            (defaults.clone().specialize("SCALE", f32::NEG_INFINITY), [2.0, 0.0, -1.0, f32::NEG_INFINITY]),
            (
                defaults.clone().specialize("OFFSET", 1).specialize("5", i32::MIN),
                [2.0, 0.0, i32::MIN as f32, 1.5],
            ),
            (set.clone(), [eighth, 1.0, -7.0, 0.25]),
            (
                defaults.clone().block(&[33]).specialize("FLAG", true).specialize("9", -0.5),
                [33.0, 1.0, -1.0, -0.5],
            ),
            (
                set.specialize("0", 5).specialize("FLAG", false).specialize("OFFSET", 40),
                [5.0, 0.0, 40.0, 0.25],
            ),
        ];
        for (options, expected) in cases {
            with(&options)?.launch(&stream, (&y,))?;
            assert_eq!(y.read::<f32>()?, expected, "{options:?}");
        }
        assert_eq!(
            refusal(with(&defaults.clone().specialize("SCLAE", 1))),
            "`constants` has no specialization constant `SCLAE`; did you mean `SCALE`?"
        );
        assert_eq!(
            refusal(with(&defaults.specialize("OFFSET", 0.5))),
            "specialization constant `OFFSET` is i32, which cannot be 0.5"
        );
        Ok(())
    });
}

#[test]
fn wgsl_sees_the_length_of_each_sub_range() {
    on_each_device(Needs::VULKAN, |device| {
        let (lengths, stream) = (kernel(device, "lengths")?, device.stream()?);
        let (x, y) = (device.upload(&counting(100))?, device.zeros(DType::U32, &[4])?);
        lengths.launch(&stream, (&x.slice(64..81)?, &y.slice(..3)?, 5))?;
        lengths.launch(&stream, (&x.slice(3..3)?, &y.slice(..1)?, 6))?;
        assert_eq!(y.read::<u32>()?, [6, 17_005, 17_005, 0]);
        Ok(())
    });
}

#[test]
fn launches_with_only_empty_buffers_in_common_leave_the_layer_silent() {
    on_each_device(Needs::VULKAN, |device| {
        let (lengths, stream) = (kernel(device, "lengths")?, device.stream()?);
        let (x, y) = (device.upload(&[7_u32])?, device.upload(&[7_u32])?);
        let empty = [device.empty(DType::U32, &[0])?, device.empty(DType::U32, &[0])?];
        lengths.launch(&stream, (&x, &empty[0], 0))?;
        lengths.launch(&stream, (&empty[1], &y, 3))?;
        assert_eq!(y.read::<u32>()?, [3]);
        Ok(())
    });
}

#[test]
fn a_sub_range_that_a_descriptor_cannot_start_at_is_refused() {
    on_each_device(Needs::VULKAN, |device| {
        let alignment = device.info().profile.limits.storage_alignment;
        let (step, stream) = (kernel(device, "step")?, device.stream()?);
        let (x, y) = (device.upload(&counting(200))?, device.empty(DType::U32, &[1])?);
        let first = alignment.max(4) as usize / 4;
        step.launch(&stream, (&x.slice(first..=first)?, &y, 0, 0))?;
        assert_eq!(y.read::<u32>()?, [3 * first as u32]);
        if first == 1 {
            skip(device, "it binds at any element");
            return Ok(());
        }
        assert_eq!(
            refusal(step.launch(&stream, (&x.slice(1..2)?, &y, 0, 0))),
            format!(
                "no variant of `step` takes this call\n  vulkan  argument `x` starts 4 bytes into its memory, but \
                 this device binds only at multiples of {alignment}"
            )
        );
        Ok(())
    });
}

#[test]
fn a_range_that_is_too_long_for_a_descriptor_is_refused() {
    on_each_device(Needs::VULKAN, |device| {
        let most = device.info().profile.limits.storage_bytes;
        let (stream, y, words) = (device.stream()?, device.empty(DType::U32, &[1])?, most as usize / 4);
        assert_contains(
            &refusal(kernel(device, "relay")?.launch(&stream, (&y, 0, 0, most - 3))),
            &format!("its scratch has {} bytes, but this device binds at most {most}", most + 1),
        );
        let x = match device.empty(DType::U32, &[words + 1]) {
            Err(error @ Error::OutOfMemory { .. }) => {
                skip(format!("a long buffer on {device}"), error);
                return Ok(());
            }
            x => x?,
        };
        let lengths = kernel(device, "lengths")?;
        assert_contains(
            &refusal(lengths.launch(&stream, (&x, &y, 0))),
            &format!("argument `x` has {} bytes, but this device binds at most {most}", 4 * words + 4),
        );
        lengths.launch(&stream, (&x.slice(..words)?, &y, 0))?;
        assert_eq!(y.read::<u32>()?, [(words as u32).wrapping_mul(1000)]);
        Ok(())
    });
}

#[test]
fn a_buffer_shorter_than_the_shaders_block_is_refused() -> Outcome {
    let package =
        pack("[kernel.census]\nparams = ['seen: inout u32[n]']\nfile = 'vulkan/census.spv'\ngrid = 1")?;
    on_each_device(Needs::VULKAN, |device| {
        let census = load(device, &package)?.kernel("census")?;
        assert_contains(
            &refusal(census.launch(&device.stream()?, (&device.empty(DType::U32, &[6])?,))),
            "argument `seen` has 24 bytes, but the shader's block has at least 28",
        );
        Ok(())
    });
    Ok(())
}

/// A package of `step`, with a variant whose record is sound and whose code is `image`, then the real one.
fn step_after(image: Vec<u8>, sound: &[u8]) -> Outcome<Package> {
    let (mut step, mut builder) = (suite().kernel("step")?, PackageBuilder::new());
    step.variants.retain(|variant| variant.label == "vulkan");
    let mut damaged = step.variants[0].clone();
    let Code { format, target, entry, .. } = damaged.code.remove(0);
    (damaged.label, damaged.code) =
        ("damaged".into(), vec![Code::new(builder.add_image(image), format, target, entry)]);
    step.variants.insert(0, damaged);
    builder.add_image(sound.into());
    Ok(Package::from_bytes(builder.add_kernel(step)?.to_bytes()?)?)
}

#[test]
fn malformed_spirv_never_reaches_the_driver() -> Outcome {
    let sound = std::fs::read("kernels/vulkan/step.spv")?;
    let with_word = |index: usize, word: u32| {
        let mut image = sound.clone();
        image[4 * index..][..4].copy_from_slice(&word.to_le_bytes());
        image
    };
    let cases = [
        ("no last instruction", sound[..sound.len() - 4].to_vec()),
        ("half a word", sound[..sound.len() / 8 * 4 + 2].to_vec()),
        ("a header alone", sound[..20].to_vec()),
        ("ids beyond the bound", with_word(3, 5)),
        ("an instruction of no words", with_word(5, 17)),
        ("the OpenCL dialect", with_word(6, 6)),
        ("PTX", std::fs::read("kernels/cuda/refused.ptx")?),
    ];
    for (damage, image) in cases {
        let package = step_after(image, &sound)?;
        on_each_device(Needs::VULKAN, |device| {
            let (module, stream, x) = (load(device, &package)?, device.stream()?, device.upload(&[1_u32])?);
            let (step, args) = (module.kernel("step")?, (&x, &x, 2, 0));
            assert_eq!(step.variant_for(&stream, &Geometry::new(), args)?, "vulkan", "{damage}");
            step.launch(&stream, args)?;
            assert_eq!(x.read::<u32>()?, [5], "{damage}");
            let message = refusal(module.variant("step", "damaged")?.launch(&stream, args));
            assert!(message.contains("SPIR-V") && !message.contains("driver refused"), "{damage}: {message}");
            Ok(())
        });
    }
    Ok(())
}
