//! The keys that say how to compile a variant's sources, and the compilations that they ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::document::{Located, Node, Table, values};
use super::files::CodeSpec;
use super::matrix::Value;
use super::placeholder::is_identifier;
use super::spec::VariantSpec;
use crate::Error;
use crate::compile::{self, Compiler, Form, Job, Language, Linkage, folder_of};
use crate::error::hint;
use crate::input::Input;
use crate::loader::canonical;

const KEYS: [&str; 4] = ["compiler", "defines", "include", "options"];

pub(super) struct Recipe<'a> {
    compiler: Option<Compiler>,
    defines: Vec<(String, String)>,
    include: Vec<Located<'a, &'a str>>,
    options: Vec<Located<'a, String>>,
    /// Those of its keys that ask for something, and whether each is inherited.
    given: Vec<(Node<'a>, bool)>,
}

/// What a source is compiled for.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    Variant(&'a VariantSpec<'a>),
    Library,
}

/// The compilations of one source file.
pub(super) struct Source {
    /// One for each target.
    pub jobs: Vec<Job>,
    /// If they all give LTO-IR, one whose output can be read.
    pub witness: Option<Job>,
    /// The names and ids of the constants that the compiler folds in, if it is one that does.
    pub overrides: Option<BTreeSet<String>>,
}

impl<'a> Recipe<'a> {
    /// `own` lists the keys that are not inherited.
    pub fn read(keys: &Table<'a>, own: &[&str]) -> Result<Self, Error> {
        let defines = keys.read("defines", Node::entries)?.unwrap_or_default();
        let is_empty = |node: &Node<'_>| {
            node.value().as_table().is_some_and(|table| table.is_empty())
                || node.value().as_array().is_some_and(|items| items.is_empty())
        };
        let given = keys.0.iter().filter(|node| KEYS.contains(&node.key) && !is_empty(node));
        Ok(Self {
            compiler: keys.read("compiler", compiler)?,
            defines: defines.into_iter().map(define).collect::<Result<_, _>>()?,
            include: keys.list("include", Node::text)?,
            options: keys.list("options", |node| Ok(node.locate(one_line(node, node.string()?)?)))?,
            given: given.map(|node| (*node, !own.contains(&node.key))).collect(),
        })
    }

    /// The language of a file, if it is to be compiled.
    pub fn language(&self, input: Input) -> Option<Language> {
        match (input, self.compiler) {
            (Input::Source(_) | Input::Manifest | Input::Unknown, Some(named)) => Some(named.language()),
            (Input::Source(language), None) => Some(language),
            _ => None,
        }
    }

    /// Whether it asks anything of a compiler.
    pub fn is_given(&self) -> bool {
        !self.given.is_empty()
    }

    /// Refuses what was written on a variant that has nothing to compile.
    pub fn refuse_own_keys(&self, file: &str) -> Result<(), Error> {
        let Some((node, _)) = self.given.iter().find(|(_, inherited)| !inherited) else { return Ok(()) };
        Err(node
            .key_at
            .error(format_args!("`{}` is for source files, but {file} is already compiled", node.key)))
    }

    fn refuse_for_wgsl(&self) -> Result<(), Error> {
        let Some((node, inherited)) = self.given.iter().find(|(node, _)| node.key != "compiler") else {
            return Ok(());
        };
        let (key, empty) = (node.key, if node.key == "defines" { "{}" } else { "[]" });
        let advice = match key {
            _ if *inherited => format!("; give its variant `{key} = {empty}`"),
            "defines" => "; set an `override` with `spec`".into(),
            _ => String::new(),
        };
        Err(node.key_at.error(format_args!("naga, which compiles WGSL, takes no `{key}`{advice}")))
    }

    /// The include folders as seen from `source`'s own, so that no full path reaches an image.
    fn include(&self, folder: &Path, source: &Path) -> Result<Vec<PathBuf>, Error> {
        let base = canonical(folder_of(source))?;
        let resolve = |Located { value, at }: &Located<'_, &str>| {
            let path = folder.join(Path::new(".").join(value));
            match canonical(&path) {
                Ok(_) if path.is_dir() && Path::new(value).is_absolute() => Ok(path),
                Ok(found) if path.is_dir() => Ok(relative(&found, &base)),
                _ => Err(at.error(format_args!("there is no folder {}", folder.join(value).display()))),
            }
        };
        self.include.iter().map(resolve).collect()
    }
}

