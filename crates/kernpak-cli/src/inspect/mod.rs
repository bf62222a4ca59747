//! `kpk inspect`.

mod binding;
mod body;
mod data;
mod dot;
mod filter;
mod report;
mod signature;
mod sizes;
mod tvm;

use std::collections::BTreeMap;

use anyhow::Result;
use kernpak_package::Package;

use self::binding::ArgRow;
use self::data::ArrayRow;
use self::filter::Names;
use self::report::{ConstantRow, Geometry, ImageRow, KernelRow, Needs, Report};
use self::sizes::SizesRow;
use crate::text::{count, list, one_of, size, table};
use crate::{Input, terminal};

/// Without `--all`, more kernels or constants than this are only counted, and a few named.
const MOST_SHOWN: usize = 200;
const NAMES_IN_A_SUMMARY: usize = 20;

/// Show a package's kernels, functions, signatures, variants, requirements, tests, constants and sizes
///
/// None of its code runs, and no GPU is needed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kpk inspect ops.kpk
  kpk inspect kernels.cubin
  kpk inspect blas.kpk 'gemm_*_f16'
  kpk inspect blas.kpk --sizes
  kpk inspect ops.kpk --json | jq -r '.kernels[].variants[].target'
  kpk inspect mlp.kpk --dot mlp | dot -Tsvg -o mlp.svg")]
pub struct Inspect {
    #[command(flatten)]
    input: Input,
    /// Show only what has this name or, failing that, this in its name or an alias. With * or ?, it must match
    /// all of one
    #[arg(value_name = "PATTERN", conflicts_with_all = ["dot", "source"])]
    patterns: Vec<String>,
    /// Show where the bytes go, by target and by kernel
    #[arg(long, conflicts_with_all = ["dot", "source"])]
    sizes: bool,
    /// Show everything, however much there is
    #[arg(long)]
    all: bool,
    /// Print JSON, with a row in `variants` for each image
    #[arg(long)]
    json: bool,
    /// Print the dependencies of a function's steps, for Graphviz [default: of every function]
    #[arg(long, value_name = "FUNCTION", conflicts_with = "json")]
    #[allow(clippy::option_option, reason = "it is how clap takes a flag whose value may be left out")]
    dot: Option<Option<String>>,
    /// Print the source text that is kept with a kernel [default: with any]
    #[arg(long, value_name = "KERNEL", conflicts_with_all = ["json", "dot"])]
    #[allow(clippy::option_option, reason = "as above")]
    source: Option<Option<String>>,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let package = self.input.open()?;
        if let Some(name) = &self.dot {
            return dot::graph(&package, name.as_deref())?.iter().try_for_each(terminal::line);
        }
        if let Some(name) = &self.source {
            let texts = tvm::sources(&package, name.as_deref())?;
            return texts.iter().try_for_each(|text| terminal::text(text));
        }
        let all = Names::all(&package)?;
        let kernels = all.kernels.len();
        let mut names = all.matching(&package, &self.patterns)?;
        let only = (!self.patterns.is_empty()).then_some(&names);
        let sizes = self.sizes.then(|| SizesRow::new(&package, only)).transpose()?;
        if self.json {
            return terminal::json(&Report { sizes, ..Report::new(&package, &names)? });
        }
        terminal::line(self.heading(&package, kernels)?)?;
        if let Some(sizes) = sizes {
            return sizes.lines(self.all).iter().try_for_each(terminal::line);
        }
        let summaries = self.summarize(&mut names);
        let report = Report::new(&package, &names)?;
        report.kernels.iter().try_for_each(print_kernel)?;
        for row in &report.microkernels {
            terminal::line("")?;
            row.lines().iter().try_for_each(terminal::line)?;
        }
        if let Some(tvm) = report.tvm.as_ref().filter(|_| self.patterns.is_empty()) {
            terminal::line("")?;
            terminal::line("TVM module")?;
            table(&tvm.cells()).iter().try_for_each(|row| terminal::line(format_args!("  {row}")))?;
        }
        if !report.constants.is_empty() {
            terminal::line("")?;
            terminal::line(count(report.constants.len(), "constant"))?;
        }
        let rows: Vec<_> = report.constants.iter().map(ArrayRow::cells).collect();
        table(&rows).iter().try_for_each(|row| terminal::line(format_args!("  {row}")))?;
        summaries.iter().try_for_each(terminal::line)
    }

    fn heading(&self, package: &Package, kernels: usize) -> Result<String> {
        let name = package.name().map_or_else(|| self.input.file.display().to_string(), Into::into);
        let version = package.version().map(|version| format!(" {version}")).unwrap_or_default();
        // Telling functions from kernels takes reading every record.
        let records =
            if kernels <= MOST_SHOWN { package.all_kernels().unwrap_or_default() } else { Vec::new() };
        let functions = records.iter().filter(|kernel| kernel.body.is_some()).count();
        let images = package.image_sizes()?;
        Ok(format!(
            "{name}{version}: {}{}, {} of {}, {} as a package",
            count(kernels - functions, "kernel"),
            if functions > 0 { format!(", {}", count(functions, "function")) } else { String::new() },
            count(images.len(), "image"),
            size(images.iter().fold(0, |total, bytes| bytes.saturating_add(total))),
            size(package.stored_bytes()),
        ))
    }

    /// Takes each list that is too long to show out of `names`, and gives lines that stand for it.
    fn summarize(&self, names: &mut Names) -> Vec<String> {
        let Names { kernels, microkernels, constants } = names;
        let mut lines = Vec::new();
        for (noun, names) in [("kernel", kernels), ("microkernel", microkernels), ("constant", constants)] {
            if !self.all && names.len() > MOST_SHOWN {
                lines.extend([String::new(), count(names.len(), noun)]);
                lines.extend(names[..NAMES_IN_A_SUMMARY].iter().map(|name| format!("  {name}")));
                let rest = names.len() - NAMES_IN_A_SUMMARY;
                lines.push(format!("  ... and {rest} more; give a PATTERN to see some in full, or --all"));
                names.clear();
            }
        }
        lines
    }
}

