//! A microkernel's function, made ready to stand in for calls to it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use kernpak_image::internals::{Tokens, is_name};

use super::cells::{Cells, Widths, addressed, lists};
use super::items::{Item, Module, declared};
use super::{Edit, edited};
use crate::Error;

/// Variables that a function declares, but of which each call must see the same.
const LASTING: [&str; 3] = [".shared", ".global", ".const"];

pub(super) struct Callee<'a> {
    pub(super) module: &'a Module<'a>,
    pub(super) item: &'a Item<'a>,
    /// Its result, if it has one, and then its parameters.
    pub(super) params: Vec<Cells<'a>>,
    pub(super) has_result: bool,
    /// What it uses of its module, in order.
    pub(super) used: Vec<&'a Item<'a>>,
    /// The variables and functions that get a name of their own in the host, which starts with `symbol`.
    private: HashSet<&'a str>,
    symbol: &'a str,
    widths: Widths<'a>,
}

fn is_lasting(tokens: &[&str]) -> bool {
    tokens.first().is_some_and(|first| LASTING.contains(first))
}

impl<'a> Callee<'a> {
    /// `symbol` is what hosts call the function `entry`.
    pub(super) fn new(module: &'a Module<'a>, entry: &str, symbol: &'a str) -> Result<Self, Error> {
        let item = module.definition(entry);
        let item =
            item.ok_or_else(|| Error::micro(format_args!("the PTX does not define the function `{entry}`")))?;
        let [results, params] = lists(&item.function.header, entry);
        let cells: Option<Vec<_>> =
            results.iter().chain(&params).map(|tokens| Cells::declared(tokens)).collect();
        let cells = cells.filter(|_| results.len() < 2);
        let cells = cells
            .ok_or_else(|| Error::micro(format_args!("`{entry}` must take and give `.param` variables")))?;

        let mut declarers = HashMap::<&str, Vec<&Item<'_>>>::new();
        for item in &module.items {
            declared(&item.function.header).for_each(|name| declarers.entry(name).or_default().push(item));
        }
        let (mut names, mut pending, mut visited) = (HashSet::new(), vec![item], HashSet::new());
        while let Some(user) = pending.pop() {
            if !visited.insert(user.span.start) {
                continue;
            }
            let body = user.function.statements.iter().flat_map(|statement| &statement.tokens);
            let header = user.function.header.iter().filter(|token| **token != user.name);
            for name in body.chain(header).filter(|token| is_name(token) && !token.starts_with('%')) {
                names.insert(*name);
                pending.extend(declarers.remove(name).unwrap_or_default());
            }
        }
        if names.contains(entry) {
            return Err(Error::micro(format_args!("`{entry}` calls itself, so it cannot be spliced")));
        }
        let used: Vec<_> = module
            .items
            .iter()
            .filter(|item| declared(&item.function.header).any(|name| names.contains(name)))
            .collect();
        let lasting = item.function.statements.iter().filter(|statement| is_lasting(&statement.tokens));
        let own = used.iter().filter(|item| !is_shared(item)).map(|item| &item.function.header);
        let mut private = HashSet::new();
        for declaration in own.chain(lasting.map(|statement| &statement.tokens)) {
            private.extend(declared(declaration));
        }
        let (has_result, widths) = (!results.is_empty(), Widths::of(&item.function));
        Ok(Self { module, item, params: cells, has_result, used, private, symbol, widths })
    }

    /// The text of one of the items that it uses.
    pub(super) fn carried(&self, item: &Item<'_>) -> Result<String, Error> {
        let edits = item.function.lines.iter().map(|line| (line.clone(), String::new())).collect();
        self.renamed(item.span.clone(), edits, false)
    }

    /// The declarations that move out of its body.
    pub(super) fn hoisted(&self) -> Result<String, Error> {
        let lasting = self.item.function.statements.iter().filter(|statement| is_lasting(&statement.tokens));
        lasting
            .map(|statement| Ok(self.renamed(statement.whole.clone(), Vec::new(), false)? + "\n"))
            .collect()
    }

    /// A block that does what a call with these variables would, under `guard`.
    pub(super) fn block(&self, guard: &str, variables: &[Cells<'_>]) -> Result<String, Error> {
        const END: &str = "$kernpak_end";
        let function = &self.item.function;
        let mut edits: Vec<Edit> = function.lines.iter().map(|line| (line.clone(), String::new())).collect();
        let position = |name: &str| self.params.iter().position(|param| param.name == name);
        for statement in &function.statements {
            let new = match statement.tokens[..] {
                ["ret" | "ret.uni"] => {
                    format!("{}{} {END};", statement.guard, statement.tokens[0].replace("ret", "bra"))
                }
                _ if is_lasting(&statement.tokens) => String::new(),
                _ => {
                    let mut names = statement
                        .tokens
                        .iter()
                        .skip(1)
                        .filter(|token| is_name(token) && !token.starts_with('%'));
                    let Some(param) = names.find_map(|name| position(name)) else { continue };
                    let cells = variables
                        .get(param)
                        .filter(|_| addressed(statement) == Some(self.params[param].name));
                    cells.and_then(|cells| cells.access(statement, &self.widths)).ok_or_else(|| {
                        let (entry, text) = (self.item.name, statement.tokens.join(" "));
                        Error::micro(format_args!(
                            "`{entry}` cannot keep its arguments in registers, because of `{text}`; pass each value as 32 or 64 bits"
                        ))
                    })?
                }
            };
            edits.push((statement.whole.clone(), new));
        }
        let body = self.renamed(self.item.body.clone().unwrap_or_default(), edits, true)?;
        let skip = match guard.strip_prefix("@!") {
            Some(predicate) => format!("@{predicate}bra {END};"),
            None if guard.is_empty() => String::new(),
            None => format!("@!{}bra {END};", &guard[1..]),
        };
        Ok(format!("{{ {skip}\n{{{body}}}\n{END}:\n}}"))
    }

    /// That part of its module, edited, and with names that the host's cannot be taken for.
    fn renamed(&self, part: Range<usize>, edits: Vec<Edit>, is_body: bool) -> Result<String, Error> {
        let text = edited(self.module.text, part, edits);
        let labels: HashSet<_> = self.item.function.labels.iter().filter(|_| is_body).collect();
        let (mut tokens, mut edits) = (Tokens::new(&text), Vec::new());
        loop {
            let token = tokens.next().map_err(Error::Ptx)?;
            let new = match token.strip_prefix('%') {
                _ if token.is_empty() => break,
                Some(register) if is_body && self.widths.get(token).is_some() => format!("%micro_{register}"),
                None if labels.contains(&token) => format!("$micro_{token}"),
                None if self.private.contains(token) => format!("{}${token}", self.symbol),
                _ => continue,
            };
            edits.push((tokens.span(), new));
        }
        Ok(String::from_utf8_lossy(&edited(&text, 0..text.len(), edits)).into())
    }
}

/// Whether a host and its microkernels mean the same thing by its name: an import, or a specialization constant.
pub(super) fn is_shared(item: &Item<'_>) -> bool {
    item.has(".extern") || item.name.starts_with("kernpak_") && item.has(".const")
}
