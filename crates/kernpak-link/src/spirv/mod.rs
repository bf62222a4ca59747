//! Links SPIR-V modules.
//!
//! The modules are read into one space of ids. Ids that stand for the same thing (an import and its
//! export, equal types) are then joined, and what the entry points reach is written out.

mod describe;
mod emit;
mod entries;
pub(crate) mod fuse;
mod inst;
mod merge;
mod operands;
mod program;
mod read;
pub(crate) mod scan;
mod symbols;
mod upgrade;

use kernpak_image::internals;

use self::program::Program;
use self::symbols::Symbols;
use crate::Error;

/// Links SPIR-V modules of one dialect, in either byte order, into one in native byte order.
///
/// Functions and variables that a `LinkageAttributes` decoration imports are resolved against those
/// that another exports. The result has every entry point, what those use, and the highest version
/// among the inputs. Names are kept; sources, line numbers and other debug information are not.
///
/// A Vulkan module comes out with no linkage left, as its drivers require. A Kernel-dialect module
/// keeps its exported variables, which hosts look up by name, and the built-ins that it imports from
/// the driver. If no input has an entry point, the result is a library with all the exports. A single
/// module that has no linkage is returned as it is.
///
/// An import that no entry point reaches need not be resolved.
pub fn link_spirv(modules: &[&[u8]]) -> Result<Vec<u8>, Error> {
    let mut program = Program::default();
    for (module, bytes) in modules.iter().enumerate() {
        let unreadable = |error| Error::Unreadable { module, error };
        let words = internals::words(bytes).map_err(unreadable)?;
        let instructions = internals::split(&words).map_err(unreadable)?;
        if modules.len() == 1 && !read::has_linkage(&instructions) {
            return Ok(to_bytes(&words));
        }
        read::add_module(&mut program, module, words[1], &instructions)?;
    }
    if modules.is_empty() {
        return Err(Error::NoModules);
    }
    finish(program)
}

fn finish(mut program: Program) -> Result<Vec<u8>, Error> {
    upgrade::buffer_blocks(&mut program);
    let symbols = Symbols::resolve(&mut program)?;
    merge::resources(&mut program);
    merge::duplicates(&mut program);
    let live = entries::complete(&mut program, &symbols)?;
    let words = emit::write(&program, &symbols, &live)?;
    if !program.is_kernel() && !program.entries.is_empty() {
        internals::check_vulkan(&words).map_err(|error| Error::Invalid { reason: error.to_string() })?;
    }
    Ok(to_bytes(&words))
}

fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}
