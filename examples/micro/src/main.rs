//! Runs every variant of a package of this example that fits the device, and checks it against the host.
//!
//! Usage: `micro PACKAGE cuda|vulkan|level-zero`

use std::process::ExitCode;

use kernpak::package::Choice;
use kernpak::{Device, Package};
use kernpak_example_micro::{Result, run_cases};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [package, backend] = &arguments[..] else {
        eprintln!("usage: micro PACKAGE cuda|vulkan|level-zero");
        return ExitCode::from(2);
    };
    match run(package, backend) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(package: &str, backend: &str) -> Result {
    let (device, package) = (Device::open(backend.parse()?, 0)?, Package::open(package)?);
    // SAFETY: we trust this package's code, as we would a shared library.
    let module = unsafe { device.load(&package) }?;
    let (mut cases, mut misses) = (0, 0);
    for name in package.kernel_names()? {
        for verdict in Choice::new(&package.kernel(&name)?, &device.info().profile)?.verdicts {
            if let Err(reason) = &verdict.outcome {
                println!("skipped {name} ({}), which {reason}", verdict.label);
                continue;
            }
            for report in run_cases(&module.variant(&name, &verdict.label)?, &device.stream()?)? {
                let word = if report.is_right() { "ok     " } else { "WRONG  " };
                println!(
                    "{word} {name} ({}) {:?}: {:.1e} from float64",
                    verdict.label, report.sizes, report.error
                );
                (cases, misses) = (cases + 1, misses + usize::from(!report.is_right()));
            }
        }
    }
    if misses > 0 || cases == 0 {
        return Err(format!("{misses} of {cases} cases are wrong on {device}").into());
    }
    println!("All {cases} cases are right. They were computed on {device}.");
    Ok(())
}
