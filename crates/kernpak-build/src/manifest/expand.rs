//! Gives each build of a kernel a table of its own: the variant's keys and those that it inherits,
//! with the values of its matrix filled in.

use toml::Spanned;
use toml::de::DeValue;

use super::document::{Document, Node, Position, Table};
use super::matrix::Combination;
use super::placeholder::{self, fill_table};
use super::spec::{KERNEL_KEYS, VARIANT_KEYS};
use crate::Error;

/// A kernel's table, and its builds in the order that a launch tries them.
pub(super) struct Expanded<'a> {
    pub node: Node<'a>,
    pub keys: Table<'a>,
    pub builds: Vec<Build<'a>>,
    /// The entries of its `let` that hold no placeholder.
    lets: Spanned<DeValue<'a>>,
}

pub(super) struct Build<'a> {
    /// Which of the kernel's variants, as they were written, it comes from.
    pub family: usize,
    pub combination: Combination<'a>,
    /// The keys that were written on the variant itself.
    pub own: Vec<&'a str>,
    offset: usize,
    document: Document<'a>,
    table: Spanned<DeValue<'a>>,
    /// The entries of the kernel's `let` that its matrix fills in.
    lets: Spanned<DeValue<'a>>,
}

impl<'a> Build<'a> {
    /// One for each combination of the matrix of a table, which has the keys `own` and inherits `defaults`.
    pub fn all(
        (family, at): (usize, Position<'a>),
        own: &Table<'a>,
        defaults: &Table<'a>,
        lets: &[Node<'a>],
    ) -> Result<Vec<Self>, Error> {
        let mut all = inherit(own.clone(), defaults);
        let matrix = all.get("matrix");
        all.0.retain(|node| node.key != "matrix");
        let build = |combination: Combination<'a>| {
            let settings = combination.settings.iter();
            let settings = settings.map(|setting| (setting.name.value, setting.value.value.to_string()));
            // Each build also looks through the kernel's `let`.
            at.expand(size_of::<Build<'_>>() + 8 * lets.len())?;
            Ok(Build {
                family,
                own: own.0.iter().map(|node| node.key).collect(),
                offset: at.offset(),
                document: at.document_with(settings.collect()),
                table: Spanned::new(0..0, fill_table(&all.0, &combination)?),
                lets: fill_lets(lets, &combination, |entry| is_set_by(entry, &combination))?,
                combination,
            })
        };
        Combination::all(matrix)?.into_iter().map(build).collect()
    }

    /// The variant's table.
    pub fn at(&self) -> Position<'_> {
        self.document.at(self.offset)
    }

    pub fn keys(&self) -> Result<Table<'_>, Error> {
        Node::root(&self.document, &self.table).entries().map(Table)
    }

    pub fn inherited_lets(&self) -> Node<'_> {
        Node::root(&self.document, &self.lets)
    }
}

impl<'a> Expanded<'a> {
    pub fn read(node: Node<'a>) -> Result<Self, Error> {
        if !node.value().is_table() {
            let message = "each kernel is a table under its name, as in `[kernel.saxpy]`";
            return Err(node.key_at.error(message));
        }
        let keys = node.table("a kernel", &[KERNEL_KEYS, VARIANT_KEYS].concat())?;
        let is_default = |node: &Node<'_>| VARIANT_KEYS.contains(&node.key) && node.key != "let";
        let defaults = Table(keys.0.iter().copied().filter(is_default).collect());
        let lets = keys.read("let", Node::entries)?.unwrap_or_default();
        let mut variants = keys.list("variant", |variant| {
            if let Some(entry) = variant.entries()?.iter().find(|entry| KERNEL_KEYS.contains(&entry.key)) {
                let message = format!("`{}` belongs to the kernel; move it above the variants", entry.key);
                return Err(entry.key_at.error(message));
            }
            Ok((variant.at(), variant.table("a variant", VARIANT_KEYS)?))
        })?;
        if variants.is_empty() {
            variants.push((node.key_at, defaults.clone()));
        }
        let mut builds = Vec::new();
        for (family, (at, own)) in variants.into_iter().enumerate() {
            builds.extend(Build::all((family, at), &own, &defaults, &lets)?);
        }
        // A placeholder that no build sets is reported here.
        let is_left = |entry| builds.iter().all(|build| !is_set_by(entry, &build.combination));
        let lets = fill_lets(&lets, &builds[0].combination, is_left)?;
        Ok(Self { node, keys, builds, lets })
    }

    pub fn lets(&'a self) -> Node<'a> {
        self.node.with_value(&self.lets)
    }
}

fn fill_lets<'a>(
    lets: &[Node<'a>],
    values: &Combination<'a>,
    is_wanted: impl Fn(Node<'a>) -> bool,
) -> Result<Spanned<DeValue<'a>>, Error> {
    let wanted: Vec<_> = lets.iter().copied().filter(|entry| is_wanted(*entry)).collect();
    Ok(Spanned::new(0..0, fill_table(&wanted, values)?))
}

/// Whether an entry of a `let` holds a placeholder that `combination` sets.
fn is_set_by(entry: Node<'_>, combination: &Combination<'_>) -> bool {
    let texts = entry.value().as_str().into_iter().chain([entry.key]);
    texts.flat_map(placeholder::names).any(|name| combination.get(name).is_some())
}

/// `grid` and `threads` are two ways to say one thing, so either replaces both.
fn inherit<'a>(mut own: Table<'a>, kernel: &Table<'a>) -> Table<'a> {
    let setting = |node: &Node<'a>| if node.key == "threads" { "grid" } else { node.key };
    let overridden: Vec<_> = own.0.iter().map(setting).collect();
    own.0.extend(kernel.0.iter().filter(|node| !overridden.contains(&setting(node))));
    own
}
