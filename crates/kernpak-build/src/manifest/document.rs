//! TOML values that know where they were written.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use kernpak_package::{ContractError, Expr, SyntaxError};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::placeholder;
use crate::Error;
use crate::error::hint;

/// Each build has a copy of its keys. Together they may take this many bytes, and this many for each of the text's.
const MOST_EXPANDED: (usize, usize) = (128 << 20, 64);
/// The parser takes some 350 bytes for each token. There may be this many, and one for every two bytes of the text.
const MOST_TOKENS: usize = 1 << 20;
/// About what a value takes in memory, without its text.
pub(super) const VALUE_BYTES: usize = 128;

/// The text of a manifest.
pub(super) struct Document<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    /// The names and values of the matrix combination that it is being read for.
    settings: Vec<(&'a str, String)>,
    expanded_bytes: Cell<usize>,
}

impl<'a> Document<'a> {
    pub fn new(path: &'a Path, text: &'a str) -> Self {
        Self {
            path,
            text: text.trim_start_matches('\u{feff}'),
            settings: Vec::new(),
            expanded_bytes: Cell::new(0),
        }
    }

    pub fn parse(&'a self) -> Result<Spanned<DeValue<'a>>, Error> {
        let most = MOST_TOKENS + self.text.len() / 2;
        if toml_parser::Source::new(self.text).lex().nth(most).is_some() {
            return Err(Error::input(
                self.path,
                format_args!("it has more than {most} tokens, the limit for a manifest of its size"),
            ));
        }
        match DeTable::parse(self.text) {
            Ok(table) => Ok(Spanned::new(0..0, DeValue::Table(table.into_inner()))),
            Err(error) => Err(self.at(error.span().map_or(0, |span| span.start)).error(error.message())),
        }
    }

    pub fn at(&'a self, offset: usize) -> Position<'a> {
        Position { document: self, offset, verbatim: false }
    }
}

/// A place in a manifest.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    document: &'a Document<'a>,
    offset: usize,
    /// Whether a string starts here with no escapes, so that offsets into it hold in the file.
    verbatim: bool,
}

impl<'a> Position<'a> {
    pub fn offset(self) -> usize {
        self.offset
    }

    /// The same manifest, as one combination of a matrix reads it.
    pub fn document_with(self, settings: Vec<(&'a str, String)>) -> Document<'a> {
        Document { settings, expanded_bytes: Cell::new(0), ..*self.document }
    }

    /// Counts the memory of a copy of what is written here, as each build has.
    pub fn expand(self, bytes: usize) -> Result<(), Error> {
        let Document { text, expanded_bytes, .. } = self.document;
        let limit = MOST_EXPANDED.0.saturating_add(MOST_EXPANDED.1.saturating_mul(text.len()));
        expanded_bytes.set(expanded_bytes.get().saturating_add(bytes));
        if expanded_bytes.get() <= limit {
            return Ok(());
        }
        Err(self.error(format_args!(
            "with its builds and views spelled out, the manifest takes more than {limit} bytes, the limit for \
             one of its size"
        )))
    }

    /// What follows a message to name the combination, as in ` (with T = f16)`, or nothing.
    pub fn combination(self) -> String {
        self.combination_after(None)
    }

    /// The same, starting with `case` and leaving out the names that it gives.
    fn combination_after(self, case: Option<&str>) -> String {
        let given = Vec::from_iter(case.into_iter().flat_map(|case| case.split(", ")));
        let is_given = |name: &str| given.iter().any(|setting| setting.split(" = ").next() == Some(name));
        let own = self.document.settings.iter().filter(|(name, _)| !is_given(name));
        let own = own.map(|(name, value)| format!("{name} = {value}"));
        let settings = Vec::from_iter(case.map(String::from).into_iter().chain(own)).join(", ");
        if settings.is_empty() { settings } else { format!(" (with {settings})") }
    }

    /// The place `bytes` into the string that starts here.
    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + if self.verbatim { bytes } else { 0 }, ..self }
    }

    /// The same place, for text that was made from what is written here.
    pub fn fixed(self) -> Self {
        Self { verbatim: false, ..self }
    }

