//! Uploads and downloads of 256 MiB, from ordinary and from page-locked memory.

use std::cell::RefCell;

use kernpak::{Buffer, Device, DeviceInfo, HostBuffer, Stream};
use kernpak_bench::Result;
use kernpak_bench::raw_cuda::Cuda;
use kernpak_bench::raw_vulkan::{self, SLOTS, Vulkan};

use crate::Ops;
use crate::measure::{Contender, Report, medians, seconds};

const BYTES: usize = 256 << 20;

/// Host memory that each contender sends to the device and reads back over itself.
struct Subject {
    ordinary: RefCell<Vec<u8>>,
    locked: RefCell<Option<HostBuffer>>,
    buffer: Buffer,
    stream: Stream,
}

fn pattern() -> impl Iterator<Item = u8> {
    (0..251).cycle().take(BYTES)
}

/// The upload and download rates of `copy`, which is told whether to upload.
fn rates<'a>(name: &'a str, mut copy: impl FnMut(bool) -> Result + 'a) -> Contender<'a, 2> {
    (
        name,
        Box::new(move || {
            Ok([seconds(|| copy(true))?, seconds(|| copy(false))?].map(|time| BYTES as f64 / time / 1e9))
        }),
    )
}

impl Subject {
    fn new(info: &DeviceInfo) -> Result<Self> {
        let device = Device::open(info.backend, 0)?;
        let (ordinary, mut locked) = (pattern().collect::<Vec<_>>(), device.host_buffer(BYTES)?);
        locked.as_mut_slice().copy_from_slice(&ordinary);
        let (buffer, stream) = (device.upload(&ordinary)?, device.stream()?);
        Ok(Self { ordinary: ordinary.into(), locked: Some(locked).into(), buffer, stream })
    }

    fn copy_ordinary(&self, upload: bool) -> Result {
        let mut bytes = self.ordinary.borrow_mut();
        Ok(if upload { self.buffer.write(&bytes) } else { self.buffer.read_into(&mut bytes) }?)
    }

    fn copy_locked(&self, upload: bool) -> Result {
        let host = self.locked.take().ok_or("the host buffer is lost")?;
        let transfer = if upload {
            self.stream.upload(host, &self.buffer)
        } else {
            self.stream.download(&self.buffer, host)
        };
        self.locked.replace(Some(transfer?.wait()?));
        Ok(())
    }

    /// Holds kernpak against the best of the raw ways, for each kind of memory.
    fn compare<'a>(&'a self, raw: [Vec<Contender<'a, 2>>; 2], report: &mut Report) -> Result {
        let ours = [
            rates("kernpak", |upload| self.copy_ordinary(upload)),
            rates("kernpak", |upload| self.copy_locked(upload)),
        ];
        for ((memory, ours), mut contenders) in ["ordinary", "page-locked"].into_iter().zip(ours).zip(raw) {
            println!("{memory} memory");
            contenders.insert(0, ours);
            let results = medians(["upload GB/s", "download GB/s"], 11, &mut contenders)?;
            for (column, what) in ["upload", "download"].into_iter().enumerate() {
                let best = results[1..].iter().map(|rates| rates[column]).fold(0.0, f64::max);
                report.at_least(&format!("kernpak / the best raw {what}"), results[0][column] / best, 0.9);
            }
        }
        let locked = self.locked.take().ok_or("the host buffer is lost")?;
        let intact = [&self.ordinary.borrow()[..], locked.as_slice()]
            .iter()
            .all(|bytes| bytes.iter().copied().eq(pattern()));
        if intact { Ok(()) } else { Err("the data changed on its way".into()) }
    }
}

pub fn cuda(_: &Ops, info: &DeviceInfo, report: &mut Report) -> Result {
    let (subject, cuda) = (&Subject::new(info)?, &Cuda::open()?);
    let address = cuda.upload_new(&subject.ordinary.borrow())?;
    let copy = move |bytes: &mut [u8], upload, on_stream| {
        if upload { cuda.upload(address, bytes, on_stream) } else { cuda.download(address, bytes, on_stream) }
    };
    let ways = [("cuMemcpy", false), ("cuMemcpyAsync", true)];
    let ordinary = ways.map(|(name, on_stream)| {
        rates(name, move |upload| copy(&mut subject.ordinary.borrow_mut(), upload, on_stream))
    });
    let locked = ways.map(|(name, on_stream)| {
        rates(name, move |upload| {
            copy(
                subject.locked.borrow_mut().as_mut().ok_or("the host buffer is lost")?.as_mut_slice(),
                upload,
                on_stream,
            )
        })
    });
    subject.compare([ordinary.into(), locked.into()], report)
}

pub fn vulkan(_: &Ops, info: &DeviceInfo, report: &mut Report) -> Result {
    let (subject, vulkan) = (&Subject::new(info)?, &Vulkan::open()?);
    let (buffer, staging) = (&vulkan.buffer(BYTES, false)?, &RefCell::new(vulkan.buffer(BYTES, true)?));
    let ways = [
        ("raw, staged whole", 256),
        ("raw, 16 MiB chunks", 16),
        ("raw, 4 MiB chunks", 4),
        ("raw, 1 MiB chunks", 1),
    ];
    let ordinary = ways.map(|(name, mebibytes)| {
        rates(name, move |upload| {
            let mut staged =
                Staged { vulkan, buffer, staging: &mut staging.borrow_mut(), chunk: mebibytes << 20 };
            let mut bytes = subject.ordinary.borrow_mut();
            if upload { staged.upload(&bytes) } else { staged.download(&mut bytes) }
        })
    });
    let locked = rates("raw, one copy", move |upload| {
        let host = staging.borrow();
        if upload { vulkan.copy_now(&host, buffer, BYTES) } else { vulkan.copy_now(buffer, &host, BYTES) }
    });
    subject.compare([ordinary.into(), vec![locked]], report)
}

/// A hand-written transfer through a ring of mapped chunks.
struct Staged<'a> {
    vulkan: &'a Vulkan,
    buffer: &'a raw_vulkan::Buffer,
    staging: &'a mut raw_vulkan::Buffer,
    chunk: usize,
}

impl Staged<'_> {
    fn upload(&mut self, bytes: &[u8]) -> Result {
        for (index, part) in bytes.chunks(self.chunk).enumerate() {
            let (slot, place) = (index % SLOTS, index % SLOTS * self.chunk);
            self.vulkan.wait(slot)?;
            self.staging.mapped[place..][..self.chunk].copy_from_slice(part);
            self.vulkan.submit(slot, |commands| {
                commands.copy((self.staging, place), (self.buffer, index * self.chunk), self.chunk)
            })?;
        }
        (0..SLOTS).try_for_each(|slot| self.vulkan.wait(slot))
    }

    fn download(&self, bytes: &mut [u8]) -> Result {
        let mut requests = (0..BYTES / self.chunk).map(|index| {
            self.vulkan.submit(index % SLOTS, |commands| {
                commands.copy(
                    (self.buffer, index * self.chunk),
                    (self.staging, index % SLOTS * self.chunk),
                    self.chunk,
                );
                commands.host_barrier();
            })
        });
        requests.by_ref().take(SLOTS).collect::<Result>()?;
        for (index, part) in bytes.chunks_mut(self.chunk).enumerate() {
            self.vulkan.wait(index % SLOTS)?;
            part.copy_from_slice(&self.staging.mapped[index % SLOTS * self.chunk..][..self.chunk]);
            requests.next().transpose()?;
        }
        Ok(())
    }
}
