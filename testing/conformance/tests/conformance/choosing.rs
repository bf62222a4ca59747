//! Which variant runs, and why the others do not.

use kernpak::{Backend, Cache, Context, DType, Geometry};
use kernpak_conformance::{Needs, kernel, load, on_each_device, pack, refusal, suite};

use crate::assert_contains;

#[test]
fn a_call_that_fails_a_guard_gets_the_general_variant() {
    on_each_device(Needs::BASELINE.with(&["bufferDeviceAddress"]), |device| {
        let (saxpy, stream) = (kernel(device, "saxpy")?, device.stream()?);
        let x = device.upload(&Vec::from_iter((0..300_u16).map(f32::from)))?;
        for (x_start, y_start, n, variant) in
            [(0, 0, 260, "quad"), (1, 0, 260, "general"), (0, 3, 260, "general"), (0, 0, 259, "general")]
        {
            let y = device.upload(&[1_f32; 300])?;
            let args = (0.5, &x.slice(x_start..x_start + n)?, &y.slice(y_start..y_start + n)?);
            assert_eq!(
                saxpy.variant_for(&stream, &Geometry::new(), args)?,
                format!("{}_{variant}", device.backend())
            );
            saxpy.launch(&stream, args)?;
            let mut expected = [1.0; 300];
            (0..n).for_each(|i| expected[y_start + i] += 0.5 * (x_start + i) as f32);
            assert_eq!(y.read::<f32>()?, expected);
        }
        Ok(())
    });
}

#[test]
fn without_a_general_variant_the_guard_is_named() {
    on_each_device(Needs::BASELINE, |device| {
        let label = format!("{}_quad", device.backend());
        let (quad, stream) = (load(device, suite())?.variant("saxpy", &label)?, device.stream()?);
        let (x, y) = (device.zeros(DType::F32, &[9])?, device.zeros(DType::F32, &[8])?);
        let refused = |reason| format!("no variant of `saxpy` takes this call\n  {label}  {reason}");
        assert_eq!(
            refusal(quad.launch(&stream, (1.0, &x.slice(1..)?, &y))),
            refused("needs `aligned(x, 16)` (argument `x` is f32[8], aligned to 4 bytes)")
        );
        let odd = device.zeros(DType::F32, &[9])?;
        assert_eq!(refusal(quad.launch(&stream, (1.0, &x, &odd))), refused("needs `n % 4 == 0` (n is 9)"));
        Ok(())
    });
}

#[test]
fn a_variant_that_needs_too_much_shared_memory_is_passed_over() {
    on_each_device(Needs::BASELINE, |device| {
        let limit = device.info().profile.limits.shared_bytes;
        let variant = |label: &str, words: u64| match device.backend() {
            Backend::Cuda => format!(
                r#"{{ label = "{label}", file = "cuda/portable.fatbin", args = ["sum", {words}], shared = {} }}"#,
                4 * words - 1024
            ),
            Backend::LevelZero => format!(
                r#"{{ label = "{label}", file = "level-zero/special.spv", args = ["sum", {words}, {}] }}"#,
                4 * words - 1024
            ),
            _ => format!(
                r#"{{ label = "{label}", file = "vulkan/shared.spv", spec = {{ WORDS = {words} }} }}"#
            ),
        };
        let words = limit / 4;
        let module = load(
            device,
            &pack(&format!(
                "[kernel.sum_words]\nparams = ['sum: inout u32[1]']\ngrid = 1\nblock = 64\nvariant = [{}, {}]",
                variant("over", words + 1),
                variant("full", words),
            ))?,
        )?;
        let (sum, stream) = (device.zeros(DType::U32, &[1])?, device.stream()?);
        module.kernel("sum_words")?.launch(&stream, (&sum,))?;
        assert_eq!(sum.read::<u32>()?, [(words * (words + 1) / 2) as u32]);
        assert_contains(
            &refusal(module.variant("sum_words", "over").and_then(|over| over.preload())),
            &format!("needs {} bytes of shared memory; the device has {limit}", limit + 4),
        );
        Ok(())
    });
}

/// A manifest of `census` for `backend`, with these variants.
fn census(backend: Backend, variants: &str) -> String {
    let file = match backend {
        Backend::Cuda => "cuda/portable.fatbin",
        Backend::LevelZero => "level-zero/portable.spv",
        _ => "vulkan/census.spv",
    };
    format!(
        "[kernel.census]\nparams = ['seen: inout u32[7]']\nfile = '{file}'\ngrid = 1\nvariant = [{variants}]"
    )
}

