//! What a typical program does, on any back end. Each scene ends with work in flight or just done.

use kernpak::{Backend, Buffer, DType, Geometry, Kernel, Program, Result};
use kernpak_conformance::stepped;

use crate::sweep::{Scene, Stage};

pub const PORTABLE: [Scene<'_>; 5] = [
    ("transfers", &transfers),
    ("launches", &launches),
    ("a batch", &batch),
    ("a function", &function),
    ("programs", &programs),
];

impl Stage<'_> {
    pub fn words<const N: usize>(&self) -> Result<[Buffer; N]> {
        let made = (0..N).map(|_| self.retry(|| self.device.empty(DType::U32, &[64])));
        Ok(made.collect::<Result<Vec<_>>>()?.try_into().unwrap())
    }

    #[track_caller]
    fn expect_all(&self, buffer: &Buffer, value: u32) -> Result<()> {
        self.expect(&self.retry(|| buffer.read())?, &[value; 64]);
        Ok(())
    }

    pub fn il(&self, name: &str) -> Vec<u8> {
        let suffix = if self.rig.backend == Backend::Cuda { "ptx" } else { "spv" };
        std::fs::read(format!("programs/{}/{name}.{suffix}", self.rig.backend)).unwrap()
    }

    pub fn program(&self, name: &str) -> Result<Program> {
        // SAFETY: it is the suite's own code.
        unsafe { Program::from_il(&self.context, &self.il(name)) }
    }

    pub fn built(&self, name: &str) -> Result<Program> {
        let mut program = self.program(name)?;
        self.retry(|| program.build()).map(|()| program)
    }

    /// Launches a program's kernel with a thread for each of 64 words, and gives those.
    fn run(&self, kernel: &Kernel) -> Result<Vec<i32>> {
        let (out, stream) =
            (self.retry(|| self.device.empty(DType::I32, &[64]))?, self.retry(|| self.device.stream())?);
        // SAFETY: it writes an element for each thread.
        self.retry(|| unsafe { kernel.launch_unchecked(&stream, &Geometry::new().threads([64]), (&out,)) })?;
        self.retry(|| out.read())
    }
}

fn transfers(stage: &Stage<'_>) -> Result<()> {
    // It goes in two pieces.
    let (device, long) = (stage.device, (0..=250).collect::<Vec<u8>>().repeat(9000));
    let large = stage.retry(|| device.upload(&long))?;
    stage.expect(&stage.retry(|| large.read())?, &long);

    let (stream, x) = (stage.retry(|| device.stream())?, stage.retry(|| device.zeros(DType::U8, &[8]))?);
    stage.retry(|| stream.fill(&x.slice(1..7)?, 5))?;
    stage.retry(|| x.is_idle())?;
    let host = stage.retry(|| stream.download(&x, device.host_buffer(8)?)?.wait())?;
    stage.expect(host.as_slice::<u8>(), &[0, 5, 5, 5, 5, 5, 5, 0]);
    stage.retry(|| stream.upload(device.host_buffer(8)?, &x)).map(drop)
}

fn launches(stage: &Stage<'_>) -> Result<()> {
    let (device, [x, y, z]) = (stage.device, stage.words()?);
    let (tally, blend) = (stage.module.kernel("tally")?, stage.module.kernel("blend")?);
    let (first, second) = (stage.retry(|| device.stream())?, stage.retry(|| device.stream())?);
    let start = stage.retry(|| first.record_timed())?;
    stage.retry(|| tally.launch(&first, (&x, 7, 0, 0)))?;
    stage.retry(|| blend.launch(&second, (&x, &y)))?;
    let end = stage.retry(|| second.record_timed())?;
    stage.retry(|| first.wait(&end))?;
    // A simulated device does not write its clock.
    let has_clock = stage.rig.computes || stage.rig.backend == Backend::Cuda;
    stage.retry(|| if has_clock { end.since(&start).map(drop) } else { end.synchronize() })?;
    stage.retry(|| first.synchronize())?;
    stage.retry(|| blend.launch(&first, (&y, &z, &x)))?;
    // Nobody is there to hear if this work is lost, so the next to want its results must be told.
    drop((first, second, x, start, end));
    stage.retry(|| z.is_idle())?;
    stage.expect_all(&z, 7 + 640 + 7 + 640)?;
    stage.retry(|| device.synchronize())
}

fn batch(stage: &Stage<'_>) -> Result<()> {
    let (step, stream) = (stage.module.kernel("step")?, stage.retry(|| stage.device.stream())?);
    let ([x, y, z, other], mut batch) = (stage.words()?, stage.device.batch());
    let (fill, launch) = (batch.fill(&x, 0)?, stage.retry(|| batch.launch(&step, (&x, &y, 1, 0)))?);
    let copy = batch.copy(&y, &z)?;
    batch.fill(&other, 0)?;
    batch.launch(&step, (&z, &x, 2, 0))?;
    for _ in 0..2 {
        stage.retry(|| batch.submit(&stream))?;
        stage.retry(|| stream.synchronize())?;
    }
    batch.update_fill(fill, &x, 1)?;
    batch.update(launch, (&x, &y, 5, 0))?;
    batch.update_copy(copy, &y, &other)?;
    batch.update_copy(copy, &y, &z)?;
    stage.retry(|| batch.submit(&stream))?;
    drop(batch);
    stage.expect_all(&x, stepped(0x0101_0101, [5, 2]))
}

fn function(stage: &Stage<'_>) -> Result<()> {
    let (chain, stream) = (stage.module.kernel("chain")?, stage.retry(|| stage.device.stream())?);
    let [x, y] = stage.words()?;
    stage.retry(|| stream.fill(&x, 0))?;
    // The later calls are recorded.
    (0..3).try_for_each(|_| stage.retry(|| chain.launch(&stream, (&x, &y, 9))))?;
    stage.expect(&stage.retry(|| y.read())?, &Vec::from_iter((0..64).map(|ramp| stepped(ramp, [9, 2]))));
    Ok(())
}

fn programs(stage: &Stage<'_>) -> Result<()> {
    let (mut importer, mut exporter) = (stage.program("importer")?, stage.program("exporter")?);
    stage.retry(|| importer.compile())?;
    stage.retry(|| exporter.compile())?;
    let mut linked = Program::from_objects(&[&importer, &exporter])?;
    stage.retry(|| linked.link())?;
    let binaries = Vec::from_iter(stage.retry(|| linked.binaries())?.into_iter().flatten());
    // SAFETY: this driver has just made them.
    let mut again = unsafe { Program::from_binaries(&stage.context, &binaries) }?;
    stage.retry(|| again.build())?;
    let kernel = stage.retry(|| again.kernel("use_triple"))?;
    stage.retry(|| kernel.info(stage.device))?;
    stage.expect(&stage.run(&kernel)?, &Vec::from_iter((0..64).map(|index| 3 * index + 1)));
    Ok(())
}

/// Vulkan has none.
pub fn globals(stage: &Stage<'_>) -> Result<()> {
    let (program, mut bytes) = (stage.built("basic")?, [0; 4]);
    let counter = stage.retry(|| program.global(stage.device, "counter"))?;
    stage.retry(|| counter.write(0, &[1, 2, 3, 4]))?;
    stage.retry(|| counter.read(0, &mut bytes))?;
    stage.expect(&bytes, &[1, 2, 3, 4]);
    Ok(())
}
