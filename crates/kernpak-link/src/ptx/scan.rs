//! What a microkernel's PTX shows.

use kernpak_image::internals::integer;
use kernpak_package::micro::{Direction, Form, Interface, Requirements};

use super::callee::Callee;
use super::items::{Item, Module};
use crate::Error;
use crate::micro::Findings;

const SYSTOLIC: [&str; 4] = ["mma.", "wmma.mma", "wgmma.mma", "tcgen05.mma"];
/// A barrier that a register names may be any of these.
const BARRIERS: u32 = 16;
const REGISTERS: u32 = 255;

/// It fails unless `entry` takes what `interface` passes, and can be spliced.
pub(crate) fn scan(ptx: &[u8], entry: &str, interface: &Interface) -> Result<Findings, Error> {
    let module = Module::parse(ptx).map_err(Error::Ptx)?;
    let callee = Callee::new(&module, entry, entry)?;
    let (found, wanted) =
        (callee.params.iter().map(|cells| cells.bytes).collect::<Vec<_>>(), sizes(interface));
    if found != wanted {
        let describe = |sizes: &[usize]| {
            format!("{} values of {} bytes in all", sizes.len(), sizes.iter().sum::<usize>())
        };
        let (found, wanted) = (describe(&found), describe(&wanted));
        return Err(Error::micro(format_args!(
            "`{entry}` takes and gives {found}, but its arguments make {wanted}"
        )));
    }
    callee.block("", &callee.params)?;

    let mut findings = Findings { needs_subgroups: true, ..Findings::default() };
    let functions = callee.used.iter().copied().chain(module.definition(entry));
    for statement in functions.flat_map(|item| &item.function.statements) {
        let [opcode, operands @ ..] = &statement.tokens[..] else { continue };
        findings.systolic |= SYSTOLIC.iter().any(|start| opcode.starts_with(start));
        let parts: Vec<_> = opcode.split('.').collect();
        if matches!(parts[0], "bar" | "barrier") && !parts.contains(&"warp") && !parts.contains(&"cluster") {
            // A reduction has its result first.
            let number =
                operands.get(if parts.contains(&"red") { 2 } else { 0 }).and_then(|number| integer(number));
            findings.barriers =
                findings.barriers.max(number.map_or(BARRIERS, |number: u32| number.saturating_add(1)));
        }
    }
    Ok(findings)
}

/// What the kernels of `host` that call `symbol` lack, if anything.
pub(crate) fn shortfall(host: &[u8], symbol: &str, needs: &Requirements) -> Result<Option<String>, Error> {
    let module = Module::parse(host).map_err(Error::Ptx)?;
    let calls = |item: &&Item<'_>| {
        item.function.statements.iter().any(|statement| statement.tokens.contains(&symbol))
    };
    let limits = module.items.iter().filter(calls).filter_map(|item| item.number(".maxnreg"));
    let limits = [
        ("registers", needs.registers, limits.fold(REGISTERS, u32::min)),
        ("barriers", needs.barriers, BARRIERS),
    ];
    let lacking = limits.into_iter().find(|(_, needed, limit)| needed > limit);
    Ok(lacking
        .map(|(what, needed, limit)| format!("needs {needed} {what}, but the host may have only {limit}")))
}

/// The bytes of the result, if there is one, and of each parameter.
fn sizes(interface: &Interface) -> Vec<usize> {
    let (mut params, mut result, mut alignment) = (Vec::new(), 0_usize, 4);
    for argument in &interface.args {
        let (count, bytes) = (interface.values_of(argument), argument.dtype.bytes().max(4) as usize);
        match (argument.form, argument.direction) {
            (Form::Global, _) => params.push(8),
            (Form::Local, _) => params.push(4),
            (_, direction) => {
                params
                    .extend(std::iter::repeat_n(bytes, if direction == Direction::Out { 0 } else { count }));
                if direction != Direction::In {
                    (result, alignment) =
                        (result.next_multiple_of(bytes) + count * bytes, alignment.max(bytes));
                }
            }
        }
    }
    Some(result.next_multiple_of(alignment)).filter(|bytes| *bytes > 0).into_iter().chain(params).collect()
}
