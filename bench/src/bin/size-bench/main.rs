//! The size of packages, and what it takes to open, read and pack them. It exits with 1 if a target is missed.
//!
//!     size-bench sweep FOLDER                 the cubins of testing/samples/size
//!     size-bench vendor LIBRARY CUOBJDUMP     a library with fatbins in it
//!     size-bench open FOLDER                  100 kernels and 100,000, made from those cubins
//!     size-bench pack FOLDER                  200 MB and 2 GB of images, likewise

mod made_up;
mod scale;
mod vendor;

use std::path::Path;
use std::process::ExitCode;

use kernpak::Package;
use kernpak::package::{Compression, ImageId};
use kernpak_bench::Result;
use kernpak_bench::measure::{Report, seconds};
use kernpak_build::Packer;

const SETTINGS: [Compression; 3] = [Compression::Fast, Compression::Smallest, Compression::Default];

fn main() -> Result<ExitCode> {
    let (args, mut report) = (Vec::from_iter(std::env::args().skip(1)), Report::default());
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["sweep", folder] => sweep(folder.as_ref(), &mut report)?,
        ["vendor", library, cuobjdump] => vendor::run(library.as_ref(), cuobjdump.as_ref(), &mut report)?,
        ["open", folder] => scale::open(folder.as_ref(), &mut report)?,
        ["pack", folder] => scale::pack(folder.as_ref(), &mut report)?,
        [scale::ALONE, work, path] => return scale::alone(work, path.as_ref()).map(|()| ExitCode::SUCCESS),
        _ => return Err("usage: size-bench sweep|open|pack FOLDER, or vendor LIBRARY CUOBJDUMP".into()),
    }
    Ok(report.finish())
}

fn sweep(folder: &Path, report: &mut Report) -> Result {
    println!("\n# size: a sweep of small cubins");
    let output = tempfile::NamedTempFile::new()?.into_temp_path();
    let (bytes, slowest) = pack_each_way(folder, &output)?;
    println!("{} bytes with zstd 19 on each image", one_by_one(&Package::open(&output)?)?);
    report.at_most("bytes", bytes as f64, 185_000.0);
    report.at_most("milliseconds to open it and read the slowest image", slowest, 2.0);
    Ok(())
}

/// Leaves the default setting's package at `output`, and gives its size and its slowest first read.
fn pack_each_way(input: &Path, output: &Path) -> Result<(u64, f64)> {
    println!("{:12}{:>12}{:>12}{:>24}", "", "bytes", "seconds", "slowest first read, ms");
    let mut last = (0, 0.0);
    for setting in SETTINGS {
        let time = seconds(|| Ok(Packer::new().compression(setting).add(input)?.write(output)?))?;
        last = (output.metadata()?.len(), slowest_first_read(output)?);
        println!("{:12}{:12}{time:12.2}{:24.2}", format!("{setting:?}"), last.0, last.1);
    }
    Ok(last)
}

/// For each image, the median of three reads from a package that is opened anew.
fn slowest_first_read(path: &Path) -> Result<f64> {
    let mut slowest = 0.0_f64;
    for id in image_ids(&Package::open(path)?)? {
        let read = |_| seconds(|| Ok(Package::open(path)?.image(id).map(drop)?));
        let mut times = (0..3).map(read).collect::<Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        slowest = slowest.max(1e3 * times[1]);
    }
    Ok(slowest)
}

fn image_ids(package: &Package) -> Result<Vec<ImageId>> {
    let mut ids = Vec::new();
    for name in package.kernel_names()? {
        ids.extend(
            package.kernel(&name)?.variants.iter().flat_map(|variant| &variant.code).map(|code| code.image),
        );
    }
    ids.sort();
    ids.dedup();
    Ok(ids)
}

/// The bytes of the images, each compressed alone.
fn one_by_one(package: &Package) -> Result<u64> {
    let size = |image: std::result::Result<Vec<u8>, _>| Ok(zstd::bulk::compress(&image?, 19)?.len() as u64);
    package.images(image_ids(package)?)?.map(size).sum()
}
