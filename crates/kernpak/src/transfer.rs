//! Moving data between the host and a device.

use std::fmt;

use kernpak_package::DType;

use crate::backend::{HostMemory, Queue, Span};
use crate::order::{Resource, Use};
use crate::{Buffer, Device, Element, Error, Result, Stream};

impl Device {
    /// A one-dimensional buffer with a copy of `data`.
    pub fn upload<T: Element>(&self, data: &[T]) -> Result<Buffer> {
        self.upload_bytes(T::DTYPE, &[data.len()], bytemuck::cast_slice(data))
    }

    /// A buffer of any type and shape, with a copy of `bytes`.
    pub fn upload_bytes(&self, dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Buffer> {
        let buffer = self.empty(dtype, shape)?;
        buffer.write_bytes(bytes)?;
        Ok(buffer)
    }

    /// Zeroed host memory for [`Stream::upload`] and [`Stream::download`].
    pub fn host_buffer(&self, bytes: usize) -> Result<HostBuffer> {
        let memory = self.with_memory(|driver| driver.allocate_host(bytes.max(1)))?;
        Ok(HostBuffer { resource: Resource::new(self, memory.keep.clone()), memory, bytes })
    }
}

/// These wait for the work that conflicts with them, on any stream, and return when they are done.
impl Buffer {
    /// Its elements, in row-major order.
    pub fn read<T: Element>(&self) -> Result<Vec<T>> {
        self.require_type::<T>()?;
        let mut data = zeroed(self.len())?;
        self.read_into(&mut data)?;
        Ok(data)
    }

    /// Its bytes, whatever its type.
    pub fn read_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = zeroed(self.byte_len())?;
        self.read_bytes_into(&mut bytes)?;
        Ok(bytes)
    }

    /// Copies its elements into `data`, which has as many.
    pub fn read_into<T: Element>(&self, data: &mut [T]) -> Result<()> {
        self.require_type::<T>()?;
        self.read_bytes_into(bytemuck::cast_slice_mut(data))
    }

    /// Copies its bytes into `bytes`, which has as many.
    pub fn read_bytes_into(&self, bytes: &mut [u8]) -> Result<()> {
        self.require_bytes(bytes.len())?;
        self.blocking(false, |queue, span| queue.read(span, bytes))
    }

    /// Replaces its elements with `data`, which has as many.
    pub fn write<T: Element>(&self, data: &[T]) -> Result<()> {
        self.require_type::<T>()?;
        self.write_bytes(bytemuck::cast_slice(data))
    }

    /// Replaces its bytes with `bytes`, which has as many.
    pub fn write_bytes(&self, bytes: &[u8]) -> Result<()> {
        self.require_bytes(bytes.len())?;
        self.layout.require_writable()?;
        self.blocking(true, |queue, span| queue.write(span, bytes))
    }

    /// A copy on `device`, which may be of any back end. It goes through the host.
    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        device.upload_bytes(self.dtype(), self.shape(), &self.read_bytes()?)
    }

    fn require_type<T: Element>(&self) -> Result<()> {
        if self.dtype() == T::DTYPE {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the buffer is {}, but the host's elements are {}",
            self.layout,
            T::DTYPE
        )))
    }

    fn require_bytes(&self, bytes: usize) -> Result<()> {
        self.layout.require_dense("transfer")?;
        if bytes == self.byte_len() {
            return Ok(());
        }
        let (layout, size) = (&self.layout, self.byte_len());
        Err(Error::invalid(format!(
            "the buffer is {layout}, {size} bytes, but the host's data is {bytes} bytes"
        )))
    }

    /// Runs `work`, which returns only when its queue is idle, after all that conflicts with it.
    pub(crate) fn blocking(
        &self,
        writes: bool,
        work: impl FnOnce(&mut dyn Queue, Span) -> Result<()>,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let tracker = self.device().tracker();
        self.device().with_idle_lane(|lane| {
            let used = Use { usage: &self.resource.usage, writes };
            let mut guard = lane.lock();
            if guard.queue.is_none() {
                guard.attach(tracker.driver.create_queue()?);
            }
            let done = tracker.stamp(guard, [used].into_iter()).and_then(|mut guard| {
                work(guard.queue()?, self.span).map(|()| lane.retire(guard.sequence()))
            });
            // Its queue might fail for ever, and with that every later transfer.
            done.inspect_err(|_| lane.lock().abandon_queue())
        })?;
        tracker.collect();
        Ok(())
    }
}

