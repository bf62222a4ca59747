//! Keeps the `.param` variables of a call in registers.

use std::collections::HashMap;

use kernpak_image::internals::{integer, is_name};

use super::statement::{Function, Statement};

/// A `.param` variable, as the registers that stand for it.
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    pub(super) name: &'a str,
    pub(super) bytes: usize,
    /// Whether it is one 64-bit register. Otherwise there is a 32-bit one for every four bytes.
    is_wide: bool,
}

/// How many bits the registers of a function have, by name. A range such as `%r<3>` is under `%r`, with its count.
pub(super) struct Widths<'a>(HashMap<(&'a str, bool), (usize, u32)>);

/// The bits of a type such as `.u32`.
fn bits(ty: &str) -> Option<usize> {
    ty.trim_start_matches('.')
        .strip_prefix(['b', 'u', 's', 'f'])?
        .parse()
        .ok()
        .filter(|bits| [8, 16, 32, 64].contains(bits))
}

impl<'a> Widths<'a> {
    pub(super) fn of(function: &Function<'a>) -> Self {
        let mut widths = HashMap::new();
        for Statement { tokens, .. } in &function.statements {
            if let [".reg", rest @ ..] = &tokens[..] {
                let width = rest.iter().find_map(|token| bits(token.strip_prefix('.')?)).unwrap_or(0);
                for (at, name) in rest.iter().enumerate().filter(|(_, token)| is_name(token)) {
                    let count = if let ["<", count, ..] = rest[at + 1..] { integer(count) } else { None };
                    let known = widths.entry((*name, count.is_some())).or_insert((0, 0));
                    *known = (width, known.1.max(count.unwrap_or(0)));
                }
            }
        }
        Self(widths)
    }

    pub(super) fn get(&self, register: &str) -> Option<usize> {
        let name = register.split('.').next()?;
        let (stem, number) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        // The stem alone is the range's own declaration.
        let is_within = |(_, count): &&(usize, u32)| number.parse().unwrap_or(0) < *count;
        self.0
            .get(&(name, false))
            .or_else(|| self.0.get(&(stem, true)).filter(is_within))
            .map(|found| found.0)
    }
}

impl<'a> Cells<'a> {
    /// From a declaration such as `.param .align 4 .b8 retval0[256]`.
    pub(super) fn declared(tokens: &[&'a str]) -> Option<Self> {
        let at = tokens.iter().position(|token| is_name(token)).filter(|_| tokens[0] == ".param")?;
        let width = tokens[..at].iter().find_map(|token| bits(token))?;
        let count = match tokens[at + 1..] {
            [] => 1,
            ["[", count, "]"] => integer::<u16>(count)?.into(),
            _ => return None,
        };
        Some(Self { name: tokens[at], bytes: width / 8 * count, is_wide: (width, count) == (64, 1) })
    }

    pub(super) fn declaration(&self) -> String {
        let (width, count) = if self.is_wide { (64, 1) } else { (32, self.bytes.div_ceil(4).max(1)) };
        format!(".reg .b{width} %kernpak_{}_<{count}>;", self.name)
    }

    /// What does the same as an `ld.param` or `st.param` of it, if anything simple does.
    pub(super) fn access(&self, statement: &Statement<'_>, widths: &Widths<'_>) -> Option<String> {
        let Statement { tokens, guard, .. } = statement;
        // As in `ld.param::func.v2.f32`, which is three tokens.
        let start = if tokens.get(1) == Some(&":") { 3 } else { 1 };
        let (opcode, operands) = (tokens.get(..start)?.concat(), &tokens[start..]);
        let (open, close) = (
            operands.iter().position(|token| *token == "[")?,
            operands.iter().position(|token| *token == "]")?,
        );
        let mut offset: usize = match operands.get(open + 2..close)? {
            [] => 0,
            ["+", offset] => integer(offset)?,
            _ => return None,
        };
        let (is_load, ty) = (opcode.starts_with("ld.param"), opcode.rsplit('.').next()?);
        let values = if is_load { &operands[..open] } else { &operands[close + 1..] }.concat();
        let (width, mut text) =
            (bits(ty).filter(|_| is_load || opcode.starts_with("st.param"))?, String::new());
        for value in values.split(['{', ',', '}']).filter(|value| !value.is_empty()) {
            if offset.checked_add(width / 8)? > self.bytes || !offset.is_multiple_of(width / 8) {
                return None;
            }
            let own = widths.get(value).unwrap_or(width);
            match (is_load, value) {
                (_, "_") => {}
                (true, _) => text += &self.load(guard, (value, own), (ty.starts_with('s'), width), offset),
                (false, _) => text += &self.store(guard, (value, own), width, offset)?,
            }
            offset += width / 8;
        }
        Some(text)
    }

    fn cell(&self, offset: usize) -> String {
        format!("%kernpak_{}_{}", self.name, if self.is_wide { 0 } else { offset / 4 })
    }

    /// A load may take part of a value, and may widen it.
    fn load(
        &self,
        guard: &str,
        (to, own): (&str, usize),
        (is_signed, width): (bool, usize),
        offset: usize,
    ) -> String {
        let (cell, held) = (self.cell(offset), if self.is_wide { 64 } else { 32 });
        let (kind, shift) = (if is_signed { 's' } else { 'u' }, offset * 8 % held);
        if width > held {
            format!("{guard}mov.b64 {to}, {{{cell}, {}}}; ", self.cell(offset + 4))
        } else if (own, width) == (held, held) {
            format!("{guard}mov.b{held} {to}, {cell}; ")
        } else {
            let own = own.max(width).max(16);
            format!(
                "{{ .reg .b{held} %kernpak_all; .reg .b{own} %kernpak_part; shr.u{held} %kernpak_all, {cell}, {shift}; \
                 cvt.{kind}{own}.{kind}{width} %kernpak_part, %kernpak_all; {guard}mov.b{own} {to}, %kernpak_part; }} "
            )
        }
    }

    fn store(&self, guard: &str, (from, own): (&str, usize), width: usize, offset: usize) -> Option<String> {
        let cell = self.cell(offset);
        Some(match (width, self.is_wide) {
            (64, true) => format!("{guard}mov.b64 {cell}, {from}; "),
            (64, false) => format!(
                "{{ .reg .b64 %kernpak_all; mov.b64 %kernpak_all, {from}; {guard}mov.b64 {{{cell}, {}}}, %kernpak_all; }} ",
                self.cell(offset + 4)
            ),
            (32, false) if own == 64 => format!("{guard}cvt.u32.u64 {cell}, {from}; "),
            (32, false) => format!("{guard}mov.b32 {cell}, {from}; "),
            _ => return None,
        })
    }
}

/// The name in a statement's brackets.
pub(super) fn addressed<'a>(statement: &Statement<'a>) -> Option<&'a str> {
    statement.tokens.iter().copied().skip_while(|token| *token != "[").nth(1)
}

/// The items before and after `name`, in `(result) name (first, second)`, each as its tokens.
pub(super) fn lists<'t, 'a>(tokens: &'t [&'a str], name: &str) -> [Vec<&'t [&'a str]>; 2] {
    let (before, after) = tokens.split_at(tokens.iter().position(|token| *token == name).unwrap_or(0));
    [before, after].map(|side| {
        let inside = side.split(|token| matches!(*token, "(" | ")")).nth(1).unwrap_or_default();
        inside.split(|token| *token == ",").filter(|item| !item.is_empty()).collect()
    })
}
