//! The driver's state, and what every call has in common.

mod capture;
mod context;
mod device;
mod event;
mod graph;
mod launch;
mod link;
mod memory;
mod module;
mod node;
mod stream;

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, PoisonError};

pub(crate) use capture::Destructor;
pub(crate) use launch::LaunchConfig;
pub(crate) use link::LogBuffer;
pub(crate) use node::{CopyNode, FillNode, KernelNode};

use crate::code::{Answer, Code, DEINITIALIZED, ILLEGAL_ADDRESS, INVALID_HANDLE, NOT_INITIALIZED};
use crate::{Alive, Call, CaptureMode, Compilation, Config, Launch, TensorMap};

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);

thread_local! {
    static THREAD_ID: u64 = {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        NEXT.fetch_add(1, Ordering::Relaxed)
    };
    static IN_DESTRUCTOR: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn thread_id() -> u64 {
    THREAD_ID.with(|id| *id)
}

/// Runs `work` on the driver, and then, unlocked, the destructors that have become due.
pub(crate) fn with<T>(work: impl FnOnce(&mut Driver) -> T) -> T {
    let mut driver = DRIVER.lock().unwrap_or_else(PoisonError::into_inner);
    let result = work(&mut driver);
    let due = driver.take_dead_objects();
    drop(driver);
    for object in due {
        IN_DESTRUCTOR.set(true);
        object.destroy();
        IN_DESTRUCTOR.set(false);
    }
    result
}

/// Handles and device addresses are never used twice, so a stale one is always noticed.
#[derive(Default)]
pub(crate) struct Driver {
    pub config: Config,
    pub script: Script,
    pub log: Log,
    pub shut_down: bool,
    initialized: bool,
    /// The call in hand, unless it is the test that acts.
    call: Option<&'static str>,
    handles: u64,
    /// The device's clock, which counts the work that was enqueued.
    ticks: u64,
    threads: HashMap<u64, Thread>,
    contexts: BTreeMap<u64, context::Context>,
    memory: memory::Memory,
    streams: BTreeMap<u64, stream::Stream>,
    events: BTreeMap<u64, event::Event>,
    modules: BTreeMap<u64, module::Module>,
    functions: BTreeMap<u64, module::Function>,
    links: BTreeMap<u64, link::Link>,
    graphs: BTreeMap<u64, capture::Graph>,
    templates: BTreeMap<u64, Vec<graph::Node>>,
    executables: BTreeMap<u64, graph::Executable>,
    objects: BTreeMap<u64, capture::UserObject>,
}

#[derive(Default)]
pub(crate) struct Thread {
    contexts: Vec<u64>,
    pub mode: CaptureMode,
}

#[derive(Default)]
pub(crate) struct Log {
    pub calls: Vec<Call>,
    pub launches: Vec<Launch>,
    pub compilations: Vec<Compilation>,
    pub tensor_maps: Vec<TensorMap>,
    pub graphs: Vec<Vec<Vec<usize>>>,
    pub violations: Vec<String>,
}

/// What the test has arranged.
#[derive(Default)]
pub(crate) struct Script {
    /// Each with its call's name, and how many of those are still to come.
    surprises: Vec<(String, usize, Surprise)>,
    /// The calls that go on failing after an injected fault, and how.
    lasting: HashMap<String, Code>,
    pub hidden: HashSet<String>,
    pub refused: HashMap<String, String>,
    pub info: String,
    pub globals: HashMap<String, usize>,
    pub threads: HashMap<String, u32>,
    pub writes: HashSet<(String, usize)>,
}

pub(crate) enum Surprise {
    Fail(Code),
    /// With the calls that it lasts for.
    Inject(Code, Vec<String>),
    Capture(u64),
}

impl Script {
    pub fn plan(&mut self, call: &str, nth: usize, surprise: Surprise) {
        self.surprises.push((call.into(), nth, surprise));
    }

    fn due(&mut self, call: &str) -> Vec<Surprise> {
        let due = self.surprises.extract_if(.., |(name, left, _)| {
            *left = left.saturating_sub((name == call).into());
            name == call && *left == 0
        });
        due.map(|(_, _, surprise)| surprise).collect()
    }
}

fn is_release(call: &str) -> bool {
    ["Destroy", "Free", "Release", "Unload", "Pop"].iter().any(|verb| call.contains(verb))
}

impl Driver {
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    pub fn call(
        &mut self,
        name: &'static str,
        args: Vec<u64>,
        work: impl FnOnce(&mut Self) -> Answer,
    ) -> Code {
        self.call = Some(name);
        let code = match self.admit(name) {
            Ok(None) => work(self).err().unwrap_or(0),
            Ok(Some(injected)) if is_release(name) => work(self).err().unwrap_or(injected),
            Ok(Some(code)) | Err(code) => code,
        };
        self.call = None;
        self.log.calls.push(Call { name: name.into(), args, code });
        code
    }

    /// Gives the code of an injected fault, or fails if the call is to do nothing.
    fn admit(&mut self, name: &str) -> Answer<Option<Code>> {
        if IN_DESTRUCTOR.get() {
            self.violate("called from a user object's destructor");
        }
        let (mut injected, mut scripted) = (self.script.lasting.get(name).copied(), Ok(()));
        for surprise in self.script.due(name) {
            match surprise {
                Surprise::Fail(code) => scripted = Err(code),
                Surprise::Inject(code, lasting) => {
                    injected = Some(code);
                    self.script.lasting.extend(lasting.into_iter().map(|call| (call, code)));
                    if code == ILLEGAL_ADDRESS {
                        self.complete_all();
                    }
                }
                Surprise::Capture(stream) => self.begin_capture(stream, CaptureMode::Global, None),
            }
        }
        if injected.is_some() {
            return Ok(injected);
        }
        scripted?;
        match name {
            "cuGetErrorName" | "cuGetErrorString" | "cuDriverGetVersion" => Ok(None),
            _ if self.shut_down => Err(DEINITIALIZED),
            _ if !self.initialized && name != "cuInit" => Err(NOT_INITIALIZED),
            _ => Ok(None),
        }
    }

    pub fn thread(&mut self) -> &mut Thread {
        self.threads.entry(thread_id()).or_default()
    }

    pub fn alive(&self) -> Alive {
        let host_memory = self.memory.allocations.values().filter(|memory| memory.on_host).count();
        Alive {
            contexts: self.contexts.values().map(|context| context.references).sum(),
            device_memory: self.memory.allocations.len() - host_memory,
            host_memory,
            streams: self.created_streams().count(),
            events: self.events.len(),
            modules: self.modules.len(),
            links: self.links.len(),
            graphs: self.graphs.len() + self.templates.len() + self.executables.len(),
            user_objects: self.objects.len(),
        }
    }

    fn new_handle(&mut self) -> u64 {
        self.handles += 1;
        0x10_0000 + 0x10 * self.handles
    }

    fn caller(&self) -> &'static str {
        self.call.unwrap_or("the test")
    }

    fn violate(&mut self, problem: impl std::fmt::Display) {
        self.log.violations.push(format!("{}: {problem}", self.caller()));
    }

    /// A real driver might crash on such a handle, so it is more than an error.
    fn require_live(&mut self, is_live: bool, what: &str) -> Answer {
        if !is_live {
            self.violate(format_args!("the {what} is not live"));
            return Err(INVALID_HANDLE);
        }
        Ok(())
    }

    /// Flags the release of `what` if any work that may still run `uses` it.
    fn check_unused(&mut self, what: &str, uses: impl Fn(&stream::Work) -> bool) {
        if self.pending().any(&uses) {
            self.violate(format_args!("pending work uses the {what}"));
        } else if self.graphs.values().flat_map(|graph| &graph.work).any(uses) {
            self.violate(format_args!("a graph uses the {what}"));
        }
    }
}
