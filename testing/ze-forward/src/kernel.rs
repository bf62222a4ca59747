//! Kernels, and the copy of their state that a launch takes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use crate::abi::{KernelDesc, KernelProperties};
use crate::device::{MAX_GROUP_SIZE, MAX_LOCAL_MEMORY};
use crate::handles::{Handle, Usage};
use crate::lock;
use crate::module::Module;
use crate::opencl::{self, Argument};
use crate::pointers::{In, Listing, Out};
use crate::queue::Place;
use crate::reflect::{Entry, Parameter};
use crate::status::{
    INVALID_ARGUMENT, INVALID_KERNEL_ARGUMENT_INDEX, INVALID_KERNEL_NAME, INVALID_NULL_POINTER, Result,
    require,
};

/// The runtime promises no progress to a group that waits for another.
pub const COOPERATIVE_GROUPS: u32 = 1;

pub struct Kernel {
    module: Arc<Module>,
    entry: Entry,
    native: opencl::Kernel,
    local_memory: usize,
    state: Mutex<State>,
    usage: Arc<Usage>,
}

struct State {
    /// Each with the allocation that it points into.
    arguments: Vec<Option<(Argument, Option<Arc<Usage>>)>>,
    group: [u32; 3],
    indirect_access: u32,
}

pub struct Launch {
    kernel: Arc<Kernel>,
    arguments: Vec<Argument>,
    group: [u32; 3],
    groups: [u32; 3],
}

impl Launch {
    pub fn enqueue(&self, queue: &mut opencl::Queue) -> opencl::Outcome {
        if self.groups.contains(&0) {
            return Ok(());
        }
        let local = self.group.map(|size| size as usize);
        let global = std::array::from_fn(|axis| local[axis] * self.groups[axis] as usize);
        queue.launch(&self.kernel.native, &self.arguments, global, local)
    }
}

impl Kernel {
    /// A launch with the present arguments and group size, and the objects that it needs.
    pub fn capture(self: Arc<Self>, place: &Place, groups: [u32; 3]) -> Result<(Launch, Vec<Arc<Usage>>)> {
        place.context.check_same(&self.module.context, "kernel")?;
        require!(place.device == self.module.ordinal, INVALID_ARGUMENT, "the kernel is for another device");
        let state = lock(&self.state);
        let mut arguments = Vec::with_capacity(state.arguments.len());
        let mut uses = Vec::with_capacity(state.arguments.len() + 3);
        let mut local = self.local_memory;
        uses.push(self.usage.clone());
        for (index, slot) in state.arguments.iter().enumerate() {
            let unset = || {
                INVALID_ARGUMENT.because(format_args!("argument {index} of {:?} is not set", self.entry.name))
            };
            let (argument, allocation) = slot.as_ref().ok_or_else(unset)?;
            if let Argument::Local(size) = argument {
                local = local.saturating_add(*size);
            }
            arguments.push(argument.clone());
            uses.extend(allocation.clone());
        }
        require!(local <= MAX_LOCAL_MEMORY, OUT_OF_DEVICE_MEMORY, "{local} bytes of local memory");
        let group = state.group;
        drop(state);
        Ok((Launch { kernel: self, arguments, group, groups }, uses))
    }
}

pub extern "C" fn create(module: Handle<Module>, desc: In<KernelDesc>, out: Out<Handle<Kernel>>) -> Result {
    let (module, desc) = (module.get()?, desc.descriptor()?);
    require!(desc.flags <= 3, INVALID_ENUMERATION, "kernel flags {:#x}", desc.flags);
    let name = desc.pKernelName.text().ok_or(INVALID_NULL_POINTER)?;
    let program = module.program()?;
    let entry = module.entries().find(|entry| *entry.name == *name).cloned();
    let entry =
        entry.ok_or_else(|| INVALID_KERNEL_NAME.because(format_args!("there is no kernel {name:?}")))?;
    let native = program.kernel(name).map_err(|why| INVALID_KERNEL_NAME.because(why))?;
    let arguments = vec![None; entry.parameters.len()];
    let state = Mutex::new(State { arguments, group: entry.group.unwrap_or([1; 3]), indirect_access: 0 });
    let local_memory = native.local_memory();
    out.create(Kernel { module: module.clone(), entry, native, local_memory, state, usage: Arc::default() })?;
    module.kernels.fetch_add(1, SeqCst);
    Ok(())
}

pub extern "C" fn destroy(kernel: Handle<Kernel>) -> Result {
    kernel.destroy(|kernel| {
        kernel.usage.retire(&kernel.module.context, "zeKernelDestroy")?;
        kernel.module.kernels.fetch_sub(1, SeqCst);
        Ok(())
    })
}

