//! Links microkernels into their host.
//!
//! In the Kernel dialect a host imports its microkernel. GLSL cannot, so there both sides have a function with a
//! marker in it: an instruction from a set that is named by the symbol, and that no driver knows. Its operands point
//! into the arrays that stand for the local pointers.

use kernpak_image::internals;
use kernpak_package::micro::SYMBOL_PREFIX;
use spirv::{Decoration, FunctionControl, LinkageType, Op};

use super::describe::describe;
use super::inst::{Id, Inst, string};
use super::program::{Program, is_decoration};
use super::{finish, merge, read, symbols};
use crate::Error;

/// A microkernel's module, the function in it, and what hosts call that.
pub(crate) struct Part<'a> {
    pub module: &'a [u8],
    pub entry: &'a str,
    pub symbol: &'a str,
}

/// One side of a call.
pub(super) struct Side {
    pub(super) function: Inst,
    arrays: Vec<Id>,
}

pub(super) fn add(program: &mut Program, module: usize, bytes: &[u8]) -> Result<(), Error> {
    let unreadable = |error| Error::Unreadable { module, error };
    let words = internals::words(bytes).map_err(unreadable)?;
    read::add_module(program, module, words[1], &internals::split(&words).map_err(unreadable)?)
}

/// The host is module 0. `lanes` is the size of the device's subgroups that the parts need.
pub(crate) fn fuse(host: &[u8], parts: &[Part<'_>], lanes: Option<u32>) -> Result<Vec<u8>, Error> {
    let mut program = Program::default();
    add(&mut program, 0, host)?;
    for (module, Part { module: bytes, entry, symbol }) in (1..).zip(parts) {
        add(&mut program, module, bytes)?;
        let (stub, body) = (take_side(&mut program, 0, symbol)?, take_side(&mut program, module, entry)?);
        if stub.arrays.len() != body.arrays.len() {
            return Err(Error::micro(format_args!(
                "`{entry}` has local pointers, and so must be compiled with its shim"
            )));
        }
        for (ours, theirs) in stub.arrays.into_iter().zip(body.arrays) {
            share_array(&mut program, ours, theirs, symbol)?;
        }
        symbols::bind(&mut program, symbol.to_string(), &stub.function, &body.function)?;
        if let Some([function, ..]) = program.functions.get_mut(&body.function.id()).map(|body| &mut body[..])
            && let Some(control) = function.words.get_mut(2)
        {
            *control = *control & !FunctionControl::DONT_INLINE.bits() | FunctionControl::INLINE.bits();
        }
    }
    // glslang also declares a marker's set as an extension.
    program.extensions.retain(|name| !string(name).starts_with(SYMBOL_PREFIX));
    // A microkernel's `main` is only there to keep its function, and its other exports are not the host's.
    program.entries.retain(|entry| entry.module == 0);
    program.modes.retain(|mode| mode.module == 0);
    let is_export = |inst: &Inst| {
        is_decoration(inst, Decoration::LinkageAttributes)
            && inst.words.last() != Some(&(LinkageType::Import as u32))
    };
    program.decorations.values_mut().for_each(|all| all.retain(|inst| inst.module == 0 || !is_export(inst)));
    let lanes = lanes.filter(|_| !program.is_kernel());
    let fused = finish(program)?;
    match lanes {
        Some(lanes) => noted(&fused, &format!("{}{lanes}", internals::SUBGROUP_NOTE)),
        None => Ok(fused),
    }
}

/// The module with one more `OpString`.
fn noted(module: &[u8], text: &str) -> Result<Vec<u8>, Error> {
    use Op::{Capability, EntryPoint, ExecutionMode, ExecutionModeId, ExtInstImport, Extension, MemoryModel};
    let earlier =
        [Capability, Extension, ExtInstImport, MemoryModel, EntryPoint, ExecutionMode, ExecutionModeId];
    let mut words =
        internals::words(module).map_err(|error| Error::Unreadable { module: 0, error })?.to_vec();
    let mut at = 5;
    while let Some(first) =
        words.get(at).filter(|first| earlier.iter().any(|op| *op as u32 == **first & 0xffff))
    {
        at += (first >> 16) as usize;
    }
    let mut text = text.as_bytes().to_vec();
    text.resize(text.len() / 4 * 4 + 4, 0);
    let head = [(text.len() as u32 / 4 + 2) << 16 | Op::String as u32, words[3]];
    words[3] += 1;
    words.splice(
        at..at,
        head.into_iter().chain(text.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))),
    );
    Ok(words.into_iter().flat_map(u32::to_le_bytes).collect())
}

/// Finds the function of `module` that is marked or linked as `name`, and takes the mark away.
pub(super) fn take_side(program: &mut Program, module: usize, name: &str) -> Result<Side, Error> {
    let is_set =
        |id| program.globals.get(&id).is_some_and(|set| set.op == Op::ExtInstImport && set.string(1) == name);
    let is_marker = |inst: &Inst| inst.op == Op::ExtInst && is_set(inst.word(2));
    let is_linkage =
        |inst: &Inst| is_decoration(inst, Decoration::LinkageAttributes) && inst.string(2) == name;
    let own = program.functions.iter().filter(|(_, body)| body[0].module == module);
    let mut found = own
        .filter(|(id, body)| body.iter().any(is_marker) || program.decorations(**id).iter().any(is_linkage));
    let (Some((&id, body)), None) = (found.next(), found.next()) else {
        return Err(Error::micro(format_args!("the SPIR-V must have just one function `{name}`")));
    };
    if module == 0 && program.entries.iter().any(|entry| entry.word(1) == id) {
        return Err(Error::micro(format_args!(
            "the stub of `{name}` has been inlined; optimize after fusing, not before"
        )));
    }
    let marker = body.iter().position(is_marker);
    let array =
        |pointer: &Id| body.iter().find(|inst| inst.id() == *pointer).map_or(*pointer, |chain| chain.word(2));
    let arrays = marker.iter().flat_map(|marker| body[*marker].tail(4)).map(array).collect();
    let side = Side { function: body[0].clone(), arrays };
    program.decorations.entry(id).or_default().retain(|inst| !is_linkage(inst));
    marker.zip(program.functions.get_mut(&id)).map(|(marker, body)| body.remove(marker));
    Ok(side)
}

/// The microkernel does not know how long the host's array is, and only ever indexes its own.
fn share_array(program: &mut Program, ours: Id, theirs: Id, symbol: &str) -> Result<(), Error> {
    let element = |array| program.block(program.global(array, Op::Variable)?);
    match (element(ours), element(theirs)) {
        (Some(a), Some(b)) if merge::unify(program, a, b) => program.join(theirs, ours),
        (a, b) => {
            let [a, b] = [a, b].map(|ty| ty.map_or("nothing".into(), |ty| describe(program, ty)));
            return Err(Error::micro(format_args!(
                "a local pointer of `{symbol}` is to {a} in the host, but to {b}"
            )));
        }
    }
    Ok(())
}
