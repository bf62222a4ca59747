//! Kernels. The driver's object holds its arguments and group size, and serves one thread at a time.

use std::ffi::CStr;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use kernpak_package::{Effects, Place, Slot, Type};

use super::api::{Code, Handle, call, list, raw_call, text};
use super::context::{Context, Owned};
use super::module::{Module, refuse_code};
use super::types::*;
use crate::Result;
use crate::backend::{Dispatch, Function, FunctionRequest, LoadError, Resources};
use crate::order::Lock;

/// A `ze_kernel_handle_t`, which must go before its module.
pub(super) struct KernelObject {
    context: Arc<Context>,
    pub handle: Handle,
    pub owned: Owned,
}

impl KernelObject {
    pub fn create(context: &Arc<Context>, module: Handle, name: &CStr) -> Result<Self, LoadError> {
        let (desc, mut handle) =
            (KernelDesc { pKernelName: name.as_ptr(), ..Default::default() }, Handle::NULL);
        // SAFETY: the caller holds the module, and `handle` is a valid place to write.
        let code = unsafe { raw_call!(context.api, zeKernelCreate(module, &desc, &mut handle)) }?;
        refuse_code("zeKernelCreate", code)?;
        Ok(Self { context: Arc::clone(context), handle, owned: Owned::new(true) })
    }

    pub fn borrow(context: &Arc<Context>, handle: Handle) -> Self {
        Self { context: Arc::clone(context), handle, owned: Owned::new(false) }
    }

    pub fn name(&self) -> Result<String> {
        // SAFETY: the kernel lives as long as `self`, and `list` gives room for `count` bytes.
        list(|count, bytes| unsafe { call!(self.context.api, zeKernelGetName(self.handle, count, bytes)) })
            .map(|bytes| text(&bytes))
    }

    pub fn properties(&self) -> Result<Properties> {
        let mut told = KernelProperties::default();
        // SAFETY: the kernel lives as long as `self`, and `told` is a valid place to write.
        unsafe { call!(self.context.api, zeKernelGetProperties(self.handle, &mut told)) }?;
        let block = [told.requiredGroupSizeX, told.requiredGroupSizeY, told.requiredGroupSizeZ];
        let known = |number: u32| Some(number).filter(|number| *number > 0);
        let device_threads = self.context.hardware.info.profile.limits.threads;
        let own_threads = known(told.maxSubgroupSize.saturating_mul(told.maxNumSubgroups));
        Ok(Properties {
            arguments: told.numKernelArgs as usize,
            required_block: (block != [0; 3]).then(|| block.map(|size| size.max(1))),
            required_subgroup_size: known(told.requiredSubgroupSize),
            max_threads: own_threads.map_or(device_threads, |threads| threads.min(device_threads)),
            shared_bytes: told.localMemSize,
            resources: Resources {
                registers: None,
                local_bytes: Some(told.privateMemSize.into()),
                spill_bytes: Some(told.spillMemSize.into()),
                subgroup_size: known(told.requiredSubgroupSize).or(known(told.maxSubgroupSize)),
            },
        })
    }
}

impl Drop for KernelObject {
    fn drop(&mut self) {
        if self.owned.get() {
            // SAFETY: we own it, and it is dropped only after its launches.
            let _ = unsafe { call!(self.context.api, zeKernelDestroy(self.handle)) };
        }
    }
}

