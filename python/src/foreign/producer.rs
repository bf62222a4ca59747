//! What is known of each type of array: how to get at it, and which stream its library is on.

use std::sync::OnceLock;

use dlpark::ffi::DLDeviceType;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyType};
use pyo3::{IntoPyObjectExt, intern};

use super::dlpack::{self, Exchange};
use super::{Lent, Location, Problem, RawStream, View, interface, on_the_host};
use crate::device::Place;
use crate::error::Result;
use crate::stream::Stream;
use crate::{helper, type_name};

/// The list of these only grows, and keeps each type alive so that its address stays its own.
pub struct Producer {
    class: Py<PyType>,
    protocol: Protocol,
    /// A `kernpak._frameworks.Framework`.
    pub framework: Py<PyAny>,
    /// Whether its arrays can be written, where the framework says so for all of them.
    writable: Option<bool>,
    next: OnceLock<&'static Self>,
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Exchange(Exchange),
    Dlpack,
    Interface,
}

/// Keeps an array's memory alive.
pub type Owner = Py<PyAny>;

static FIRST: OnceLock<&'static Producer> = OnceLock::new();

impl Producer {
    #[inline]
    pub fn of(array: &Bound<'_, PyAny>) -> Result<&'static Self, Problem> {
        Self::known(array).map_or_else(|| Self::meet(array), Ok)
    }

    #[inline]
    fn known(array: &Bound<'_, PyAny>) -> Option<&'static Self> {
        let mut known = std::iter::successors(FIRST.get().copied(), |known| known.next.get().copied());
        known.find(|known| known.class.as_ptr() == array.get_type_ptr().cast())
    }

    /// The C functions of an array whose type has been met, if all arrays of that type can be written.
    #[inline]
    pub fn writable_exchange(array: &Bound<'_, PyAny>) -> Option<Exchange> {
        match Self::known(array)? {
            Self { protocol: Protocol::Exchange(exchange), writable: Some(true), .. } => Some(*exchange),
            _ => None,
        }
    }

    #[cold]
    fn meet(array: &Bound<'_, PyAny>) -> Result<&'static Self, Problem> {
        let class = array.get_type();
        let has = |name| class.hasattr(name).unwrap_or(false) || array.hasattr(name).unwrap_or(false);
        let protocol = match Exchange::of(&class) {
            Some(exchange) => Protocol::Exchange(exchange),
            None if has("__dlpack__") && has("__dlpack_device__") => Protocol::Dlpack,
            None if has("__cuda_array_interface__") => Protocol::Interface,
            None if has("__array_interface__") => return Err(on_the_host()),
            None => return Err(format!("is a {}, but the signature takes an array", type_name(array))),
        };
        let describe = || {
            let framework = helper(array.py(), "kernpak._frameworks", "of")?.call1((&class,))?;
            PyResult::Ok((framework.getattr("writable")?.extract()?, framework.unbind()))
        };
        let (writable, framework) = describe().map_err(|error| error.to_string())?;
        let new = Self { class: class.unbind(), protocol, framework, writable, next: OnceLock::new() };
        let (new, mut link) = (&*Box::leak(Box::new(new)), &FIRST);
        while link.set(new).is_err() {
            link = &link.wait().next;
        }
        Ok(new)
    }

    /// Describes the array as it is, if its library can with no Python call, and says whether it could.
    #[inline]
    pub fn quick_view(&self, array: &Bound<'_, PyAny>, view: &mut View) -> Result<bool, Problem> {
        let Protocol::Exchange(exchange) = self.protocol else { return Ok(false) };
        exchange.view(array, self.writable == Some(true), view)?;
        // PyTorch describes the imaginary part of a conjugate without its sign. It has no stride of 1.
        if view.strides().is_some_and(|strides| !strides.contains(&1)) && self.is_negated(array) {
            return Err("is negated lazily; pass `resolve_neg()` of it".into());
        }
        view.read_only |= self.writable == Some(false);
        Ok(true)
    }

    #[cold]
    fn is_negated(&self, array: &Bound<'_, PyAny>) -> bool {
        array
            .call_method0(intern!(array.py(), "is_neg"))
            .is_ok_and(|answer| answer.is_truthy().unwrap_or(false))
    }

    #[inline]
    pub fn is_quick(&self) -> bool {
        matches!(self.protocol, Protocol::Exchange(_))
    }

    /// Something that keeps the array's present memory, even if the array is given other memory.
    pub fn lendable<'py>(&self, array: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.framework.bind(array.py()).call_method1(intern!(array.py(), "lendable"), (array,))
    }

    /// Whether the two have one current stream, and the same quick way to their arrays.
    #[inline]
    pub fn goes_with(&self, other: &Self) -> bool {
        self.is_quick() && self.protocol == other.protocol
    }

    pub fn locate(&self, array: &Bound<'_, PyAny>) -> Result<Location, Problem> {
        if self.protocol == Protocol::Interface {
            let mut view = View::EMPTY;
            return interface::read(array, &mut view).map(|_| view.location);
        }
        let found =
            array.call_method0(intern!(array.py(), "__dlpack_device__")).and_then(|found| found.extract());
        let (kind, index) = found.map_err(|error| format!("does not tell its device: {error}"))?;
        dlpack::location(DLDeviceType(kind), index)
    }

    /// The stream that the array's library enqueues on now, if it has such a thing.
    #[inline]
    pub fn current_stream(&self, array: &Bound<'_, PyAny>, index: usize) -> Result<Option<RawStream>> {
        let py = array.py();
        if let Protocol::Exchange(exchange) = self.protocol {
            return Ok(Some(RawStream::lasting(exchange.current_stream(py, index)?)));
        }
        let stream = self.framework.bind(py).call_method1(intern!(py, "current_stream"), (array, index))?;
        (!stream.is_none()).then(|| RawStream::of(&stream)).transpose()
    }

    /// Describes the array, and orders `stream` after the work that its library has on it. It goes in `lent` unless
    /// that is its library's own stream, where whatever the library does next comes after our work anyway.
    pub fn lend(
        &self,
        array: &Bound<'_, PyAny>,
        place: &Place,
        stream: &Stream,
        (view, lent): (&mut View, &mut Lent),
    ) -> Result<Result<(), Problem>> {
        let (py, ours) = (array.py(), RawStream::of_own(stream)?);
        let current = self.current_stream(array, place.device.info().index)?;
        // A graph cannot wait for work outside it, and a capture begins with the device idle.
        let can_wait = !kernpak::cuda::is_capturing(&stream.stream)?;
        let described = match self.protocol {
            Protocol::Exchange(_) => self.quick_view(array, view).map(|_| (array.clone(), current)),
            Protocol::Interface => {
                interface::read(array, view).map(|after| (array.clone(), after.map(RawStream::passing)))
            }
            Protocol::Dlpack => self
                .capsule(array, can_wait.then(|| ours.for_protocols()))
                .map_err(|error| format!("cannot be lent: {error}"))
                .and_then(|capsule| dlpack::read_capsule(&capsule, view).map(|()| (capsule, None))),
        };
        let (owner, after) = match described {
            Ok(described) => described,
            Err(problem) => return Ok(Err(problem)),
        };
        view.read_only |= self.writable == Some(false);
        if let Some(after) = after.filter(|after| can_wait && !after.is(ours)) {
            stream.stream.wait(&place.guests.visit(py, place, after)?.stream.record()?)?;
        }
        if !current.is_some_and(|current| current.is(ours)) {
            lent.owners.push(owner.unbind());
            lent.streams
                .extend(current.filter(|current| !lent.streams.iter().any(|known| known.is(*current))));
        }
        Ok(Ok(()))
    }

    fn capsule<'py>(&self, array: &Bound<'py, PyAny>, stream: Option<usize>) -> PyResult<Bound<'py, PyAny>> {
        let (py, array) = (array.py(), self.lendable(array)?);
        let stream = match stream {
            Some(stream) => stream.into_bound_py_any(py)?,
            None => self.framework.bind(py).getattr(intern!(py, "no_stream"))?,
        };
        let (keywords, version) = (PyDict::new(py), intern!(py, "max_version"));
        keywords.set_item(intern!(py, "stream"), stream)?;
        keywords.set_item(version, (1, 1))?;
        let export = || array.call_method(intern!(py, "__dlpack__"), (), Some(&keywords));
        match export() {
            // Producers from before DLPack 1.0 lack that keyword.
            Err(error) if error.is_instance_of::<PyTypeError>(py) => {
                keywords.del_item(version).and_then(|()| export())
            }
            exported => exported,
        }
    }
}
