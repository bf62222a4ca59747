//! Reads and compiles files, each once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fmt, io, mem};

use kernpak_image::internals::HostFile;
use kernpak_package::{ImageId, TvmMetadata};

use crate::compile::{Goal, Job, Language, Workshop};
use crate::data::Data;
use crate::input::Input;
use crate::routine::Stored;
use crate::store::Store;
use crate::tvm;
use crate::tvm::files::TvmFile;
use crate::tvm::import::Importer;
use crate::{Error, text};

const MOST_HOST_BYTES_AT_ONCE: u64 = 16 << 20;

/// What a [`Packer`](crate::Packer) is doing. It displays as a line of a log.
///
/// `done` and `total` count the compilations of every input so far, reused ones included. `total`
/// grows as more are found to be needed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Progress<'a> {
    #[non_exhaustive]
    Reading { path: &'a Path },
    /// `target` is as the compiler spells it, such as `compute_75`.
    #[non_exhaustive]
    Compiling { path: &'a Path, compiler: &'a str, target: &'a str, done: usize, total: usize },
    /// A compilation has ended well, or was `reused` from the cache.
    #[non_exhaustive]
    Compiled { path: &'a Path, reused: bool, done: usize, total: usize },
    /// So many bytes of images are in the package.
    #[non_exhaustive]
    Compressing { done_bytes: u64, total_bytes: u64 },
}

impl<'a> Progress<'a> {
    /// The same event, for another file.
    pub(crate) fn about(mut self, file: &'a Path) -> Self {
        if let Self::Reading { path } | Self::Compiling { path, .. } | Self::Compiled { path, .. } = &mut self
        {
            *path = file;
        }
        self
    }
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reading { path } => write!(f, "reading {}", path.display()),
            Self::Compiling { path, compiler, target, .. } => {
                write!(f, "compiling {} for {target} with {compiler}", path.display())
            }
            Self::Compressing { done_bytes, total_bytes } => {
                write!(f, "compressed {done_bytes} of {total_bytes} bytes")
            }
            Self::Compiled { path, reused, .. } => {
                write!(f, "{} {}", if *reused { "reused" } else { "compiled" }, path.display())
            }
        }
    }
}

/// The device code in one file.
#[derive(Debug, Default)]
pub(crate) struct Loaded {
    /// The images of each compilation.
    pub compilations: Vec<Vec<Stored>>,
    /// The members that cannot be used, in words.
    pub skipped: Vec<String>,
    /// The symbol of the template that was instantiated.
    pub instance: Option<String>,
}

impl Loaded {
    /// Reads `bytes`, and moves the images into `store`.
    pub fn new(path: &Path, bytes: &[u8], store: &mut Store) -> Result<Self, Error> {
        let mut loaded = Self::default();
        for compilation in
            kernpak_image::read(bytes).map_err(|cause| Error::Image { path: path.into(), cause })?
        {
            let images = compilation.images.into_iter().map(|mut image| {
                Ok(Stored { id: store.add(mem::take(&mut image.bytes))?, image, tvm: None })
            });
            loaded.compilations.push(images.collect::<Result<_, Error>>()?);
            loaded.skipped.extend(compilation.skipped);
        }
        Ok(loaded)
    }

    /// The same for a large host file, a fatbin at a time. It gives nothing for any other, or for one of TVM's.
    fn in_parts(path: &Path, store: &mut Store) -> Result<Option<Self>, Error> {
        let failed = Error::io("read", path);
        let file = File::open(path).map_err(&failed)?;
        let is_large = file.metadata().map_err(&failed)?.len() > MOST_HOST_BYTES_AT_ONCE;
        let Some(host) = is_large.then(|| HostFile::open(file, "__tvm_")).flatten() else { return Ok(None) };
        let found = host.read(|bytes| store.add(bytes).map_err(io::Error::other));
        let found = found.map_err(|error| error.downcast().unwrap_or_else(&failed))?;
        let mut loaded = Self::default();
        for (ids, compilation) in found.map_err(|cause| Error::Image { path: path.into(), cause })? {
            let images =
                ids.into_iter().zip(compilation.images).map(|(id, image)| Stored { id, image, tvm: None });
            loaded.compilations.push(images.collect());
            loaded.skipped.extend(compilation.skipped);
        }
        Ok(Some(loaded))
    }

    pub fn images(&self) -> impl Iterator<Item = &Stored> {
        self.compilations.iter().flatten()
    }
}

/// The files of one input, and what was learned from them.
pub(crate) struct Loader<'a> {
    pub images: Store,
    pub warnings: Vec<String>,
    /// The constants and metadata in TVM's files.
    pub data: Data,
    pub tvm: Vec<TvmMetadata>,
    progress: &'a mut dyn FnMut(Progress<'_>),
    workshop: &'a mut Workshop,
    /// By file, and by what the source in one of TVM's was compiled for.
    files: HashMap<(PathBuf, Vec<Goal>), Rc<Loaded>>,
    builds: HashMap<Job, Rc<Loaded>>,
}

impl<'a> Loader<'a> {
    pub fn new(workshop: &'a mut Workshop, progress: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        let (images, warnings, data, tvm, files, builds) = Default::default();
        Self { images, warnings, data, tvm, progress, workshop, files, builds }
    }

    /// Notes that the package depends on this file or folder.
    pub fn watch(&mut self, path: &Path) {
        self.workshop.watched.file(path);
    }

