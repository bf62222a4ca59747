//! From the start of a process to its first result.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use kernpak::DeviceInfo;
use kernpak_bench::Result;

use crate::measure::{Report, medians};
use crate::{Ops, sibling};

pub fn run(ops: &Ops, info: &DeviceInfo, report: &mut Report) -> Result {
    let image = tempfile::NamedTempFile::new()?;
    std::fs::write(&image, ops.image(info)?)?;
    let results = medians(
        ["ms"],
        21,
        &mut [
            ("a minimal driver program", Box::new(|| first_result("first-result-raw", info, image.path()))),
            ("kernpak", Box::new(|| first_result("first-result-kernpak", info, &ops.path))),
        ],
    )?;
    report.at_most("kernpak / the minimal program", results[1][0] / results[0][0], 1.05);
    Ok(())
}

fn first_result(program: &str, info: &DeviceInfo, input: &Path) -> Result<[f64; 1]> {
    let (mut command, mut line) = (Command::new(sibling(program)?), String::new());
    command.arg(info.backend.to_string()).arg(input).stdout(Stdio::piped());
    let start = Instant::now();
    let mut child = command.spawn()?;
    BufReader::new(child.stdout.take().ok_or("no pipe")?).read_line(&mut line)?;
    let time = start.elapsed();
    if !child.wait()?.success() || line.trim() != "2" {
        return Err(format!("{program} failed, or printed {line:?} instead of 2").into());
    }
    Ok([time.as_secs_f64() * 1e3])
}
