//! Long, mixed work on eight threads, with every value checked.

use kernpak::{Batch, Buffer, DType, Device, Kernel, Module, Package, Step, Stream};

use crate::{Outcome, load, stepped, with_chain};

/// How many threads work at once.
pub const THREADS: usize = 8;
/// The launches of one cycle, which also loads and unloads the package once.
pub const LAUNCHES_IN_A_CYCLE: usize = 100;

const LENGTH: usize = 64;
const STEPS_IN_A_BATCH: u32 = 8;

/// The threads' streams, buffers and code, which last from one round to the next.
pub struct Soak {
    shared: Shared,
    workers: Vec<Worker>,
}

/// What all threads use.
struct Shared {
    device: Device,
    package: Package,
    module: Module,
    stream: Stream,
    ones: Buffer,
    /// Each cycle adds `ones` to it.
    cycles: Buffer,
    computes: bool,
}

struct Worker {
    streams: [Stream; 2],
    /// All that a cycle computes goes into this, by steps that keep any error.
    x: Buffer,
    expected: Vec<u32>,
    batch: Option<(Batch, Vec<Step>)>,
    cycles: u32,
    launches: usize,
    seed: u32,
}

impl Soak {
    /// Values are checked only if the device `computes`, which a fake or a simulated one does not.
    pub fn new(device: &Device, computes: bool) -> Outcome<Self> {
        let package = with_chain()?;
        let (ones, cycles) = (device.upload(&[1.0_f32; LENGTH])?, device.zeros(DType::F32, &[LENGTH])?);
        let (module, stream) = (load(device, &package)?, device.stream()?);
        // A device keeps half a megabyte for each stream of its busiest moment, which could otherwise come late.
        drop((0..8 * THREADS).map(|_| device.stream()).collect::<Result<Vec<_>, _>>()?);
        let workers = (0..THREADS as u32).map(|seed| Worker::new(device, seed)).collect::<Outcome<_>>()?;
        Ok(Self {
            shared: Shared { device: device.clone(), package, module, stream, ones, cycles, computes },
            workers,
        })
    }

    /// Runs that many cycles on each thread, checks their results, and leaves the device idle.
    pub fn round(&mut self, cycles: usize) -> Outcome {
        let shared = &self.shared;
        std::thread::scope(|scope| {
            let threads = self.workers.iter_mut().map(|worker| {
                scope.spawn(move || {
                    (0..cycles).try_for_each(|_| worker.cycle(shared))?;
                    worker.check(shared, &worker.x.read()?)
                })
            });
            let threads: Vec<_> = threads.collect();
            threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
        })?;
        let (counted, loads) = (shared.cycles.read::<f32>()?, self.loads());
        if shared.computes && counted != [loads as f32; LENGTH] {
            return Err(format!("the threads have added {loads} times, but their sum is {counted:?}").into());
        }
        Ok(shared.device.synchronize()?)
    }

    /// How many launches there have been, those of batches and functions included.
    pub fn launches(&self) -> usize {
        self.workers.iter().map(|worker| worker.launches).sum()
    }

    /// How often the package has been loaded, built, launched and unloaded.
    pub fn loads(&self) -> usize {
        self.workers.iter().map(|worker| worker.cycles as usize).sum()
    }
}

impl Worker {
    fn new(device: &Device, seed: u32) -> Outcome<Self> {
        let expected: Vec<u32> = (0..LENGTH as u32).map(|index| 1000 * seed + index).collect();
        let (streams, x) = ([device.stream()?, device.stream()?], device.upload(&expected)?);
        Ok(Self { streams, x, expected, batch: None, cycles: 0, launches: 0, seed })
    }

