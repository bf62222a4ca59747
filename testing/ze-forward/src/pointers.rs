//! Pointer parameters. Only the driver's caller makes these, and the specification has it promise
//! that each is null or valid until the call returns.

use std::ffi::{CStr, c_char};

use crate::abi::{Header, Tagged};
use crate::status::{INVALID_NULL_POINTER, Result, require};

/// A pointer that the driver reads through.
#[repr(transparent)]
pub struct In<T>(*const T);

/// A pointer that the driver writes through.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> In<T> {
    pub fn optional(&self) -> Option<&T> {
        // SAFETY: the pointer is null or valid, as the module says.
        unsafe { self.0.as_ref() }
    }

    pub fn get(&self) -> Result<&T> {
        self.optional().ok_or_else(|| INVALID_NULL_POINTER.because("an input is null"))
    }

    /// # Safety
    /// `count` is the length that the specification gives this array.
    pub unsafe fn slice(&self, count: usize) -> Result<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        require!(!self.0.is_null(), INVALID_NULL_POINTER, "an array of {count} is null");
        // SAFETY: it is not null, and the caller vouches for the length.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }
}

impl<T: Tagged> In<T> {
    /// The descriptor, if its `stype` is right.
    pub fn descriptor(&self) -> Result<&T> {
        check_tag(self.get()?)?;
        self.get()
    }
}

impl In<Header> {
    /// The structure of type `T` in this `pNext` chain.
    pub fn find<T: Tagged>(&self) -> Option<&T> {
        let header = self.optional()?;
        if !T::TAGS.contains(&header.stype) {
            return header.next.find();
        }
        // SAFETY: its tag says that the structure is a `T`.
        Some(unsafe { &*self.0.cast() })
    }
}

impl In<c_char> {
    pub fn text(&self) -> Option<&CStr> {
        // SAFETY: every `const char*` of the API ends in NUL.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) })
    }
}

fn check_tag<T: Tagged>(structure: &T) -> Result {
    let found = structure.tag();
    require!(T::TAGS.contains(&found), INVALID_ARGUMENT, "stype is {found:#x}, not {:#x}", T::TAGS[0]);
    Ok(())
}

impl<T> Out<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn set(&self, value: T) -> Result {
        require!(!self.is_null(), INVALID_NULL_POINTER, "an output is null");
        self.set_optional(value);
        Ok(())
    }

    pub fn set_optional(&self, value: T) {
        if !self.is_null() {
            // SAFETY: the pointer is valid, as the module says.
            unsafe { self.0.write(value) }
        }
    }

    /// What the caller put there.
    pub fn current(&mut self) -> Result<&mut T> {
        // SAFETY: the pointer is null or valid, as the module says.
        unsafe { self.0.as_mut() }.ok_or_else(|| INVALID_NULL_POINTER.because("an output is null"))
    }
}

impl<T: Tagged> Out<T> {
    /// The structure to fill in, cleared but for its header.
    pub fn properties(&mut self) -> Result<&mut T> {
        check_tag(self.current()?)?;
        // SAFETY: a tagged structure is a header and then integers, for which zero is valid.
        unsafe {
            self.0.cast::<u8>().add(size_of::<Header>()).write_bytes(0, size_of::<T>() - size_of::<Header>())
        };
        self.current()
    }
}

/// The two parameters of a query that is called once for the count and again for the items.
pub struct Listing<N, T>(pub Out<N>, pub Out<T>);

impl<N: Copy + TryFrom<usize> + TryInto<usize>, T> Listing<N, T> {
    /// Reports `available` items, and has `write` fill in those that there is room for.
    pub fn each(mut self, available: usize, mut write: impl FnMut(usize, Out<T>) -> Result) -> Result {
        let mut count = available;
        if !self.1.is_null() {
            let room = (*self.0.current()?).try_into().unwrap_or(0);
            if room != 0 {
                count = room.min(available);
                (0..count).try_for_each(|index| write(index, Out(self.1.0.wrapping_add(index))))?;
            }
        }
        self.0.set(N::try_from(count).map_err(|_| crate::status::UNSUPPORTED_SIZE)?)
    }

    pub fn copy(self, items: &[T]) -> Result
    where
        T: Copy,
    {
        self.each(items.len(), |index, out| out.set(items[index]))
    }
}

/// `text` in a C array, cut to leave room for the NUL.
pub fn fixed_text<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().filter(|_| index + 1 < N).unwrap_or(0))
}

impl Listing<usize, u8> {
    /// Copies as much of `text` as fits before a NUL.
    pub fn text(mut self, text: &CStr) -> Result {
        let bytes = text.to_bytes_with_nul();
        let room = if self.1.is_null() { 0 } else { *self.0.current()? };
        self.each(bytes.len(), |index, out| out.set(if index + 1 == room { 0 } else { bytes[index] }))
    }
}