pub(super) struct Properties {
    arguments: usize,
    pub required_block: Option<[u32; 3]>,
    pub required_subgroup_size: Option<u32>,
    pub max_threads: u32,
    shared_bytes: u32,
    resources: Resources,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Passing {
    Value,
    Pointer,
    /// Its bytes are the size of the work-group memory that it points to.
    Local,
}

struct Argument {
    /// Where it is among a dispatch's bytes.
    bytes: Range<usize>,
    passing: Passing,
}

/// What the driver's object is known to hold.
struct Held {
    /// The context's when the arguments were set. The driver remembers the allocation behind each
    /// pointer, so an equal address is not enough. `None` if they are not known.
    epoch: Option<u64>,
    bytes: Box<[u8]>,
    block: [u32; 3],
    /// Whether others have the handle, and so may change any of this.
    is_shared: bool,
}

pub(super) struct ZeFunction {
    kernel: Arc<KernelObject>,
    arguments: Box<[Argument]>,
    held: Lock<Held>,
    pub cooperative: bool,
    properties: Properties,
    /// After `kernel`, so that it is dropped later.
    _module: Arc<Module>,
}

impl ZeFunction {
    pub fn new(
        module: Arc<Module>,
        kernel: Arc<KernelObject>,
        FunctionRequest { variant, fit, layout, .. }: &FunctionRequest<'_>,
    ) -> Result<Self, LoadError> {
        let (properties, slots) = (kernel.properties()?, &variant.slots);
        if properties.arguments != slots.len() {
            let (found, expected) = (properties.arguments, slots.len());
            return Err(LoadError::Refused(format!("as built, it takes {found} arguments, not {expected}")));
        }
        // Only the code can ask for a size, so a contract that wants one may be let down.
        if let Some((wanted, built)) = fit
            .subgroup_size
            .zip(properties.resources.subgroup_size)
            .filter(|(wanted, built)| wanted != built)
        {
            return Err(LoadError::Refused(format!(
                "needs subgroups of {wanted}, but was built for {built}"
            )));
        }
        let argument = |(slot, start): (&Slot, &usize)| Argument {
            bytes: *start..start + slot.ty.bytes() as usize,
            passing: match (slot.place, &slot.ty) {
                (Place::Local, _) => Passing::Local,
                (_, Type::Buffer(_)) => Passing::Pointer,
                _ => Passing::Value,
            },
        };
        let arguments: Box<[_]> = slots.iter().zip(&layout.positions).map(argument).collect();
        // The driver makes resident only what pointer arguments point to, unless it is told of more.
        let may_hold_address =
            |argument: &Argument| argument.passing == Passing::Value && argument.bytes.len() >= 8;
        if variant.effects != Effects::Arguments || arguments.iter().any(may_hold_address) {
            let all = KERNEL_INDIRECT_ACCESS_FLAG_HOST
                | KERNEL_INDIRECT_ACCESS_FLAG_DEVICE
                | KERNEL_INDIRECT_ACCESS_FLAG_SHARED;
            // SAFETY: nothing else uses the kernel yet.
            unsafe { call!(kernel.context.api, zeKernelSetIndirectAccess(kernel.handle, all)) }?;
        }
        let held =
            Held { epoch: None, bytes: vec![0; layout.direct_bytes].into(), block: [0; 3], is_shared: false };
        Ok(Self {
            kernel,
            arguments,
            held: Lock::new(held),
            cooperative: variant.cooperative,
            properties,
            _module: module,
        })
    }

    /// Gives out the handle. From now on each launch sets everything.
    pub fn share(&self) -> Handle {
        let mut held = self.held.lock();
        (held.is_shared, held.epoch) = (true, None);
        self.kernel.handle
    }

    /// Sets what differs from the last launch, and appends this one to `list`, which copies it all.
    /// `order` places any barrier. It runs under the lock, which is cheap to take only before the driver has written anything.
    #[inline]
    pub fn launch(
        &self,
        list: Handle,
        dispatch: &Dispatch,
        order: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let KernelObject { context, handle, .. } = &*self.kernel;
        let (mut held, epoch) = (self.held.lock(), context.epoch());
        // Taking it leaves everything unknown if a call fails.
        let is_stale = held.epoch.take() != Some(epoch);
        for (index, argument) in (0..).zip(&self.arguments) {
            let (new, old) =
                (&dispatch.bytes[argument.bytes.clone()], &mut held.bytes[argument.bytes.clone()]);
            if replace(old, new) || is_stale {
                self.set_argument(index, argument.passing, new, dispatch)?;
            }
        }
        if is_stale || held.block != dispatch.block {
            self.set_block(dispatch.block)?;
            held.block = dispatch.block;
        }
        held.epoch = (!held.is_shared).then_some(epoch);

        order()?;
        let [x, y, z] = dispatch.grid;
        let grid = GroupCount { groupCountX: x, groupCountY: y, groupCountZ: z };
        let (api, no_event, no_waits) = (&context.api, Handle::NULL, ptr::null());
        if self.cooperative {
            self.require_resident(dispatch.grid)?;
            // SAFETY: as below.
            return unsafe {
                call!(
                    api,
                    zeCommandListAppendLaunchCooperativeKernel(list, *handle, &grid, no_event, 0, no_waits)
                )
            };
        }
        // SAFETY: we hold the kernel's lock and the caller the list's. The layer above keeps the code and memory alive.
        unsafe { call!(api, zeCommandListAppendLaunchKernel(list, *handle, &grid, no_event, 0, no_waits)) }
    }

