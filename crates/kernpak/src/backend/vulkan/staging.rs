//! Copies between ordinary host memory and the device, through a few mapped chunks in turn, so that
//! the host's copy of one overlaps the device's of another.

use gpu_allocator::MemoryLocation;

use super::memory::host_memory;
use super::queue::VulkanQueue;
use crate::Result;
use crate::backend::{HostMemory, Queue, Span};

const CHUNKS: usize = 3;
const CHUNK_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Staging {
    /// Each with the timeline value of the last copy that uses it.
    chunks: [(Option<HostMemory>, u64); CHUNKS],
}

impl Staging {
    /// The chunk for part `index` of a transfer, once the device is done with it.
    fn chunk(&mut self, queue: &VulkanQueue, index: usize, bytes: usize) -> Result<&mut HostMemory> {
        let (memory, busy_until) = &mut self.chunks[index % CHUNKS];
        queue.timeline.wait(*busy_until)?;
        match memory.take().filter(|memory| memory.span.bytes >= bytes as u64) {
            Some(large_enough) => Ok(memory.insert(large_enough)),
            None => Ok(memory.insert(host_memory(
                &queue.gpu,
                bytes.next_power_of_two(),
                MemoryLocation::GpuToCpu,
            )?)),
        }
    }

    fn submit(&mut self, queue: &mut VulkanQueue, index: usize, from: Span, to: Span) -> Result<u64> {
        queue.copy(from, to)?;
        self.chunks[index % CHUNKS].1 = queue.submit()?;
        Ok(self.chunks[index % CHUNKS].1)
    }

    pub fn write(&mut self, queue: &mut VulkanQueue, to: Span, bytes: &[u8]) -> Result<()> {
        let mut last = 0;
        for (index, part) in bytes.chunks(CHUNK_BYTES).enumerate() {
            let chunk = self.chunk(queue, index, part.len())?;
            copy_part(&mut chunk.bytes_mut()[..part.len()], part, bytes.len());
            let from = chunk.span.part(0, part.len() as u64);
            last = self.submit(queue, index, from, to.part((index * CHUNK_BYTES) as u64, from.bytes))?;
        }
        queue.timeline.wait(last)
    }

    pub fn read(&mut self, queue: &mut VulkanQueue, from: Span, bytes: &mut [u8]) -> Result<()> {
        let (total, count, mut requested) = (bytes.len(), bytes.len().div_ceil(CHUNK_BYTES), 0);
        for (index, part) in bytes.chunks_mut(CHUNK_BYTES).enumerate() {
            while requested < count.min(index + CHUNKS) {
                let (start, size) =
                    (requested * CHUNK_BYTES, CHUNK_BYTES.min(total - requested * CHUNK_BYTES));
                let to = self.chunk(queue, requested, size)?.span.part(0, size as u64);
                self.submit(queue, requested, from.part(start as u64, to.bytes), to)?;
                requested += 1;
            }
            let chunk = self.chunk(queue, index, part.len())?;
            copy_part(part, &chunk.bytes()[..part.len()], total);
        }
        Ok(())
    }
}

/// Copies one part of a transfer of `total` bytes.
///
/// `memcpy` sees only the part, so it would write through the cache even where the whole cannot
/// stay there, and so read each line before it overwrites it.
fn copy_part(to: &mut [u8], from: &[u8], total: usize) {
    #[cfg(target_arch = "x86_64")]
    if total >= 8 * CHUNK_BYTES {
        use std::arch::x86_64::{
            __m128i, _MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
        };
        const PREFETCH_BYTES: usize = 8 << 10;
        #[repr(C, align(64))]
        struct Line([__m128i; 4]);

        // SAFETY: any bytes are a `Line`.
        let (head, lines, tail) = unsafe { to.align_to_mut::<Line>() };
        let (before, rest) = from.split_at(head.len());
        let (sources, after) = rest.split_at(size_of_val(lines));
        head.copy_from_slice(before);
        tail.copy_from_slice(after);
        // SAFETY: each access is to the 16 bytes of a reference, the stores are aligned, and the
        // fence comes before anything else can touch them.
        unsafe {
            for (Line(line), source) in lines.iter_mut().zip(sources.as_chunks::<64>().0) {
                // The hardware's prefetcher stops at the end of a page.
                _mm_prefetch(source.as_ptr().wrapping_add(PREFETCH_BYTES).cast(), _MM_HINT_T1);
                for (to, from) in line.iter_mut().zip(source.as_chunks::<16>().0) {
                    _mm_stream_si128(to, _mm_loadu_si128(from.as_ptr().cast()));
                }
            }
            _mm_sfence();
        }
        return;
    }
    to.copy_from_slice(from);
}
