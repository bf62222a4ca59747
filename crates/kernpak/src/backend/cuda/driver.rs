//! One CUDA device: its memory, and the way to its queues and code.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use kernpak_package::{DType, Format, Target, Version};

use super::api::{Code, Handle, TensorMapBytes, call, raw_call};
use super::compile::Toolchain;
use super::context::Context;
use super::function::Abilities;
use super::graph::Graph;
use super::queue::CudaQueue;
use crate::backend::{
    Command, Dialect, Driver, HostMemory, Memory, Queue, Recording, Span, TensorMapRequest,
};
use crate::batch::Dependencies;
use crate::{DeviceInfo, Error, Result};

pub(super) struct CudaDriver {
    pub context: Arc<Context>,
    pub abilities: Abilities,
    pub toolchain: Toolchain,
    version: Option<Version>,
}

/// Memory that is freed with this.
pub(super) enum Allocation {
    Device(Arc<Context>, u64),
    Host(Arc<Context>, Handle),
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match self {
            Self::Device(context, address) => {
                // SAFETY: we own it, and it is dropped only after the work that uses it.
                context.release(|api| unsafe { call!(api, cuMemFree(*address)) })
            }
            Self::Host(context, pointer) => {
                // SAFETY: as above.
                context.release(|api| unsafe { call!(api, cuMemFreeHost(pointer.0)) })
            }
        }
    }
}

impl CudaDriver {
    pub fn new(context: Context, info: &DeviceInfo) -> Self {
        let abilities = Abilities {
            shared_bytes: info.profile.limits.shared_bytes as u32,
            multiprocessors: info.profile.multiprocessors.unwrap_or(1),
            dependent_launch: matches!(info.profile.target, Target::Cuda(sm) if sm.capability.major >= 9),
        };
        let toolchain = Toolchain::new(&context.api, &info.profile);
        Self { context: Arc::new(context), abilities, toolchain, version: info.profile.driver }
    }

    fn check_allocation(
        &self,
        call: &'static str,
        code: Code,
        memory: &'static str,
        bytes: u64,
    ) -> Result<()> {
        if code == Code::OUT_OF_MEMORY {
            Err(Error::OutOfMemory { memory, bytes })
        } else {
            self.context.api.check(call, code)
        }
    }
}

