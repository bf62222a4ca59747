//! Puts the body of a microkernel in place of each call to it.
//!
//! A host calls its microkernel as an ordinary import, so that it cannot load unfused. NVIDIA's assembler would
//! keep that call and pass the tile through local memory; here each `.param` of the call becomes registers.

use std::collections::{HashMap, HashSet};

use kernpak_package::micro::SYMBOL_PREFIX;
use kernpak_package::{Format, Profile, Target, Version};

use super::callee::{Callee, is_shared};
use super::cells::{Cells, Widths, addressed, lists};
use super::items::{Item, Module};
use super::statement::Function;
use super::{Edit, edited};
use crate::Error;

/// Each call gets a copy of the microkernel.
const MOST_COPIED_BYTES: usize = 256 << 20;

/// A microkernel's PTX, the function in it, and what hosts call that.
pub(crate) struct Part<'a> {
    pub ptx: &'a [u8],
    pub entry: &'a str,
    pub symbol: &'a str,
}

/// `host` with `library` spliced in, if that is a microkernel which it calls.
pub fn splice_library(host: &[u8], library: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    let has_prefix =
        |text: &[u8]| text.windows(SYMBOL_PREFIX.len()).any(|part| part == SYMBOL_PREFIX.as_bytes());
    if !has_prefix(library) {
        return Ok(None);
    }
    let (ours, theirs) =
        (Module::parse(host).map_err(Error::Ptx)?, Module::parse(library).map_err(Error::Ptx)?);
    let mut imports =
        ours.items.iter().filter(|item| item.has(".extern") && item.name.starts_with(SYMBOL_PREFIX));
    let found = imports.find(|import| theirs.definition(import.name).is_some());
    found.map(|import| join(&ours, &Callee::new(&theirs, import.name, import.name)?, import.name)).transpose()
}

pub(crate) fn splice(host: &[u8], part: &Part<'_>) -> Result<Vec<u8>, Error> {
    let (ours, theirs) =
        (Module::parse(host).map_err(Error::Ptx)?, Module::parse(part.ptx).map_err(Error::Ptx)?);
    join(&ours, &Callee::new(&theirs, part.entry, part.symbol)?, part.symbol)
}

fn join(host: &Module<'_>, callee: &Callee<'_>, symbol: &str) -> Result<Vec<u8>, Error> {
    let statements = host.items.iter().flat_map(|item| &item.function.statements);
    let calls = statements.filter(|statement| statement.tokens.contains(&symbol)).count();
    let bytes = callee.item.span.len();
    if calls.saturating_mul(bytes) > MOST_COPIED_BYTES {
        return Err(Error::micro(format_args!(
            "{calls} calls of a microkernel of {bytes} bytes pass the limit of {MOST_COPIED_BYTES} bytes of copies"
        )));
    }
    let (mut edits, mut head) = (raise_header(host, callee.module)?, String::from("\n"));
    for item in &callee.used {
        // What both declare moves up, ahead of the microkernel's own functions.
        match host.items.iter().find(|ours| ours.name == item.name && ours.body.is_none() && is_shared(item))
        {
            Some(ours) => {
                let (text, kept) =
                    if asks_more(item, ours)? { (callee.module.text, *item) } else { (host.text, ours) };
                head += &String::from_utf8_lossy(&text[kept.span.clone()]);
                edits.push((ours.span.clone(), String::new()));
            }
            None => head += &callee.carried(item)?,
        }
        head += "\n";
    }
    edits.push((host.header_end..host.header_end, head + &callee.hoisted()?));
    for item in &host.items {
        if item.name == symbol {
            edits.push((item.span.clone(), String::new()));
        } else if item.function.header.contains(&symbol) {
            return Err(not_called(symbol));
        } else {
            replace_calls(&item.function, callee, symbol, &mut edits)?;
        }
    }
    Ok(edited(host.text, 0..host.text.len(), edits))
}

/// Whether the microkernel's declaration of a shared name must win over the host's. It fails if they disagree.
fn asks_more(theirs: &Item<'_>, ours: &Item<'_>) -> Result<bool, Error> {
    let [first, second] =
        [theirs, ours].map(|item| item.function.header.iter().skip_while(|token| **token != ".const"));
    if !theirs.has(".extern") && !first.eq(second) {
        return Err(Error::micro(format_args!(
            "the host and its microkernel give the constant `{}` different types or defaults",
            ours.name
        )));
    }
    Ok(ours.has(".extern") && theirs.number(".align") > ours.number(".align"))
}

