//! Kernels, as callables.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use kernpak::package::{self, TypeDef};
use kernpak::{Arg, Geometry};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::call::{Call, Site, Usual, returned};
use crate::device::Place;
use crate::error::{Result, wrong};
use crate::foreign::Lent;
use crate::helper;
use crate::package::Loaded;
use crate::param::Param;

/// A kernel or a function: its contract, and its code on each device that a call has gone to.
#[pyclass(module = "kernpak", frozen, dict, weakref)]
pub struct Kernel {
    contract: Arc<package::Kernel>,
    source: Source,
    usual: Option<Usual>,
    ready: OnceLock<Box<Ready>>,
}

pub enum Source {
    Package { loaded: Py<Loaded>, variant: Option<String>, with_launch_values: bool },
    Program { kernel: kernpak::Kernel, place: &'static Place },
}

/// A list that only grows, so that a call needs no lock.
pub struct Ready {
    pub place: &'static Place,
    pub kernel: kernpak::Kernel,
    pub is_complete: bool,
    next: OnceLock<Box<Ready>>,
}

pub fn signature(contract: &package::Kernel) -> String {
    contract.params.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

impl Kernel {
    pub fn new(py: Python<'_>, contract: package::Kernel, source: Source) -> PyResult<Bound<'_, Self>> {
        let usual = Usual::of(&contract.params);
        let kernel =
            Bound::new(py, Self { contract: Arc::new(contract), source, usual, ready: OnceLock::new() })?;
        helper(py, "kernpak._describe", "describe")?.call1((&kernel,))?;
        Ok(kernel)
    }

    pub fn contract(&self) -> &package::Kernel {
        &self.contract
    }

    #[inline]
    pub fn on(&self, py: Python<'_>, place: &'static Place) -> Result<&Ready> {
        let mut link = &self.ready;
        loop {
            let ready = match link.get() {
                Some(ready) => ready,
                None => self.prepare(py, place).map(|new| link.get_or_init(|| new))?,
            };
            if std::ptr::eq(ready.place, place) {
                return Ok(ready);
            }
            link = &ready.next;
        }
    }

    #[cold]
    fn prepare(&self, py: Python<'_>, place: &'static Place) -> Result<Box<Ready>> {
        let kernel = match &self.source {
            Source::Program { kernel, .. } => kernel.clone(),
            Source::Package { loaded, variant, with_launch_values } => {
                let (module, name) = (loaded.get().module(place)?, &self.contract.name);
                py.detach(|| {
                    let label = variant.as_ref();
                    let kernel =
                        label.map_or_else(|| module.kernel(name), |label| module.variant(name, label))?;
                    if *with_launch_values { kernel.with_launch_values() } else { Ok(kernel) }
                })?
            }
        };
        Ok(Box::new(Ready { place, is_complete: kernel.gap().is_none(), kernel, next: OnceLock::new() }))
    }

    /// For a call with nothing that tells a device.
    fn home(&self, py: Python<'_>) -> Result<&'static Place> {
        match &self.source {
            Source::Program { place, .. } => Ok(place),
            Source::Package { loaded, .. } => match (loaded.get().place, self.ready.get()) {
                (Some(place), _) => Ok(place),
                (None, Some(ready)) => Ok(ready.place),
                (None, None) => {
                    let package = &loaded.get().package;
                    Place::of(py, &py.detach(|| kernpak::Device::best_in(package, self.name()))?)
                }
            },
        }
    }

    #[inline(never)]
    fn call(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> Result<Py<PyAny>> {
        let py = args.py();
        let ((), outputs) = self.with_call((args, kwargs), |ready, site, geometry, args| {
            let (kernel, stream) = (&ready.kernel, &*site.stream.stream);
            // A launch may have to build its code, or wait for room in the driver's queue.
            Ok(py.detach(|| match geometry {
                None if ready.is_complete => kernel.launch(stream, args),
                // SAFETY: in Python, calling a kernel vouches for whatever its contract leaves open.
                _ => unsafe { kernel.launch_unchecked(stream, geometry.unwrap_or(&Geometry::new()), args) },
            })?)
        })?;
        Ok(outputs)
    }

    /// Runs `work` with a call's arguments, outputs included, and gives those outputs as a call returns them.
    #[inline]
    fn with_call<'py, T>(
        &self,
        (positional, named): (&Bound<'py, PyTuple>, Option<&Bound<'py, PyDict>>),
        work: impl FnOnce(&Ready, &Site<'py>, Option<&Geometry>, &[Arg<'_>]) -> Result<T>,
    ) -> Result<(T, Py<PyAny>)> {
        let py = positional.py();
        let (mut keywords, mut outputs, mut lent) = (Vec::new(), Vec::new(), Lent::default());
        let mut call = Call::new(py, &self.contract);
        call.bind(positional, named, &mut keywords)?;
        let lacks_outputs = call.lacks_outputs()?;
        let site = call.site(|| self.home(py))?;
        let ready = self.on(py, site.place)?;
        if lacks_outputs {
            outputs = call.allocate(&ready.kernel, &site)?;
            call.add(&outputs);
        }
        let result = call.with_args(&site, &site.stream.loans, &mut lent, |args| {
            work(ready, &site, call.geometry.as_ref(), args)
        })?;
        lent.give_back(py, site.place, &site.stream)?;
        Ok((result, returned(py, &outputs)?))
    }
}

#[pymethods]
impl Kernel {
    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> Result<Py<PyAny>> {
        match (self.usual, self.ready.get()) {
            (Some(usual), Some(first)) if kwargs.is_none() && usual.launch(first, args)? => {
                Ok(args.py().None())
            }
            _ => self.call(args, kwargs),
        }
    }

    /// `kernel[grid](...)` is `kernel(..., grid=grid)`.
    fn __getitem__<'py>(this: &Bound<'py, Self>, grid: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let keywords = PyDict::new(this.py());
        keywords.set_item("grid", grid)?;
        helper(this.py(), "functools", "partial")?.call((this,), Some(&keywords))
    }

    /// Why a call with these arguments would get its variant, or none. Nothing is launched.
    #[pyo3(signature = (*args, **kwargs))]
    fn explain(&self, args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> Result<String> {
        let py = args.py();
        let explained = self.with_call((args, kwargs), |ready, site, geometry, args| {
            let (stream, geometry) = (&*site.stream.stream, geometry.copied().unwrap_or_default());
            Ok(py.detach(|| ready.kernel.explain(stream, &geometry, args))?.to_string())
        });
        Ok(explained?.0)
    }

    /// The same kernel with only the variant of that label. Its guards still apply.
    fn variant<'py>(&self, py: Python<'py>, label: String) -> Result<Bound<'py, Self>> {
        let (name, labels) = (&self.contract.name, self.variants());
        match &self.source {
            Source::Package { loaded, with_launch_values, .. } if labels.contains(&label.as_str()) => {
                let (loaded, with_launch_values) = (loaded.clone_ref(py), *with_launch_values);
                let mut contract = (*self.contract).clone();
                contract.variants.retain(|variant| variant.label == label);
                let source = Source::Package { loaded, variant: Some(label), with_launch_values };
                Ok(Self::new(py, contract, source)?)
            }
            _ => Err(wrong(format!("`{name}` has no variant `{label}`; it has {}", labels.join(", ")))),
        }
    }

    /// The same kernel in TVM's own form: the arguments, and then a value for each launch tag.
    fn with_launch_values<'py>(&self, py: Python<'py>) -> Result<Bound<'py, Self>> {
        let contract = self.contract.with_launch_values().map_err(|error| wrong(error.to_string()))?;
        let source = match &self.source {
            Source::Package { loaded, variant, .. } => Source::Package {
                loaded: loaded.clone_ref(py),
                variant: variant.clone(),
                with_launch_values: true,
            },
            Source::Program { kernel, place } => Source::Program { kernel: kernel.clone(), place },
        };
        Ok(Self::new(py, contract, source)?)
    }

    /// Builds every variant that could run on `device`, so that no call has to.
    #[pyo3(signature = (device=None))]
    fn preload(&self, py: Python<'_>, device: Option<&Bound<'_, PyAny>>) -> Result<()> {
        let kernel = &self.on(py, device.map_or_else(|| self.home(py), Place::named)?)?.kernel;
        Ok(py.detach(|| kernel.preload())?)
    }

    /// Its name in the package.
    #[getter]
    fn name(&self) -> &str {
        &self.contract.name
    }

    /// Its parameters, as a manifest writes them.
    #[getter]
    fn signature(&self) -> String {
        signature(&self.contract)
    }

    /// Its parameters.
    #[getter]
    fn params(&self) -> Vec<Param> {
        self.contract.params.iter().cloned().map(Param).collect()
    }

    /// The names of the outputs that a call allocates and returns if it leaves them out.
    #[getter]
    fn outputs(&self) -> Vec<&str> {
        self.contract
            .inferred_outputs()
            .into_iter()
            .map(|param| self.contract.params[param].name.as_str())
            .collect()
    }

    /// The types that each of its type variables can have.
    #[getter]
    fn types(&self) -> BTreeMap<&str, Vec<String>> {
        let variables = self.contract.types.iter().filter_map(|(name, definition)| match definition {
            TypeDef::OneOf(choices) => {
                Some((name.as_str(), choices.iter().map(ToString::to_string).collect()))
            }
            _ => None,
        });
        variables.collect()
    }

    /// The labels of its variants, in the order that a call tries them.
    #[getter]
    fn variants(&self) -> Vec<&str> {
        self.contract.variants.iter().map(|variant| variant.label.as_str()).collect()
    }

    /// The `let` values of its signature.
    #[getter]
    fn _lets(&self) -> BTreeMap<&str, &str> {
        self.contract.lets.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    /// The bytes in a block of each of its opaque types.
    #[getter]
    fn _block_bytes(&self) -> BTreeMap<&str, u32> {
        let blocks = self.contract.types.iter().filter_map(|(name, definition)| match definition {
            TypeDef::Opaque(block) => Some((name.as_str(), block.bytes)),
            _ => None,
        });
        blocks.collect()
    }

    /// Whether a call must give `grid`, because some variant's contract does not.
    #[getter]
    fn needs_grid(&self) -> bool {
        self.contract.variants.iter().any(|variant| variant.grid.is_none())
    }

    fn __repr__(&self) -> String {
        format!("<kernpak.Kernel {}({})>", self.name(), self.signature())
    }
}