#[test]
fn a_variant_for_another_subgroup_size_is_passed_over() {
    on_each_device(Needs::BASELINE, |device| {
        let offered = &device.info().profile.subgroup_sizes;
        let absent =
            (1..8).map(|bit| 1 << bit).find(|size| !offered.contains(size)).ok_or("it has every size")?;
        let variants =
            format!("{{ label = 'other', block = 128, subgroup_size = {absent} }}, {{ block = 3 }}");
        let module = load(device, &pack(&census(device.backend(), &variants))?)?;
        let seen = device.zeros(DType::U32, &[7])?;
        module.kernel("census")?.launch(&device.stream()?, (&seen,))?;
        assert_eq!(seen.read::<u32>()?[0], 3);
        let offered = Vec::from_iter(offered.iter().map(u32::to_string)).join(", ");
        assert_contains(
            &refusal(module.variant("census", "other")),
            &format!("needs subgroups of {absent}; the device has {offered}"),
        );
        Ok(())
    });
}

#[test]
fn guards_and_sizes_read_the_devices_properties() {
    on_each_device(Needs::BASELINE, |device| {
        let profile = &device.info().profile;
        let vendor = profile.vendor.ok_or("no vendor")?;
        let (property, value) = match device.backend() {
            // Its compiler picks a subgroup size for each kernel.
            Backend::LevelZero => ("max_threads / 8", profile.limits.threads / 8),
            _ => ("subgroup_size", profile.subgroup_size.ok_or("no size")?),
        };
        let variants = format!(
            "{{ when = 'device.vendor != {vendor}', block = 1 }}, \
             {{ when = 'device.vendor == {vendor}', block = 'device.{property} + 1' }}"
        );
        let seen = device.zeros(DType::U32, &[7])?;
        let census = load(device, &pack(&census(device.backend(), &variants))?)?.kernel("census")?;
        census.launch(&device.stream()?, (&seen,))?;
        assert_eq!(seen.read::<u32>()?[0], value + 1);
        Ok(())
    });
}

#[test]
fn variants_that_may_differ_must_be_named() {
    on_each_device(Needs::BASELINE, |device| {
        let variants =
            "{ label = 'one', block = 1, distinct = true }, { label = 'two', block = 2, distinct = true }";
        let module = load(device, &pack(&census(device.backend(), variants))?)?;
        assert_eq!(
            refusal(module.kernel("census")),
            "`census` has variants that may not be interchangeable; name one of: one, two"
        );
        let seen = device.zeros(DType::U32, &[7])?;
        module.variant("census", "two")?.launch(&device.stream()?, (&seen,))?;
        assert_eq!(seen.read::<u32>()?[0], 2);
        Ok(())
    });
}

#[test]
fn code_for_another_back_end_is_named_as_such() {
    on_each_device(Needs::BASELINE, |device| {
        let (name, theirs) =
            if device.backend() == Backend::Cuda { ("sets", "vulkan") } else { ("ticket", "cuda") };
        let message = refusal(kernel(device, name));
        assert_contains(&message, &format!("no variant of `{name}` runs on {}\n", device.info().profile));
        assert_contains(&message, &format!("is for the {theirs} back end"));
        Ok(())
    });
}

#[test]
fn after_preloading_the_package_is_not_read_again() {
    on_each_device(Needs::BASELINE, |device| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("portable.kpk");
        kernpak_build::Packer::new().add("kernels/portable.toml")?.write(&path)?;
        // A hit in the cache would spare the lazy kernel the read too.
        let context = Context::new([device.clone()])?.with_cache(Cache::disabled());
        // SAFETY: the suite's kernels keep their contracts.
        let open = || unsafe { context.load(&kernpak::Package::open(&path)?) };
        let (preloaded, lazy) = (open()?, open()?.kernel("step")?);
        preloaded.preload()?;
        std::fs::File::options().write(true).open(&path)?.set_len(0)?;

        let (stream, x, y) = (device.stream()?, device.upload(&[1_u32])?, device.upload(&[0_u32])?);
        let refused = lazy.launch(&stream, (&x, &y, 0, 0));
        assert!(matches!(refused, Err(kernpak::Error::Package(_))), "{refused:?}");
        preloaded.kernel("step")?.launch(&stream, (&x, &y, 1, 0))?;
        assert_eq!(y.read::<u32>()?, [4]);
        Ok(())
    });
}
