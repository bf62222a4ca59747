//! Runs each scene once for each of its driver calls, from opening a device to closing it.
//!
//! Every call runs out of memory once. Every fourth of each name also fails in each other way, or all of
//! them if `KERNPAK_TEST_EVERY_FAULT` is set.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kernpak::{Cache, Context, Device, Element, Error, Module, Package, Result};
use kernpak_conformance::{pack, with_chain};
use kernpak_interposer::{Fault, Report};

use crate::has_any;
use crate::rig::{Calls, Rig, Way};

pub type Scene<'a> = (&'a str, &'a dyn Fn(&Stage<'_>) -> Result<()>);

/// What a scene starts with.
pub struct Stage<'a> {
    pub rig: &'a Rig<'a>,
    pub device: &'a Device,
    pub context: Context,
    /// The portable kernels, and the function `chain`.
    pub module: Module,
    /// The kernels that only this back end has.
    pub special: Module,
    errors: &'a RefCell<Vec<Error>>,
}

impl Stage<'_> {
    /// Makes a call, and once more with the same handles if it fails. It must not matter how much of it was done.
    pub fn retry<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        call().or_else(|error| {
            self.errors.borrow_mut().push(error);
            call()
        })
    }

    /// Values that come without an error are right, whatever has failed.
    #[track_caller]
    pub fn expect<T: Element + PartialEq + std::fmt::Debug>(&self, found: &[T], expected: &[T]) {
        let head = |values: &[T]| values[..values.len().min(8)].to_vec();
        assert!(!self.rig.computes || found == expected, "{:?} is not {:?}", head(found), head(expected));
    }
}

struct Sweep<'a> {
    rig: &'a Rig<'a>,
    packages: [Package; 2],
    cache: Cache,
}

/// How one run of a scene went.
struct Run {
    report: Report,
    /// How many of its calls opened the device.
    opening: usize,
    errors: Vec<Error>,
    has_finished: bool,
}

/// Each of `calls` must have failed in each way that it can.
pub fn sweep(rig: &Rig<'_>, scenes: &[Scene<'_>], calls: impl FnOnce(&Report) -> Vec<String>) {
    let (folder, special) = (tempfile::tempdir().unwrap(), format!("kernels/{}.toml", rig.backend));
    let packages = [with_chain().unwrap(), pack(&std::fs::read_to_string(special).unwrap()).unwrap()];
    let sweep = Sweep { rig, packages, cache: Cache::at(folder.path()) };
    let opening: Scene<'_> = ("opening", &|_| Ok(()));
    let scenes: Vec<_> =
        [&opening].into_iter().chain(scenes).map(|scene| (scene, sweep.rehearse(scene))).collect();
    let calls = calls(&scenes[0].1.report);
    let is_exhaustive = std::env::var_os("KERNPAK_TEST_EVERY_FAULT").is_some();
    let (mut failed, mut cases, mut wrong) = (vec![BTreeSet::new(); rig.ways.len()], 0, Vec::new());
    for (position, (scene, Run { report, opening, .. })) in scenes.iter().enumerate() {
        for index in if position == 0 { 0 } else { *opening }..report.calls.len() {
            let call = &report.calls[index];
            let nth = report.calls[..=index].iter().filter(|earlier| *earlier == call).count();
            let ways = if is_exhaustive || nth % 4 == 1 { rig.ways } else { &rig.ways[..1] };
            for (way, failed) in ways.iter().zip(&mut failed) {
                let Some(fault) = fault(*way, call, nth, &calls) else { continue };
                let case = format!("{}: call {nth} of {call}, {way}", scene.0);
                eprintln!("{case}");
                match catch_unwind(AssertUnwindSafe(|| sweep.check(scene, *way, &fault))) {
                    Ok(calls) => failed.extend(calls),
                    Err(_) => wrong.push(case),
                }
                cases += 1;
            }
        }
    }
    eprintln!("{cases} cases of {} calls on {}", calls.len(), rig.backend);
    assert!(wrong.is_empty(), "{} cases went wrong: {wrong:#?}", wrong.len());
    for (way, failed) in rig.ways.iter().zip(&failed) {
        let missed =
            calls.iter().filter(|call| fault(*way, call, 1, &[]).is_some() && !failed.contains(*call));
        assert_eq!(missed.collect::<Vec<_>>(), [""; 0], "these never failed {way}; a scene must make each");
    }
}

