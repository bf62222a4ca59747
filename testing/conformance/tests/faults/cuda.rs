//! CUDA, on the fake driver, which also tells of any use of what is freed or not ordered.

use std::cell::{Cell, RefCell};
use std::path::Path;

use kernpak::{Backend, DType, Error, Ownership, Result, Stream, cuda};
use kernpak_fake_cuda::{Alive, CaptureMode, Config, Fake, code};
use kernpak_interposer::{Fault, Report};

use crate::rig::{Injector, Rig, Way, take_turn};
use crate::scenes::{PORTABLE, globals};
use crate::sweep::{Scene, Stage, sweep};
use crate::{declared_calls, has_any};

/// The calls that concern only the thread's context and capture mode. They work on a lost device.
const SWITCHES: [&str; 2] = ["Current", "cuThreadExchange"];
const RELEASES: [&str; 4] = ["Destroy", "Free", "Release", "Unload"];

const WAYS: [Way; 3] = [
    Way::Once(code::OUT_OF_MEMORY),
    Way::Exhausted(code::OUT_OF_MEMORY, |call| has_any(call, &["Create", "Alloc", "Load", "Instantiate"])),
    Way::Lost(code::ILLEGAL_ADDRESS, |call| !has_any(call, &SWITCHES) && !call.starts_with("cuGetError")),
];

struct Driver {
    fake: Fake,
    injected: Cell<Option<i32>>,
    report: RefCell<Report>,
}

impl Injector for Driver {
    fn path(&self) -> &Path {
        self.fake.path()
    }

    fn arm(&self, fault: Option<Fault>) {
        self.fake.reset(Config::default());
        self.fake.declare_global("counter", 4);
        self.report.take();
        self.injected.set(fault.map(|Fault { call, nth, code, lasting }| {
            self.fake.inject(&call, nth, code, lasting);
            code
        }));
    }

    fn report(&self) -> Report {
        let mut report = self.report.borrow_mut();
        for call in self.fake.take_calls() {
            report.failed.extend((Some(call.code) == self.injected.get()).then(|| call.name.clone()));
            report.calls.push(call.name);
        }
        report.misuses.extend(self.fake.take_violations());
        let Alive {
            contexts,
            device_memory,
            host_memory,
            streams,
            events,
            modules,
            links,
            graphs,
            user_objects,
        } = self.fake.alive();
        let kinds = ["context", "memory", "stream", "event", "module", "link", "graph", "user_object"];
        let counts =
            [contexts, device_memory + host_memory, streams, events, modules, links, graphs, user_objects];
        report.alive =
            kinds.map(String::from).into_iter().zip(counts).filter(|(_, count)| *count > 0).collect();
        report.clone()
    }
}

