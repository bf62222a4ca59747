//! Finds the names whose value a function does more with than load through it.

use std::collections::{HashMap, HashSet};

use super::tokens::is_name;

/// How values move between names, whatever the order of the instructions.
#[derive(Default)]
pub(super) struct Escapes<'a> {
    /// For a register, what it is computed from.
    sources: HashMap<&'a str, Vec<&'a str>>,
    /// Whatever any other instruction uses: it may be stored, stored through, or passed on.
    used: Vec<&'a str>,
}

impl<'a> Escapes<'a> {
    pub(super) fn add(&mut self, statement: &[&'a str]) {
        let [opcode, operands @ ..] = statement else { return };
        // A declaration uses nothing.
        if *opcode == ".reg" {
            return;
        }
        // A vector register stands for its components.
        let names = operands.iter().filter(|token| is_name(token)).filter_map(|name| name.split('.').next());
        let commas = operands.iter().filter(|token| **token == ",").count();
        match (opcode.split('.').next(), &Vec::from_iter(names)[..]) {
            (Some("ld" | "ldu"), _) => {}
            // With more operands, a `mov` packs or unpacks, and the first need not be its only result.
            (Some("mov"), all) if commas > 1 => self.used.extend(all),
            (Some("mov" | "cvta" | "add" | "sub" | "mad" | "selp"), [target, sources @ ..]) => {
                self.sources.entry(target).or_default().extend(sources);
            }
            (_, all) => self.used.extend(all),
        }
    }

    pub(super) fn finish(mut self) -> HashSet<&'a str> {
        let mut escaped = HashSet::new();
        while let Some(name) = self.used.pop() {
            escaped.insert(name);
            self.used.extend(self.sources.remove(name).unwrap_or_default());
        }
        escaped
    }
}
