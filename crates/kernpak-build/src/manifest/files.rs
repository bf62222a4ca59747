//! Reads or compiles the `file` list of a variant or a library, and picks the images that `targets` names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use kernpak_package::{Backend, Format};

use super::document::{Located, Node, Position, Table, values};
use super::recipe::{self, Recipe, Role, Source};
use crate::Error;
use crate::compile::{Form, Goal, Job, Language};
use crate::error::list;
use crate::input::{self, Input};
use crate::loader::{Loaded, Loader};
use crate::routine::Stored;
use crate::triton::Triton;

/// The keys that say where code comes from.
pub(super) struct CodeSpec<'a> {
    /// Never empty.
    pub files: Vec<Located<'a, &'a str>>,
    pub targets: Vec<Located<'a, Goal>>,
    pub recipe: Recipe<'a>,
}

/// One item of a `file` list.
pub(super) enum File {
    Source(Box<Source>),
    Other(PathBuf, Input),
}

impl File {
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        let source = if let Self::Source(source) = self { Some(source) } else { None };
        source.into_iter().flat_map(|source| source.jobs.iter().chain(&source.witness))
    }

    pub fn jobs_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        let source = if let Self::Source(source) = self { Some(source) } else { None };
        source.into_iter().flat_map(|source| source.jobs.iter_mut().chain(&mut source.witness))
    }

    /// If it is a source, has it include the shim that `make` gives for its back end.
    pub fn give_shim(&mut self, make: impl FnOnce(Backend) -> Result<String, Error>) -> Result<(), Error> {
        let Some(Job { language, path, .. }) = self.jobs().next() else { return Ok(()) };
        if matches!(language, Language::Wgsl | Language::Slang) {
            return Err(Error::input(
                path,
                "microkernels and their hosts are written in CUDA C++, GLSL or OpenCL C",
            ));
        }
        let shim = make(language.backend())?;
        self.jobs_mut().for_each(|job| job.take_shim(&shim));
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Files {
    pub loaded: Vec<Rc<Loaded>>,
    /// The PTX of sources that were compiled to LTO-IR alone.
    pub witnesses: Vec<Rc<Loaded>>,
    pub triton: Option<Triton>,
    /// Whether some were compiler output, among which `targets` selects.
    precompiled: bool,
    /// For a CUDA source that was compiled to no PTX, what would give it.
    pub ptx: Option<Job>,
    pub overrides: Option<BTreeSet<String>>,
}

impl<'a> CodeSpec<'a> {
    /// `own` lists the keys that are not inherited.
    pub fn read(at: Position<'a>, keys: &Table<'a>, own: &[&str]) -> Result<Self, Error> {
        let files = keys.list("file", Node::text)?;
        if files.is_empty() {
            return Err(at.error("there is no code here: give a `file`, as in `file = \"saxpy.cu\"`"));
        }
        Ok(Self {
            files,
            recipe: Recipe::read(keys, own)?,
            targets: keys.list("targets", Node::parsed_or_number)?,
        })
    }

    /// What to do with each file. Nothing is compiled yet.
    pub fn plan(&self, loader: &mut Loader<'_>, folder: &Path, role: Role<'_>) -> Result<Vec<File>, Error> {
        let mut file = |path: PathBuf| {
            let input = loader.kind(&path)?;
            Ok(match self.recipe.language(input) {
                Some(language) => File::Source(recipe::source(self, role, folder, &path, language)?.into()),
                None => File::Other(path, input),
            })
        };
        let files =
            self.files.iter().map(|name| file(folder.join(name.value)).map_err(|e| blame(e, name.at)));
        let files = files.collect::<Result<Vec<_>, _>>()?;
        if let Some(index) = files.iter().position(|file| matches!(file, File::Other(_, Input::Unknown)))
            && self.recipe.is_given()
        {
            let Located { value: file, at } = &self.files[index];
            return Err(at.error(format_args!("the extension of {file} implies no compiler; set `compiler`")));
        }
        if files.iter().all(|file| matches!(file, File::Other(..))) {
            self.recipe.refuse_own_keys(self.files[0].value)?;
        }
        Ok(files)
    }

    /// Carries out `plan`, which must give at least one image.
    pub fn load(&self, loader: &mut Loader<'_>, plan: Vec<File>) -> Result<Files, Error> {
        let mut files = Files::default();
        for (file, name) in plan.into_iter().zip(&self.files) {
            let added = match file {
                File::Source(source) => files.compile(loader, *source),
                File::Other(path, input) => files.read(loader, &path, input, self),
            };
            added.map_err(|error| blame(error, name.at))?;
        }
        let first = &self.files[0];
        let skipped: Vec<_> =
            files.loaded.iter().flat_map(|loaded| &loaded.skipped).map(String::as_str).collect();
        if files.images().next().is_none() {
            let rest =
                if skipped.is_empty() { String::new() } else { format!("; it holds {}", skipped.join(", ")) };
            return Err(first.at.error(format_args!("{} has no code that can run{rest}", first.value)));
        }
        for member in skipped {
            loader.warnings.push(first.at.warning(format_args!("passed over {member}")));
        }
        Ok(files)
    }

    /// Those of `images` that `targets` names, without repeats. `rivals` words the error for two of one kind.
    ///
    /// `compute_80` is PTX and `lto_80` is LTO-IR. `sm_80` is a cubin, or PTX where there is none.
    pub fn select<'s>(
        &self,
        files: &Files,
        images: &[&'s Stored],
        rivals: impl Fn(&str) -> String,
    ) -> Result<Vec<&'s Stored>, Error> {
        let mut wanted = BTreeSet::new();
        for Located { value: goal, at } in self.targets.iter().filter(|_| files.precompiled) {
            let built = images.iter().map(|stored| &stored.image).filter(|image| image.target == goal.target);
            let formats = built.map(|image| image.format).filter(|format| goal.takes(*format));
            let format = formats.min_by_key(|format| *format == Format::Ptx).ok_or_else(|| {
                let built: Vec<_> = images.iter().map(|stored| stored.describe()).collect();
                let (file, built) = (self.files[0].value, built.join(", "));
                at.error(format_args!("{file} has no image for {goal}; it has {built}"))
            })?;
            wanted.insert((goal.target, format));
        }
        let is_wanted = |stored: &&Stored| {
            wanted.is_empty() || wanted.contains(&(stored.image.target, stored.image.format))
        };
        let mut kept = Vec::<&Stored>::new();
        for stored in images.iter().copied().filter(is_wanted) {
            match kept.iter().find(|earlier| earlier.rivals(stored)) {
                None => kept.push(stored),
                Some(earlier) if earlier.id == stored.id => {}
                Some(_) => return Err(self.files[0].at.error(rivals(&stored.describe()))),
            }
        }
        Ok(kept)
    }
}

