//! A Vulkan batch: kernpak beside command buffers that are recorded by hand.

use kernpak::{Backend, Device, DeviceInfo, DeviceKind};
use kernpak_bench::raw_vulkan::kept::Kept;
use kernpak_bench::raw_vulkan::{Buffer, Recorder, Saxpy, Vulkan};
use kernpak_bench::{LENGTH, Result};

use crate::Ops;
use crate::batch::{Batched, Work};
use crate::launch::{COLUMNS, ROUNDS};
use crate::measure::{Report, medians};

const BYTES: usize = 4 * LENGTH;

pub fn run(ops: &Ops, info: &DeviceInfo, report: &mut Report) -> Result {
    let (vulkan, device) = (Vulkan::open()?, Device::open(Backend::Vulkan, 0)?);
    let (pipeline, saxpy) = (vulkan.load(&ops.image(info)?)?, ops.saxpy(&device)?);
    let is_cpu = info.kind == DeviceKind::Cpu;
    let rounds = if is_cpu { ROUNDS / 10 } else { ROUNDS };
    for chains in [1, 8] {
        println!("## chains: {chains}");
        let by_hand = |changes, level| ByHand::new(&vulkan, &pipeline, Work::new(chains, changes), level);
        let (mut levels, mut serial, mut fresh) =
            (by_hand(false, chains)?, by_hand(false, 1)?, by_hand(true, chains)?);
        let batched = |changes| Batched::new(&saxpy, device.stream()?, Work::new(chains, changes));
        let (mut unchanged, mut changed) = (batched(false)?, batched(true)?);
        let (stream, spare) = (device.stream()?, device.upload(&[0_u32])?);
        let ours = |batched: &mut Batched| {
            // As in `ByHand::round`.
            stream.fill(&spare, 0).and_then(|()| stream.synchronize())?;
            batched.round()
        };
        let results = medians(
            COLUMNS,
            rounds,
            &mut [
                ("replayed, a barrier for each level", Box::new(|| levels.round())),
                ("replayed, a barrier after every dispatch", Box::new(|| serial.round())),
                ("recorded each time, by levels", Box::new(|| fresh.round())),
                ("kernpak, unchanged", Box::new(|| ours(&mut unchanged))),
                ("kernpak, every launch updated", Box::new(|| ours(&mut changed))),
            ],
        )?;
        [levels, serial, fresh].iter().try_for_each(|by_hand| by_hand.verify(rounds))?;
        [unchanged, changed].iter().try_for_each(|batched| batched.verify(rounds))?;

        let [levels, serial, _, unchanged, _] = std::array::from_fn(|index| results[index][1]);
        report.at_most("kernpak / hand-recorded command buffer, unchanged", unchanged / levels, 1.05);
        match chains {
            1 => {}
            _ if is_cpu => {
                println!("skipped the target for barriers: a CPU device runs one dispatch at a time")
            }
            _ => report.at_least("a barrier after every dispatch / kernpak", serial / unchanged, 3.0),
        }
    }
    Ok(())
}

struct ByHand<'a> {
    work: Work,
    commands: Commands<'a>,
    /// For work that does not change.
    kept: Option<Kept>,
    spare: [Buffer; 2],
}

struct Commands<'a> {
    vulkan: &'a Vulkan,
    pipeline: &'a Saxpy,
    buffers: Vec<Buffer>,
    /// How many dispatches come before each barrier.
    level: usize,
}

impl Commands<'_> {
    fn record(&self, work: Work, recorder: &Recorder<'_>) {
        recorder.bind(self.pipeline);
        for (count, (a, x, y)) in (1..).zip(work.launches()) {
            recorder.dispatch(self.pipeline, a, &self.buffers[x], &self.buffers[y]);
            if count % self.level == 0 {
                recorder.compute_barrier();
            }
        }
    }
}

impl<'a> ByHand<'a> {
    fn new(vulkan: &'a Vulkan, pipeline: &'a Saxpy, work: Work, level: usize) -> Result<Self> {
        let (host, mut buffers) = (vulkan.buffer(BYTES, true)?, Vec::new());
        for data in work.data() {
            host.mapped.copy_from_slice(bytemuck::cast_slice(data));
            vulkan.copy_now(&host, buffers.push_mut(vulkan.buffer(BYTES, false)?), BYTES)?;
        }
        let commands = Commands { vulkan, pipeline, buffers, level };
        let kept =
            (!work.changes).then(|| vulkan.keep(|recorder| commands.record(work, recorder))).transpose()?;
        Ok(Self { work, commands, kept, spare: [vulkan.buffer(4, false)?, vulkan.buffer(4, false)?] })
    }

    fn round(&mut self) -> Result<[f64; 2]> {
        let vulkan = self.commands.vulkan;
        // Each side has a `VkDevice`, and the GPU takes tens of microseconds to switch from one to the other.
        // Without this, that would count against whichever side has fewer contenders.
        vulkan.copy_now(&self.spare[0], &self.spare[1], 4)?;
        let enqueue = |work| match &self.kept {
            Some(kept) => vulkan.replay(kept),
            None => vulkan.submit(0, |recorder| self.commands.record(work, recorder)),
        };
        self.work.time(enqueue, || vulkan.wait(0))
    }

    fn verify(&self, rounds: usize) -> Result {
        let Commands { vulkan, buffers, .. } = &self.commands;
        let host = vulkan.buffer(BYTES, true)?;
        self.work.verify("raw Vulkan", rounds, |position| {
            vulkan
                .copy_now(&buffers[position], &host, BYTES)
                .map(|()| bytemuck::cast_slice(host.mapped).into())
        })
    }
}
