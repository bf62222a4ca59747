//! Each call of a typical program fails in turn, and each is missing in turn.

use crate::*;

/// If one of these fails, its object is lost, and there is nobody to tell.
pub const RELEASES: [&str; 8] = [
    "cuGraphDestroy",
    "cuGraphExecDestroy",
    "cuMemFree",
    "cuMemFreeHost",
    "cuModuleUnload",
    "cuStreamDestroy",
    "cuEventDestroy",
    "cuDevicePrimaryCtxRelease",
];

/// The program does as well without these.
const OPTIONAL: [&str; 3] =
    ["cuCtxPopCurrent", "cuThreadExchangeStreamCaptureMode", "cuOccupancyMaxPotentialBlockSize"];

fn typical_package() -> Package {
    pack(&format!("[kernel.copy]\n{COPY}\nshared = 65536\n[kernel.scratched]\n{WITH_SCRATCH}"))
}

/// Uses most of the runtime, and ends with work in flight.
fn typical_program(fake: &Fake, package: &Package) -> kernpak::Result<()> {
    let device = options(fake).open(Backend::Cuda, 0)?;
    let (module, first, second) = (load(&device, package), device.stream()?, device.stream()?);
    let (x, y) = (device.upload(&[1.0_f32, 2.0])?, device.zeros(DType::F32, &[2])?);
    let start = first.record_timed()?;
    module.kernel("copy")?.launch(&first, (&x, &y))?;
    second.copy(&x, &y)?;
    let transfer = first.download(&y, device.host_buffer(8)?)?;
    assert_eq!(transfer.wait()?.as_slice::<f32>(), [1.0, 2.0]);
    first.record_timed()?.since(&start)?;
    second.fill(&x, 0)?;
    assert_eq!(x.read::<f32>()?, [0.0; 2]);
    second.synchronize()?;
    module.kernel("scratched")?.launch(&first, (&y, 64))?;
    second.fill(&y, 1)
}

fn count(alive: Alive) -> usize {
    alive.contexts + alive.device_memory + alive.host_memory + alive.streams + alive.events + alive.modules
}

/// Runs the program on a fresh driver, and gives its error, its violations and how much it leaked.
fn outcome(fake: &Fake, package: &Package, arrange: impl FnOnce()) -> (Option<String>, Vec<String>, usize) {
    fake.reset(Config::default());
    declare_writes(fake);
    arrange();
    let error = typical_program(fake, package).err().map(|error| error.to_string());
    (error, fake.take_violations(), count(fake.alive()))
}

#[test]
fn any_call_can_fail_without_a_panic_a_misuse_or_a_leak() {
    let package = typical_package();
    with_leaky_driver(Config::default(), |fake| {
        typical_program(fake, &package).unwrap();
        let names: Vec<_> = fake.take_calls().into_iter().map(|call| call.name).collect();
        for (index, name) in names.iter().enumerate() {
            let nth = names[..=index].iter().filter(|earlier| *earlier == name).count();
            let (error, mut violations, leaked) =
                outcome(fake, &package, || fake.fail(name, nth, code::UNKNOWN));
            // A switch to the context is part of the call that it is made for.
            let is_optional = OPTIONAL.contains(&&**name);
            let purpose = &**names[index..].iter().find(|name| !is_switch(name)).unwrap();
            let is_release = RELEASES.contains(&&**name);
            violations.retain(|violation| !(is_release && violation.ends_with("the context is not empty")));
            let case = format!("call {nth} of {name}, for {purpose}");
            assert_eq!((violations, leaked), (vec![], is_release.into()), "{case}");
            match error {
                Some(error) => assert_eq!(
                    error.trim_start_matches("cuda is unavailable: "),
                    format!("{name} failed with CUDA_ERROR_UNKNOWN: unknown error (code 999)")
                ),
                // Events also tell when dropped things can go, which can be learned later.
                None => assert!(
                    is_optional
                        || RELEASES.contains(&purpose)
                        || OPTIONAL.contains(&purpose)
                        || purpose.starts_with("cuEvent"),
                    "{case}"
                ),
            }
        }
    });
}

#[test]
fn a_missing_symbol_is_named_and_matters_only_where_it_is_needed() {
    let package = typical_package();
    with_leaky_driver(Config::default(), |fake| {
        typical_program(fake, &package).unwrap();
        let used: Vec<_> = fake.take_calls().into_iter().map(|call| call.name).collect();
        for name in Fake::CALLS.iter().filter(|name| !RELEASES.contains(name)) {
            let (error, violations, leaked) = outcome(fake, &package, || fake.hide(name));
            let is_needed = used.iter().any(|call| call == name) && !OPTIONAL.contains(name);
            assert_eq!(
                (
                    error.as_deref().map(|error| error.trim_start_matches("cuda is unavailable: ")),
                    violations,
                    leaked
                ),
                (is_needed.then_some(&*format!("the CUDA driver lacks {name}")), vec![], 0),
                "without {name}"
            );
        }
    });
}