fn zeroed<T: Element>(count: usize) -> Result<Vec<T>> {
    let bytes = (count as u64).saturating_mul(size_of::<T>() as u64);
    bytemuck::try_zeroed_vec(count).map_err(|()| Error::OutOfMemory { memory: "host", bytes })
}

/// Page-locked host memory, which a device copies to and from at full speed while the host goes on.
pub struct HostBuffer {
    memory: HostMemory,
    resource: Resource,
    bytes: usize,
}

impl HostBuffer {
    /// Its contents, as many whole elements as fit.
    pub fn as_slice<T: Element>(&self) -> &[T] {
        bytemuck::cast_slice(&self.memory.bytes()[..self.bytes - self.bytes % size_of::<T>()])
    }

    /// Its contents, as many whole elements as fit.
    pub fn as_mut_slice<T: Element>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.memory.bytes_mut()[..self.bytes - self.bytes % size_of::<T>()])
    }

    /// Whether its transfers have finished, for [`Stream::transfer_in_place`].
    #[doc(hidden)]
    pub fn is_idle(&self) -> Result<bool> {
        self.resource.device.tracker().is_finished(&self.resource.usage)
    }

    /// Waits for its transfers, for [`Stream::transfer_in_place`].
    #[doc(hidden)]
    pub fn wait_until_idle(&self) -> Result<()> {
        self.resource.device.tracker().finish(&self.resource.usage)
    }
}

impl fmt::Debug for HostBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HostBuffer({} bytes for {})", self.bytes, self.resource.device)
    }
}

/// A copy in flight, which owns its host memory. Dropping it lets the copy finish unwatched.
#[derive(Debug)]
pub struct Transfer(HostBuffer);

impl Transfer {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> Result<bool> {
        self.0.is_idle()
    }

    /// Waits for the copy, and gives the host memory back.
    pub fn wait(self) -> Result<HostBuffer> {
        self.0.wait_until_idle()?;
        Ok(self.0)
    }
}

impl Stream {
    /// Enqueues a copy of all of `from` into `to`, which has as many bytes.
    pub fn upload(&self, from: HostBuffer, to: &Buffer) -> Result<Transfer> {
        self.transfer(&from, to, true).map(|()| Transfer(from))
    }

    /// Enqueues a copy of all of `from` into `to`, which has as many bytes.
    pub fn download(&self, from: &Buffer, to: HostBuffer) -> Result<Transfer> {
        self.transfer(&to, from, false).map(|()| Transfer(to))
    }

    /// An upload or a download for the C API, whose caller keeps the host memory.
    ///
    /// # Safety
    /// Nothing touches the contents of `host` until it is idle.
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn transfer_in_place(&self, host: &HostBuffer, buffer: &Buffer, upload: bool) -> Result<()> {
        self.transfer(host, buffer, upload)
    }

    fn transfer(&self, host: &HostBuffer, buffer: &Buffer, upload: bool) -> Result<()> {
        self.device.require_same(buffer.device(), "the buffer")?;
        self.device.require_same(&host.resource.device, "the host buffer")?;
        buffer.require_bytes(host.bytes)?;
        if upload {
            buffer.layout.require_writable()?;
        }
        if !buffer.is_empty() {
            let mut guard = self.lane.lock();
            // A replay would touch the host memory after it was given back.
            guard.refuse_in_capture("transfer host memory on")?;
            let uses = [(&host.resource, !upload), (&*buffer.resource, upload)];
            let uses = uses.map(|(resource, writes)| Use { usage: &resource.usage, writes });
            let mut guard = self.device.tracker().stamp(guard, uses.into_iter())?;
            let (from, to) =
                if upload { (host.memory.span, buffer.span) } else { (buffer.span, host.memory.span) };
            guard.queue()?.copy(from, to)?;
            // A marker now starts the copy, and keeps `wait` from waiting for later work too.
            let sequence = guard.sequence();
            guard.marker(sequence)?;
        }
        Ok(())
    }
}
