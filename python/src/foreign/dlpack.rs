//! Reads DLPack: a producer's table of C functions, or the capsule from `__dlpack__`.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode as Code, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
    DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLTensor,
};
use kernpak::cuda::Loan;
use kernpak::{Buffer, DType};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{Location, Problem, View, on_the_host};

pub const LEGACY: &CStr = c"dltensor";
pub const VERSIONED: &CStr = c"dltensor_versioned";

/// The usual types come first.
const TYPES: [(Code, DType); 15] = [
    (Code::FLOAT, DType::F32),
    (Code::FLOAT, DType::F16),
    (Code::BFLOAT, DType::BF16),
    (Code::INT, DType::I32),
    (Code::INT, DType::I64),
    (Code::UINT, DType::U8),
    (Code::INT, DType::I8),
    (Code::FLOAT8_E4M3FN, DType::F8E4M3),
    (Code::FLOAT8_E5M2, DType::F8E5M2),
    (Code::BOOL, DType::Bool),
    (Code::FLOAT, DType::F64),
    (Code::INT, DType::I16),
    (Code::UINT, DType::U16),
    (Code::UINT, DType::U32),
    (Code::UINT, DType::U64),
];

pub fn data_type(dtype: DType) -> Option<DLDataType> {
    let (code, _) = TYPES.iter().find(|(_, known)| *known == dtype)?;
    Some(DLDataType { code: *code, bits: dtype.bytes() as u8 * 8, lanes: 1 })
}

#[inline]
fn dtype_of(DLDataType { code, bits, lanes }: DLDataType) -> Option<DType> {
    let is_it = |(known, dtype): &(Code, DType)| *known == code && dtype.bytes() * 8 == u32::from(bits);
    TYPES.into_iter().find(is_it).filter(|_| lanes == 1).map(|(_, dtype)| dtype)
}

#[inline]
pub fn location(kind: DLDeviceType, index: i32) -> Result<Location, Problem> {
    match (kind, usize::try_from(index)) {
        (DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED, Ok(index)) => Ok(Location::Cuda(index)),
        (DLDeviceType::CPU | DLDeviceType::CUDAHOST, _) => Err(on_the_host()),
        _ => {
            Err(format!("is on device {index} of DLPack's type {}; only CUDA arrays can be borrowed", kind.0))
        }
    }
}

/// # Safety
/// `tensor` is as DLPack specifies.
#[inline]
unsafe fn read(tensor: &DLTensor, view: &mut View) -> Result<(), Problem> {
    let location = location(tensor.device.device_type, tensor.device.device_id)?;
    let DLDataType { code, bits, lanes } = tensor.dtype;
    let dtype = dtype_of(tensor.dtype).ok_or_else(|| {
        format!("has elements that kernpak has no type for (DLPack code {}, {lanes} x {bits} bits)", code.0)
    })?;
    let axes = |start: *mut i64| {
        // SAFETY: each list is null or has an item for each axis.
        (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, tensor.ndim.max(0) as usize) })
    };
    let address = (tensor.data.addr() as u64).wrapping_add(tensor.byte_offset);
    view.set((location, address, dtype), axes(tensor.shape).unwrap_or_default(), axes(tensor.strides))
}

/// # Safety
/// `managed` is as DLPack specifies for its version.
unsafe fn read_versioned(managed: NonNull<DLManagedTensorVersioned>, view: &mut View) -> Result<(), Problem> {
    // SAFETY: every version starts with its number.
    let major = unsafe { (*managed.as_ptr()).version.major };
    if major != DLPACK_MAJOR_VERSION {
        return Err(format!("comes in version {major} of DLPack, and kernpak reads {DLPACK_MAJOR_VERSION}"));
    }
    // SAFETY: the caller's promise, and the version is ours.
    let managed = unsafe { managed.as_ref() };
    // What a kernel wrote to a copy would be lost.
    let read_only = managed.flags.intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED);
    // SAFETY: as above.
    unsafe { read(&managed.dl_tensor, view) }.map(|()| view.read_only = read_only)
}

/// The tensor stays the capsule's, whose destructor releases it.
pub fn read_capsule(capsule: &Bound<'_, PyAny>, view: &mut View) -> Result<(), Problem> {
    let not_dlpack = || "gives something other than a DLPack capsule".to_owned();
    let capsule = capsule.cast::<PyCapsule>().map_err(|_| not_dlpack())?;
    if capsule.is_valid_checked(Some(VERSIONED)) {
        let managed = capsule.pointer_checked(Some(VERSIONED)).map_err(|_| not_dlpack())?;
        // SAFETY: that is what a capsule of this name holds.
        return unsafe { read_versioned(managed.cast(), view) };
    }
    let managed = capsule.pointer_checked(Some(LEGACY)).map_err(|_| not_dlpack())?;
    // SAFETY: as above.
    unsafe { read(&managed.cast::<DLManagedTensor>().as_ref().dl_tensor, view) }
}

