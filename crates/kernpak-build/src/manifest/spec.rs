//! What a manifest says, build by build. No file is read here.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use kernpak_package::{Effects, Expr, Kernel, LaunchTag, Opaque, Param, Part, Type, TypeDef};

use super::args::Args;
use super::binding::Reader;
use super::document::{Located, Node, Position, Table, values};
use super::expand::{Build, Expanded};
use super::files::CodeSpec;
use super::host::HostSpec;
use super::matrix::Combination;
use super::metadata::MetadataSpec;
use super::origins::Origins;
use crate::Error;
use crate::error::hint;

pub(super) const KERNEL_KEYS: &[&str] =
    &["params", "types", "require", "in_place", "may_overlap", "aliases", "launch_tags", "variant", "test"];
pub(super) const VARIANT_KEYS: &[&str] = &[
    "file",
    "entry",
    "source",
    "targets",
    "link",
    "micro",
    "fuse",
    "let",
    "when",
    "args",
    "grid",
    "threads",
    "block",
    "shared",
    "label",
    "slots",
    "cluster",
    "cooperative",
    "dependent",
    "subgroup_size",
    "required_block",
    "max_block",
    "max_threads",
    "globals",
    "metadata",
    "spec",
    "spec_over",
    "effects",
    "distinct",
    "matrix",
    "compiler",
    "defines",
    "include",
    "options",
];

/// No kernel can have more cases than this, so a longer range is not worth making.
const LONGEST_RANGE: i128 = 1 << 14;
/// Ranges and matrices multiply. Guards may rule out most values, so this is well above the number of cases.
const MOST_BUILT_VALUES: usize = 1 << 18;

pub(super) type Exprs<'a> = Vec<Located<'a, Expr>>;
/// A table in the order that the model keeps it.
pub(super) type Keyed<'a, T> = BTreeMap<String, Located<'a, T>>;

pub(super) struct KernelSpec<'a> {
    pub name: Located<'a, &'a str>,
    pub aliases: Vec<String>,
    pub launch_tags: Option<Vec<LaunchTag>>,
    pub types: Keyed<'a, TypeDef>,
    pub params: Option<Vec<Located<'a, Param>>>,
    pub lets: Keyed<'a, Expr>,
    pub require: Exprs<'a>,
    pub in_place: Keyed<'a, Vec<String>>,
    pub may_overlap: Keyed<'a, Vec<String>>,
    pub variants: Vec<VariantSpec<'a>>,
}

/// A slot's name and type, where the binary does not give them.
pub(super) type Declared = (Option<String>, Type);

pub(super) struct VariantSpec<'a> {
    /// The variant's table.
    pub at: Position<'a>,
    /// The builds of one matrix share this number, and follow one another.
    pub family: usize,
    pub combination: &'a Combination<'a>,
    pub code: CodeSpec<'a>,
    /// The names of its libraries.
    pub link: Vec<Located<'a, &'a str>>,
    pub micro: HostSpec<'a>,
    pub metadata: MetadataSpec<'a>,
    pub entry: Option<Located<'a, &'a str>>,
    /// A file of text to keep with it.
    pub source: Option<Located<'a, &'a str>>,
    pub label: Option<Located<'a, &'a str>>,
    pub slots: Option<Located<'a, Vec<Located<'a, Declared>>>>,
    pub lets: Keyed<'a, Expr>,
    pub when: Exprs<'a>,
    pub args: Option<Located<'a, Args<'a>>>,
    pub grid: Option<Located<'a, Exprs<'a>>>,
    pub grid_in_threads: bool,
    pub block: Option<Located<'a, Exprs<'a>>>,
    pub shared: Option<Located<'a, Expr>>,
    pub cluster: Option<Located<'a, Exprs<'a>>>,
    pub cooperative: Option<Located<'a, bool>>,
    pub dependent: Option<Located<'a, bool>>,
    pub subgroup_size: Option<Located<'a, u32>>,
    /// Each constant's name or id, and its value.
    pub spec: Vec<(Located<'a, &'a str>, Located<'a, Expr>)>,
    pub spec_over: Keyed<'a, Vec<Expr>>,
    pub effects: Option<Effects>,
    pub distinct: bool,
}

