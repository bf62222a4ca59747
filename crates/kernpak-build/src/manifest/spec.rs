//! What a manifest says, with each variant's inherited keys filled in. No file is read here.

use kernpak_package::{Effects, Expr, Param, SyntaxError, Type};

use super::args::Args;
use super::document::{Located, Node, Position, Table};
use crate::Error;
use crate::compile::Goal;
use crate::error::hint;

const KERNEL_KEYS: [&str; 3] = ["params", "aliases", "variant"];
const VARIANT_KEYS: [&str; 18] = [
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
    pub fn read(node: Node<'a>) -> Result<Self, Error> {
        if !node.value().is_table() {
            let message = "each kernel is a table under its name, as in `[kernel.saxpy]`";
            return Err(node.key_at.error(message));
        }
        let keys = node.table("a kernel", &[&KERNEL_KEYS[..], &VARIANT_KEYS].concat())?;
        let params = keys.read("params", |params| params.each(Node::parsed))?;
        let mut variants = keys.list("variant", |variant| {
            if let Some(entry) = variant.entries()?.iter().find(|entry| KERNEL_KEYS.contains(&entry.key)) {
                let message = format!("`{}` belongs to the kernel; move it above the variants", entry.key);
                return Err(entry.key_at.error(message));
            }
            VariantSpec::read(variant.at(), &inherit(variant.table("a variant", &VARIANT_KEYS)?, &keys))
        })?;
        if variants.is_empty() {
            variants.push(VariantSpec::read(node.key_at, &keys)?);
        }
        Ok(Self {
            name: Located { value: node.key, at: node.key_at },
            aliases: keys.list("aliases", |alias| alias.string().map(Into::into))?,
            params,
            variants,
        })
    }
}

/// `grid` and `threads` are two ways to say one thing, so either replaces both.
fn inherit<'a>(mut own: Table<'a>, kernel: &Table<'a>) -> Table<'a> {
    let setting = |node: &Node<'a>| if node.key == "threads" { "grid" } else { node.key };
    let overridden: Vec<_> = own.0.iter().map(setting).collect();
    own.0.extend(kernel.0.iter().filter(|node| !overridden.contains(&setting(node))));
    own
}

impl<'a> VariantSpec<'a> {
    fn read(at: Position<'a>, keys: &Table<'a>) -> Result<Self, Error> {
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
