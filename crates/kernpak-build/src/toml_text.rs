//! Values as a manifest spells them.

use std::fmt::Display;

use kernpak_package::Expr;
use toml_writer::{ToTomlValue, TomlStringBuilder};

pub(crate) fn quote(text: impl Display) -> String {
    TomlStringBuilder::new(&text.to_string()).as_basic().to_toml_value()
}

pub(crate) fn array<'a, T>(items: &'a [T], show: impl Fn(&'a T) -> String) -> String {
    format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(", "))
}

/// The package keeps an expression's text, so `0x10` stays a string.
pub(crate) fn expr(expr: &Expr) -> String {
    expr.as_int().map(|int| int.to_string()).filter(|int| int == expr.as_str()).unwrap_or_else(|| quote(expr))
}