/// Ties an error about a file to the place that names it.
pub(super) fn blame(mut error: Error, at: Position<'_>) -> Error {
    match &mut error {
        Error::Io { .. }
        | Error::Image { .. }
        | Error::Input { .. }
        | Error::Tvm { .. }
        | Error::Damaged { .. } => return at.error(error),
        // A compiler's errors point into the source.
        Error::Compile { combination, .. } => *combination = at.combination(),
        _ => {}
    }
    error
}

impl Files {
    pub fn images(&self) -> impl Iterator<Item = &Stored> {
        self.loaded.iter().flat_map(|loaded| loaded.images())
    }

    /// The images that can be read, whether or not they go in the package.
    pub fn readable(&self) -> impl Iterator<Item = &Stored> {
        let all = self.loaded.iter().chain(&self.witnesses).flat_map(|loaded| loaded.images());
        all.filter(|stored| stored.is_readable())
    }

    fn read(
        &mut self,
        loader: &mut Loader<'_>,
        path: &Path,
        input: Input,
        spec: &CodeSpec<'_>,
    ) -> Result<(), Error> {
        match input {
            Input::Folder | Input::Triton => {
                if spec.files.len() > 1 {
                    return Err(Error::input(path, "a Triton kernel must be its variant's only `file`"));
                }
                let metadata = if input == Input::Folder { only_kernel(path)? } else { path.into() };
                let (triton, loaded) = Triton::load(loader, &metadata)?;
                (self.triton, self.loaded) = (Some(triton), loaded);
            }
            Input::Package => {
                return Err(Error::input(
                    path,
                    "a package cannot be a variant's code; pack it beside the manifest",
                ));
            }
            _ => self.loaded.push(loader.read_for(path, &values(&spec.targets))?),
        }
        self.precompiled = true;
        Ok(())
    }

    fn compile(
        &mut self,
        loader: &mut Loader<'_>,
        Source { jobs, witness, overrides }: Source,
    ) -> Result<(), Error> {
        for job in &jobs {
            self.loaded.push(loader.compile(job)?);
        }
        self.witnesses.extend(witness.map(|job| loader.compile_again(&job)).transpose()?);
        let lacks_ptx =
            |job: &Job| job.language == Language::Cuda && job.goal.is_some_and(|goal| goal.form != Form::Ptx);
        if jobs.iter().all(lacks_ptx) {
            self.ptx = jobs.first().map(Job::as_ptx);
        }
        self.overrides = overrides.or(self.overrides.take());
        Ok(())
    }
}

fn only_kernel(folder: &Path) -> Result<PathBuf, Error> {
    let mut kernels = input::walk(folder)?;
    kernels.retain(|(_, input)| *input == Input::Triton);
    let relative = kernels.iter().map(|(path, _)| path.strip_prefix(folder).unwrap_or(path).display());
    match &kernels[..] {
        [(only, _)] => Ok(only.clone()),
        [] => Err(Error::input(folder, "this folder holds no Triton kernel; name a file in it")),
        _ => Err(Error::input(
            folder,
            format!("this folder holds several kernels; name one of {}", list(relative)),
        )),
    }
}
