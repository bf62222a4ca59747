//! The time until a kernel is ready to launch: cold, from the cache, and from its native binary alone.

use std::ffi::CString;
use std::path::Path;
use std::process::Command;

use kernpak::{Backend, Cache, Context, Device, DeviceInfo, Package, Program};
use kernpak_bench::{Result, raw_module};
use kernpak_build::Packer;

use crate::Ops;
use crate::measure::{Contender, Report, medians, seconds};

/// Drivers read these when they start, so the measuring is done by a process of its own.
const NO_DRIVER_CACHE: [(&str, &str); 4] = [
    ("CUDA_CACHE_DISABLE", "1"),
    ("NEO_CACHE_PERSISTENT", "0"),
    ("__GL_SHADER_DISK_CACHE", "0"),
    ("MESA_SHADER_CACHE_DISABLE", "true"),
];

macro_rules! images {
    ($folder:literal, $extension:literal) => {
        [
            &include_bytes!(concat!(
                "../../../../testing/conformance/programs/",
                $folder,
                "/basic.",
                $extension
            ))[..],
            include_bytes!(concat!(
                "../../../../testing/conformance/programs/",
                $folder,
                "/importer.",
                $extension
            )),
            include_bytes!(concat!(
                "../../../../testing/conformance/programs/",
                $folder,
                "/exporter.",
                $extension
            )),
        ]
    };
}

const MANIFEST: &str = r#"
library.math.file = "exporter"
kernel.sizes.file = "basic"
kernel.use_triple = { file = "importer", link = "math" }
"#;

pub fn run(ops: &Ops, info: &DeviceInfo, report: &mut Report) -> Result {
    if NO_DRIVER_CACHE.iter().any(|(name, value)| std::env::var(name).as_deref() != Ok(value)) {
        let mut child = Command::new(std::env::current_exe()?);
        let status =
            child.arg(&ops.path).arg(format!("{}-ready", info.backend)).envs(NO_DRIVER_CACHE).status()?;
        report.at_most("runs of this benchmark that missed a target", f64::from(!status.success()), 0.0);
        return Ok(());
    }
    let [basic, importer, exporter] = match info.backend {
        Backend::Cuda => images!("cuda", "ptx"),
        Backend::Vulkan => images!("vulkan", "spv"),
        _ => images!("level-zero", "spv"),
    };
    let folder = tempfile::tempdir()?;
    for (name, bytes) in [("basic", basic), ("importer", importer), ("exporter", exporter)] {
        std::fs::write(folder.path().join(name), bytes)?;
    }
    let package = Packer::new().add_manifest(MANIFEST, folder.path())?.to_package()?;
    let device = Device::open(info.backend, info.index)?;
    compare("IL", &device, (&package, "sizes"), &[basic], report)?;
    compare("linked", &device, (&package, "use_triple"), &[importer, exporter], report)
}

/// Seconds from loading the package to having the kernel built.
fn ready(device: &Device, (package, name): (&Package, &str), cache: &Path) -> Result<f64> {
    let (context, mut kept) = (Context::new([device.clone()])?.with_cache(Cache::at(cache)), None);
    seconds(|| {
        // SAFETY: the code is the project's own.
        let kernel = unsafe { context.load(package) }?.kernel(name)?;
        Ok(kept.insert(kernel).preload()?)
    })
}

fn native_binary(device: &Device, images: &[&[u8]]) -> Result<Vec<u8>> {
    let context = Context::new([device.clone()])?.with_cache(Cache::disabled());
    let mut objects = Vec::new();
    for image in images {
        // SAFETY: the code is the project's own.
        objects.push(unsafe { Program::from_il(&context, image) }?);
    }
    objects.iter_mut().try_for_each(Program::compile)?;
    let mut linked = Program::from_objects(&objects.iter().collect::<Vec<_>>())?;
    linked.link()?;
    Ok(linked.native_binary(device)?)
}

fn compare(
    what: &str,
    device: &Device,
    kernel: (&Package, &str),
    images: &[&[u8]],
    report: &mut Report,
) -> Result {
    let (warm, micros) = (tempfile::tempdir()?, |seconds: f64| [seconds * 1e6]);
    let (binary, name) = (native_binary(device, images)?, CString::new(kernel.1)?);
    ready(device, kernel, warm.path())?;
    let mut contenders: Vec<Contender<'_, 1>> = vec![
        ("cold", Box::new(|| ready(device, kernel, tempfile::tempdir()?.path()).map(micros))),
        ("warm", Box::new(|| ready(device, kernel, warm.path()).map(micros))),
    ];
    // A pipeline has no binary to load directly.
    if device.backend() != Backend::Vulkan {
        contenders.push((
            "its native binary, by raw calls",
            Box::new(|| raw_module::load(device, &binary, &name).map(micros)),
        ));
    }
    if let [[cold], [warm], [native]] = medians([&format!("{what}, µs")], 21, &mut contenders)?[..] {
        report.at_least(&format!("{what}: cold / warm"), cold / warm, 20.0);
        report.at_most(
            &format!("{what}: ms that warm takes more than the native binary"),
            (warm - native) / 1e3,
            1.0,
        );
    }
    Ok(())
}
