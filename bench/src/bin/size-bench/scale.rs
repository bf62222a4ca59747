//! How opening and packing grow with a library.

use std::fs;
use std::path::Path;
use std::process::Command;

use kernpak::Package;
use kernpak::package::Compression;
use kernpak_bench::Result;
use kernpak_bench::measure::{Contender, Report, medians, seconds};
use kernpak_build::Packer;

use crate::made_up::{Maker, name};

/// The first argument of a process that does one thing, so that its memory can be told.
pub const ALONE: &str = "alone";

pub fn open(folder: &Path, report: &mut Report) -> Result {
    println!("\n# size: opening a package, and finding one kernel");
    let (work, mut maker) = (tempfile::tempdir()?, Maker::new(folder)?);
    let (input, mut contenders) = (work.path().join("in.fatbin"), Vec::<Contender<'_, 1>>::new());
    for (title, count) in [("100 kernels", 100), ("100,000 kernels", 100_000)] {
        let (path, mut round) = (work.path().join(count.to_string()), 0);
        maker.write(&input, count, 0)?;
        // The setting that is quickest to pack has the same index.
        Packer::new().compression(Compression::Fast).add(&input)?.write(&path)?;
        let find = move || {
            round += 7919;
            let wanted = name(round % count);
            Ok([1e6 * seconds(|| Ok(Package::open(&path)?.kernel(&wanted).map(drop)?))?])
        };
        contenders.push((title, Box::new(find)));
    }
    let times = medians(["µs"], 1001, &mut contenders)?;
    report.at_most("times the cost of 100", times[1][0] / times[0][0], 2.0);
    report.at_most("MB for the whole process", in_a_process("open", &work.path().join("100000"))?.1, 10.0);
    Ok(())
}

pub fn pack(folder: &Path, report: &mut Report) -> Result {
    println!("\n# size: packing one file of images, a tenth of its bytes in small ones");
    let (work, mut maker, mut runs) = (tempfile::tempdir()?, Maker::new(folder)?, Vec::new());
    let input = work.path().join("in.fatbin");
    for scale in [1, 10] {
        maker.write(&input, 2000 * scale, 171 * scale)?;
        let (time, memory) = in_a_process("pack", &input)?;
        let [before, after] = [input.metadata()?.len(), input.with_extension("kpk").metadata()?.len()];
        println!("{before} bytes to {after} in {time:.1} s, with {memory:.0} MB");
        runs.push((time, memory));
    }
    report.at_most("MB for 2 GB", runs[1].1, 1000.0);
    report.at_most("times as long as 200 MB", runs[1].0 / runs[0].0, 12.0);
    Ok(())
}

/// The seconds and the megabytes that it takes.
fn in_a_process(work: &str, path: &Path) -> Result<(f64, f64)> {
    let output = Command::new(std::env::current_exe()?).args([ALONE, work]).arg(path).output()?;
    let text = String::from_utf8(output.stdout)?;
    let (time, memory) =
        text.trim().split_once(' ').ok_or_else(|| String::from_utf8_lossy(&output.stderr))?;
    Ok((time.parse()?, memory.parse()?))
}

pub fn alone(work: &str, path: &Path) -> Result {
    let time = seconds(|| match work {
        "open" => Ok(Package::open(path)?.kernel(&name(54_321)).map(drop)?),
        _ => Ok(Packer::new().add(path)?.write(path.with_extension("kpk"))?),
    })?;
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("{time} {}", peak.ok_or("the system does not tell peak memory")?.parse::<f64>()? * 1024e-6);
    Ok(())
}