    pub fn kind(&mut self, path: &Path) -> Result<Input, Error> {
        self.watch(path);
        Input::of(path)
    }

    pub fn warn(&mut self, path: &Path, warning: impl fmt::Display) {
        self.warnings.push(format!("{}: {warning}", path.display()));
    }

    pub fn announce(&mut self, path: &Path) {
        self.watch(path);
        (self.progress)(Progress::Reading { path });
    }

    pub fn bytes(&mut self, path: &Path) -> Result<Vec<u8>, Error> {
        self.announce(path);
        fs::read(path).map_err(Error::io("read", path))
    }

    /// The bytes of a file of text, as UTF-8 with no byte-order mark.
    pub fn text(&mut self, path: &Path) -> Result<Vec<u8>, Error> {
        Ok(text::unmarked(&self.bytes(path)?).into())
    }

    /// Keeps a file of text among the images.
    pub fn source_text(&mut self, path: &Path) -> Result<ImageId, Error> {
        let bytes = self.bytes(path)?;
        let text = text::from_utf16(&bytes).unwrap_or(bytes);
        str::from_utf8(&text).map_err(|_| Error::input(path, "source text must be UTF-8"))?;
        self.images.add(text)
    }

    /// The device code in a compiler's output.
    pub fn read(&mut self, path: &Path) -> Result<Rc<Loaded>, Error> {
        self.read_for(path, &[])
    }

    /// The same, with any source that it holds compiled for `goals`.
    pub fn read_for(&mut self, path: &Path, goals: &[Goal]) -> Result<Rc<Loaded>, Error> {
        let mut key = (canonical(path)?, goals.to_vec());
        let is_fixed = |loaded: &&Rc<Loaded>| loaded.images().all(|stored| stored.tvm.is_none());
        let known = self.files.get(&key).or(self.files.get(&(key.0.clone(), Vec::new())).filter(is_fixed));
        if let Some(loaded) = known {
            return Ok(Rc::clone(loaded));
        }
        self.announce(path);
        if let Some(loaded) = Loaded::in_parts(path, &mut self.images)? {
            return Ok(Rc::clone(self.files.entry((key.0, Vec::new())).or_insert(Rc::new(loaded))));
        }
        let bytes = fs::read(path).map_err(Error::io("read", path))?;
        let bytes = text::from_utf16(&bytes).unwrap_or(bytes);
        let loaded = match tvm::files::read(self, path, &bytes)? {
            Some(file) => {
                let mut loaded = Importer::new(self, path, goals).file(&file)?;
                // Another code generator's kernels may be linked into the host code.
                if let (TvmFile::Library(..), Ok(host)) = (file, Loaded::new(path, &bytes, &mut self.images))
                {
                    loaded.compilations.extend(host.compilations);
                }
                loaded
            }
            None => {
                key.1.clear();
                Loaded::new(path, &bytes, &mut self.images)?
            }
        };
        self.pass_on_warnings(path, &loaded);
        Ok(Rc::clone(self.files.entry(key).or_insert(Rc::new(loaded))))
    }

    /// Runs these jobs side by side, so that `compile` finds them done.
    pub fn prepare<'j>(&mut self, jobs: impl Iterator<Item = &'j Job>) {
        self.workshop.prepare(jobs.filter(|job| !self.builds.contains_key(job)), self.progress);
    }

    /// The device code that a source file compiles to.
    pub fn compile(&mut self, job: &Job) -> Result<Rc<Loaded>, Error> {
        if let Some(loaded) = self.builds.get(job) {
            return Ok(Rc::clone(loaded));
        }
        let output = self.workshop.take(job, self.progress)?;
        if !output.log.is_empty() {
            self.warn(&job.path, format_args!("the compiler said:\n{}", output.log));
        }
        let loaded =
            Loaded { instance: output.symbol, ..Loaded::new(&job.path, &output.image, &mut self.images)? };
        self.pass_on_warnings(&job.path, &loaded);
        Ok(Rc::clone(self.builds.entry(job.clone()).or_insert(Rc::new(loaded))))
    }

    /// The device code for `text`, which is source that the file at `path` holds. Nobody can edit that, so the
    /// compiler's warnings are dropped.
    pub fn compile_text(
        &mut self,
        path: &Path,
        text: &str,
        language: Language,
        goal: Option<Goal>,
    ) -> Result<Loaded, Error> {
        let output = self.workshop.compile_text(path, text, language, goal, self.progress)?;
        Loaded::new(path, &output.image, &mut self.images)
    }

    /// Like `compile`, for a source whose warnings another target has already given.
    pub fn compile_again(&mut self, job: &Job) -> Result<Rc<Loaded>, Error> {
        let warnings = self.warnings.len();
        let loaded = self.compile(job)?;
        self.warnings.truncate(warnings);
        Ok(loaded)
    }

    fn pass_on_warnings(&mut self, path: &Path, loaded: &Loaded) {
        for point in loaded.images().flat_map(|stored| &stored.image.entries) {
            for warning in &point.warnings {
                self.warn(path, format_args!("in `{}`, {warning}", point.entry.name));
            }
        }
    }
}

/// The one path that every name of a file has in common.
pub(crate) fn canonical(path: &Path) -> Result<PathBuf, Error> {
    fs::canonicalize(path).map_err(Error::io("read", path))
}
