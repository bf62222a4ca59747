//! Packs the example from source and runs its cases.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use kernpak::package::Choice;
use kernpak::{Backend, OpenOptions, Package};
use kernpak_build::{Compression, Packer};
use kernpak_conformance::{Needs, load, on_each_device, skip};
use kernpak_example_micro::{Result, run_cases};
use kernpak_fake_cuda::{Config, Fake};

fn packed(backend: Backend) -> &'static Package {
    static PACKED: [OnceLock<Package>; 3] = [const { OnceLock::new() }; 3];
    PACKED[backend as usize].get_or_init(|| {
        let mut packer = Packer::new();
        packer
            .compression(Compression::None)
            .add(format!("{backend}.toml"))
            .unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(packer.warnings(), [""; 0]);
        packer.to_package().unwrap()
    })
}

#[test]
fn every_variant_agrees_with_the_reference() {
    on_each_device(Needs::BASELINE, |device| {
        let package = packed(device.backend());
        for name in ["matmul", "attention"] {
            let mut labels = Vec::new();
            for verdict in Choice::new(&package.kernel(name)?, &device.info().profile)?.verdicts {
                let is_too_new = verdict.label.starts_with("cooperative")
                    && std::env::var_os("VK_INSTANCE_LAYERS").is_some();
                match verdict.outcome {
                    Err(reason) => skip(device, format!("`{name}` ({}) {reason}", verdict.label)),
                    Ok(_) if is_too_new => {
                        skip(device, "the validation layer may not know cooperative matrices")
                    }
                    Ok(_) => labels.push(verdict.label),
                }
            }
            assert!(labels.len() >= 2, "two tile sizes run everywhere");
            for label in labels {
                let reports = run_cases(&load(device, package)?.variant(name, &label)?, &device.stream()?);
                let reports = reports.map_err(|error| error.to_string())?;
                assert!(reports.iter().all(|report| report.is_right()), "{name} ({label}): {reports:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_device_gets_the_microkernel_for_its_own_target_at_load() -> Result {
    for (capability, image) in [(75, "sm_75 ptx"), (90, "sm_80 ptx")] {
        let fake = Fake::load(Config::new((13, 0), &[capability]))?;
        // SAFETY: the fake implements the driver API.
        let device = unsafe { OpenOptions::new().library(fake.path()) }.open(Backend::Cuda, 0)?;
        // SAFETY: it runs no code.
        let kernel = unsafe { device.load(packed(Backend::Cuda)) }?.variant("matmul", "at-load")?;
        // The fake computes nothing, and the comparison must notice.
        assert!(run_cases(&kernel, &device.stream()?)?.iter().all(|report| !report.is_right()));
        assert_eq!(fake.take_launches()[0].image, image);
        assert!(fake.take_calls().iter().all(|call| !call.name.starts_with("cuLink")));
    }
    Ok(())
}

#[test]
fn fused_shaders_are_valid() -> Result {
    let package = packed(Backend::Vulkan);
    for variant in ["matmul", "attention"].into_iter().flat_map(|name| package.kernel(name).unwrap().variants)
    {
        let mut command = Command::new("spirv-val");
        let mut child = command
            .args(["--target-env", "vulkan1.2", "-"])
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        child.stdin.take().ok_or("no pipe")?.write_all(&package.image(variant.code[0].image)?)?;
        let output = child.wait_with_output()?;
        match String::from_utf8(output.stderr)? {
            // That is the number of CooperativeMatrixKHR.
            said if said.contains("Invalid capability operand: 6022") => {
                eprintln!("skips {}: spirv-val is too old", variant.label)
            }
            said => assert!(output.status.success(), "{}: {said}", variant.label),
        }
    }
    Ok(())
}

#[test]
fn a_host_takes_over_the_subgroup_size_that_its_microkernel_needs() -> Result {
    let package = Package::open("cooperative.kpk")?;
    package.verify()?;
    let microkernel = package.microkernel("cooperative-32")?;
    assert!(microkernel.requirements.systolic && microkernel.code[0].entry.subgroup_size == Some(32));
    assert_eq!(packed(Backend::Vulkan).kernel("matmul")?.variants[0].subgroup_size, Some(32));
    Ok(())
}
