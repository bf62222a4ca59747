//! What the body of a PTX function refers to.

use std::collections::{HashMap, HashSet};

use super::escape::Escapes;
use super::tokens::{Tokens, is_name};
use super::variable::variables;
use crate::Error;

/// Compilers nest a few scopes, and the fusers look names up through all that are open.
const MAX_DEPTH: usize = 256;

#[derive(Default)]
pub(super) struct Body<'a> {
    /// Every name among its operands that it does not declare as a shared variable.
    pub(super) mentions: HashSet<&'a str>,
    /// Those of them that it does more with than load through.
    pub(super) escapes: HashSet<&'a str>,
    /// The size of the shared variables that it declares and uses.
    pub(super) shared_bytes: u64,
    /// Whether it uses an address that it loaded from memory or from a struct parameter.
    pub(super) follows_pointers: bool,
}

impl<'a> Body<'a> {
    /// Reads from after the opening brace through the closing one.
    pub(super) fn parse(tokens: &mut Tokens<'a>, struct_params: &HashSet<&str>) -> Result<Self, Error> {
        let (mut body, mut flow, mut escapes) = (Self::default(), Flow::default(), Escapes::default());
        let (mut shared, mut statement) = (Vec::new(), Vec::new());
        let mut depth = 1_usize;
        while depth > 0 {
            match tokens.before("`}`")? {
                "{" if depth == MAX_DEPTH => {
                    return Err(tokens.error("deep nesting", "at most 256 levels of braces"));
                }
                "{" => depth += 1,
                "}" => depth -= 1,
                ".shared" if statement.is_empty() => shared.extend(variables(tokens)?),
                ";" => {
                    flow.add(&statement, struct_params);
                    escapes.add(&statement);
                    body.mentions.extend(statement.drain(..).filter(|token| is_name(token)));
                }
                // What came before was a label, unless this is the `::` of a qualifier.
                ":" if !tokens.eat(":")? => statement.clear(),
                "@" => {
                    tokens.eat("!")?;
                    tokens.next()?;
                }
                ".loc" => tokens.skip_line(),
                token => statement.push(token),
            }
        }
        let used = shared.iter().filter(|variable| body.mentions.remove(variable.name));
        body.shared_bytes = used.fold(0, |sum, variable| sum.saturating_add(variable.bytes));
        body.follows_pointers = flow.loaded_reaches_address();
        body.escapes = escapes.finish();
        Ok(body)
    }
}

/// How 64-bit values move between registers, whatever the order of the instructions.
#[derive(Default)]
struct Flow<'a> {
    loaded: Vec<&'a str>,
    copies: HashMap<&'a str, Vec<&'a str>>,
    addresses: HashSet<&'a str>,
}

impl<'a> Flow<'a> {
    fn add(&mut self, statement: &[&'a str], struct_params: &HashSet<&str>) {
        let [opcode, operands @ ..] = statement else { return };
        let bracket = operands.iter().position(|&token| token == "[");
        let address = bracket.and_then(|at| operands.get(at + 1).copied());
        let (qualifiers, mut registers): (Vec<&str>, Vec<&str>) = operands
            [..bracket.unwrap_or(operands.len())]
            .iter()
            .filter(|token| is_name(token) || token.starts_with('.'))
            .partition(|token| token.contains('.'));
        let has =
            |part| qualifiers.iter().chain([opcode]).any(|word| word.split('.').any(|found| found == part));
        if !has("shared") && !has("local") && !has("param") {
            self.addresses.extend(address);
        }
        if !has("u64") && !has("s64") && !has("b64") {
            return;
        }
        match opcode.split('.').next() {
            Some("ld" | "ldu")
                if has("param") && !address.is_some_and(|name| struct_params.contains(name)) => {}
            Some("ld" | "ldu") if !has("local") => self.loaded.append(&mut registers),
            // A loaded index is scaled before it is added, so it does not travel along these.
            Some("mov" | "add" | "cvta" | "selp") => {
                if let [target, sources @ ..] = &registers[..] {
                    sources.iter().for_each(|source| self.copies.entry(source).or_default().push(target));
                }
            }
            _ => {}
        }
    }

    fn loaded_reaches_address(mut self) -> bool {
        while let Some(register) = self.loaded.pop() {
            if self.addresses.contains(register) {
                return true;
            }
            self.loaded.extend(self.copies.remove(register).unwrap_or_default());
        }
        false
    }
}