fn print_kernel(kernel: &KernelRow) -> Result<()> {
    terminal::line("")?;
    terminal::line(format_args!(
        "{}{}",
        if kernel.body.is_some() { "function " } else { "" },
        kernel.signature
    ))?;
    if !kernel.aliases.is_empty() {
        terminal::line(format_args!("  also called {}", kernel.aliases.join(" or ")))?;
    }
    let signature = terms(kernel).into_iter().map(|(key, value)| (key.to_owned(), value));
    for (key, value) in signature.chain(kernel.body.iter().flat_map(body::BodyRow::terms)) {
        terminal::line(format_args!("  {key:11} {value}"))?;
    }
    for images in kernel.variants.chunk_by(|a, b| a.label == b.label) {
        let variant = &images[0];
        let remark = if variant.distinct { " (distinct)" } else { "" };
        terminal::line(format_args!("  variant {}{remark}", variant.label))?;
        let mut fields = contract(kernel, variant);
        let rows: Vec<_> = images
            .iter()
            .map(|image| {
                [
                    format!("{} {}", image.target, image.format),
                    size(image.bytes),
                    needs(&image.format, &image.needs),
                ]
            })
            .collect();
        fields.extend(table(&rows).into_iter().map(|row| ("image", row)));
        let libraries = variant.libraries.iter().map(|row| {
            [
                row.name.clone(),
                format!("{} {}", row.target, row.format),
                size(row.bytes),
                needs(&row.format, &row.needs),
            ]
        });
        fields.extend(table(&libraries.collect::<Vec<_>>()).into_iter().map(|row| ("library", row)));
        for (key, value) in fields {
            terminal::line(format_args!("    {key:8} {value}"))?;
        }
    }
    kernel.unreadable_variants.iter().try_for_each(|variant| {
        let (label, feature) = (&variant.label, &variant.feature);
        terminal::line(format_args!("  variant {label} needs the feature `{feature}` of a later kernpak"))
    })?;
    let Some(tests) = &kernel.tests else { return terminal::line("  its tests need a later kernpak") };
    (1..)
        .zip(tests)
        .try_for_each(|(number, test)| terminal::line(format_args!("  test {}", test.line(number))))
}

/// What holds for all of a kernel's variants, besides its parameters.
fn terms(kernel: &KernelRow) -> Vec<(&'static str, String)> {
    let mut terms: Vec<_> = kernel.types.iter().map(|row| ("type", row.text.clone())).collect();
    terms.extend((!kernel.launch_tags.is_empty()).then(|| ("launch tags", list(&kernel.launch_tags))));
    terms.extend(lets(&kernel.lets));
    terms.extend(kernel.require.iter().map(|condition| ("require", condition.clone())));
    for (key, pairs) in [("in_place", &kernel.in_place), ("may_overlap", &kernel.may_overlap)] {
        terms.extend(pairs.iter().map(|(written, others)| (key, format!("{written} with {}", list(others)))));
    }
    terms
}

