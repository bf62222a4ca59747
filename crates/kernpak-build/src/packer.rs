//! Collects inputs and writes them as one package.

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, mem};

use kernpak_cache::Cache;
use kernpak_package::micro::Microkernel;
use kernpak_package::{Compression, Kernel, Package, PackageBuilder, TvmMetadata};

use crate::bare::{self, Candidate, Pending};
use crate::cargo::CargoDirectives;
use crate::compile::{Compilations, Job, Workshop};
use crate::data::{Data, Merged};
use crate::input::Input;
use crate::loader::{Loader, Progress};
use crate::manifest::{Catalog, Drafts};
use crate::merge::Namesakes;
use crate::store::Store;
use crate::{Error, manifest, open, tvm, unpack};

/// What one input adds.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    pub name: Option<String>,
    pub version: Option<String>,
    pub kernels: Vec<Kernel>,
    pub microkernels: Vec<Microkernel>,
    pub drafts: Option<Drafts>,
    pub data: Data,
    pub candidates: Vec<Candidate>,
    pub pending: Option<Pending>,
    /// As a manifest or the builder gives it.
    pub tvm: Option<TvmMetadata>,
    /// Conflicts between packages wait until all have been added, to be reported together.
    pub is_package: bool,
}

type Observer = Arc<Mutex<dyn FnMut(Progress<'_>) + Send>>;

/// Builds a package. Its bytes depend on what was added, and not on the order.
///
/// An input that fails adds nothing, so the packer can still be used.
#[derive(Default)]
pub struct Packer {
    compression: Compression,
    observer: Option<Observer>,
    workshop: Workshop,
    /// Each name and version that an input has given.
    titles: BTreeSet<(Option<String>, Option<String>)>,
    namesakes: Namesakes,
    drafts: Vec<Drafts>,
    data: Merged,
    tvm: tvm::metadata::Merged,
    candidates: Vec<Candidate>,
    pending: Vec<Pending>,
    images: Store,
    warnings: Vec<String>,
    /// Those of them that depend on all the inputs, so that a later one can change them.
    joint_warnings: Vec<String>,
}

impl Packer {
    /// A packer with no inputs yet.
    ///
    /// It compiles on every core and has no cache. In a build script it keeps to Cargo's `NUM_JOBS`,
    /// and caches in `OUT_DIR`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how hard to compress.
    pub fn compression(&mut self, compression: Compression) -> &mut Self {
        self.compression = compression;
        self
    }

    /// Sets how many compilers, or threads that compress, may run at once. Nothing but the time depends on it.
    pub fn jobs(&mut self, jobs: NonZeroUsize) -> &mut Self {
        self.workshop.threads = jobs;
        self
    }

    /// Keeps compiler output in `cache`, and reuses it until something that shaped it changes. `kpk` uses
    /// [`Cache::from_environment`].
    pub fn cache(&mut self, cache: Cache) -> &mut Self {
        self.workshop.cache = cache;
        self
    }

    /// Calls `observer` as files are read, compiled and compressed, on the thread that adds or writes them.
    pub fn on_progress(&mut self, observer: impl FnMut(Progress<'_>) + Send + 'static) -> &mut Self {
        self.observer = Some(Arc::new(Mutex::new(observer)));
        self
    }

    /// Adds a manifest, compiler output (a file, or a folder at any depth), one of TVM's files, a
    /// source file or another package. Source files are told by extension, and the rest by content.
    ///
    /// Compiler output that needs a link takes its libraries from all the other inputs, so a symbol that none
    /// of them exports is an error only when the package is made. So is a fault in the steps of a function,
    /// which takes its kernels and constants from them all, and so is a conflict between packages.
    pub fn add(&mut self, path: impl AsRef<Path>) -> Result<&mut Self, Error> {
        self.add_all([path])
    }

    /// Adds each of `paths` up to the first that fails. Source files among them compile side by side,
    /// as those of one manifest do.
    pub fn add_all(&mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<&mut Self, Error> {
        let paths: Vec<_> = paths.into_iter().collect();
        let paths = || paths.iter().map(AsRef::as_ref);
        let kinds = paths().map_while(|path| Some((path, Input::of(path).ok()?)));
        let jobs = kinds.filter_map(|(path, input)| match input {
            Input::Source(language) => Some(Job::new(path, language)),
            _ => None,
        });
        self.workshop.prepare(jobs.collect::<Vec<_>>().iter(), &mut reporter(self.observer.clone()));
        let added = paths().try_for_each(|path| self.add_one(path));
        self.workshop.forget_results();
        self.renew_joint_warnings();
        added.map(|()| self)
    }

    fn renew_joint_warnings(&mut self) {
        self.warnings.retain(|warning| !self.joint_warnings.contains(warning));
        let mut warnings = bare::resolve(&self.pending, &self.images).unwrap_or_default().warnings;
        warnings.extend(self.namesakes.warnings());
        if !self.drafts.is_empty() {
            // A later input may bring what a function lacks now.
            _ = self.callables(&mut warnings);
        }
        self.tvm.resolve(&mut warnings);
        self.joint_warnings = warnings;
        let mut seen = HashSet::new();
        self.warnings.extend(self.joint_warnings.iter().filter(|warning| seen.insert(*warning)).cloned());
    }

    fn add_one(&mut self, path: &Path) -> Result<(), Error> {
        self.gather(path, |loader| match loader.kind(path)? {
            Input::Package => unpack::load(loader, path),
            Input::Manifest => manifest::load_file(loader, path),
            Input::Unknown => Err(tvm::files::misplaced_side_file(path).unwrap_or_else(|| {
                let kinds = "a package, a manifest, compiler output (SPIR-V, PTX, cubin, fatbin, zebin, \
                    host library, Triton cache, TVM module) or a source file (.cu, .cl, .comp, .glsl, .wgsl, .slang)";
                Error::input(path, format_args!("this is not {kinds}"))
            })),
            input => {
                let (candidates, pending) = bare::find(loader, path, input)?;
                Ok(Contents { candidates, pending: Some(pending), ..Contents::default() })
            }
        })
    }

    /// Adds the text of a manifest whose files are relative to `folder`. Errors call it `<manifest>`.
    pub fn add_manifest(&mut self, text: &str, folder: &Path) -> Result<&mut Self, Error> {
        let path = Path::new("<manifest>");
        self.add_from_memory(path, |loader| manifest::load(loader, path, text, folder))
    }

    /// Adds TVM's modules as it would the file that holds them. Errors call them `<tvm>`.
    pub fn add_tvm(&mut self, library: &tvm::Library) -> Result<&mut Self, Error> {
        let path = Path::new("<tvm>");
        self.add_from_memory(path, |loader| {
            let (candidates, pending) = bare::find_in_memory(loader, path, library)?;
            Ok(Contents { candidates, pending: Some(pending), ..Contents::default() })
        })
    }

    /// Adds TVM's module metadata. As in a manifest, what it sets wins over what TVM's files show.
    pub fn add_tvm_metadata(&mut self, metadata: TvmMetadata) -> Result<&mut Self, Error> {
        self.add_from_memory(Path::new("<tvm>"), |_| {
            Ok(Contents { tvm: Some(metadata), ..Contents::default() })
        })
    }

    fn add_from_memory(
        &mut self,
        path: &Path,
        load: impl FnOnce(&mut Loader<'_>) -> Result<Contents, Error>,
    ) -> Result<&mut Self, Error> {
        let added = self.gather(path, load);
        self.workshop.forget_results();
        self.renew_joint_warnings();
        added.map(|()| self)
    }

    /// What was passed over so far and why, and what compilers said of sources that they accepted.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How many compilations were run so far, and how many came from the cache.
    pub fn compilations(&self) -> Compilations {
        self.workshop.compilations
    }

    /// What a build script prints for Cargo: the warnings, and every file and environment variable that
    /// should make it run again. That includes those of an input that failed.
    pub fn cargo_directives(&self) -> CargoDirectives<'_> {
        CargoDirectives::new(&self.workshop.watched, &self.warnings)
    }

    /// The bytes of the package.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        Ok(self.builder()?.to_bytes()?)
    }

    /// Writes the package to `path`, which keeps its old contents if anything fails. Large arrays go
    /// from their files a piece at a time, and must not have changed since they were added. Of the files
    /// that were read, only a package can be replaced.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        if !matches!(Input::of(path), Ok(Input::Package)) {
            open::spare(self.files(), [path])?;
        }
        Ok(self.builder()?.write(path)?)
    }

    /// The package, open in memory.
    pub fn to_package(&self) -> Result<Package, Error> {
        Ok(Package::from_bytes(self.to_bytes()?)?)
    }

    fn gather(
        &mut self,
        path: &Path,
        load: impl FnOnce(&mut Loader<'_>) -> Result<Contents, Error>,
    ) -> Result<(), Error> {
        let mut report = reporter(self.observer.clone());
        let mut loader = Loader::new(&mut self.workshop, &mut report);
        loader.images = mem::take(&mut self.images);
        let contents = load(&mut loader);
        let Loader { images, mut warnings, data: imported, tvm: derived, .. } = loader;
        self.images = images;
        let Contents {
            name,
            version,
            kernels,
            microkernels,
            drafts,
            mut data,
            candidates,
            pending,
            tvm,
            is_package,
        } = contents?;
        if !is_package {
            self.namesakes.admit(&kernels, path)?;
        }
        data.absorb(imported).map_err(|problem| Error::input(path, problem))?;
        let tvm = self.tvm.clone().with(tvm, derived, path)?;
        self.data.add(data, path);
        self.tvm = tvm;
        if (name.is_some() || version.is_some())
            && self.titles.insert((name, version))
            && self.titles.len() == 2
        {
            warnings.push("the inputs differ in name or version, so the package has neither".into());
        }
        self.namesakes.add(kernels, microkernels, path);
        self.drafts.extend(drafts);
        self.candidates.extend(candidates);
        self.pending.extend(pending);
        let mut known: HashSet<_> = self.warnings.iter().cloned().collect();
        self.warnings.extend(warnings.into_iter().filter(|warning| known.insert(warning.clone())));
        Ok(())
    }

    /// Every kernel and function, with its input. What the functions warn of goes into `warnings`.
    fn callables(&self, warnings: &mut Vec<String>) -> Result<Vec<(Kernel, PathBuf)>, Error> {
        let mut kernels = self.namesakes.kernels(&self.data.conflicts)?;
        let linked = bare::resolve(&self.pending, &self.images)?.candidates;
        for (kernel, path) in bare::kernels(self.candidates.iter().chain(&linked))? {
            match kernels.get(&kernel.name) {
                Some((known, _)) if *known == kernel => {}
                Some((_, first)) => {
                    return Err(Error::Clash { name: kernel.name, first: first.into(), second: path.into() });
                }
                None => _ = kernels.insert(kernel.name.clone(), (kernel, path.into())),
            }
        }
        let mut kernels: Vec<_> = kernels.into_values().collect();
        let signatures = self.drafts.iter().flat_map(|drafts| &drafts.signatures);
        let all = signatures.chain(kernels.iter().map(|(kernel, _)| kernel));
        let catalog = Catalog {
            kernels: all.map(|kernel| (kernel.name.as_str(), kernel)).collect(),
            constants: self.data.constants(),
        };
        let mut functions = Vec::new();
        for drafts in &self.drafts {
            functions.extend(
                drafts.resolve(&catalog, warnings)?.into_iter().map(|function| (function, &*drafts.path)),
            );
        }
        for (function, path) in functions {
            match kernels.iter().find(|(known, _)| known.name == function.name) {
                Some((known, _)) if *known == function => {}
                Some((_, first)) => {
                    return Err(Error::Clash {
                        name: function.name,
                        first: first.into(),
                        second: path.into(),
                    });
                }
                None => kernels.push((function, path.into())),
            }
        }
        Ok(kernels)
    }

    /// Of the images and arrays so far.
    pub(crate) fn byte_len(&self) -> u64 {
        self.data.byte_len() + self.images.byte_len()
    }

    /// Those that were read.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        self.workshop.watched.paths()
    }

    pub(crate) fn builder(&self) -> Result<PackageBuilder, Error> {
        let kernels = self.callables(&mut Vec::new())?;
        let microkernels = self.namesakes.microkernels(&mut Vec::new());
        if kernels.is_empty() && microkernels.is_empty() && !self.data.has_constants() {
            return Err(Error::Empty);
        }
        let mut builder = PackageBuilder::new();
        let report = reporter(self.observer.clone());
        builder.compression(self.compression).threads(self.workshop.threads);
        builder.on_progress(move |done_bytes, total_bytes| {
            report(Progress::Compressing { done_bytes, total_bytes })
        });
        if let (Some((name, version)), 1) = (self.titles.first(), self.titles.len()) {
            name.iter().for_each(|name| _ = builder.name(name));
            version.iter().for_each(|version| _ = builder.version(version));
        }
        if let Some(metadata) = self.tvm.resolve(&mut Vec::new()) {
            builder.tvm(metadata);
        }
        for microkernel in microkernels {
            builder.add_microkernel(microkernel)?;
        }
        for image in self.images.all() {
            builder.add_image_data(image.clone());
        }
        for (kernel, path) in kernels {
            builder.add_kernel(kernel).map_err(|error| Error::input(&path, error))?;
        }
        self.data.add_to(&mut builder)?;
        Ok(builder)
    }
}

impl fmt::Debug for Packer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packer").field("warnings", &self.warnings).finish_non_exhaustive()
    }
}

fn reporter(observer: Option<Observer>) -> impl Fn(Progress<'_>) {
    move |progress| {
        observer.iter().for_each(|observer| observer.lock().unwrap_or_else(PoisonError::into_inner)(progress))
    }
}
