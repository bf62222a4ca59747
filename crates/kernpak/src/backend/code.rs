//! What a back end does with code: compile, link and load it, and find what is in it.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use kernpak_cache::Cache;
use kernpak_package::plan::{ArgumentLayout, Routine};
use kernpak_package::{Code, DType, Fit, Format, ImageId, Package, Variant};

use super::Span;
use crate::{BuildOptions, Error, Log, Result};

/// One image on its way to a driver. It is of the back end's own dialect, and its structure has been read.
#[derive(Clone)]
pub(crate) struct Unit {
    pub id: ImageId,
    pub format: Format,
    pub store: Store,
    /// In the order of their ids. The image declares each, with that type.
    pub constants: Vec<Constant>,
    pub options: BuildOptions,
}

/// Where a unit's bytes are. A package's are not read if the cache makes them needless.
#[derive(Clone)]
pub(crate) enum Store {
    Memory(Arc<[u8]>),
    Package(Package),
}

impl Unit {
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        match &self.store {
            Store::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Store::Package(package) => Ok(Cow::Owned(package.image(self.id)?)),
        }
    }
}

/// The value of a specialization constant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Constant {
    pub id: u32,
    pub dtype: DType,
    pub bits: u64,
}

/// What to make one image of.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    /// Never empty. Several are linked.
    pub units: &'a [Unit],
    /// Those of the link, or the lone unit's own.
    pub options: &'a BuildOptions,
    /// Whether it is for [`Compiler::link_dynamically`], and so keeps its exports and may leave imports open.
    pub dynamic: bool,
}

/// One device's way from code to an [`Image`]. Whatever a driver says goes in the `log`, even on failure.
pub(crate) trait Compiler {
    /// Names all besides `job` that shapes its outcome: the device, the driver, any linker and its
    /// settings. `None` if there is nothing to compile, and so nothing to cache.
    fn fingerprint(&self, job: &Job<'_>) -> Option<String>;

    /// Finds what errors it can in a unit that will be linked later.
    fn check(&self, _unit: &Unit, _log: &mut Log) -> Result<(), LoadError> {
        Ok(())
    }

    /// Compiles, links and loads. Unless the job is dynamic, an import that nothing defines is refused, by name.
    fn build(&self, job: &Job<'_>, log: &mut Log) -> Result<Arc<dyn Image>, LoadError>;

    /// Loads what [`Image::binary`] gave, with no compiling.
    fn load_binary(&self, binary: &[u8], log: &mut Log) -> Result<Arc<dyn Image>, LoadError>;

    /// Resolves the imports of `images` against each other. Each image that it gives back, and each
    /// function of that, keeps them all alive.
    fn link_dynamically(
        &self,
        _images: Vec<Arc<dyn Image>>,
        _log: &mut Log,
    ) -> Result<Vec<Arc<dyn Image>>, LoadError> {
        Err(Error::unsupported("only Level Zero links modules dynamically; link them into one program")
            .into())
    }
}

/// Device code that a driver has accepted.
pub(crate) trait Image: Any + Send + Sync {
    fn function(self: Arc<Self>, request: &FunctionRequest<'_>) -> Result<Arc<dyn Function>, LoadError>;

    /// Whether the driver compiles only when it is asked for a function, so that is where errors show.
    fn compiles_each_function(&self) -> bool {
        false
    }

    /// The native code.
    fn binary(&self) -> Result<Vec<u8>>;

    /// Whether loading its [`binary`](Self::binary) is as good as building it again.
    fn is_worth_caching(&self) -> bool {
        true
    }

    /// Its entry points, as far as the driver or the linked code tells. They add to what was read from the units.
    fn routines(&self) -> Result<Vec<Routine>> {
        Ok(Vec::new())
    }

    /// Where a device global is, if it has one of that symbol.
    fn global(&self, _symbol: &str) -> Result<Option<Span>> {
        Err(Error::unsupported("this back end has no device globals"))
    }

    /// What a pointer to a device function holds, if it has one of that symbol.
    fn function_address(&self, _symbol: &str) -> Result<Option<u64>> {
        Err(Error::unsupported("this back end does not tell the address of a device function"))
    }
}

pub(crate) enum LoadError {
    /// The driver will never take this code, so another variant should be tried. It holds one line; the log has the rest.
    Refused(String),
    /// Something went wrong that is no fault of the code.
    Failed(Error),
}

impl From<Error> for LoadError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) struct FunctionRequest<'a> {
    pub variant: &'a Variant,
    pub code: &'a Code,
    pub fit: &'a Fit,
    pub layout: &'a ArgumentLayout,
    /// For a driver that compiles each function.
    pub cache: &'a Cache,
}

/// An entry point that is ready to launch.
pub(crate) trait Function: Any + Send + Sync {
    /// The most threads in a work-group, given the registers that it uses.
    fn max_threads(&self) -> u32;

    fn static_shared_bytes(&self) -> u64;

    /// The most threads to put in a work-group whose size nobody has given.
    fn preferred_threads(&self) -> u32 {
        256
    }

    fn resources(&self) -> Result<Resources> {
        Ok(Resources::default())
    }

    /// How many such work-groups the whole device can hold at once, if the driver tells.
    fn resident_groups(&self, _block: [u32; 3], _shared_bytes: u32) -> Result<Option<u32>> {
        Ok(None)
    }
}

/// What a driver tells of a function that it has compiled.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Resources {
    pub registers: Option<u32>,
    pub local_bytes: Option<u64>,
    pub spill_bytes: Option<u64>,
    pub subgroup_size: Option<u32>,
}