impl Driver for CudaDriver {
    fn dialect(&self) -> &'static Dialect {
        &Dialect {
            cache_kind: "cuda",
            program: (Format::Cubin, None),
            has_dynamic_shared: true,
            has_signless_integers: false,
            has_opaque_binaries: false,
            links_dynamically: false,
        }
    }

    fn identity(&self) -> (usize, u64) {
        (self.context.api.cuInit.get().map_or(0, |init| init as usize), self.context.handle.0 as u64)
    }

    fn allocate(&self, bytes: u64) -> Result<Memory> {
        let (size, mut address) = (usize::try_from(bytes).unwrap_or(usize::MAX), 0);
        // SAFETY: `address` is a valid place to write.
        let code =
            self.context.beside_capture(|api| unsafe { raw_call!(api, cuMemAlloc(&mut address, size)) })?;
        self.check_allocation("cuMemAlloc", code, "device", bytes)?;
        let keep = Arc::new(Allocation::Device(Arc::clone(&self.context), address));
        Ok(Memory { span: Span { handle: 0, start: address, bytes }, address: Some(address), keep })
    }

    fn allocate_host(&self, bytes: usize) -> Result<HostMemory> {
        let mut pointer = ptr::null_mut();
        // SAFETY: `pointer` is a valid place to write.
        let code = self
            .context
            .beside_capture(|api| unsafe { raw_call!(api, cuMemHostAlloc(&mut pointer, bytes, 0)) })?;
        self.check_allocation("cuMemHostAlloc", code, "page-locked host", bytes as u64)?;
        let start = NonNull::new(pointer.cast())
            .ok_or_else(|| Error::unsupported("cuMemHostAlloc gave no memory"))?;
        let keep = Arc::new(Allocation::Host(Arc::clone(&self.context), Handle(pointer)));
        // SAFETY: the driver has just given us these bytes, and `keep` frees them.
        Ok(unsafe {
            HostMemory::zeroed(start, Span { handle: 0, start: pointer as u64, bytes: bytes as u64 }, keep)
        })
    }

    fn create_queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(CudaQueue::create(&self.context)?))
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        self.context.current(|api| unsafe { call!(api, cuCtxSynchronize()) })
    }

    fn record(
        &self,
        commands: &[&Command],
        dependencies: &Dependencies,
    ) -> Result<Option<Box<dyn Recording>>> {
        Ok(Some(Box::new(Graph::new(&self.context, commands, dependencies)?)))
    }

    fn patches_recordings(&self) -> bool {
        true
    }

    fn encode_tensor_map(&self, request: &TensorMapRequest<'_>) -> Result<[u8; 128]> {
        let TensorMapRequest { address, layout, tile, map } = *request;
        // The driver counts axes from the innermost, and has no stride for that one.
        let (mut shape, mut strides, mut sizes) = ([0; 5], [0; 5], [0; 5]);
        for (axis, ours) in (0..tile.len()).rev().enumerate() {
            shape[axis] = layout.shape()[ours] as u64;
            strides[axis] = (layout.strides()[ours] as u64).saturating_mul(layout.dtype.bytes().into());
            sizes[axis] = tile[ours];
        }
        let step =
            |bytes: u32, first: u32| (bytes / first).checked_ilog2().map_or(0, |step| step as c_int + 1);
        let (swizzle, promotion) = (step(map.swizzle, 32), step(map.l2_promotion, 64));
        let mut encoded = TensorMapBytes([0; 128]);
        // SAFETY: each array has a value for all of the at most five axes, and `encoded` is aligned.
        self.context.current(|api| unsafe {
            call!(
                api,
                cuTensorMapEncodeTiled(
                    &mut encoded,
                    tensor_map_type(layout.dtype),
                    tile.len() as u32,
                    address,
                    shape.as_ptr(),
                    strides[1..].as_ptr(),
                    sizes.as_ptr(),
                    [1; 5].as_ptr(),
                    0,
                    swizzle,
                    promotion,
                    map.fill_nan.into(),
                )
            )
        })?;
        Ok(mend_tensor_map(encoded.0, layout.bytes, self.version))
    }
}

/// Drivers up to CUDA 13.1 can set a bit that a tensor under 128 KiB must not have. CUTLASS and Triton clear it too.
fn mend_tensor_map(mut map: [u8; 128], tensor_bytes: u64, driver: Option<Version>) -> [u8; 128] {
    if tensor_bytes < 128 << 10 && driver.is_some_and(|version| version <= Version::new(13, 1)) {
        // Bit 21 of the second 64-bit word.
        map[10] &= !(1 << 5);
    }
    map
}

/// A `CUtensorMapDataType`. Types that it lacks move as unsigned integers of their size.
fn tensor_map_type(dtype: DType) -> c_int {
    match dtype {
        DType::I16 | DType::U16 => 1,
        DType::U32 => 2,
        DType::I32 => 3,
        DType::U64 => 4,
        DType::I64 => 5,
        DType::F16 => 6,
        DType::F32 => 7,
        DType::F64 => 8,
        DType::BF16 => 9,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_older_drivers_map_of_a_small_tensor_loses_its_bit() {
        let second_word = |bytes, minor| {
            let map = mend_tensor_map([0xff; 128], bytes, Some(Version::new(13, minor)));
            u64::from_le_bytes(map.as_chunks().0[1])
        };
        assert_eq!(second_word((128 << 10) - 1, 1), !(1 << 21));
        assert_eq!([second_word(128 << 10, 1), second_word(16, 2)], [u64::MAX; 2]);
    }
}
