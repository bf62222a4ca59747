//! Many threads share buffers, streams and kernels while the device runs their work in any order.

use std::sync::Arc;

use fastrand::Rng;

use crate::*;

const THREADS: u64 = 6;
const STEPS: usize = 400;
const FLOATS: usize = 4;

/// Things that any thread may use or replace.
struct Shelf<T>(Vec<Mutex<Arc<T>>>);

impl<T> Shelf<T> {
    fn new(count: usize, make: impl Fn() -> T) -> Self {
        Self((0..count).map(|_| Mutex::new(Arc::new(make()))).collect())
    }

    fn pick(&self, rng: &mut Rng) -> Arc<T> {
        Arc::clone(&self.0[rng.usize(..self.0.len())].lock().unwrap())
    }

    fn replace(&self, rng: &mut Rng, new: T) {
        let _old = std::mem::replace(&mut *self.0[rng.usize(..self.0.len())].lock().unwrap(), Arc::new(new));
    }
}

struct World<'a> {
    fake: &'a Fake,
    device: &'a Device,
    package: Package,
    buffers: Shelf<Buffer>,
    streams: Shelf<Stream>,
    modules: Shelf<Module>,
}

impl World<'_> {
    fn step(&self, rng: &mut Rng) -> kernpak::Result<()> {
        let (x, y, stream) = (&*self.buffers.pick(rng), &*self.buffers.pick(rng), self.streams.pick(rng));
        let module = self.modules.pick(rng);
        match rng.u8(..32) {
            0..8 => module.kernel("read")?.launch(&stream, (x,))?,
            // Halves, so that one buffer can be both read and written.
            8..13 => module.kernel("copy")?.launch(&stream, (&x.slice(..2)?, &y.slice(2..)?))?,
            13..15 => module.kernel("scratched")?.launch(&stream, (x, rng.i64(0..3 << 19)))?,
            15 if address(x) != address(y) => stream.copy(x, y)?,
            15 | 16 => stream.fill(x, rng.u8(..))?,
            17 => x.write_bytes(&[rng.u8(..); 4 * FLOATS])?,
            18 => drop(x.read_bytes()?),
            19 => drop(stream.upload(self.device.host_buffer(4 * FLOATS)?, x)?),
            20 => stream.wait(&self.streams.pick(rng).record()?)?,
            21 => self.pass_along(rng)?,
            22 if rng.bool() => stream.synchronize()?,
            22 => _ = stream.record()?.is_done()?,
            23 => self.buffers.replace(rng, floats(self.device, FLOATS)),
            24 => self.streams.replace(rng, self.device.stream()?),
            25 if rng.u8(..4) == 0 => self.modules.replace(rng, load(self.device, &self.package)),
            _ => self.fake.step(rng.usize(..)),
        }
        Ok(())
    }

    /// A value must survive a trip over three streams, in buffers that are dropped on the way.
    fn pass_along(&self, rng: &mut Rng) -> kernpak::Result<()> {
        let (byte, [first, second]) = (rng.u8(1..), [(); 2].map(|()| floats(self.device, 1)));
        self.streams.pick(rng).fill(&first, byte)?;
        self.streams.pick(rng).copy(&first, &second)?;
        let transfer = self.streams.pick(rng).download(&second, self.device.host_buffer(4)?)?;
        drop((first, second));
        assert_eq!(transfer.wait()?.as_slice::<u8>(), [byte; 4]);
        Ok(())
    }
}

#[test]
fn conflicting_accesses_are_always_ordered() {
    let package =
        pack(&format!("[kernel.read]\n{READ}\n[kernel.copy]\n{COPY}\n[kernel.scratched]\n{WITH_SCRATCH}"));
    for (seed, buffers) in [(1, 2), (2, 6), (3, 24)] {
        on_device(Config { streams_need_context: seed == 2, ..Config::default() }, |fake, device, _| {
            let world = &World {
                fake,
                device,
                package: package.clone(),
                buffers: Shelf::new(buffers, || floats(device, FLOATS)),
                streams: Shelf::new(8, || device.stream().unwrap()),
                modules: Shelf::new(2, || load(device, &package)),
            };
            std::thread::scope(|scope| {
                for mut rng in (0..THREADS).map(|thread| Rng::with_seed(seed * THREADS + thread)) {
                    scope.spawn(move || (0..STEPS).try_for_each(|_| world.step(&mut rng)).unwrap());
                }
            });
            assert!(calls_of(fake, "cuStreamWaitEvent").len() > STEPS, "seed {seed} made too few conflicts");
        });
    }
}
