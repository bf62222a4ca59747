//! Puts the values of a matrix in place of `{NAME}`, in TOML of any shape.
//!
//! The copies keep the spans of what was written, so errors still point there.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Node, Position, VALUE_BYTES};
use super::matrix::Combination;
use crate::Error;
use crate::error::hint;

pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_word)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The name in a `{NAME}` that starts `text`, and what follows it.
fn leading(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('{')?;
    let (name, rest) = inside.split_at(inside.find(|c| !is_word(c))?);
    Some((name, rest.strip_prefix('}')?)).filter(|_| is_identifier(name))
}

/// The name, if `text` is one placeholder and nothing else.
pub(super) fn lone(text: &str) -> Option<&str> {
    leading(text).filter(|(_, rest)| rest.is_empty()).map(|(name, _)| name)
}

/// The names of the placeholders in `text`.
pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices('{').filter_map(|(brace, _)| {
        let (name, after) = leading(&text[brace..])?;
        (!(text[..brace].ends_with('{') && after.starts_with('}'))).then_some(name)
    })
}

/// Doubles the braces of whatever would be taken for a placeholder.
pub(crate) fn escape(text: &str) -> String {
    let (mut escaped, mut rest) = (String::new(), text);
    while let Some(brace) = rest.find('{') {
        let (piece, after) = leading(&rest[brace..])
            .map_or(("{".into(), &rest[brace + 1..]), |(name, after)| (format!("{{{{{name}}}}}"), after));
        escaped.extend([&rest[..brace], &piece]);
        rest = after;
    }
    escaped + rest
}

/// A table of `entries`, filled in.
pub(super) fn fill_table<'a>(entries: &[Node<'a>], values: &Combination<'a>) -> Result<DeValue<'a>, Error> {
    let mut table = DeTable::new();
    for entry in entries {
        let key = fill_text(entry.key, entry.key_at, values)?;
        let start = entry.key_at.offset();
        if table.insert(Spanned::new(start..start, key.clone().into()), fill(*entry, values)?).is_some() {
            return Err(entry.key_at.error(format_args!("the matrix makes two keys called `{key}`")));
        }
    }
    Ok(DeValue::Table(table))
}

/// The TOML parser bounds the depth.
fn fill<'a>(node: Node<'a>, values: &Combination<'a>) -> Result<Spanned<DeValue<'a>>, Error> {
    node.key_at.expand(VALUE_BYTES)?;
    let value = match node.value() {
        DeValue::String(text) => match lone(text).and_then(|name| values.get(name)) {
            Some(setting) => {
                node.key_at.expand(setting.node.span().len())?;
                setting.node.value().clone()
            }
            None => DeValue::String(fill_text(text, node.at(), values)?.into()),
        },
        DeValue::Array(_) => DeValue::Array(node.each(|item| fill(item, values))?.into_iter().collect()),
        DeValue::Table(_) => fill_table(&node.entries()?, values)?,
        other => other.clone(),
    };
    Ok(Spanned::new(node.span(), value))
}

fn fill_text(text: &str, at: Position<'_>, values: &Combination<'_>) -> Result<String, Error> {
    at.expand(text.len())?;
    let (mut filled, mut rest) = (String::new(), text);
    while let Some(brace) = rest.find('{') {
        filled += &rest[..brace];
        rest = &rest[brace..];
        let escaped = leading(&rest[1..]).and_then(|(name, after)| Some((name, after.strip_prefix('}')?)));
        let (piece, after) = match (escaped, leading(rest)) {
            (Some((name, after)), _) => (format!("{{{name}}}"), after),
            (_, Some((name, after))) => {
                let unknown = || at.plus(text.len() - rest.len()).error(unknown(name, values));
                (values.get(name).ok_or_else(unknown)?.value.value.to_string(), after)
            }
            _ => ("{".into(), &rest[1..]),
        };
        at.expand(piece.len())?;
        filled += &piece;
        rest = after;
    }
    Ok(filled + rest)
}

fn unknown(name: &str, values: &Combination<'_>) -> String {
    match &values.names()[..] {
        [] => format!("this variant has no `matrix` to set `{name}`; for the braces, write `{{{{{name}}}}}`"),
        names => format!("the matrix does not set `{name}`{}", hint(name, "it sets", names)),
    }
}