fn with_rig(test: impl FnOnce(&Rig<'_>, &Fake)) {
    let _turn = take_turn();
    let driver = Driver {
        fake: Fake::load(Config::default()).unwrap(),
        injected: None.into(),
        report: RefCell::default(),
    };
    let may_pass = |call: &str| {
        has_any(call, &SWITCHES)
            || has_any(call, &RELEASES)
            || has_any(call, &["cuEvent", "cuGetError", "SetParams", "PotentialBlockSize", "Alloc"])
            // These are made for a stream that is being dropped, too.
            || has_any(call, &["Captur", "UserObject", "cuCtxSynchronize"])
    };
    test(&Rig { computes: false, ..Rig::new(Backend::Cuda, &driver, &WAYS, may_pass) }, &driver.fake);
}

fn special_launches(stage: &Stage<'_>) -> Result<()> {
    let (device, stream, [y]) = (stage.device, stage.retry(|| stage.device.stream())?, stage.words()?);
    let (tile, mut batch) = (stage.retry(|| device.empty(DType::U32, &[2, 8, 32]))?, device.batch());
    let half = |index: usize| tile.slice(index..=index)?.reshape(&[8, 32]);
    stage.retry(|| stage.special.kernel("tiles")?.launch(&stream, (&half(0)?, &half(1)?)))?;
    stage.retry(|| stage.special.kernel("sum_words")?.launch(&stream, (&y.slice(..1)?, 20_000)))?;
    stage.retry(|| batch.launch(&stage.special.kernel("pass_round")?, (&y.slice(..2)?, 0)))?;
    stage.retry(|| batch.launch(&stage.special.kernel("neighbour")?, (&y, 2)))?;
    stage.retry(|| batch.submit(&stream))
}

fn handles(stage: &Stage<'_>, fake: &Fake) -> Result<()> {
    let (device, [x], owner) = (stage.device, stage.words()?, stage.built("basic")?);
    let (module, address, context) =
        (cuda::raw_module(&owner, device)?, cuda::raw_pointer(&x)?, fake.create_context(0));
    // SAFETY: each handle outlives what borrows it, and the context is new.
    unsafe {
        // If this fails, the context is still ours.
        let adopted =
            stage.retry(|| cuda::device_from_raw(context as _, Ownership::Owned, &stage.rig.options));
        adopted.inspect_err(|_| fake.destroy_context(context))?;
        stage.retry(|| cuda::stream_from_raw(device, std::ptr::null_mut(), Ownership::Borrowed))?;
        stage.retry(|| cuda::buffer_from_raw(device, address, DType::U8, &[4], Ownership::Borrowed))?;
        stage.retry(|| cuda::program_from_raw(device, module, Ownership::Borrowed)).map(drop)
    }
}

/// Captures what `work` does on a stream that has earlier work, and launches that graph.
fn capture(stage: &Stage<'_>, fake: &Fake, work: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
    let (device, [earlier]) = (stage.device, stage.words()?);
    let raw = fake.create_stream(cuda::raw_context(device)? as u64);
    // SAFETY: the stream is destroyed after the one that borrows it.
    let stream = stage.retry(|| unsafe { cuda::stream_from_raw(device, raw as _, Ownership::Borrowed) });
    let outcome = stream.and_then(|stream| {
        stage.retry(|| stream.fill(&earlier, 1))?;
        fake.begin_capture(raw, CaptureMode::Relaxed);
        let (outcome, graph) = (work(stream), fake.end_capture(raw).expect("a valid capture"));
        fake.launch_graph(graph, raw);
        fake.destroy_graph(graph);
        outcome
    });
    fake.complete();
    fake.destroy_stream(raw);
    outcome.and_then(|()| stage.retry(|| device.synchronize()))
}

fn captured_work(stage: &Stage<'_>, fake: &Fake) -> Result<()> {
    let [x, y] = stage.words()?;
    capture(stage, fake, |stream| {
        // The fake ends its first attempt, so that the runtime has an object to take back and a code to describe.
        fake.fail("cuGraphRetainUserObject", 1, code::UNKNOWN);
        let fill = || match stream.fill(&x, 0) {
            Err(Error::Driver { code, .. }) if code.value == code::UNKNOWN => stream.fill(&x, 0),
            other => other,
        };
        stage.retry(fill)?;
        stage.retry(|| stage.module.kernel("tally")?.launch(&stream, (&x, 1, 0, 0)))?;
        stage.retry(|| stage.module.kernel("chain")?.launch(&stream, (&x, &y, 1)))
    })
}

#[test]
fn any_call_can_fail() {
    with_rig(|rig, fake| {
        let own: [Scene<'_>; 4] = [
            ("globals", &globals),
            ("special launches", &special_launches),
            ("handles", &|stage| handles(stage, fake)),
            ("a capture", &|stage| captured_work(stage, fake)),
        ];
        sweep(rig, &[&PORTABLE[..], &own].concat(), |_| declared_calls("cuda/api.rs", "cu"));
    });
}

#[test]
fn a_soak_leaves_nothing() {
    with_rig(|rig, _| rig.soak());
}
