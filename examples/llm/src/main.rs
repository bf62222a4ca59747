//! Runs the kernels of `llm.kpk` over many types, shapes and views, and checks them against the host.
//!
//! Usage: `llm PACKAGE [cuda|vulkan]`

use std::process::ExitCode;

use kernpak::{Device, Package};
use kernpak_example_llm::{Result, run_cases};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let ([package] | [package, _]) = &arguments[..] else {
        eprintln!("usage: llm PACKAGE [cuda|vulkan]");
        return ExitCode::from(2);
    };
    match run(package, arguments.get(1)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(package: &str, backend: Option<&String>) -> Result {
    let device = match backend {
        Some(backend) => Device::open(backend.parse()?, 0)?,
        None => Device::best()?,
    };
    // SAFETY: we trust this package's code, as we would a shared library.
    let module = unsafe { device.load(&Package::open(package)?) }?;

    let (mut cases, mut misses) = (0, 0);
    run_cases(&module, &device.stream()?, &mut |report| {
        println!("{report}");
        cases += 1;
        misses += usize::from(!report.is_right());
    })?;
    if misses > 0 {
        return Err(format!("{misses} of {cases} cases are wrong on {device}").into());
    }
    println!("All {cases} cases are right. They were computed on {device}.");
    Ok(())
}
