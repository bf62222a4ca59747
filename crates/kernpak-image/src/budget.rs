//! Limits on what one file may cost to read, in proportion to its size.
//!
//! Compression, and tables that name one thing many times, let a small file stand for a huge one.

use std::cell::Cell;

use kernpak_package::{Slot, SpecConstant};

use crate::{EntryPoint, Error};

/// Each limit is a part for any file, and a part for each of its bytes.
const BYTES: (u64, u64) = (128 << 20, 64);
const STEPS: (u64, u64) = (1 << 24, 16);
/// Linkers let a name share the end of another, and some sections of a cubin share their data.
const SHARED_BYTES: (u64, u64) = (1 << 16, 8);

/// What is left of one limit.
pub(crate) struct Allowance {
    left: Cell<u64>,
    limit: u64,
    unit: &'static str,
}

impl Allowance {
    fn new((least, each): (u64, u64), file_bytes: u64, unit: &'static str) -> Self {
        let limit = file_bytes.saturating_mul(each).saturating_add(least);
        Self { left: limit.into(), limit, unit }
    }

    /// For the names or the sections of an ELF file, which may overlap.
    pub(crate) fn for_overlap(file_bytes: usize) -> Self {
        Self::new(SHARED_BYTES, file_bytes as u64, "bytes")
    }

    /// `what` is what takes them.
    #[inline(never)]
    pub(crate) fn spend(&self, count: usize, what: &'static str) -> Result<(), Error> {
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(left.ok_or(Error::TooLarge { what, limit: self.limit, unit: self.unit })?);
        Ok(())
    }

    /// Counts a name from an ELF file's table. One with no end may have taken a search through all of that.
    pub(crate) fn spend_on_name(&self, name: object::Result<&[u8]>) -> Result<(), Error> {
        self.spend(name.map_or(self.limit as usize / 256, <[u8]>::len), "reading its overlapping names")
    }
}

pub(crate) struct Budget {
    /// For images, once decompressed, and for what is told of their kernels.
    pub(crate) bytes: Allowance,
    /// For work that is done again for each kernel. A step is about an instruction.
    steps: Allowance,
}

impl Budget {
    pub(crate) fn for_file(bytes: u64) -> Self {
        Self { bytes: Allowance::new(BYTES, bytes, "bytes"), steps: Allowance::new(STEPS, bytes, "steps") }
    }

    pub(crate) fn work(&self, steps: usize) -> Result<(), Error> {
        self.steps.spend(steps, "following the code of each kernel")
    }

    pub(crate) fn describe(&self, bytes: usize) -> Result<(), Error> {
        self.bytes.spend(bytes, "describing its kernels")
    }

    /// Counts the memory of `kernel`, and gives it back.
    pub(crate) fn keep(&self, kernel: EntryPoint) -> Result<EntryPoint, Error> {
        let EntryPoint { entry, slots, aliases, warnings, .. } = &kernel;
        let mut bytes = size_of::<EntryPoint>() + entry.name.len();
        for text in aliases.iter().chain(warnings).chain(&entry.needs.features) {
            bytes += size_of::<String>() + text.len();
        }
        for slot in slots {
            bytes += size_of::<Slot>() + slot.name.as_ref().map_or(0, String::len);
        }
        for constant in &entry.spec_constants {
            bytes += size_of::<SpecConstant>() + constant.name.as_ref().map_or(0, String::len);
        }
        self.describe(bytes).map(|()| kernel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Image, ptx, spirv};

    /// The real limit takes an unoptimized build too long to reach.
    fn steps(read: fn(&[u8], &Budget) -> Result<Image, Error>, bytes: &[u8]) -> u64 {
        let budget = Budget::for_file(0);
        read(bytes, &budget).unwrap();
        let used = budget.steps.limit - budget.steps.left.replace(0);
        assert!(matches!(read(bytes, &budget), Err(Error::TooLarge { unit: "steps", .. })));
        used
    }

    #[test]
    fn a_callee_counts_for_each_kernel_but_its_registers_do_not() {
        let kernels: String = (0..100).map(|n| format!(".entry k{n}() {{ call f; }}\n")).collect();
        let text =
            format!(".version 8.0 .target sm_80 .global .b32 g; .func f() {{ add %a, %b, g; }}\n{kernels}");
        assert_eq!(steps(ptx::read, text.as_bytes()), 200);
    }

    #[test]
    fn demangling_and_both_dialects_of_spirv_count() {
        assert!(steps(ptx::read, b".version 8.0 .target sm_80 .entry _Z5scalePfS_f() {}") > 0);
        for path in ["spirv/addresses.chase.spv", "opencl/arguments.spv"] {
            assert!(steps(spirv::read, &std::fs::read(format!("tests/fixtures/{path}")).unwrap()) > 50);
        }
    }
}