    fn cycle(&mut self, shared: &Shared) -> Outcome {
        let (step, end) = (shared.module.kernel("step")?, self.launches + LAUNCHES_IN_A_CYCLE);
        self.cycles += 1;
        // The code is dropped while its launch is in flight.
        self.step(&load(&shared.device, &shared.package)?.kernel("step")?, Some(&shared.stream))?;
        self.use_scratch(shared, &step)?;
        self.submit_batch(shared, &step)?;
        self.call_function(shared)?;
        shared.module.kernel("saxpy")?.launch(&self.streams[1], (1.0_f32, &shared.ones, &shared.cycles))?;
        self.launches += 1;
        while self.launches < end {
            self.step(&step, None)?;
        }
        if self.cycles.is_multiple_of(5) {
            let transfer = self.streams[0].download(&self.x, shared.device.host_buffer(4 * LENGTH)?)?;
            self.streams[1].wait(&self.streams[0].record_timed()?)?;
            // The second stream comes and goes with work in flight; the first lasts.
            self.streams[1] = shared.device.stream()?;
            self.check(shared, transfer.wait()?.as_slice())?;
        }
        Ok(())
    }

    /// A number that differs between launches and between threads.
    fn fresh(&self) -> u32 {
        self.launches as u32 * THREADS as u32 + self.seed
    }

    fn expect(&mut self, launches: usize, change: impl Fn(u32, u32) -> u32) {
        (0..).zip(&mut self.expected).for_each(|(index, value)| *value = change(*value, index));
        self.launches += launches;
    }

    /// Without a stream, it takes its own two in turn.
    fn step(&mut self, step: &Kernel, stream: Option<&Stream>) -> Outcome {
        let add = self.fresh();
        step.launch(stream.unwrap_or(&self.streams[self.launches / 25 % 2]), (&self.x, &self.x, add, 0))?;
        self.expect(1, |value, _| stepped(value, [add]));
        Ok(())
    }

    fn use_scratch(&mut self, shared: &Shared, step: &Kernel) -> Outcome {
        let (tally, blend) = (shared.module.kernel("tally")?, shared.module.kernel("blend")?);
        let temporary = || shared.device.empty(DType::U32, &[LENGTH]);
        let (tags, sum) = (temporary()?, temporary()?);
        for spare_bytes in [0, 1001, 4096 * (self.cycles % 16)] {
            let tag = self.fresh();
            tally.launch(&self.streams[1], (&tags, tag, 0, spare_bytes))?;
            blend.launch(&self.streams[0], (&self.x, &sum, &tags, None::<&Buffer>, 0))?;
            step.launch(&self.streams[0], (&sum, &self.x, 1, 0))?;
            self.expect(3, |value, _| stepped(value.wrapping_add(tag), [1]));
        }
        Ok(())
    }

    /// A batch is updated in most cycles, and written anew in the others.
    fn submit_batch(&mut self, shared: &Shared, step: &Kernel) -> Outcome {
        let (adds, x) = (self.fresh()..self.fresh() + STEPS_IN_A_BATCH, &self.x);
        let (mut batch, mut steps) = match self.batch.take() {
            Some(kept) if !self.cycles.is_multiple_of(5) => kept,
            _ => (shared.device.batch(), Vec::new()),
        };
        for (index, add) in adds.clone().enumerate() {
            match steps.get(index) {
                Some(known) => batch.update(*known, (x, x, add, 0))?,
                None => steps.push(batch.launch(step, (x, x, add, 0))?),
            }
        }
        for stream in [0, 0, 1] {
            batch.submit(&self.streams[stream])?;
            self.expect(steps.len(), |value, _| stepped(value, adds.clone()));
        }
        self.batch = Some((batch, steps));
        Ok(())
    }

    fn call_function(&mut self, shared: &Shared) -> Outcome {
        let (chain, y) = (shared.module.kernel("chain")?, shared.device.empty(DType::U32, &[LENGTH])?);
        let add = self.fresh();
        for _ in 0..4 {
            chain.launch(&self.streams[0], (&self.x, &y, add))?;
            self.streams[0].copy(&y, &self.x)?;
            self.expect(3, |value, index| stepped(value.wrapping_add(index), [add, 2]));
        }
        Ok(())
    }

    fn check(&self, shared: &Shared, found: &[u32]) -> Outcome {
        if !shared.computes || found == self.expected {
            return Ok(());
        }
        let Self { seed, cycles, expected, .. } = self;
        Err(format!("after {cycles} cycles, thread {seed} has {found:?}, not {expected:?}").into())
    }
}
