//! The subset of YAML that `.ze_info` is written in: block mappings and sequences, plain and quoted
//! scalars, and flow sequences of plain scalars. Anchors, tags and block scalars are not known.

use std::iter::Peekable;
use std::vec::IntoIter;

use crate::{Error, Kind};

/// `.ze_info` nests five deep.
const MAX_DEPTH: u32 = 32;

pub(super) struct Node<'a> {
    value: Value<'a>,
    /// Where in the file its line starts.
    offset: usize,
}

enum Value<'a> {
    /// Without its quotes. Escapes are left as they are, as no symbol or type has one.
    Text(&'a str),
    List(Vec<Node<'a>>),
    Map(Vec<(&'a str, Node<'a>)>),
}

impl<'a> Node<'a> {
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Value::Map(pairs) = &self.value else { return None };
        pairs.iter().find(|(known, _)| *known == key).map(|(_, node)| node)
    }

    /// The items of the sequence at `key`, or none if there is no such key or it has no value.
    pub(super) fn list(&self, key: &str) -> Result<&[Self], Error> {
        match self.get(key) {
            Some(Self { value: Value::List(items), .. }) => Ok(items),
            None | Some(Self { value: Value::Text(""), .. }) => Ok(&[]),
            Some(other) => Err(other.error(format_args!("another `{key}`"), "a sequence")),
        }
    }

    /// The scalar at `key`, unless that is absent or empty.
    pub(super) fn text(&self, key: &str) -> Option<&'a str> {
        self.get(key).map(Self::scalar).filter(|text| !text.is_empty())
    }

    pub(super) fn number(&self, key: &str) -> Result<Option<u32>, Error> {
        self.get(key).map(Self::as_number).transpose()
    }

    pub(super) fn as_number(&self) -> Result<u32, Error> {
        let text = self.scalar();
        text.parse().map_err(|_| self.error(format_args!("`{}`", text.escape_debug()), "a number"))
    }

    fn scalar(&self) -> &'a str {
        if let Value::Text(text) = self.value { text } else { "" }
    }

    pub(super) fn error(&self, found: impl std::fmt::Display, wanted: &str) -> Error {
        error(self.offset, found, wanted)
    }
}

fn error(offset: usize, found: impl std::fmt::Display, wanted: &str) -> Error {
    Kind::Zebin.malformed(offset, format_args!("{found} in `.ze_info`"), wanted)
}

/// A sequence's dash, or what follows the dashes of a line.
struct Token<'a> {
    column: usize,
    text: &'a str,
    offset: usize,
}

/// Parses the document `text`, which starts at `start` in its file.
pub(super) fn parse(text: &str, start: usize) -> Result<Node<'_>, Error> {
    let mut tokens = tokens(text, start)?.into_iter().peekable();
    let root = block(&mut tokens, start, 0)?;
    match tokens.next() {
        Some(token) => {
            Err(error(token.offset, "a line at a column of its own", "that of an enclosing block"))
        }
        None => Ok(root),
    }
}

fn tokens(text: &str, start: usize) -> Result<Vec<Token<'_>>, Error> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let offset = start + text.len() - rest.len();
        let mut end = rest.find('\n').unwrap_or(rest.len());
        // A long flow sequence goes on in the next lines.
        if rest[..end].split_once(": ").is_some_and(|(_, value)| value.trim_start().starts_with('[')) {
            end = end.max(1 + rest.find(']').ok_or_else(|| error(offset, "an open `[`", "`]`"))?);
        }
        let line = rest[..end].trim_end();
        rest = rest[end..].strip_prefix('\n').unwrap_or(&rest[end..]);
        if line == "..." {
            break;
        }
        let mut body = line.trim_start();
        while body == "-" || body.starts_with("- ") {
            tokens.push(Token { column: line.len() - body.len(), text: "-", offset });
            body = body[1..].trim_start();
        }
        if !body.is_empty() && !body.starts_with('#') && line != "---" {
            tokens.push(Token { column: line.len() - body.len(), text: body, offset });
        }
    }
    Ok(tokens)
}

type Tokens<'a> = Peekable<IntoIter<Token<'a>>>;

/// Parses the block that the next token starts.
fn block<'a>(tokens: &mut Tokens<'a>, offset: usize, depth: u32) -> Result<Node<'a>, Error> {
    let Some(&Token { column, text, offset }) = tokens.peek() else { return Ok(scalar("", offset)) };
    if depth > MAX_DEPTH {
        return Err(error(offset, "deep nesting", &format!("at most {MAX_DEPTH} levels")));
    }
    let nested = |tokens: &mut Tokens<'a>, is_key: bool| match tokens.peek() {
        // A key's sequence may stand at the key's own column.
        Some(next) if next.column > column || (is_key && next.column == column && next.text == "-") => {
            block(tokens, offset, depth + 1)
        }
        _ => Ok(scalar("", offset)),
    };
    if text == "-" {
        let mut items = Vec::new();
        while tokens.next_if(|token| token.column == column && token.text == "-").is_some() {
            items.push(nested(tokens, false)?);
        }
        return Ok(Node { value: Value::List(items), offset });
    }
    if pair(text).is_none() {
        tokens.next();
        return Ok(scalar(text, offset));
    }
    let mut pairs = Vec::new();
    while let Some(token) = tokens.next_if(|token| token.column == column) {
        let found = || format!("`{}`", token.text.escape_debug());
        let (key, text) =
            pair(token.text).ok_or_else(|| error(token.offset, found(), "a key and a colon"))?;
        pairs.push((key, if text.is_empty() { nested(tokens, true)? } else { inline(text, token.offset) }));
    }
    Ok(Node { value: Value::Map(pairs), offset })
}

fn pair(text: &str) -> Option<(&str, &str)> {
    let (key, value) = text.split_once(": ").or_else(|| Some((text.strip_suffix(':')?, "")))?;
    Some((key.trim_end(), value.trim_start()))
}

fn inline(text: &str, offset: usize) -> Node<'_> {
    let Some((items, _)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) else {
        return scalar(text, offset);
    };
    let items = items.split(',').map(str::trim).filter(|item| !item.is_empty());
    Node { value: Value::List(items.map(|item| scalar(item, offset)).collect()), offset }
}

fn scalar(text: &str, offset: usize) -> Node<'_> {
    let quoted = |quote| Some(text.strip_prefix(quote)?.rsplit_once(quote)?.0);
    let plain = || text.split_once(" #").map_or(text, |(text, _)| text.trim_end());
    Node { value: Value::Text(quoted('\'').or_else(|| quoted('"')).unwrap_or_else(plain)), offset }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_styles_that_emitters_choose_between_are_read() {
        let text = "---\n# note\nkernels:\n- name: \"a: b\"\n  size: [ 8,\n    4 ]\n-\n  name: c # note\nnone: []\n...\n\0";
        let root = parse(text, 0).unwrap();
        let kernels = root.list("kernels").unwrap();
        assert_eq!(kernels.iter().flat_map(|kernel| kernel.text("name")).collect::<Vec<_>>(), ["a: b", "c"]);
        assert_eq!(
            kernels[0].list("size").unwrap().iter().flat_map(Node::as_number).collect::<Vec<_>>(),
            [8, 4]
        );
        assert!(root.list("none").unwrap().is_empty());
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        let deep = "- ".repeat(100_000);
        for (text, part) in
            [("a: 1\n  b: 2", "byte 5"), ("a: [1", "open `[`"), ("a: 1\nb", "colon"), (&deep, "nesting")]
        {
            let error = parse(text, 0).map(drop).unwrap_err().to_string();
            assert!(error.contains(part), "{error}");
        }
    }
}
