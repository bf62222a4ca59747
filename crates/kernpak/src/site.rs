//! Code and constants on one device, as far as they have been needed.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use kernpak_package::{Array, ArrayId, Code, Fit, ImageId, Package, Variant};

use crate::backend::{Constant, Image, Job, LoadError, Store, Unit};
use crate::compile::Builder;
use crate::{Buffer, BuildOptions, DType, Error, Log, lock};

/// What a driver made for each key, or its reason to refuse. Each is made once, while others can be made too.
pub(crate) struct Made<K, V>(Mutex<HashMap<K, Arc<Outcome<V>>>>);

type Outcome<V> = Mutex<Option<Result<V, String>>>;

impl<K, V> Default for Made<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Made<K, V> {
    /// A failure that is not a refusal is not remembered.
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V, LoadError>) -> Result<V, LoadError> {
        let cell = Arc::clone(lock(&self.0).entry(key).or_default());
        let mut cell = lock(&cell);
        let outcome = match &*cell {
            Some(outcome) => outcome,
            None => cell.insert(match make() {
                Ok(value) => Ok(value),
                Err(LoadError::Refused(reason)) => Err(reason),
                Err(failed) => return Err(failed),
            }),
        };
        outcome.clone().map_err(LoadError::Refused)
    }
}

pub(crate) struct Site {
    pub builder: Builder,
    source: Source,
    /// The bytes of each constant that has been needed.
    constants: Made<ArrayId, Buffer>,
}

/// The images of one link, each with its constants.
type Inputs = Vec<(ImageId, Vec<Constant>)>;

enum Source {
    Package(Package, Made<Inputs, Arc<dyn Image>>),
    /// A program's.
    Built(Arc<dyn Image>),
}

impl Site {
    pub fn of_package(builder: Builder, package: &Package) -> Self {
        Self {
            builder,
            source: Source::Package(package.clone(), Made::default()),
            constants: Made::default(),
        }
    }

    pub fn of_image(builder: Builder, image: Arc<dyn Image>) -> Self {
        Self { builder, source: Source::Built(image), constants: Made::default() }
    }

    /// The constants that TVM's symbol map gives `symbol`, if it lists it.
    pub fn constants_of(&self, symbol: &str) -> crate::Result<Option<Vec<Array>>> {
        let Source::Package(package, _) = &self.source else { return Ok(None) };
        let Some(names) = package.tvm()?.and_then(|tvm| tvm.constants_of(symbol)) else { return Ok(None) };
        Ok(Some(names.iter().map(|name| package.constant(name)).collect::<Result<_, _>>()?))
    }

    /// One of the package's constants. Equal bytes are uploaded once, a piece at a time.
    pub fn constant(&self, array: &Array) -> crate::Result<Buffer> {
        let Source::Package(package, _) = &self.source else {
            return Err(Error::invalid("a program has no constants"));
        };
        let upload = || -> crate::Result<_> {
            let data = package.array_data(array)?;
            let (bytes, mut start) = (self.builder.device.empty(DType::U8, &[data.byte_len() as usize])?, 0);
            for piece in data.pieces() {
                let piece = piece?;
                bytes.slice(start..start + piece.len())?.write_bytes(&piece)?;
                start += piece.len();
            }
            Ok(bytes.view(bytes.layout.into_constant(), 0))
        };
        match self.constants.get(array.id, || Ok(upload()?)) {
            Ok(bytes) => bytes.reinterpret(array.dtype, &array.shape),
            Err(LoadError::Failed(error)) => Err(error),
            Err(LoadError::Refused(reason)) => Err(Error::unsupported(reason)),
        }
    }

    /// `code`, with the libraries and constants that `fit` gives it.
    pub fn image(&self, variant: &Variant, code: &Code, fit: &Fit) -> Result<Arc<dyn Image>, LoadError> {
        let (package, images) = match &self.source {
            Source::Package(package, images) => (package, images),
            Source::Built(image) => return Ok(Arc::clone(image)),
        };
        let unit = |code: &Code| {
            let value = |id| fit.constants.iter().find(|(known, _)| *known == id).map(|(_, bits)| *bits);
            let declared = code.entry.spec_constants.iter();
            let constants = declared
                .filter_map(|own| Some(Constant { id: own.id, dtype: own.dtype, bits: value(own.id)? }));
            let (store, options) = (Store::Package(package.clone()), BuildOptions::new());
            Unit { id: code.image, format: code.format, store, constants: constants.collect(), options }
        };
        let libraries =
            variant.libraries.iter().zip(&fit.libraries).map(|(library, position)| &library.code[*position]);
        let units: Vec<_> = [code].into_iter().chain(libraries).map(unit).collect();
        images.get(units.iter().map(|unit| (unit.id, unit.constants.clone())).collect(), || {
            let (job, mut log) =
                (Job { units: &units, options: &units[0].options, dynamic: false }, Log::default());
            self.builder.build(&job, &mut log).map_err(|error| match error {
                LoadError::Refused(reason) => LoadError::Refused(
                    log.errors.lines().fold(reason, |all, line| format!("{all}\n    {line}")),
                ),
                failed => failed,
            })
        })
    }
}