/// What `spec` asks of the source at `path`. The manifest is in `folder`.
pub(super) fn source(
    spec: &CodeSpec<'_>,
    role: Role<'_>,
    folder: &Path,
    path: &Path,
    language: Language,
) -> Result<Source, Error> {
    if let Some(goal) = spec.targets.iter().find(|goal| goal.value.target.backend() != language.backend()) {
        let (name, backend) = (path.file_name().unwrap_or_default().display(), language.backend());
        return Err(goal.at.error(format_args!("{name} compiles for {backend}, not for {}", goal.value)));
    }
    let (recipe, mut job, mut declared) = (&spec.recipe, Job::new(path, language), None);
    let gives_lto = spec.targets.iter().map(|goal| goal.value.form == Form::LtoIr);
    match role {
        Role::Library if matches!(language, Language::Wgsl | Language::Slang) => {
            return Err(Error::input(
                path,
                "WGSL and Slang cannot export functions, so this cannot be a library",
            ));
        }
        Role::Library => job.linkage = Linkage::Library,
        Role::Variant(variant) => {
            if !variant.link.is_empty() || gives_lto.clone().any(|lto| lto) {
                job.linkage = Linkage::Kernel;
            }
            if language == Language::Wgsl {
                recipe.refuse_for_wgsl()?;
                job.overrides = overrides(variant)?;
                let declared = declared.insert(compile::wgsl_overrides(path));
                // Another build of the matrix may have the rest.
                job.overrides
                    .retain(|key, _| variant.combination.settings.is_empty() || declared.contains(key));
            }
            let entry = variant.entry.as_ref().filter(|_| language == Language::Cuda);
            job.instance = entry.and_then(|entry| compile::instance(entry.value));
        }
    }
    job.compiler = recipe.compiler;
    job.defines.clone_from(&recipe.defines);
    job.include = recipe.include(folder, path)?;
    job.options = values(&recipe.options);
    let goals =
        spec.targets.iter().map(|goal| Some(goal.value)).chain(spec.targets.is_empty().then_some(None));
    let jobs: Vec<_> = goals.map(|goal| Job { goal, ..job.clone() }).collect();
    let witness = jobs.first().filter(|_| gives_lto.min() == Some(true)).map(Job::as_ptx);
    Ok(Source { jobs, witness, overrides: declared })
}

fn compiler(node: Node<'_>) -> Result<Compiler, Error> {
    let name = node.string()?;
    Compiler::KEYS.iter().find(|(key, _)| *key == name).map(|(_, compiler)| *compiler).ok_or_else(|| {
        let hint = hint(name, "the choices are", &Compiler::KEYS.map(|(key, _)| key));
        node.at().error(format_args!("unknown compiler `{name}`{hint}"))
    })
}

fn define(node: Node<'_>) -> Result<(String, String), Error> {
    // A macro may have parameters, as in `LOAD(i)`.
    let name =
        node.key.split_once('(').filter(|(_, rest)| rest.ends_with(')')).map_or(node.key, |(name, _)| name);
    if !is_identifier(name) || node.key.contains(|c: char| c.is_control() || c == '=') {
        return Err(node.key_at.error(format_args!("`{}` cannot be the name of a macro", node.key)));
    }
    let value = match Value::read(node)? {
        Value::Boolean(flag) => u8::from(flag).to_string(),
        value => one_line(node, &value.to_string())?,
    };
    Ok((node.key.into(), value))
}

fn one_line(node: Node<'_>, text: &str) -> Result<String, Error> {
    match text.chars().find(|c| c.is_control() && *c != '\t') {
        Some(c) => Err(node.at().error(format_args!("`{}` takes one line of text, but has {c:?}", node.key))),
        None => Ok(text.into()),
    }
}

fn overrides(spec: &VariantSpec<'_>) -> Result<BTreeMap<String, u64>, Error> {
    let mut overrides = BTreeMap::new();
    for (name, Located { value, at }) in &spec.spec {
        let text = value.as_str();
        let number = value.as_int().map(|int| int as f64).or(text.parse::<bool>().ok().map(f64::from));
        let number = number.or(text.parse().ok().filter(|_| value.names().is_empty())).ok_or_else(|| {
            at.error(format_args!(
                "a WGSL override is fixed when packing, so it takes a number, not `{text}`"
            ))
        })?;
        overrides.insert(name.value.into(), number.to_bits());
    }
    Ok(overrides)
}

/// The way from `base` to `path`. Both are canonical.
fn relative(path: &Path, base: &Path) -> PathBuf {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let way: PathBuf = up.chain(path.components().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}