fn not_called(symbol: &str) -> Error {
    Error::micro(format_args!(
        "the host must only call `{symbol}`, directly and with `.param` variables that have no other use"
    ))
}

/// The fused code needs the later version, and the target that has the instructions of both.
fn raise_header(host: &Module<'_>, micro: &Module<'_>) -> Result<Vec<Edit>, Error> {
    let mut edits = Vec::new();
    if micro.version.0.parse::<Version>().ok() > host.version.0.parse().ok() {
        edits.push((host.version.1.clone(), micro.version.0.into()));
    }
    let [ours, theirs] = [host, micro].map(|module| module.target.0.parse::<Target>().ok());
    let target = ours.max(theirs).map(|target| Profile::of_target(target, None));
    if !target.is_some_and(|target| {
        [ours, theirs].iter().all(|built| built.is_some_and(|built| target.runs(Format::Ptx, built)))
    }) {
        let (ours, theirs) = (host.target.0, micro.target.0);
        return Err(Error::micro(format_args!(
            "no device runs both the host's {ours} and the microkernel's {theirs}"
        )));
    }
    edits.extend((theirs > ours).then(|| (host.target.1.clone(), micro.target.0.into())));
    Ok(edits)
}

fn replace_calls(
    function: &Function<'_>,
    callee: &Callee<'_>,
    symbol: &str,
    edits: &mut Vec<Edit>,
) -> Result<(), Error> {
    let statements = &function.statements;
    // Each `.param` in scope, with the position of its declaration. Every call has a `param0` of its own.
    let mut scopes = vec![HashMap::<&str, (usize, Cells<'_>)>::new()];
    let (mut passed, mut mentions) = (HashSet::new(), Vec::new());
    for (position, statement) in statements.iter().enumerate() {
        let find = |name: &str| scopes.iter().rev().find_map(|scope| scope.get(name).copied());
        match statement.tokens[..] {
            ["{"] => scopes.push(HashMap::new()),
            ["}"] => drop(scopes.pop()),
            [".param", ..] => {
                if let Some((cells, scope)) = Cells::declared(&statement.tokens).zip(scopes.last_mut()) {
                    scope.insert(cells.name, (position, cells));
                    mentions.push((position, position, cells));
                }
            }
            ["call" | "call.uni", ..] if statement.tokens.contains(&symbol) => {
                let [results, args] = lists(&statement.tokens, symbol);
                let found: Option<Vec<_>> = results.iter().chain(&args).map(|name| find(name[0])).collect();
                let (declarations, variables): (Vec<_>, Vec<_>) =
                    found.ok_or_else(|| not_called(symbol))?.into_iter().unzip();
                let sizes = |cells: &[Cells<'_>]| cells.iter().map(|cells| cells.bytes).collect::<Vec<_>>();
                if results.is_empty() == callee.has_result || sizes(&variables) != sizes(&callee.params) {
                    return Err(Error::micro(format_args!(
                        "the host calls `{symbol}` with other arguments than it takes"
                    )));
                }
                passed.extend(declarations);
                edits.push((statement.whole.clone(), callee.block(&statement.guard, &variables)?));
            }
            _ if statement.tokens.contains(&symbol) => return Err(not_called(symbol)),
            _ if scopes.iter().all(HashMap::is_empty) => {}
            _ => mentions.extend(
                statement.tokens.iter().flat_map(|name| find(name)).map(|(at, cells)| (position, at, cells)),
            ),
        }
    }
    let widths = Widths::of(function);
    for (position, declaration, cells) in
        mentions.into_iter().filter(|(_, declaration, _)| passed.contains(declaration))
    {
        let statement = &statements[position];
        let new = match addressed(statement) {
            _ if position == declaration => Some(cells.declaration()),
            name => name.filter(|name| *name == cells.name).and_then(|_| cells.access(statement, &widths)),
        };
        edits.push((statement.whole.clone(), new.ok_or_else(|| not_called(symbol))?));
    }
    Ok(())
}
