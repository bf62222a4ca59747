//! The `matrix` key: the combinations that it stands for.

use std::collections::HashSet;
use std::fmt;

use toml::de::DeValue;

use super::document::{Located, Node, VALUE_BYTES};
use super::placeholder::is_identifier;
use crate::Error;
use crate::error::list;

/// Far more than anyone ships, and far fewer than a slip of the pen can ask for.
const MOST_COMBINATIONS: usize = 4096;
const MOST_NAMES: usize = 256;

/// What a matrix can give a name. It displays as it is put in strings.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Value<'a> {
    Text(&'a str),
    Integer(i64),
    Float(f64),
    Boolean(bool),
}

impl<'a> Value<'a> {
    pub fn read(node: Node<'a>) -> Result<Self, Error> {
        match node.value() {
            DeValue::String(text) => Ok(Self::Text(text)),
            DeValue::Integer(_) => node.integer().map(Self::Integer),
            DeValue::Boolean(flag) => Ok(Self::Boolean(*flag)),
            DeValue::Float(float) => match float.as_str().parse() {
                Ok(number) if f64::is_finite(number) => Ok(Self::Float(number)),
                _ => Err(node.at().error(format_args!("`{}` takes a finite number, not {float}", node.key))),
            },
            _ => Err(node.mismatch("a string, a number or a boolean")),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Integer(integer) => integer.fmt(f),
            // This keeps the point of `1.0`.
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Boolean(flag) => flag.fmt(f),
        }
    }
}

/// One name of a matrix, with one of its values.
#[derive(Clone)]
pub(super) struct Setting<'a> {
    pub name: Located<'a, &'a str>,
    pub value: Located<'a, Value<'a>>,
    /// The value as TOML.
    pub node: Node<'a>,
}

impl<'a> Setting<'a> {
    fn read(node: Node<'a>) -> Result<Self, Error> {
        if !is_identifier(node.key) {
            let message = format!("`{}` cannot be a name in a matrix; use letters, digits and `_`", node.key);
            return Err(node.key_at.error(message));
        }
        let name = Located { value: node.key, at: node.key_at };
        Ok(Self { name, value: node.locate(Value::read(node)?), node })
    }
}

/// One build's values. A variant without a matrix has one combination, which sets nothing.
#[derive(Clone, Default)]
pub(super) struct Combination<'a> {
    /// In the order written.
    pub settings: Vec<Setting<'a>>,
    /// What follows a default label, as in `-f16-256`.
    pub suffix: String,
}

impl<'a> Combination<'a> {
    /// Every combination of `matrix`, with the first key changing slowest.
    pub fn all(matrix: Option<Node<'a>>) -> Result<Vec<Self>, Error> {
        let mut all = vec![Self::default()];
        let Some(matrix) = matrix else { return Ok(all) };
        let axes = matrix.entries()?.into_iter().map(axis).collect::<Result<Vec<_>, _>>()?;
        let mut names = HashSet::new();
        let mut settings = axes.iter().flat_map(|choices| &choices[0].settings);
        if let Some(Setting { name, .. }) = settings.find(|setting| !names.insert(setting.name.value)) {
            return Err(name.at.error(format_args!("the matrix sets `{}` twice", name.value)));
        }
        if names.len() > MOST_NAMES {
            return Err(too_many_names(matrix));
        }
        let count = axes.iter().map(Vec::len).fold(1, usize::saturating_mul);
        if count > MOST_COMBINATIONS {
            let sizes: Vec<_> = axes.iter().map(|choices| choices.len().to_string()).collect();
            return Err(matrix.key_at.error(format_args!(
                "this matrix has {} combinations, but the limit is {MOST_COMBINATIONS}",
                sizes.join(" x ")
            )));
        }
        for choices in &axes {
            let bytes = |setting: &Setting<'_>| 2 * (VALUE_BYTES + setting.node.span().len());
            let bytes: usize = choices.iter().flat_map(|choice| &choice.settings).map(bytes).sum();
            matrix.key_at.expand(bytes.saturating_mul(count / choices.len()))?;
        }
        for choices in &axes {
            all = all.iter().flat_map(|start| choices.iter().map(|choice| start.join(choice))).collect();
        }
        Ok(all)
    }

    pub fn get(&self, name: &str) -> Option<&Setting<'a>> {
        self.settings.iter().find(|setting| setting.name.value == name)
    }

    pub fn names(&self) -> Vec<&'a str> {
        self.settings.iter().map(|setting| setting.name.value).collect()
    }

    fn join(&self, other: &Self) -> Self {
        let settings = [&self.settings[..], &other.settings].concat();
        Self { settings, suffix: self.suffix.clone() + &other.suffix }
    }

    /// The first `count` values, in characters that no shell treats specially.
    fn spell(&self, count: usize) -> String {
        let word = |setting: &Setting<'_>| {
            let text = setting.value.value.to_string();
            let parts = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c));
            format!("-{}", parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_"))
        };
        self.settings.iter().take(count).map(word).collect()
    }
}

fn too_many_names(table: Node<'_>) -> Error {
    table.key_at.error(format_args!("a matrix can set at most {MOST_NAMES} names"))
}

/// The choices under one key of a matrix. There is at least one, and all set the same names.
fn axis(key: Node<'_>) -> Result<Vec<Combination<'_>>, Error> {
    let mut choices = key.each(|item| {
        let nodes = if item.value().is_table() { item.entries()? } else { vec![item] };
        if nodes.len() > MOST_NAMES {
            return Err(too_many_names(item));
        }
        let settings = nodes.into_iter().map(Setting::read).collect::<Result<_, _>>()?;
        Ok(item.locate(Combination { settings, suffix: String::new() }))
    })?;
    let names = choices.first().map(|first| first.value.names()).unwrap_or_default();
    if names.is_empty() {
        return Err(key.at().error(format_args!("`{}` has no values, so nothing would be built", key.key)));
    }
    let mut seen = HashSet::new();
    for Located { value: choice, at } in &choices {
        let values = names.iter().map(|name| Some(choice.get(name)?.value.value.to_string()));
        let Some(values) =
            values.collect::<Option<Vec<_>>>().filter(|_| choice.settings.len() == names.len())
        else {
            let (own, first) = (list(choice.names()), list(&names));
            let own = if own.is_empty() { "nothing" } else { &own };
            return Err(at.error(format_args!("this value sets {own}, but the first one sets {first}")));
        };
        if !seen.insert(values) {
            return Err(at.error(format_args!("`{}` has this value twice", key.key)));
        }
    }
    // A table is known by its first value, or by as many as tell it from the others.
    let tells_apart = |count: &usize| {
        choices.iter().map(|choice| choice.value.spell(*count)).collect::<HashSet<_>>().len() == choices.len()
    };
    let count = (1..names.len()).find(tells_apart).unwrap_or(names.len());
    choices.iter_mut().for_each(|choice| choice.value.suffix = choice.value.spell(count));
    Ok(choices.into_iter().map(|choice| choice.value).collect())
}
