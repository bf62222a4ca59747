//! What a manifest says, build by build. No file is read here.

use std::ops::Range;

use kernpak_package::{Effects, Expr, Param, SyntaxError, Type};

use super::args::Args;
use super::document::{Located, Node, Position};
use super::expand::{Build, Expanded};
use super::matrix::Combination;
use super::recipe::Recipe;
use crate::Error;
use crate::compile::Goal;
use crate::error::hint;

pub(super) const KERNEL_KEYS: &[&str] = &["params", "aliases", "variant"];
pub(super) const VARIANT_KEYS: &[&str] = &[
    "file",
    "entry",
    "targets",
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
    "spec",
    "effects",
    "distinct",
    "matrix",
    "compiler",
    "defines",
    "include",
    "options",
];

pub(super) type Exprs<'a> = Vec<Located<'a, Expr>>;

pub(super) struct KernelSpec<'a> {
    pub name: Located<'a, &'a str>,
    pub aliases: Vec<String>,
    pub params: Option<Vec<Located<'a, Param>>>,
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
    pub recipe: Recipe<'a>,
    /// Never empty.
    pub files: Vec<Located<'a, &'a str>>,
    pub entry: Option<Located<'a, &'a str>>,
    pub label: Option<Located<'a, &'a str>>,
    pub targets: Vec<Located<'a, Goal>>,
    pub slots: Option<Located<'a, Vec<Located<'a, Declared>>>>,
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
    pub effects: Option<Effects>,
    pub distinct: bool,
}

impl<'a> KernelSpec<'a> {
    pub fn read(Expanded { node, keys, builds }: &'a Expanded<'a>) -> Result<Self, Error> {
        let params = keys.read("params", |params| params.each(Node::parsed))?;
        let variants = builds.iter().map(VariantSpec::read).collect::<Result<_, _>>()?;
        Ok(Self {
            name: Located { value: node.key, at: node.key_at },
            aliases: keys.list("aliases", |alias| alias.string().map(Into::into))?,
            params,
            variants,
        })
    }

    /// The indices of the builds that come from the same matrix as `variant`, which is among them.
    pub fn family(&self, variant: &VariantSpec<'_>) -> Range<usize> {
        let start = self.variants.partition_point(|other| other.family < variant.family);
        start..self.variants.partition_point(|other| other.family <= variant.family)
    }
}

impl<'a> VariantSpec<'a> {
    fn read(build: &'a Build<'a>) -> Result<Self, Error> {
        let (at, keys) = (build.at(), &build.keys()?);
        let files = keys.list("file", Node::text)?;
        if files.is_empty() {
            return Err(at.error("there is no code here: give a `file`, as in `file = \"saxpy.cu\"`"));
        }
        if let (Some(_), Some(threads)) = (keys.get("grid"), keys.get("threads")) {
            return Err(threads.key_at.error("give `grid` (in work-groups) or `threads`, not both"));
        }
        let sizes = |key| keys.read(key, |node| Ok(node.locate(node.each(Node::expr)?)));
        let constant = |node: Node<'a>| Ok((Located { value: node.key, at: node.key_at }, node.expr()?));
        let spec = keys.read("spec", Node::entries)?.unwrap_or_default();
        Ok(Self {
            at,
            family: build.family,
            combination: &build.combination,
            recipe: Recipe::read(keys, &build.own)?,
            files,
            entry: keys.read("entry", Node::text)?,
            label: keys.read("label", Node::text)?,
            targets: keys.list("targets", Node::parsed)?,
            slots: keys.read("slots", |node| Ok(node.locate(node.each(declared)?)))?,
            when: keys.list("when", Node::expr)?,
            args: keys.read("args", |node| Ok(node.locate(Args::read(node)?)))?,
            grid: sizes("grid")?.or(sizes("threads")?),
            grid_in_threads: keys.get("threads").is_some(),
            block: sizes("block")?,
            shared: keys.read("shared", Node::expr)?,
            cluster: sizes("cluster")?,
            cooperative: keys.read("cooperative", Node::flag)?,
            dependent: keys.read("dependent", Node::flag)?,
            subgroup_size: keys.read("subgroup_size", |node| Ok(node.locate(node.integer()?)))?,
            spec: spec.into_iter().map(constant).collect::<Result<_, Error>>()?,
            effects: keys.read("effects", effects)?,
            distinct: keys.read("distinct", Node::flag)?.is_some_and(|flag| flag.value),
        })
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
    let misplaced = |error: SyntaxError| node.at().plus(text.len() - ty.len() + error.offset).error(error);
    Ok(node.locate((name, ty.parse().map_err(misplaced)?)))
}