    #[inline]
    fn set_argument(&self, index: u32, passing: Passing, bytes: &[u8], dispatch: &Dispatch) -> Result<()> {
        let number = || match *bytes {
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
            _ => bytes.try_into().map_or(0, u64::from_ne_bytes),
        };
        // A driver looks up each address, and an empty view's can lie just past its allocation.
        let is_nothing = |address| {
            let mut views = dispatch.touched.iter().filter(|touch| touch.span.start == address).peekable();
            address == 0 || views.peek().is_some() && views.all(|touch| touch.span.bytes == 0)
        };
        let code = match passing {
            Passing::Local => self.set(index, number().max(1) as usize, None)?,
            Passing::Pointer if number() == 0 => self.set(index, bytes.len(), None)?,
            _ => self.set(index, bytes.len(), Some(bytes))?,
        };
        match code {
            Code::ERROR_INVALID_ARGUMENT if passing == Passing::Pointer && is_nothing(number()) => {
                self.set(index, bytes.len(), None)?
            }
            code => code,
        }
        .check("zeKernelSetArgumentValue")
    }

    /// No value stands for a null pointer, or for work-group memory of that size.
    #[inline]
    fn set(&self, index: u32, size: usize, value: Option<&[u8]>) -> Result<Code> {
        let (KernelObject { context, handle, .. }, value) =
            (&*self.kernel, value.map_or(ptr::null(), <[u8]>::as_ptr));
        // SAFETY: the caller holds the kernel's lock, and the driver copies the `size` bytes of a value.
        unsafe { raw_call!(context.api, zeKernelSetArgumentValue(*handle, index, size, value)) }
    }

    fn set_block(&self, [x, y, z]: [u32; 3]) -> Result<()> {
        // SAFETY: the caller holds the kernel's lock.
        unsafe { call!(self.kernel.context.api, zeKernelSetGroupSize(self.kernel.handle, x, y, z)) }
    }

    /// For the group size and local arguments that are set.
    fn most_groups(&self) -> Result<Option<u32>> {
        let (KernelObject { context, handle, .. }, mut groups) = (&*self.kernel, 0);
        // SAFETY: the caller holds the kernel's lock, and `groups` is a valid place to write.
        match unsafe {
            raw_call!(context.api, zeKernelSuggestMaxCooperativeGroupCount(*handle, &mut groups))
        }? {
            Code::ERROR_UNSUPPORTED_FEATURE => Ok(None),
            code => code.check("zeKernelSuggestMaxCooperativeGroupCount").map(|()| Some(groups)),
        }
    }

    /// A cooperative grid that is too large would hang, and the driver need not refuse it.
    fn require_resident(&self, grid: [u32; 3]) -> Result<()> {
        crate::backend::require_resident(grid, self.most_groups()?)
    }
}

/// Copies `new` over `old`, and says whether they differed. The usual sizes are spared two library calls.
#[inline]
fn replace(old: &mut [u8], new: &[u8]) -> bool {
    fn sized<const N: usize>(old: &mut [u8], new: &[u8]) -> Option<bool> {
        let (old, new) = (<&mut [u8; N]>::try_from(old).ok()?, <[u8; N]>::try_from(new).ok()?);
        Some(std::mem::replace(old, new) != new)
    }
    sized::<8>(old, new).or_else(|| sized::<4>(old, new)).unwrap_or_else(|| {
        let differs = old != new;
        old.copy_from_slice(new);
        differs
    })
}

impl Function for ZeFunction {
    fn max_threads(&self) -> u32 {
        self.properties.max_threads
    }

    fn static_shared_bytes(&self) -> u64 {
        self.properties.shared_bytes.into()
    }

    fn resources(&self) -> Result<Resources> {
        Ok(self.properties.resources)
    }

    /// `shared_bytes` stands for all the local arguments together.
    fn resident_groups(&self, block: [u32; 3], mut shared_bytes: u32) -> Result<Option<u32>> {
        let mut held = self.held.lock();
        held.epoch = None;
        for (index, _) in
            (0..).zip(&self.arguments).filter(|(_, argument)| argument.passing == Passing::Local)
        {
            let size = std::mem::take(&mut shared_bytes).max(1) as usize;
            self.set(index, size, None)?.check("zeKernelSetArgumentValue")?;
        }
        self.set_block(block)?;
        self.most_groups()
    }
}
