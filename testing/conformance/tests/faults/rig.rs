//! A driver that can be made to fail, and the ways in which it does.

use std::fmt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use kernpak::{Backend, Device, OpenOptions};
use kernpak_conformance::soak::{Soak, THREADS};
use kernpak_conformance::{is_required, skip};
use kernpak_interposer::{Fault, Interposer, Report};

/// The interposer, or the fake CUDA driver.
pub trait Injector {
    fn path(&self) -> &Path;
    /// Starts a new report, with this fault in place of any earlier one.
    fn arm(&self, fault: Option<Fault>);
    fn report(&self) -> Report;
}

impl Injector for Interposer {
    fn path(&self) -> &Path {
        self.path()
    }

    fn arm(&self, fault: Option<Fault>) {
        self.arm(fault);
    }

    fn report(&self) -> Report {
        self.report()
    }
}

pub type Calls = fn(&str) -> bool;

/// One way to fail.
#[derive(Clone, Copy)]
pub enum Way {
    /// Any call is out of memory, once.
    Once(i32),
    /// One of these calls is out of memory, and all of them are from then on.
    Exhausted(i32, Calls),
    /// Any call finds the device lost, and these do from then on.
    Lost(i32, Calls),
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Once(code) => write!(f, "once with {code}"),
            Self::Exhausted(..) => f.write_str("with memory exhausted"),
            Self::Lost(..) => f.write_str("with the device lost"),
        }
    }
}

pub struct Rig<'a> {
    pub backend: Backend,
    pub injector: &'a dyn Injector,
    pub options: OpenOptions,
    /// Whether kernels give results.
    pub computes: bool,
    pub ways: &'a [Way],
    /// The calls whose failure need not be reported: they are optional, made again, or made by a destructor.
    pub may_pass: Calls,
    /// Those whose failure loses a stream's work, so that the stream cannot go on.
    pub ends_stream: Calls,
}

impl<'a> Rig<'a> {
    pub fn new(backend: Backend, injector: &'a dyn Injector, ways: &'a [Way], may_pass: Calls) -> Self {
        // SAFETY: an injector implements the API of its back end.
        let options = unsafe { OpenOptions::new().library(injector.path()) };
        Self { backend, injector, options, computes: true, ways, may_pass, ends_stream: |_| false }
    }

    /// After its first round, a soak may have more objects only as far as pools fill.
    pub fn soak(&self) {
        self.injector.arm(None);
        let device = self.options.open(self.backend, 0).unwrap();
        let mut soak = Soak::new(&device, self.computes).unwrap();
        let counts = [(); 4].map(|()| {
            soak.round(5).unwrap();
            self.injector.report().alive
        });
        assert_eq!((soak.loads(), soak.launches()), (160, 16_000));
        for (kind, last) in &counts[3] {
            // A stream keeps as many of these as it has had submissions in flight.
            let most = match kind.as_str() {
                "command_pool" | "descriptor_pool" | "buffer" => usize::MAX,
                "semaphore" | "query_pool" | "memory" | "event" | "event_pool" | "queue" | "list" => 100,
                "immediate_list" | "stream" => THREADS,
                _ => 0,
            };
            assert!(
                last.saturating_sub(counts[0].get(kind).copied().unwrap_or(0)) <= most,
                "{kind} in {counts:?}"
            );
        }
        drop((soak, device));
        let Report { alive, misuses, .. } = self.injector.report();
        assert!(alive.is_empty() && misuses.is_empty(), "{alive:?} {misuses:?}");
    }
}

/// Tests take turns, since there is one interposer, and any thread releases what a CUDA graph held.
pub fn take_turn() -> impl Sized {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `test` with the interposer, if the back end has a device.
pub fn interposed(backend: Backend, test: impl FnOnce(&Interposer)) {
    let _turn = take_turn();
    let has_rig = backend == Backend::LevelZero && std::env::var_os("KERNPAK_TEST_LEVEL_ZERO").is_some();
    // This one also keeps the loader from unloading the drivers between cases.
    match Device::open(backend, 0) {
        Ok(_open) => test(&Interposer::load().unwrap()),
        Err(why) if is_required(backend) || has_rig => panic!("{backend} is required, but {why}"),
        Err(why) => skip(backend, why),
    }
}
