//! Splits a PTX module into its declarations.

use std::ops::Range;

use kernpak_image::Error;
use kernpak_image::internals::{Tokens, integer, is_name};

use super::statement::{self, Function};

pub(super) struct Module<'a> {
    pub(super) text: &'a [u8],
    /// The operands of `.version` and `.target`, with where they lie.
    pub(super) version: (&'a str, Range<usize>),
    pub(super) target: (&'a str, Range<usize>),
    /// Where the directives that must come first end.
    pub(super) header_end: usize,
    /// The variables and functions, without debug information.
    pub(super) items: Vec<Item<'a>>,
}

pub(super) struct Item<'a> {
    pub(super) name: &'a str,
    pub(super) span: Range<usize>,
    /// Its tokens are the header, and only a definition has statements.
    pub(super) function: Function<'a>,
    /// Where the inside of its braces lies.
    pub(super) body: Option<Range<usize>>,
}

impl<'a> Module<'a> {
    pub(super) fn parse(text: &'a [u8]) -> Result<Self, Error> {
        let mut module =
            Self { text, version: ("", 0..0), target: ("", 0..0), header_end: 0, items: Vec::new() };
        let mut tokens = Tokens::new(text);
        loop {
            match tokens.next()? {
                "" => return Ok(module),
                directive @ (".version" | ".target" | ".address_size") => {
                    let operand = (tokens.next()?, tokens.span());
                    match directive {
                        ".version" => module.version = operand,
                        ".target" => module.target = operand,
                        _ => {}
                    }
                    while tokens.eat(",")? {
                        tokens.next()?;
                    }
                    module.header_end = tokens.span().end;
                }
                ".file" | ".loc" => tokens.skip_line(),
                ".section" => while tokens.before("`}`")? != "}" {},
                first => module.items.push(item(first, &mut tokens)?),
            }
        }
    }

    /// The function of that name that has a body.
    pub(super) fn definition(&self, name: &str) -> Option<&Item<'a>> {
        self.items.iter().find(|item| item.name == name && item.body.is_some() && item.has(".func"))
    }
}

impl Item<'_> {
    pub(super) fn has(&self, directive: &str) -> bool {
        self.function.header.contains(&directive)
    }

    /// The number after a directive of its header.
    pub(super) fn number(&self, directive: &str) -> Option<u32> {
        self.function
            .header
            .iter()
            .skip_while(|token| **token != directive)
            .nth(1)
            .and_then(|token| integer(token))
    }
}

fn item<'a>(first: &'a str, tokens: &mut Tokens<'a>) -> Result<Item<'a>, Error> {
    let (start, mut header) = (tokens.span().start, vec![first]);
    let (function, body) = loop {
        match tokens.before("`;`")? {
            // A function's own pragmas come before its body.
            ".pragma" => while tokens.before("`;`")? != ";" {},
            ";" => break (Function { header, ..Function::default() }, None),
            "{" if !header.contains(&"=") => {
                let open = tokens.span().end;
                break (statement::body(header, tokens)?, Some(open..tokens.span().start));
            }
            token => header.push(token),
        }
    };
    let name = declared(&function.header).next().unwrap_or_default();
    Ok(Item { name, span: start..tokens.span().end, function, body })
}

/// The names that a declaration gives, as in `.global .b32 first[2] = {1, 2}, second`.
pub(super) fn declared<'a>(tokens: &[&'a str]) -> impl Iterator<Item = &'a str> {
    let (mut depth, mut is_due) = (0_isize, true);
    tokens.iter().copied().filter(move |token| {
        depth += isize::from(matches!(*token, "(" | "{")) - isize::from(matches!(*token, ")" | "}"));
        is_due |= depth == 0 && *token == ",";
        depth == 0 && is_name(token) && std::mem::take(&mut is_due)
    })
}
