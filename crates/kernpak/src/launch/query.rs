//! What can be asked of a kernel's code once it is built.

use std::sync::Arc;

use kernpak_package::plan::volume;
use kernpak_package::{Code, Variant};

use super::Plan;
use super::candidate::{Built, Candidate};
use crate::backend::{Function, Resources};
use crate::{Error, Global, Result};

/// What one variant's code uses and allows on one device. What the driver does not tell is `None`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// The variant's label.
    pub variant: String,
    /// The entry point's symbol.
    pub symbol: String,
    /// Registers for each thread.
    pub registers: Option<u32>,
    /// Static shared memory for each work-group.
    pub shared_bytes: u64,
    /// Memory that is private to each thread and not in registers.
    pub local_bytes: Option<u64>,
    /// What the compiler had to move out of registers.
    pub spill_bytes: Option<u64>,
    /// The only work-group size that it runs with, if it has one.
    pub required_block: Option<[u32; 3]>,
    /// The most threads on each axis of a work-group.
    pub max_block: [u32; 3],
    /// The most threads in a work-group.
    pub max_threads: u32,
    /// The size of its subgroups, which a work-group's is best a multiple of.
    pub subgroup_size: Option<u32>,
}

impl Plan {
    /// The first case that the driver takes.
    fn first_built(&self) -> Result<(&Candidate, &Built)> {
        for candidate in &self.subject.candidates {
            if let Ok(built) = candidate.build(self)? {
                return Ok((candidate, built));
            }
        }
        Err(self.all_refused())
    }

    fn code(&self, candidate: &Candidate, built: &Built) -> (&Variant, &Code) {
        let variant = &self.kernel.variants[candidate.index];
        (variant, &variant.code[built.image])
    }

    pub fn function(&self) -> Result<Arc<dyn Function>> {
        Ok(Arc::clone(&self.first_built()?.1.function))
    }

    pub fn info(&self) -> Result<KernelInfo> {
        let (candidate, built) = self.first_built()?;
        let ((variant, code), bounds) = (self.code(candidate, built), &built.bounds);
        let Resources { registers, local_bytes, spill_bytes, subgroup_size } = built.function.resources()?;
        Ok(KernelInfo {
            variant: variant.label.clone(),
            symbol: code.entry.name.clone(),
            registers,
            shared_bytes: built.function.static_shared_bytes(),
            local_bytes,
            spill_bytes,
            required_block: bounds.block.filter(|_| bounds.block_is_built_in),
            max_block: bounds.limits.block,
            max_threads: bounds.max_threads,
            subgroup_size: subgroup_size.or(built.fit.subgroup_size).or(self
                .device()
                .info()
                .profile
                .subgroup_size),
        })
    }

    pub fn resident_groups(&self, block: [u32; 3], shared_bytes: u32) -> Result<Option<u32>> {
        let built = self.first_built()?.1;
        if !(1..=built.bounds.max_threads.into()).contains(&volume(block)) {
            let (name, most) = (&self.kernel.name, built.bounds.max_threads);
            return Err(Error::invalid(format!(
                "a block of `{name}` has 1 to {most} threads, not {block:?}"
            )));
        }
        built.function.resident_groups(block, shared_bytes)
    }

    pub fn suggest_block(&self, threads: [i64; 3]) -> Result<[u32; 3]> {
        Ok(self.first_built()?.1.bounds.choose_block(threads))
    }

    pub fn global(&self, name: &str) -> Result<Global> {
        let (candidate, built) = self.first_built()?;
        let variant = self.code(candidate, built).0;
        let symbol = variant.globals.get(name).map_or(name, String::as_str);
        Global::find(self.device(), Arc::clone(&built.loaded), name, symbol)?.ok_or_else(|| {
            let hint = kernpak_package::did_you_mean(name, variant.globals.keys());
            Error::invalid(format!("the code of `{}` has no global `{symbol}`{hint}", self.kernel.name))
        })
    }
}
