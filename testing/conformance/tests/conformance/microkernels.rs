//! A protocol of a user's own, with every form of argument, through two microkernels and three calls.

use std::path::Path;

use kernpak::micro::{self, Catalog, Query};
use kernpak::{Backend, Context, DType, Device, Geometry, Kernel, Package, Program};
use kernpak_build::Packer;
use kernpak_conformance::{Needs, Outcome, load, on_each_device, refusal, skip};

/// `keys` go in the kernel's table.
fn packed(device: &Device, keys: &str) -> Outcome<Package> {
    let extension = [(Backend::Cuda, "cu"), (Backend::Vulkan, "comp")]
        .into_iter()
        .find(|(backend, _)| *backend == device.backend());
    let manifest = include_str!("../../kernels/micro/mix.toml")
        .replace("EXT", extension.map_or("cl", |(_, extension)| extension));
    Ok(Packer::new().add_manifest(&(manifest + keys), Path::new("kernels/micro"))?.to_package()?)
}

fn check(device: &Device, kernel: &Kernel, geometry: &Geometry) -> Outcome {
    let table: Vec<_> = (0..32).map(|at| (at * at) as f32).collect();
    let (t, wide) = (device.zeros(DType::F32, &[5, 32])?, device.zeros(DType::I64, &[64])?);
    // SAFETY: it is the host of this file, with the sizes that it is written for.
    unsafe { kernel.launch_unchecked(&device.stream()?, geometry, (&device.upload(&table)?, &t, &wide)) }?;
    let tile = (0..128).map(|at| (at as f32 * 3.0 + table[at % 32] + 100.0) * 2.0 + table[at % 32] + 200.0);
    assert_eq!(
        t.read::<f32>()?,
        tile.chain((0..32).map(|lane| (lane - 31) as f32 / 2.0)).collect::<Vec<_>>()
    );
    assert_eq!(
        wide.read::<i64>()?,
        (0..64).map(|at| (-5 << 40) + at % 32 - 31 + at / 32).collect::<Vec<_>>()
    );
    Ok(())
}

#[test]
fn tiles_and_scalars_cross_both_ways() {
    on_each_device(Needs::BASELINE, |device| {
        check(device, &load(device, &packed(device, "")?)?.kernel("mix")?, &Geometry::new())
    });
}

#[test]
fn cuda_fuses_at_load_and_an_unfused_host_does_not_build() {
    on_each_device(Needs::BASELINE, |device| {
        if device.backend() != Backend::Cuda {
            skip(device, "only CUDA fuses at load");
            return Ok(());
        }
        let package = packed(device, "fuse = 'load'")?;
        check(device, &load(device, &package)?.kernel("mix")?, &Geometry::new())?;

        let (host, context) = (
            package.image(package.kernel("mix")?.variants[0].code[0].image)?,
            Context::new([device.clone()])?,
        );
        let built = |code: &[u8]| {
            // SAFETY: the code is this test's.
            unsafe { Program::from_il(&context, code) }
                .and_then(|mut program| program.build().map(|()| program))
        };
        assert!(refusal(built(&host)).contains("kernpak_micro_mix_v3_"));
        let mut query = Query::new();
        query.device = Some(device.info().profile.clone());
        let fused = micro::fuse_from(&host, Catalog::new().add(&package)?, &query)?.code;
        check(device, &built(&fused)?.kernel("mix")?, &Geometry::new().grid([1]).block([32]))
    });
}
