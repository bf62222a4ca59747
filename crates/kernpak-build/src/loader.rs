//! Reads and compiles files, each once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fmt, fs, mem};

use kernpak_package::ImageId;

use crate::Error;
use crate::compile::{Compilers, Language, Options};
use crate::routine::Stored;

/// What a [`Packer`](crate::Packer) is about to do. It displays as a line of a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Progress<'a> {
    #[non_exhaustive]
    Reading { path: &'a Path },
    /// `target` is as the compiler spells it, such as `compute_75`.
    #[non_exhaustive]
    Compiling { path: &'a Path, compiler: &'a str, target: &'a str },
}

impl fmt::Display for Progress<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reading { path } => write!(f, "reading {}", path.display()),
            Self::Compiling { path, compiler, target } => {
                write!(f, "compiling {} for {target} with {compiler}", path.display())
            }
        }
    }
}

/// The device code in one file.
#[derive(Debug)]
pub(crate) struct Loaded {
    /// The images of each compilation.
    pub compilations: Vec<Vec<Stored>>,
    /// The members that cannot be used, in words.
    pub skipped: Vec<String>,
}

impl Loaded {
    /// Reads `bytes`, and moves the images into `store`.
    pub fn new(path: &Path, bytes: &[u8], store: &mut HashMap<ImageId, Vec<u8>>) -> Result<Self, Error> {
        let mut loaded = Self { compilations: Vec::new(), skipped: Vec::new() };
        for compilation in
            kernpak_image::read(bytes).map_err(|cause| Error::Image { path: path.into(), cause })?
        {
            let images = compilation.images.into_iter().map(|mut image| {
                let id = ImageId::of(&image.bytes);
                store.insert(id, mem::take(&mut image.bytes));
                Stored { id, image }
            });
            loaded.compilations.push(images.collect());
            loaded.skipped.extend(compilation.skipped);
        }
        Ok(loaded)
    }

    pub fn images(&self) -> impl Iterator<Item = &Stored> {
        self.compilations.iter().flatten()
    }
}

/// The files of one input, and what was learned from them.
pub(crate) struct Loader<'a> {
    pub images: HashMap<ImageId, Vec<u8>>,
    pub warnings: Vec<String>,
    progress: &'a mut dyn FnMut(Progress<'_>),
    compilers: &'a Compilers,
    cache: HashMap<(PathBuf, Option<Options>), Rc<Loaded>>,
}

impl<'a> Loader<'a> {
    pub fn new(compilers: &'a Compilers, progress: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        Self { images: HashMap::new(), warnings: Vec::new(), progress, compilers, cache: HashMap::new() }
    }

    pub fn warn(&mut self, path: &Path, warning: impl fmt::Display) {
        self.warnings.push(format!("{}: {warning}", path.display()));
    }

    pub fn announce(&mut self, path: &Path) {
        (self.progress)(Progress::Reading { path });
    }

    pub fn bytes(&mut self, path: &Path) -> Result<Vec<u8>, Error> {
        self.announce(path);
        fs::read(path).map_err(Error::io("read", path))
    }

    /// The device code in a compiler's output.
    pub fn read(&mut self, path: &Path) -> Result<Rc<Loaded>, Error> {
        self.load(path, None, |loader| loader.bytes(path))
    }

    /// The device code that a source file compiles to.
    pub fn compile(
        &mut self,
        path: &Path,
        language: Language,
        options: &Options,
    ) -> Result<Rc<Loaded>, Error> {
        self.load(path, Some(options), |loader| {
            let output = loader.compilers.compile(path, language, options, loader.progress)?;
            if !output.log.is_empty() {
                loader.warn(path, format_args!("the compiler said:\n{}", output.log));
            }
            Ok(output.image)
        })
    }

    fn load(
        &mut self,
        path: &Path,
        options: Option<&Options>,
        make: impl FnOnce(&mut Self) -> Result<Vec<u8>, Error>,
    ) -> Result<Rc<Loaded>, Error> {
        let key = (canonical(path)?, options.cloned());
        if let Some(loaded) = self.cache.get(&key) {
            return Ok(Rc::clone(loaded));
        }
        let loaded = Rc::new(Loaded::new(path, &make(self)?, &mut self.images)?);
        for point in loaded.images().flat_map(|stored| &stored.image.entries) {
            for warning in &point.warnings {
                self.warn(path, format_args!("in `{}`, {warning}", point.entry.name));
            }
        }
        self.cache.insert(key, Rc::clone(&loaded));
        Ok(loaded)
    }
}

/// The one path that every name of a file has in common.
pub(crate) fn canonical(path: &Path) -> Result<PathBuf, Error> {
    fs::canonicalize(path).map_err(Error::io("read", path))
}
