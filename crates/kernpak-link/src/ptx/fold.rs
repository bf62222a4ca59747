//! Turns the loads of constants in one function into moves.
//!
//! A load that is not understood stays as it is, and reads the same value from the initializer.

use std::collections::HashMap;

use kernpak_image::internals::is_name;

use super::statement::{Function, Statement};
use super::{Edit, Value, sign_extend, truncate};

pub(super) fn loads(function: &Function<'_>, constants: &HashMap<&str, Value>) -> Vec<Edit> {
    let writes = count_writes(function);
    let (mut registers, mut edits) = (Registers::default(), Vec::new());
    // Debug builds load through a register. One that is written once has one value everywhere.
    let mut addresses = HashMap::new();
    for statement in &function.statements {
        let Some(opcode) = statement.tokens.first() else { continue };
        let pointee = |name: &str| match writes.get(name) {
            None => constants.get(name).copied(),
            Some(_) => addresses.get(name).copied(),
        };
        let is_copy = matches!(*opcode, "mov.u64" | "mov.b64" | "mov.u32" | "mov.b32" | "cvt.u64.u32")
            || opcode.starts_with("cvta.const.")
            || opcode.starts_with("cvta.to.const.");
        if is_copy && let (&[target], &[source]) = statement.operands() {
            let value = pointee(source).filter(|_| writes.get(target) == Some(&1));
            addresses.extend(value.map(|value| (target, value)));
        } else if opcode.starts_with("ld.") || opcode.starts_with("ldu.") {
            edits.extend(moves(statement, &registers, pointee).map(|text| (statement.span.clone(), text)));
        } else {
            registers.follow(&statement.tokens);
        }
    }
    edits
}

/// How often each name may be given a value. Parameters and local variables have one from the start.
fn count_writes<'a>(function: &Function<'a>) -> HashMap<&'a str, usize> {
    let written = function.statements.iter().flat_map(|statement| match statement.tokens.first() {
        Some(&".reg") | None => &[],
        Some(directive) if directive.starts_with('.') => &statement.tokens[..],
        Some(_) => Some(statement.operands().0).filter(|first| !first.contains(&"[")).unwrap_or_default(),
    });
    let mut writes = HashMap::new();
    for &name in written.chain(&function.header).filter(|token| is_name(token)) {
        *writes.entry(name).or_default() += 1;
    }
    writes
}

/// What replaces `load`, if it reads a constant.
fn moves(
    load: &Statement<'_>,
    registers: &Registers<'_>,
    pointee: impl Fn(&str) -> Option<Value>,
) -> Option<String> {
    let (targets, (base, offset)) = match load.operands() {
        (targets, ["[", base, "]"]) => (targets, (base, 0)),
        (targets, ["[", base, "+", offset, "]"]) => (targets, (base, offset.parse::<u8>().ok()?)),
        _ => return None,
    };
    let constant = pointee(base)?;
    let ty = load.tokens.first()?.rsplit('.').next()?;
    let width = width(ty)?;
    let (mut at, mut moves) = (u32::from(offset) * 8, Vec::new());
    for &target in targets.iter().filter(|token| !matches!(**token, "{" | "," | "}")) {
        if at + width > constant.width {
            return None;
        }
        let bits = truncate(constant.bits >> at, width);
        at += width;
        // A register may be wider than the load, which then extends by its own type.
        let register = registers.type_of(target)?;
        let register_width = self::width(register).filter(|&bits| bits >= width.max(16))?;
        let bits = if ty.starts_with('s') { sign_extend(bits, width) } else { bits };
        let value = Value { bits: truncate(bits, register_width), width: register_width };
        let is_float = matches!(register, "f32" | "f64");
        let letter = if is_float { 'f' } else { 'b' };
        moves.push(format!("mov.{letter}{register_width} {target}, {}", value.literal(is_float)));
    }
    (!moves.is_empty()).then(|| moves.join(&format!("; {}", load.guard)))
}

fn width(ty: &str) -> Option<u32> {
    ty.strip_prefix(['b', 'u', 's', 'f'])?.parse().ok().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))
}

/// The registers in scope.
#[derive(Default)]
struct Registers<'a> {
    declared: Vec<Declaration<'a>>,
    /// The length of `declared` at the start of each open scope.
    scopes: Vec<usize>,
}

struct Declaration<'a> {
    name: &'a str,
    /// The 9 of `%r<9>`.
    count: Option<u32>,
    ty: &'a str,
}

impl<'a> Registers<'a> {
    fn follow(&mut self, statement: &[&'a str]) {
        match statement {
            ["{"] => self.scopes.push(self.declared.len()),
            ["}"] => self.declared.truncate(self.scopes.pop().unwrap_or(0)),
            [".reg", rest @ ..] => {
                let (types, names) =
                    rest.split_at(rest.iter().take_while(|token| token.starts_with('.')).count());
                let ty = if let [ty] = types { &ty[1..] } else { "vector" };
                self.declared.extend(names.split(|&token| token == ",").filter_map(|declarator| {
                    let count = declarator.get(2).and_then(|count| count.parse().ok());
                    Some(Declaration { name: declarator.first()?, count, ty })
                }));
            }
            _ => {}
        }
    }

    fn type_of(&self, register: &str) -> Option<&'a str> {
        let found =
            self.declared.iter().rfind(|known| match (register.strip_prefix(known.name), known.count) {
                (Some(number), Some(count)) => number.parse::<u32>().is_ok_and(|number| number < count),
                (rest, _) => rest == Some(""),
            });
        found.map(|known| known.ty)
    }
}