fn lets(lets: &BTreeMap<String, String>) -> impl Iterator<Item = (&'static str, String)> {
    lets.iter().map(|(name, value)| ("let", format!("{name} = {value}")))
}

/// What the images of a variant share, leaving out what goes without saying.
fn contract(kernel: &KernelRow, variant: &ImageRow) -> Vec<(&'static str, String)> {
    let mut fields = Vec::new();
    if variant.entry != kernel.name {
        fields.push(("entry", variant.entry.clone()));
    }
    fields.extend(lets(&variant.lets));
    fields.extend(variant.guards.iter().map(|guard| ("when", guard.clone())));
    fields.push(("launch", launch(variant)));
    if !variant.args.is_empty() {
        fields.push(("args", list(variant.args.iter().map(arg))));
    }
    for lines in variant.args.iter().filter_map(|arg| Some(arg.layout.as_ref()?.lines())) {
        let keys = std::iter::once("struct").chain(std::iter::repeat(""));
        fields.extend(keys.zip(lines));
    }
    if !variant.constants.is_empty() {
        fields.push(("spec", list(variant.constants.iter().map(constant))));
    }
    let built_for =
        variant.spec_over.iter().map(|(name, values)| format!("over {name} = {}", one_of(values)));
    fields.extend(built_for.map(|values| ("spec", values)));
    fields.extend(variant.globals.iter().map(|(name, symbol)| ("global", format!("{name} = {symbol}"))));
    fields.extend(variant.source_bytes.map(|bytes| ("source", size(bytes))));
    if variant.effects != "arguments" {
        fields.push(("effects", variant.effects.into()));
    }
    fields
}

fn launch(variant: &ImageRow) -> String {
    let Geometry { grid, threads, block, cluster, shared, max_block, max_threads, .. } = &variant.geometry;
    let axes =
        |key: &str, axes: &Option<Vec<String>>| axes.as_ref().map(|axes| format!("{key} [{}]", list(axes)));
    let limits = [
        max_block.map(|most| format!("[{}]", list(most))),
        max_threads.map(|most| format!("{most} threads")),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    let limit =
        if limits.is_empty() { String::new() } else { format!(" (at most {})", limits.join(" and ")) };
    let chooser = if threads.is_some() { "chosen at launch" } else { "from the caller" };
    let parts = [
        axes("grid", grid).or(axes("threads", threads)).or(Some("grid from the caller".into())),
        Some(axes("block", block).unwrap_or_else(|| format!("block {chooser}")) + &limit),
        axes("cluster", cluster),
        shared.as_ref().map(|bytes| format!("shared {bytes}")),
        variant.needs.cooperative.then(|| "cooperative".into()),
        variant.dependent.then(|| "dependent".into()),
    ];
    list(parts.into_iter().flatten())
}

fn arg(arg: &ArgRow) -> String {
    let value = match arg {
        ArgRow { layout: Some(_), .. } => "{...}".into(),
        ArgRow { local: true, value, .. } => format!("local({value})"),
        ArgRow { value, .. } => value.clone(),
    };
    match &arg.slot {
        Some(slot) if *slot != value => format!("{slot} = {value}"),
        _ => value,
    }
}

fn constant(ConstantRow { id, name, dtype, value }: &ConstantRow) -> String {
    let name = name.as_ref().map_or(id.to_string(), |name| format!("{name} ({id})"));
    let value = value.as_ref().map(|value| format!(" = {value}")).unwrap_or_default();
    format!("{name}: {dtype}{value}")
}

fn needs(format: &str, needs: &Needs) -> String {
    let language = if format == "spirv" { "SPIR-V" } else { "PTX" };
    let parts = [
        needs.isa.as_ref().map(|version| format!("{language} {version}")),
        needs.driver.as_ref().map(|version| format!("a CUDA {version} driver")),
        (needs.shared_bytes > 0).then(|| format!("{} of static shared memory", size(needs.shared_bytes))),
        needs.subgroup_size.map(|threads| format!("subgroups of {threads}")),
    ];
    match list(parts.iter().flatten().chain(&needs.features)) {
        parts if parts.is_empty() => parts,
        parts => format!("needs {parts}"),
    }
}