    /// Parses `text`, which starts here, as one of the model's text forms.
    pub fn parse<T: FromStr<Err = SyntaxError>>(self, text: &str) -> Result<T, Error> {
        text.parse().map_err(|error| self.syntax_error(error))
    }

    pub fn syntax_error(self, error: SyntaxError) -> Error {
        self.plus(error.offset).error(error)
    }

    pub fn error(self, message: impl Display) -> Error {
        self.plain_error(format!("{message}{}", self.combination()))
    }

    /// In a matrix, the error's case joins the combination, so that each name is given once.
    pub fn contract_error(self, error: &ContractError) -> Error {
        match error.split_case().filter(|_| !self.document.settings.is_empty()) {
            Some((case, error)) => self.plain_error(format!("{error}{}", self.combination_after(Some(case)))),
            None => self.error(error),
        }
    }

    fn plain_error(self, message: String) -> Error {
        let (line, column, excerpt) = self.locate();
        Error::Manifest { path: self.document.path.into(), line, column, message, excerpt }
    }

    pub fn warning(self, message: impl Display) -> String {
        let (line, column, _) = self.locate();
        format!("{}:{line}:{column}: {message}", self.document.path.display())
    }

    fn locate(self) -> (usize, usize, String) {
        let text = self.document.text;
        let (before, after) = text.split_at(text.floor_char_boundary(self.offset));
        let line = before.matches('\n').count() + 1;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let source = format!("{before}{}", after.lines().next().unwrap_or_default());
        let source = source.trim_end().replace(|c: char| c.is_control() && c != '\t', "\u{fffd}");
        let indent: String = before.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
        let margin = " ".repeat(line.to_string().len());
        (line, indent.len() + 1, format!(" {line} | {source}\n {margin} | {indent}^"))
    }
}

/// Something read from a manifest, and where.
#[derive(Clone, Copy)]
pub(super) struct Located<'a, T> {
    pub value: T,
    pub at: Position<'a>,
}

