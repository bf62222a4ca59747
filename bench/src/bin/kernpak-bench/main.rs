//! kernpak beside the raw drivers, cudarc and wgpu: `kernpak-bench OPS.kpk [FILTER...]`.
//!
//! Contenders take turns within each round, and each figure is a median over the rounds. It exits
//! with 1 if a target is missed.

mod batch;
mod batch_cuda;
mod batch_overhead;
mod batch_scale;
mod batch_vulkan;
mod family;
mod from_c;
mod launch;
mod launch_cuda;
mod launch_level_zero;
mod launch_vulkan;
mod overhead;
mod ready;
mod startup;
mod transfer;

use std::path::PathBuf;
use std::process::ExitCode;

use kernpak::package::Choice;
use kernpak::{Backend, Device, DeviceInfo, Kernel, Package};
use kernpak_bench::Result;
use kernpak_bench::measure::{self, Report};

/// The example package.
struct Ops {
    path: PathBuf,
    package: Package,
}

impl Ops {
    fn saxpy(&self, device: &Device) -> Result<Kernel> {
        // SAFETY: the package is the project's own example.
        Ok(unsafe { device.load(&self.package) }?.kernel("saxpy")?)
    }

    /// The image that kernpak picks for the benchmark's saxpy, so that the baselines run the same code.
    fn image(&self, device: &DeviceInfo) -> Result<Vec<u8>> {
        let kernel = self.package.kernel("saxpy")?;
        let verdicts = Choice::new(&kernel, &device.profile)?.verdicts;
        let first =
            verdicts.iter().find(|verdict| verdict.outcome.is_ok()).and_then(|verdict| verdict.position);
        let (variant, code) = first.ok_or("no variant of saxpy fits the device")?;
        Ok(self.package.image(kernel.variants[variant].code[code].image)?)
    }
}

/// A file that was built with this program.
fn sibling(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

type Benchmark = fn(&Ops, &DeviceInfo, &mut Report) -> Result;

fn main() -> Result<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let path = PathBuf::from(arguments.next().ok_or("usage: kernpak-bench OPS.kpk [FILTER...]")?);
    let (ops, filters) = (Ops { package: Package::open(&path)?, path }, arguments.collect::<Vec<_>>());
    let is_wanted =
        |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter.as_str()));

    let mut report = Report::default();
    if is_wanted("overhead") {
        overhead::run(&ops, &mut report)?;
    }
    if is_wanted("family") {
        family::run(&mut report)?;
    }
    if is_wanted("batch-overhead") {
        batch_overhead::run(&ops, &mut report)?;
    }
    if is_wanted("null-batch-scale") {
        batch_scale::own_work(&ops, &mut report)?;
    }
    if is_wanted("c-library") {
        from_c::run(&ops, &mut report)?;
    }
    // Start-up comes first, while this process holds no device.
    let benchmarks: [(&str, Backend, Benchmark); _] = [
        ("cuda-startup", Backend::Cuda, startup::run),
        ("vulkan-startup", Backend::Vulkan, startup::run),
        ("cuda-launch", Backend::Cuda, launch_cuda::run),
        ("vulkan-launch", Backend::Vulkan, launch_vulkan::run),
        ("cuda-batch", Backend::Cuda, batch_cuda::run),
        ("vulkan-batch", Backend::Vulkan, batch_vulkan::run),
        ("cuda-batch-scale", Backend::Cuda, batch_scale::run),
        ("vulkan-batch-scale", Backend::Vulkan, batch_scale::run),
        ("cuda-ready", Backend::Cuda, ready::run),
        ("vulkan-ready", Backend::Vulkan, ready::run),
        ("level-zero-ready", Backend::LevelZero, ready::run),
        ("level-zero-launch", Backend::LevelZero, launch_level_zero::run),
        ("cuda-transfer", Backend::Cuda, transfer::cuda),
        ("vulkan-transfer", Backend::Vulkan, transfer::vulkan),
    ];
    for (name, backend, run) in benchmarks.into_iter().filter(|(name, ..)| is_wanted(name)) {
        match Device::list(backend) {
            Ok(devices) => {
                println!("\n# {name} on {}, {}", devices[0], devices[0].driver);
                run(&ops, &devices[0], &mut report)?;
            }
            Err(reason) => println!("\n# {name} is skipped: {reason}"),
        }
    }
    Ok(report.finish())
}
