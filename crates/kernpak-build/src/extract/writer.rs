//! The manifest that packs to the same package.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::Path;

use kernpak_package::micro::Microkernel;
use kernpak_package::{Code, Effects, Entry, Format, Grid, ImageId, Kernel, Library, Package, Variant};
use toml_writer::ToTomlKey;

use super::data::DataFiles;
use super::{micro, steps, tvm};
use crate::label::numbered;
use crate::loader::Loaded;
use crate::routine::{Routine, Stored};
use crate::store::Store;
use crate::toml_text::{array, binding, built_values, expr, quote, table, type_definition};
use crate::{Error, link, manifest, signature};

/// `named` gives the file of each image, and `arrays` learns which arrays need one.
pub(super) fn manifest(
    package: &Package,
    (kernels, microkernels): (&[Kernel], &[Microkernel]),
    named: &[(ImageId, String)],
    images: &Store,
    arrays: &mut DataFiles<'_>,
) -> Result<String, Error> {
    let mut writer = Writer { text: String::new(), files: HashMap::new(), images, libraries: Vec::new() };
    for (id, name) in named {
        // An image that this release cannot read can still be written out.
        let loaded = Loaded::new(Path::new(name), &images.read(*id)?, &mut Store::default()).ok();
        writer.files.insert(*id, (name, loaded));
    }
    for kind in package.unknown_record_kinds()? {
        writer.text += &format!("# Left out: the records under `{kind}`, which a later kernpak wrote.\n");
    }
    writer.optional("name", package.name().map(quote));
    writer.optional("version", package.version().map(quote));
    writer.text.extend(package.tvm()?.map(tvm::table));
    writer.text += &micro::tables(microkernels, |image| writer.files[&image].0);
    let variants = kernels.iter().flat_map(|kernel| &kernel.variants);
    variants.flat_map(|variant| &variant.libraries).for_each(|library| writer.library(library));
    writer.text += &arrays.constants()?;
    for kernel in kernels {
        writer.kernel(kernel);
        writer.text += &arrays.tests(kernel)?;
    }
    Ok(writer.text)
}

/// `kernel.NAME` or `function.NAME`.
pub(super) fn table_of(kernel: &Kernel) -> String {
    format!("{}.{}", if kernel.body.is_some() { "function" } else { "kernel" }, kernel.name.to_toml_key())
}

/// Whether all its variants are of a later release.
pub(super) fn is_left_out(kernel: &Kernel) -> bool {
    kernel.variants.is_empty() && kernel.body.is_none()
}