/// The values of a list, without their places.
pub(super) fn values<T: Clone>(items: &[Located<'_, T>]) -> Vec<T> {
    items.iter().map(|item| item.value.clone()).collect()
}

/// A value, and the key that it is under.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub key: &'a str,
    pub key_at: Position<'a>,
    spanned: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub fn root(document: &'a Document<'a>, spanned: &'a Spanned<DeValue<'a>>) -> Self {
        Self { key: "", key_at: document.at(0), spanned }
    }

    /// The same key, with a value that was made from its own.
    pub fn with_value(self, spanned: &'a Spanned<DeValue<'a>>) -> Self {
        Self { spanned, ..self }
    }

    pub fn value(self) -> &'a DeValue<'a> {
        self.spanned.get_ref()
    }

    pub fn span(self) -> Range<usize> {
        self.spanned.span()
    }

    /// Where the value starts; for a string, its first character.
    pub fn at(self) -> Position<'a> {
        let (document, span) = (self.key_at.document, self.spanned.span());
        let written = document.text.get(span.start + 1..span.end).unwrap_or_default();
        match self.value().as_str().and_then(|string| written.find(string)) {
            Some(start) => Position { document, offset: span.start + 1 + start, verbatim: true },
            None => document.at(span.start),
        }
    }

    pub fn locate<T>(self, value: T) -> Located<'a, T> {
        Located { value, at: self.at() }
    }

    pub fn mismatch(self, wanted: &str) -> Error {
        let found = match self.value() {
            DeValue::Integer(_) => "an integer".into(),
            DeValue::Array(_) => "a list".into(),
            other => format!("a {}", other.type_str()),
        };
        self.at().error(format_args!("`{}` takes {wanted}, not {found}", self.key))
    }

    pub fn string(self) -> Result<&'a str, Error> {
        self.value().as_str().or_else(|| self.placeholder()).ok_or_else(|| self.mismatch("a string"))
    }

    /// A lone `"{NAME}"` takes the type of its value, but is still good as a string.
    fn placeholder(self) -> Option<&'a str> {
        let Document { text, settings, .. } = self.key_at.document;
        let name = placeholder::lone(text.get(self.span())?.trim_matches(['"', '\'']))?;
        settings.iter().find(|(known, _)| *known == name).map(|(_, value)| value.as_str())
    }

    pub fn text(self) -> Result<Located<'a, &'a str>, Error> {
        Ok(self.locate(self.string()?))
    }

    pub fn flag(self) -> Result<Located<'a, bool>, Error> {
        Ok(self.locate(self.value().as_bool().ok_or_else(|| self.mismatch("`true` or `false`"))?))
    }

    pub fn integer<T: TryFrom<i128>>(self) -> Result<T, Error> {
        let integer = self.value().as_integer().ok_or_else(|| self.mismatch("an integer"))?;
        let value = i128::from_str_radix(integer.as_str(), integer.radix()).ok();
        let out_of_range = || self.at().error(format_args!("{integer} is out of range for `{}`", self.key));
        value.and_then(|value| value.try_into().ok()).ok_or_else(out_of_range)
    }

    /// A string in one of the model's text forms.
    pub fn parsed<T: FromStr<Err = SyntaxError>>(self) -> Result<Located<'a, T>, Error> {
        self.parse(self.string()?)
    }

    /// The same where a number can be one, as the target `9.0` can.
    pub fn parsed_or_number<T: FromStr<Err = SyntaxError>>(self) -> Result<Located<'a, T>, Error> {
        match self.value() {
            DeValue::Integer(_) => self.parse(&self.integer::<i64>()?.to_string()),
            DeValue::Float(float) => self.parse(float.as_str()),
            _ => self.parsed(),
        }
    }

    fn parse<T: FromStr<Err = SyntaxError>>(self, text: &str) -> Result<Located<'a, T>, Error> {
        Ok(self.locate(self.at().parse(text)?))
    }

    /// An expression in a string, a number or a boolean.
    pub fn expr(self) -> Result<Located<'a, Expr>, Error> {
        match self.value() {
            DeValue::String(text) => self.parse(text),
            DeValue::Integer(_) => self.parse(&self.integer::<i64>()?.to_string()),
            DeValue::Float(float) => self.parse(float.as_str().trim_start_matches('+')),
            DeValue::Boolean(flag) => self.parse(&flag.to_string()),
            _ => Err(self.mismatch("an expression or a number")),
        }
    }

    /// Reads each item of a list. Any other value is a list of one.
    pub fn each<T>(self, read: impl FnMut(Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let items = self.value().as_array().map_or(std::slice::from_ref(self.spanned), |items| &items[..]);
        items.iter().map(|spanned| Self { spanned, ..self }).map(read).collect()
    }

    /// The entries of a table, as they were written.
    pub fn entries(self) -> Result<Vec<Self>, Error> {
        let table = self.value().as_table().ok_or_else(|| self.mismatch("a table"))?;
        let document = self.key_at.document;
        let entries = table.iter().map(|(key, spanned)| Self {
            key: key.get_ref(),
            key_at: document.at(key.span().start),
            spanned,
        });
        Ok(entries.collect())
    }

    /// A table that may have only the `known` keys. `what` names it in errors.
    pub fn table(self, what: &str, known: &[&str]) -> Result<Table<'a>, Error> {
        let entries = self.entries()?;
        match entries.iter().find(|entry| !known.contains(&entry.key)) {
            Some(Self { key, key_at, .. }) => {
                let hint = hint(key, "it takes", known);
                Err(key_at.error(format_args!("unknown key `{key}` in {what}{hint}")))
            }
            None => Ok(Table(entries)),
        }
    }
}

/// A table whose keys are all known.
#[derive(Clone, Default)]
pub(super) struct Table<'a>(pub Vec<Node<'a>>);

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.0.iter().copied().find(|entry| entry.key == key)
    }

    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(Node<'a>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.get(key).map(read).transpose()
    }

    /// A list, which is empty if the key is absent.
    pub fn list<T>(
        &self,
        key: &str,
        read: impl FnMut(Node<'a>) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        self.get(key).map_or(Ok(Vec::new()), |node| node.each(read))
    }
}