impl<'a> KernelSpec<'a> {
    pub fn read(kernel: &'a Expanded<'a>) -> Result<Self, Error> {
        let Expanded { node, keys, builds, .. } = kernel;
        let spec = Self::without_variants(*node, keys, Some(kernel.lets()))?;
        let names: Vec<_> = spec.types.keys().map(String::as_str).collect();
        let reader = Reader { params: &values(spec.params.as_deref().unwrap_or_default()), types: &names };
        let room = Cell::new(MOST_BUILT_VALUES);
        let variants =
            builds.iter().map(|build| VariantSpec::read(build, reader, &room)).collect::<Result<_, _>>()?;
        Ok(Self { variants, ..spec })
    }

    /// The keys that a function has too.
    pub fn without_variants(node: Node<'a>, keys: &Table<'a>, lets: Option<Node<'a>>) -> Result<Self, Error> {
        let types = keyed(keys.get("types"), type_definition)?;
        let names: Vec<_> = types.keys().map(String::as_str).collect();
        let params = keys.read("params", |params| params.each(|node| param(node, &names)))?;
        Ok(Self {
            name: Located { value: node.key, at: node.key_at },
            aliases: keys.list("aliases", |alias| alias.string().map(Into::into))?,
            launch_tags: keys.read("launch_tags", |tags| Ok(values(&tags.each(Node::parsed)?)))?,
            types,
            params,
            lets: keyed(lets, Node::expr)?,
            require: keys.list("require", Node::expr)?,
            in_place: keyed(keys.get("in_place"), buffer_names)?,
            may_overlap: keyed(keys.get("may_overlap"), buffer_names)?,
            variants: Vec::new(),
        })
    }

    /// A kernel with those keys, whose places go into `origins`.
    pub fn declare(&self, params: Vec<Param>, origins: &mut Origins<'a>) -> Kernel {
        let mut kernel = Kernel::new(self.name.value, params);
        kernel.aliases.clone_from(&self.aliases);
        kernel.types = origins.table(Part::Type, &self.types);
        kernel.lets = origins.table(Part::Let, &self.lets);
        kernel.require = origins.list(Part::Require, &self.require);
        kernel.in_place = origins.table(Part::InPlace, &self.in_place);
        kernel.may_overlap = origins.table(Part::MayOverlap, &self.may_overlap);
        kernel
    }

    /// The indices of the builds that come from the same matrix as `variant`, which is among them.
    pub fn family(&self, variant: &VariantSpec<'_>) -> Range<usize> {
        let start = self.variants.partition_point(|other| other.family < variant.family);
        start..self.variants.partition_point(|other| other.family <= variant.family)
    }
}

impl<'a> VariantSpec<'a> {
    /// `room` is how many more `spec_over` values the kernel may list.
    fn read(build: &'a Build<'a>, reader: Reader<'_>, room: &Cell<usize>) -> Result<Self, Error> {
        let (at, keys) = (build.at(), &build.keys()?);
        let code = CodeSpec::read(at, keys, &build.own)?;
        if let (Some(_), Some(threads)) = (keys.get("grid"), keys.get("threads")) {
            return Err(threads.key_at.error("give `grid` (in work-groups) or `threads`, not both"));
        }
        let sizes = |key| keys.read(key, |node| Ok(node.locate(node.each(Node::expr)?)));
        let constant = |node: Node<'a>| Ok((Located { value: node.key, at: node.key_at }, node.expr()?));
        let spec = keys.read("spec", Node::entries)?.unwrap_or_default();
        let mut lets = keyed(Some(build.inherited_lets()), Node::expr)?;
        lets.extend(keyed(keys.get("let"), Node::expr)?);
        Ok(Self {
            at,
            family: build.family,
            combination: &build.combination,
            code,
            link: keys.list("link", Node::text)?,
            micro: HostSpec::read(keys)?,
            metadata: MetadataSpec::read(keys)?,
            entry: keys.read("entry", Node::text)?,
            source: keys.read("source", Node::text)?,
            label: keys.read("label", Node::text)?,
            slots: keys.read("slots", |node| Ok(node.locate(node.each(declared)?)))?,
            lets,
            when: keys.list("when", Node::expr)?,
            args: keys.read("args", |node| Ok(node.locate(Args::read(node, reader)?)))?,
            grid: sizes("grid")?.or(sizes("threads")?),
            grid_in_threads: keys.get("threads").is_some(),
            block: sizes("block")?,
            shared: keys.read("shared", Node::expr)?,
            cluster: sizes("cluster")?,
            cooperative: keys.read("cooperative", Node::flag)?,
            dependent: keys.read("dependent", Node::flag)?,
            subgroup_size: keys.read("subgroup_size", |node| Ok(node.locate(node.integer()?)))?,
            spec: spec.into_iter().map(constant).collect::<Result<_, Error>>()?,
            spec_over: keyed(keys.get("spec_over"), |node| built_values(node, room))?,
            effects: keys.read("effects", effects)?,
            distinct: keys.read("distinct", Node::flag)?.is_some_and(|flag| flag.value),
        })
    }
}