pub extern "C" fn set_group_size(kernel: Handle<Kernel>, x: u32, y: u32, z: u32) -> Result {
    let (kernel, group) = (kernel.get()?, [x, y, z]);
    let total = x.saturating_mul(y).saturating_mul(z);
    require!((1..=MAX_GROUP_SIZE).contains(&total), INVALID_GROUP_SIZE_DIMENSION, "a group of {group:?}");
    let required = kernel.entry.group.unwrap_or(group);
    require!(group == required, INVALID_GROUP_SIZE_DIMENSION, "a group of {group:?}, not {required:?}");
    lock(&kernel.state).group = group;
    Ok(())
}

/// Like Intel's driver, this ignores a required size.
pub extern "C" fn suggest_group_size(
    kernel: Handle<Kernel>,
    x: u32,
    y: u32,
    z: u32,
    out_x: Out<u32>,
    out_y: Out<u32>,
    out_z: Out<u32>,
) -> Result {
    kernel.get()?;
    let mut room = 256;
    for (width, out) in [(x, out_x), (y, out_y), (z, out_z)] {
        require!(width > 0, INVALID_GLOBAL_WIDTH_DIMENSION, "a global size of {:?}", [x, y, z]);
        let size = (1..=room).rev().find(|size| width.is_multiple_of(*size)).unwrap_or(1);
        room /= size;
        out.set(size)?;
    }
    Ok(())
}

pub extern "C" fn cooperative_groups(kernel: Handle<Kernel>, out: Out<u32>) -> Result {
    kernel.get()?;
    out.set(COOPERATIVE_GROUPS)
}

pub extern "C" fn set_argument(kernel: Handle<Kernel>, index: u32, size: usize, value: In<u8>) -> Result {
    let (kernel, index) = (kernel.get()?, index as usize);
    let parameter = kernel.entry.parameters.get(index);
    let parameter =
        *parameter.ok_or_else(|| INVALID_KERNEL_ARGUMENT_INDEX.because(format_args!("argument {index}")))?;
    let bytes = |wanted: usize| {
        require!(
            size == wanted,
            INVALID_KERNEL_ARGUMENT_SIZE,
            "argument {index} has {size} bytes, not {wanted}"
        );
        // SAFETY: `size` is the length of `value`.
        unsafe { value.slice(size) }
    };
    let given = value.optional().is_some();
    let argument = match parameter {
        Parameter::Value(wanted) => (Argument::Value(bytes(wanted)?.into()), None),
        Parameter::Local => {
            require!(!given, INVALID_ARGUMENT, "argument {index} is local memory, which takes no value");
            require!(size > 0, INVALID_KERNEL_ARGUMENT_SIZE, "argument {index} is empty local memory");
            (Argument::Local(size), None)
        }
        Parameter::Pointer if !given => (Argument::Pointer(0), None),
        Parameter::Pointer => {
            let address = bytes(size_of::<usize>())?.try_into().map_or(0, usize::from_ne_bytes);
            let allocation = (address != 0).then(|| kernel.module.context.allocations.owning(address, 0));
            (Argument::Pointer(address), allocation.transpose()?)
        }
        Parameter::Opaque => {
            return Err(crate::status::UNSUPPORTED_FEATURE.because("an image or sampler argument"));
        }
    };
    lock(&kernel.state).arguments[index] = Some(argument);
    Ok(())
}

pub extern "C" fn set_indirect_access(kernel: Handle<Kernel>, flags: u32) -> Result {
    require!(flags <= 7, INVALID_ENUMERATION, "indirect access flags {flags:#x}");
    lock(&kernel.get()?.state).indirect_access = flags;
    Ok(())
}

pub extern "C" fn indirect_access(kernel: Handle<Kernel>, out: Out<u32>) -> Result {
    out.set(lock(&kernel.get()?.state).indirect_access)
}

pub extern "C" fn properties(kernel: Handle<Kernel>, mut out: Out<KernelProperties>) -> Result {
    let (kernel, out) = (kernel.get()?, out.properties()?);
    out.numKernelArgs = kernel.entry.parameters.len() as u32;
    [out.requiredGroupSizeX, out.requiredGroupSizeY, out.requiredGroupSizeZ] =
        kernel.entry.group.unwrap_or([0; 3]);
    out.requiredSubgroupSize = kernel.entry.subgroup.unwrap_or(0);
    let group = kernel.entry.group.unwrap_or([MAX_GROUP_SIZE, 1, 1]);
    out.maxSubgroupSize = kernel.native.subgroup_size(group.map(|size| size as usize)).max(1) as u32;
    out.maxNumSubgroups = MAX_GROUP_SIZE / out.maxSubgroupSize;
    out.localMemSize = kernel.local_memory as u32;
    Ok(())
}

pub extern "C" fn name(kernel: Handle<Kernel>, size: Out<usize>, out: Out<u8>) -> Result {
    Listing(size, out).text(&kernel.get()?.entry.name)
}