/// A producer's C functions, which describe an array with no Python call and no synchronization.
#[derive(Clone, Copy)]
pub struct Exchange(&'static DLPackExchangeAPI);

// SAFETY: the table never changes, and lives as long as the process.
unsafe impl Send for Exchange {}
// SAFETY: as above.
unsafe impl Sync for Exchange {}

impl PartialEq for Exchange {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Exchange {
    /// The table that an array's type offers, in the version that we know.
    pub fn of(class: &Bound<'_, PyAny>) -> Option<Self> {
        let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
        let mut header = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?.cast();
        loop {
            // SAFETY: a capsule of this name holds a chain of static tables, each of which starts with a header.
            let dlpark::ffi::DLPackExchangeAPIHeader { version, prev_api } = unsafe { header.read() };
            if version.major == DLPACK_MAJOR_VERSION {
                // SAFETY: as above, and the rest of this one is as we know it.
                return Some(Self(unsafe { header.cast().as_ref() }));
            }
            header = NonNull::new(prev_api)?;
        }
    }

    /// `array` is of the type that offered this table. The quicker form does not tell if it is read-only.
    #[inline]
    pub fn view(self, array: &Bound<'_, PyAny>, is_writable: bool, view: &mut View) -> Result<(), Problem> {
        let refusal = || format!("cannot be lent: {}", PyErr::fetch(array.py()));
        if let Some(describe) = self.0.dltensor_from_py_object_no_sync.filter(|_| is_writable) {
            let mut tensor = MaybeUninit::uninit();
            // SAFETY: the object is the producer's own, which fills the tensor unless it fails.
            return unsafe {
                if describe(array.as_ptr().cast(), tensor.as_mut_ptr()) != 0 {
                    return Err(refusal());
                }
                read(tensor.assume_init_ref(), view)
            };
        }
        let (export, mut managed) = (self.0.managed_tensor_from_py_object_no_sync, ptr::null_mut());
        // SAFETY: as above.
        let exported =
            export.is_some_and(|export| unsafe { export(array.as_ptr().cast(), &mut managed) } == 0);
        let managed = NonNull::new(managed).filter(|_| exported).ok_or_else(refusal)?;
        // SAFETY: it is ours to read and then delete; the array itself keeps the memory.
        unsafe {
            let outcome = read_versioned(managed, view);
            if let Some(delete) = (*managed.as_ptr()).deleter {
                delete(managed.as_ptr());
            }
            outcome
        }
    }

    /// Points `loan` at an array on the CUDA device of that index, unless it needs a closer look: it has no
    /// memory, a negative stride, or no stride of 1 and so may be lazily negated.
    ///
    /// # Safety
    /// `array` is of the type that offered this table, and its memory outlives the work that uses the result.
    #[inline]
    pub unsafe fn lend<'a>(
        self,
        array: &Bound<'_, PyAny>,
        index: usize,
        loan: &'a mut Loan,
    ) -> Option<&'a Buffer> {
        let (describe, mut tensor) = (self.0.dltensor_from_py_object_no_sync?, MaybeUninit::uninit());
        // SAFETY: the object is the producer's own.
        if unsafe { describe(array.as_ptr().cast(), tensor.as_mut_ptr()) } != 0 {
            drop(PyErr::take(array.py()));
            return None;
        }
        // SAFETY: the producer fills it unless it fails.
        let DLTensor { data, byte_offset, device, dtype, ndim, shape, strides } =
            unsafe { tensor.assume_init() };
        let is_here =
            device.device_type == DLDeviceType::CUDA && usize::try_from(device.device_id) == Ok(index);
        if !is_here || data.is_null() || shape.is_null() || strides.is_null() || usize::BITS != i64::BITS {
            return None;
        }
        // SAFETY: each list has an item of this size for each axis.
        let axes = |start: *mut i64| unsafe {
            std::slice::from_raw_parts(start.cast::<usize>(), ndim.max(0) as usize)
        };
        let (shape, strides) = (axes(shape), axes(strides));
        if strides.iter().all(|stride| *stride != 1)
            || shape.iter().chain(strides).any(|size| size.cast_signed() < 0)
        {
            return None;
        }
        let address = (data.addr() as u64).wrapping_add(byte_offset);
        // SAFETY: it is on the loan's device, and the rest is the caller's promise.
        unsafe { loan.point_at(address, dtype_of(dtype)?, shape, Some(strides)) }.ok()
    }

    /// The `CUstream` that the producer enqueues on now.
    #[inline]
    pub fn current_stream(self, py: Python<'_>, index: usize) -> PyResult<usize> {
        let mut stream = ptr::null_mut();
        let Some(ask) = self.0.current_work_stream else { return Ok(0) };
        // SAFETY: `stream` is a valid place to write.
        match unsafe { ask(DLDeviceType::CUDA, index as i32, &mut stream) } {
            0 => Ok(stream.expose_provenance()),
            _ => Err(PyErr::fetch(py)),
        }
    }
}
