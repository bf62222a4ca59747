//! Packs the example from source and runs its cases.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kernpak::{Backend, DType, Device, Module, OpenOptions, Package};
use kernpak_build::{Compression, Packer};
use kernpak_conformance::{Needs, load, on_each_device, refusal};
use kernpak_example_llm::{Report, Result, run_cases};
use kernpak_fake_cuda::{Config, Fake};
use kernpak_package::Effects;

/// The package, and the warnings of packing it.
fn packed() -> &'static (Package, Vec<String>) {
    static PACKED: LazyLock<Result<(Package, Vec<String>)>> = LazyLock::new(|| {
        let mut packer = Packer::new();
        let package = packer.compression(Compression::None).add("kernpak.toml")?.to_package()?;
        Ok((package, packer.warnings().to_vec()))
    });
    PACKED.as_ref().unwrap_or_else(|error| panic!("{error}\n`scripts/test` installs the compilers"))
}

fn module(device: &Device) -> Result<Module> {
    Ok(load(device, &packed().0)?)
}

/// Runs the cases, which between them must get every variant for the device's back end.
fn run_every_variant(device: &Device) -> Result<Vec<Report>> {
    let mut reports = Vec::new();
    run_cases(&module(device)?, &device.stream()?, &mut |report| reports.push(report))?;

    let (package, prefix) = (&packed().0, device.backend().to_string());
    for name in package.kernel_names()? {
        let kernel = package.kernel(&name)?;
        let labels = kernel.variants.iter().map(|variant| &variant.label);
        let built: BTreeSet<_> = labels.filter(|label| label.starts_with(&prefix)).collect();
        let chosen: BTreeSet<_> = reports.iter().filter(|r| r.kernel == name).map(|r| &r.variant).collect();
        assert!(!built.is_empty(), "`{name}` has no variant for {prefix}");
        assert_eq!(chosen, built, "the variants of `{name}`");
    }
    Ok(reports)
}

fn open_fake(fake: &Fake) -> Result<Device> {
    // SAFETY: the fake implements the driver API.
    Ok(unsafe { OpenOptions::new().library(fake.path()) }.open(Backend::Cuda, 0)?)
}

#[test]
fn packing_gives_no_warning() {
    assert_eq!(packed().1, [""; 0]);
}

#[test]
fn every_cuda_variant_touches_only_its_arguments() -> Result {
    let (package, mut effects) = (&packed().0, Vec::new());
    for name in package.kernel_names()? {
        let variants = &package.kernel(&name)?.variants;
        effects.extend(variants.iter().filter(|v| v.label.starts_with("cuda")).map(|v| v.effects));
    }
    assert_eq!(effects, [Effects::Arguments; 18]);
    Ok(())
}

#[test]
fn every_variant_agrees_with_the_reference() {
    on_each_device(Needs::BASELINE, |device| {
        let reports = run_every_variant(device)?;
        let misses: Vec<_> = reports.iter().filter(|r| !r.is_right()).map(Report::to_string).collect();
        assert!(misses.is_empty(), "\n{}", misses.join("\n"));
        Ok(())
    });
}

#[test]
fn calls_outside_the_contracts_are_refused() {
    on_each_device(Needs::BASELINE, |device| {
        let (module, stream) = (module(device)?, device.stream()?);
        let floats = |shape: &[usize]| device.zeros(DType::F32, shape);

        let (w, x, y) = (device.zeros(DType::U8, &[2, 18])?, floats(&[1, 40])?, floats(&[1, 2])?);
        let message = refusal(module.kernel("matvec")?.launch(&stream, (&w, &x, &y)));
        assert!(message.contains("k % 32 == 0"), "{message}");

        let (add, deep, square) = (module.kernel("add")?, floats(&[2; 7])?, floats(&[4, 4])?);
        let message = refusal(add.launch(&stream, (&deep, &deep, &deep)));
        assert!(message.contains("rank(y) <= 6"), "{message}");
        let message = refusal(add.launch(&stream, (&square.transpose(0, 1)?, &square, &square)));
        assert!(message.contains("overlap"), "{message}");
        Ok(())
    });
}

#[test]
fn every_cuda_variant_launches_from_each_of_its_images() -> Result {
    for (capability, image) in [(86, "sm_80 cubin"), (90, "sm_90 cubin"), (120, "sm_80 ptx")] {
        let fake = Fake::load(Config::new((13, 0), &[capability]))?;
        let reports = run_every_variant(&open_fake(&fake)?)?;
        let images: BTreeSet<_> = fake.take_launches().into_iter().map(|launch| launch.image).collect();
        assert_eq!(images, [image.to_string()].into());
        assert_eq!(fake.take_violations(), [""; 0]);
        // The fake computes nothing, and the comparison must notice.
        assert!(reports.iter().any(|report| !report.is_right()));
    }
    Ok(())
}

#[test]
fn cuda_softmax_gets_its_shapes_and_strides_as_a_struct() -> Result {
    let fake = Fake::load(Config::default())?;
    let device = open_fake(&fake)?;
    let floats = |shape: &[usize]| device.zeros(DType::F32, shape);
    let (x, mask, y) =
        (floats(&[2, 3, 7, 5])?.transpose(2, 3)?, floats(&[2, 1, 1, 7])?, floats(&[2, 3, 5, 7])?);
    module(&device)?.kernel("softmax")?.launch(&device.stream()?, (&x, &mask, &y))?;

    let [launch] = &fake.take_launches()[..] else { panic!("there should be one launch") };
    let shape = [2, 3, 5, 7].map(i32::to_le_bytes).concat();
    let strides = [105, 35, 1, 5, 7, 0, 0, 1].map(i64::to_le_bytes).concat();
    assert_eq!(launch.params[3..], [[shape, strides].concat(), 1_f32.to_le_bytes().into()]);
    assert_eq!((launch.grid, launch.block), ([30, 1, 1], [32, 1, 1]));
    Ok(())
}
