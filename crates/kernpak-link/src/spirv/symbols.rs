//! Resolves imports against exports.

use std::collections::{BTreeMap, BTreeSet};

use kernpak_package::sort;
use spirv::{Decoration, LinkageType, Op};

use super::describe::describe;
use super::inst::{Id, Inst};
use super::merge;
use super::program::{Program, is_decoration};
use crate::Error;

#[derive(Default)]
pub(super) struct Symbols {
    /// The exports that the linked module still has.
    pub(super) exports: BTreeSet<Id>,
    /// The imports that the driver resolves.
    pub(super) built_ins: BTreeSet<Id>,
    /// The imports that nothing does.
    pub(super) unresolved: BTreeMap<Id, String>,
}

impl Symbols {
    /// Joins each import to its export, and takes out the linkage decorations that are then spent.
    pub(super) fn resolve(program: &mut Program) -> Result<Self, Error> {
        let mut symbols = Self::default();
        let mut chosen = BTreeMap::<String, Inst>::new();
        for (linkage, name, inst) in declared(program)? {
            if let Some(first) = chosen.get(&name) {
                if linkage == LinkageType::Export {
                    return Err(Error::Duplicate { symbol: name, modules: [first.module, inst.module] });
                }
                bind(program, name, &inst, first)?;
                continue;
            }
            if linkage != LinkageType::Import {
                if program.entries.is_empty() || (program.is_kernel() && inst.is_variable()) {
                    symbols.exports.insert(inst.id());
                }
            } else if program.is_kernel() && is_built_in(program, &name, inst.id()) {
                symbols.built_ins.insert(inst.id());
            } else {
                symbols.unresolved.insert(inst.id(), name);
                continue;
            }
            chosen.insert(name, inst);
        }
        for (id, decorations) in &mut program.decorations {
            if !symbols.exports.contains(id) && !symbols.built_ins.contains(id) {
                decorations.retain(|inst| !is_decoration(inst, Decoration::LinkageAttributes));
            }
        }
        Ok(symbols)
    }
}

/// Every symbol with its declaration: exports, then those that may be repeated, then imports.
fn declared(program: &Program) -> Result<Vec<(LinkageType, String, Inst)>, Error> {
    let mut symbols = Vec::new();
    for (&id, decorations) in &program.decorations {
        let Some(linkage) =
            decorations.iter().find(|inst| is_decoration(inst, Decoration::LinkageAttributes))
        else {
            continue;
        };
        let name = linkage.string(2);
        let kind = linkage.tail(3).last().and_then(|&kind| LinkageType::from_u32(kind));
        let kind = kind.ok_or_else(|| linkage.error(format_args!("`{name}` has no known linkage type")))?;
        let inst = (program.definition(id))
            .filter(|inst| inst.is_variable() || inst.op == Op::Function)
            .ok_or_else(|| linkage.error(format_args!("`{name}` is no function or global variable")))?;
        if inst.op == Op::Function && kind != LinkageType::Import && !program.has_body(id) {
            return Err(inst.error(format_args!("`{name}` is exported, but has no body")));
        }
        symbols.push((kind, name, inst.clone()));
    }
    sort::by_key(&mut symbols, |(kind, ..)| (*kind == LinkageType::Import, *kind != LinkageType::Export));
    Ok(symbols)
}

fn is_built_in(program: &Program, name: &str, id: Id) -> bool {
    // The functions have mangled names, such as `_Z22__spirv_ControlBarrieriii`.
    program.decoration(id, Decoration::BuiltIn).is_some()
        || name.contains("__spirv_")
        || kernpak_image::internals::driver_provides(name)
}

pub(super) fn bind(program: &mut Program, symbol: String, import: &Inst, export: &Inst) -> Result<(), Error> {
    let types = [import, export].map(|inst| inst.word(if inst.op == Op::Function { 3 } else { 0 }));
    if import.op == export.op && merge::unify(program, types[0], types[1]) {
        program.join(import.id(), export.id());
        return Ok(());
    }
    let [imported, mut exported] = types.map(|ty| describe(program, ty));
    if imported == exported {
        exported += " with other decorations or inner types";
    }
    Err(Error::Signature { symbol, modules: [import.module, export.module], imported, exported })
}