struct Writer<'a> {
    text: String,
    files: HashMap<ImageId, (&'a str, Option<Loaded>)>,
    images: &'a Store,
    /// Each library that has been written, and the name of its table.
    libraries: Vec<(&'a Library, String)>,
}

impl<'a> Writer<'a> {
    fn set(&mut self, key: &str, value: impl Display) {
        self.text += &format!("{key} = {value}\n");
    }

    fn optional(&mut self, key: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.set(key, value));
    }

    fn list<T: Display>(&mut self, key: &str, items: &[T]) {
        self.optional(key, (!items.is_empty()).then(|| array(items, quote)));
    }

    fn table<K: Display, V>(&mut self, key: &str, entries: &BTreeMap<K, V>, show: impl Fn(&V) -> String) {
        self.optional(key, (!entries.is_empty()).then(|| table(entries, show)));
    }

    /// Writes keys in which a manifest looks for placeholders.
    fn escaped(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.text.len();
        write(self);
        let written = self.text.split_off(start);
        self.text += &manifest::escape(&written);
    }

    /// Kernels from different manifests can have different libraries of one name.
    fn library(&mut self, library: &'a Library) {
        if self.key_of(library).is_some() {
            return;
        }
        let key = numbered(&library.name, "-", |key| self.libraries.iter().all(|(_, taken)| taken != key));
        self.text += &format!("\n[library.{}]\n", key.to_toml_key());
        self.optional("label", (key != library.name).then(|| quote(&library.name)));
        self.code(&library.code);
        self.libraries.push((library, key));
    }

    fn key_of(&self, library: &Library) -> Option<&str> {
        self.libraries.iter().find(|(known, _)| *known == library).map(|(_, key)| key.as_str())
    }

    fn code(&mut self, code: &[Code]) {
        let file = |code: &Code| quote(self.files[&code.image].0);
        self.set("file", if let [only] = code { file(only) } else { array(code, file) });
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let table = table_of(kernel);
        for variant in &kernel.foreign {
            let (label, feature) = (&variant.label, &variant.feature);
            self.text += &format!("\n# Left out: variant `{label}` of {table}, which needs `{feature}`.\n");
        }
        if is_left_out(kernel) {
            return;
        }
        self.text += &format!("\n[{table}]\n");
        self.list("aliases", &kernel.aliases);
        self.list("launch_tags", &kernel.launch_tags);
        self.table("types", &kernel.types, type_definition);
        self.set("params", array(&kernel.params, quote));
        match kernel.body {
            Some(_) => self.table("let", &kernel.lets, expr),
            None => self.escaped(|writer| writer.table("let", &kernel.lets, expr)),
        }
        self.list("require", &kernel.require);
        self.table("in_place", &kernel.in_place, |names| array(names, quote));
        self.table("may_overlap", &kernel.may_overlap, |names| array(names, quote));
        self.text.extend(kernel.body.as_ref().map(steps::body));
        for variant in &kernel.variants {
            self.text += &format!("\n[[{table}.variant]]\n");
            self.escaped(|writer| writer.variant(variant));
        }
    }

    fn variant(&mut self, variant: &Variant) {
        let routine = self.routine(variant);
        let is_opaque = variant.code.iter().all(|code| code.format == Format::LtoIr);
        self.set("label", quote(&variant.label));
        self.code(&variant.code);
        let links = variant.libraries.iter().filter_map(|library| self.key_of(library).map(String::from));
        self.list("link", &links.collect::<Vec<_>>());
        self.optional("entry", variant.code.first().map(|code| quote(&code.entry.name)));
        self.optional("source", variant.source.map(|id| quote(self.files[&id].0)));
        if is_opaque || routine.as_ref().is_some_and(|routine| routine.slots != variant.slots) {
            self.set("slots", array(&variant.slots, |slot| quote(signature::slot_text(slot))));
        }
        self.table("let", &variant.lets, expr);
        self.set("args", array(&variant.args, binding));
        self.list("when", &variant.when);
        match &variant.grid {
            Some(Grid::Groups(axes)) => self.set("grid", array(axes, expr)),
            Some(Grid::Threads(axes)) => self.set("threads", array(axes, expr)),
            _ => {}
        }
        self.optional("block", variant.block.as_ref().map(|axes| array(axes, expr)));
        self.optional("shared", variant.shared.as_ref().map(expr));
        self.optional("cluster", variant.cluster.as_ref().map(|axes| array(axes, expr)));
        self.optional("cooperative", variant.cooperative.then_some(true));
        self.optional("dependent", variant.dependent.then_some(true));
        self.optional("subgroup_size", variant.subgroup_size);
        self.limits(&variant.code, routine.as_ref().map_or(&[], |routine| &routine.code));
        self.table("globals", &variant.globals, |symbol| quote(symbol));
        self.table("spec", &variant.spec, expr);
        self.table("spec_over", &variant.spec_over, |values| built_values(values));
        if routine.is_none_or(|routine| routine.effects != variant.effects) {
            self.set(
                "effects",
                quote(if variant.effects == Effects::Arguments { "arguments" } else { "any" }),
            );
        }
        self.optional("distinct", variant.distinct.then_some(true));
    }

    /// The limits that `code` has beyond those of `read`, which is what its images say.
    fn limits(&mut self, code: &[Code], read: &[Code]) {
        let unread = Entry::default();
        let pairs = code.iter().enumerate().map(|(index, code)| {
            (&code.entry, read.get(index).or(read.first()).map_or(&unread, |read| &read.entry))
        });
        let entries = || code.iter().map(|code| &code.entry);
        let differs =
            |test: fn(&Entry, &Entry) -> bool| pairs.clone().any(|(ours, theirs)| test(ours, theirs));
        let size = |axes: [u32; 3]| array(&axes, u32::to_string);
        // A maximum only lowers each image's own, so the highest that is left gives them all again.
        let highest = |a: [u32; 3], b: [u32; 3]| std::array::from_fn(|axis| a[axis].max(b[axis]));
        if differs(|a, b| a.block != b.block) {
            self.optional("required_block", entries().find_map(|entry| entry.block).map(size));
        }
        if differs(|a, b| a.max_block != b.max_block) {
            self.optional(
                "max_block",
                entries().filter_map(|entry| entry.max_block).reduce(highest).map(size),
            );
        }
        if differs(|a, b| a.max_threads != b.max_threads) {
            self.optional("max_threads", entries().filter_map(|entry| entry.max_threads).max());
        }
        if differs(|a, b| a.subgroup_size != b.subgroup_size) {
            let tagged =
                |entry: &Entry| Some((format!("{}@reqd_sub_group_size", entry.name), entry.subgroup_size?));
            self.table("metadata", &entries().filter_map(tagged).collect(), u32::to_string);
        }
    }

    /// What packing will read from the images, and so what the manifest need not say.
    fn routine(&self, variant: &Variant) -> Option<Routine> {
        let stored = |code: &Code| -> Option<&Stored> { self.files[&code.image].1.as_ref()?.images().next() };
        let library = |Library { name, code, .. }: &Library| {
            let images = code.iter().map(|code| stored(code).cloned()).collect::<Option<_>>()?;
            Some(link::Library { name: name.clone(), images, witnesses: Vec::new() })
        };
        let libraries: Vec<_> = variant.libraries.iter().map(library).collect::<Option<_>>()?;
        let readable = variant.code.iter().filter(|code| code.format != Format::LtoIr);
        let points = readable.map(|code| Some((stored(code)?, stored(code)?.entry_point(&code.entry.name)?)));
        let points = points.collect::<Option<Vec<_>>>().filter(|points| !points.is_empty())?;
        Routine::linked(&points, &libraries, self.images).ok()
    }
}