fn fault(way: Way, call: &str, nth: usize, calls: &[String]) -> Option<Fault> {
    let (code, lasts): (_, Calls) = match way {
        Way::Once(code) => (code, |_| false),
        Way::Exhausted(_, lasts) if !lasts(call) => return None,
        Way::Exhausted(code, lasts) | Way::Lost(code, lasts) => (code, lasts),
    };
    Some(Fault {
        call: call.into(),
        nth,
        code,
        lasting: calls.iter().filter(|call| lasts(call)).cloned().collect(),
    })
}

impl Sweep<'_> {
    /// The second run has the cache, as those that fail will.
    fn rehearse(&self, scene: &Scene<'_>) -> Run {
        let [_, run] = [(); 2].map(|()| {
            let run = self.run(scene, None, false);
            let Run { errors, report: Report { alive, misuses, .. }, .. } = &run;
            let is_clean = errors.is_empty() && alive.is_empty() && misuses.is_empty();
            assert!(is_clean, "{} with no fault: {errors:?} {alive:?} {misuses:?}", scene.0);
            run
        });
        run
    }

    /// If it does not finish and `recovers`, it must when it is played again on the same device and modules.
    fn run(&self, (_, scene): &Scene<'_>, fault: Option<Fault>, recovers: bool) -> Run {
        let (rig, errors, mut opening) = (self.rig, RefCell::new(Vec::new()), 0);
        let note = |error| errors.borrow_mut().push(error);
        rig.injector.arm(fault);
        let open = || rig.options.open(rig.backend, 0);
        let has_finished = open().map_err(note).or_else(|()| open().map_err(note)).is_ok_and(|device| {
            opening = rig.injector.report().calls.len();
            let context = Context::new([device.clone()]).unwrap().with_cache(self.cache.clone());
            // SAFETY: the suite's kernels keep their contracts.
            let [module, special] =
                self.packages.each_ref().map(|package| unsafe { context.load(package) }.unwrap());
            let stage = Stage { rig, device: &device, context, module, special, errors: &errors };
            let has_finished = scene(&stage).map_err(note).is_ok();
            if !has_finished && recovers {
                scene(&stage).expect("the device is still usable");
            }
            has_finished
        });
        Run { report: rig.injector.report(), opening, errors: errors.take(), has_finished }
    }

    /// Gives the calls that failed. There are none if timing has spared this one, such as a poll.
    fn check(&self, scene: &Scene<'_>, way: Way, fault: &Fault) -> BTreeSet<String> {
        let Fault { call, code, .. } = fault;
        let is_passing = matches!(way, Way::Once(_));
        let Run { report, errors, has_finished, .. } = self.run(scene, Some(fault.clone()), is_passing);
        let Report { alive, misuses, failed, .. } = report;

        assert!(alive.is_empty() && misuses.is_empty(), "{alive:?} {misuses:?} after {errors:?}");
        assert!(has_finished || !is_passing || (self.rig.ends_stream)(call), "it failed twice: {errors:?}");
        assert!(!errors.is_empty() || failed.is_empty() || (self.rig.may_pass)(call), "there was no error");
        for error in &errors {
            let (message, code) = (error.to_string(), format!("(code {code})"));
            let is_explained = |call: &String| match error.root() {
                Error::OutOfMemory { .. } => {
                    !matches!(way, Way::Lost(..)) && has_any(call, &["Alloc", "MapMemory", "CreateBuffer"])
                }
                _ => message.contains(&format!("{call} failed with ")) && message.contains(&code),
            };
            assert!(failed.iter().any(is_explained), "`{message}` hides the cause");
        }
        failed
    }
}