pub(super) fn keyed<'a, T>(
    table: Option<Node<'a>>,
    read: impl Fn(Node<'a>) -> Result<Located<'a, T>, Error>,
) -> Result<Keyed<'a, T>, Error> {
    let entries = table.map(Node::entries).transpose()?.unwrap_or_default();
    entries.into_iter().map(|entry| Ok((entry.key.into(), read(entry)?))).collect()
}

pub(super) fn param<'a>(node: Node<'a>, types: &[&str]) -> Result<Located<'a, Param>, Error> {
    let param =
        Param::parse_with_types(node.string()?, types).map_err(|error| node.at().syntax_error(error))?;
    Ok(node.locate(param))
}

fn type_definition(node: Node<'_>) -> Result<Located<'_, TypeDef>, Error> {
    let value = if node.value().is_table() {
        let keys = node.table("an opaque type", &["bytes", "align"])?;
        let no_size = || node.at().error("an opaque type needs its size, as in `{ bytes = 18 }`");
        let mut opaque = Opaque::new(keys.read("bytes", Node::integer)?.ok_or_else(no_size)?);
        opaque.align = keys.read("align", Node::integer)?.unwrap_or(opaque.align);
        TypeDef::Opaque(opaque)
    } else {
        TypeDef::OneOf(values(&node.each(Node::parsed)?))
    };
    Ok(Located { value, at: node.key_at })
}

fn buffer_names(node: Node<'_>) -> Result<Located<'_, Vec<String>>, Error> {
    Ok(Located { value: node.each(|name| name.string().map(Into::into))?, at: node.key_at })
}

/// The values of one name in `spec_over`, with each range spelt out.
fn built_values<'a>(node: Node<'a>, room: &Cell<usize>) -> Result<Located<'a, Vec<Expr>>, Error> {
    let runs = node.each(|item| {
        let run = match item.value().as_str() {
            Some(text) if text.contains("..") && !text.contains(['\'', '"']) => range(text, item.at())?,
            _ => vec![item.expr()?.value],
        };
        room.set(room.get().checked_sub(run.len()).ok_or_else(|| {
            item.at().error(format_args!(
                "`spec_over` lists more than {MOST_BUILT_VALUES} values, over all the kernel's builds"
            ))
        })?);
        Ok(run)
    })?;
    Ok(Located { value: runs.concat(), at: node.key_at })
}

/// `1..=8`, or `0..8` without its end.
fn range(text: &str, at: Position<'_>) -> Result<Vec<Expr>, Error> {
    let bound = |text: &str| text.trim().parse::<i64>().ok().map(i128::from);
    let bounds = text.split_once("..").and_then(|(start, end)| match end.strip_prefix('=') {
        Some(last) => Some((bound(start)?, bound(last)? + 1)),
        None => bound(start).zip(bound(end)),
    });
    let Some((start, end)) = bounds else {
        return Err(at.error(format_args!("`{text}` is not a range of integers, such as `1..=8`")));
    };
    match (end - start).max(0) {
        1..=LONGEST_RANGE => (start..end).map(|value| at.fixed().parse(&value.to_string())).collect(),
        count => {
            Err(at.error(format_args!("`{text}` has {count} values, but must have 1 to {LONGEST_RANGE}")))
        }
    }
}

fn effects(node: Node<'_>) -> Result<Effects, Error> {
    match node.string()? {
        "arguments" => Ok(Effects::Arguments),
        "any" => Ok(Effects::Any),
        other => {
            let hint = hint(other, "the choices are", &["arguments", "any"]);
            Err(node.at().error(format_args!("unknown effects `{other}`{hint}")))
        }
    }
}

/// `name: type`, or a type alone.
fn declared(node: Node<'_>) -> Result<Located<'_, Declared>, Error> {
    let text = node.string()?;
    let (name, ty) = text.split_once(':').map_or((None, text), |(name, ty)| (Some(name.trim().into()), ty));
    Ok(node.locate((name, node.at().plus(text.len() - ty.len()).parse(ty)?)))
}
