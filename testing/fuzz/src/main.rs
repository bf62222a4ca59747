//! libFuzzer's entry point. `scripts/fuzz` builds it, and sets these variables:
//!
//! - `FUZZ_TARGET`: the target's name. Without it, the names are listed.
//! - `FUZZ_SEEDS`: a folder to write the target's seeds in, and then stop.
//! - `FUZZ_FINDINGS`: a folder for the first input that panics at each place. The search then goes on.

#![no_main]

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::{env, fs, panic, process};

use kernpak_fuzz::{TARGETS, Target};

static TARGET: OnceLock<Target> = OnceLock::new();
static FINDINGS: OnceLock<PathBuf> = OnceLock::new();
/// The place and the message of the last panic.
static PANIC: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| run(input));

fn start() {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    let target = TARGET.get_or_init(|| kernpak_fuzz::target(&name).expect("FUZZ_TARGET names a target"));
    if let Some(folder) = env::var_os("FUZZ_SEEDS") {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
        kernpak_fuzz::remove_scratch();
        process::exit(0);
    }
    if let Some(folder) = env::var_os("FUZZ_FINDINGS") {
        FINDINGS.get_or_init(|| folder.into());
        panic::set_hook(Box::new(|info| {
            let place = info.location().map(|at| format!("{}-{}", at.file().replace('/', "-"), at.line()));
            *PANIC.lock().unwrap() = (place.unwrap_or_default(), format!("{info}\n"));
        }));
    }
}

fn run(input: &[u8]) {
    if panic::catch_unwind(|| (TARGET.get().unwrap().run)(input)).is_err() {
        let (place, message) = &*PANIC.lock().unwrap();
        let path = FINDINGS.get().unwrap().join(format!("panic-{place}"));
        if !path.exists() {
            fs::write(&path, input).unwrap();
            fs::write(path.with_added_extension("txt"), message).unwrap();
        }
    }
}
