//! From a Python call to the runtime's arguments, on the right device and stream.

mod binding;
mod outputs;
mod usual;

use kernpak::cuda::Loan;
use kernpak::package::{Selector, Type};
use kernpak::{Arg, Backend, Scalar};
use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::array::Array;
use crate::device::Place;
use crate::error::{Raised, Result, wrong};
use crate::foreign::{Lent, Loans, Location, Owner, Producer, RawStream, View, Visit};
use crate::stream::Stream;
use crate::value::{builtin_number, dtype_of, plain};
pub use binding::Call;
pub use outputs::returned;
pub use usual::Usual;

/// Calls with up to this many parameters allocate nothing.
const USUAL: usize = 24;

pub type Args<'a> = SmallVec<[Arg<'a>; USUAL]>;

/// Where a call runs.
pub struct Site<'py> {
    pub place: &'static Place,
    pub stream: Visit<'py>,
    /// The library whose current stream that is, if it was not given.
    host: Option<&'static Producer>,
    has_foreign_arrays: bool,
}

/// What a parameter may be given, apart from `None`.
#[inline]
fn takes_array(ty: &Type, object: &Bound<'_, PyAny>) -> bool {
    match ty {
        Type::Buffer(_) => !object.is_none(),
        // A bare binary gives only the width of what may be a pointer.
        Type::Integer(8) | Type::Unknown(8) => plain(object.as_borrowed()).is_err(),
        _ => false,
    }
}

impl<'a, 'py> Call<'a, 'py> {
    #[cold]
    fn refuse(&self, param: usize, problem: impl std::fmt::Display) -> Raised {
        wrong(format!(
            "argument `{}` of `{}` {problem}",
            self.contract.params[param].name, self.contract.name
        ))
    }

    #[inline]
    fn arrays(&self) -> impl Iterator<Item = (usize, Borrowed<'a, 'py, PyAny>)> {
        let given = self.given.iter().zip(&self.contract.params).enumerate();
        given.filter_map(|(index, (object, param))| {
            Some((index, object.filter(|object| takes_array(&param.ty, object))?))
        })
    }

    pub fn array_count(&self) -> usize {
        self.arrays().count()
    }

    pub fn foreign_arrays(&self) -> impl Iterator<Item = Borrowed<'a, 'py, PyAny>> {
        self.arrays().map(|(_, array)| array).filter(|array| !array.is_exact_instance_of::<Array>())
    }

    pub fn has_stream(&self) -> bool {
        self.stream.is_some()
    }

    /// The library whose current stream the call is on, with one of its arrays.
    pub fn host(&self, site: &Site<'py>) -> Option<(&'static Producer, Owner)> {
        let host = site.host?;
        let is_its = |array: &Borrowed<'_, '_, PyAny>| {
            Producer::of(array).is_ok_and(|found| std::ptr::eq(found, host))
        };
        Some((host, self.foreign_arrays().find(is_its)?.to_owned().unbind()))
    }

    /// The device is the first array's, else the stream's, else `fallback`. The stream is the one that
    /// is given, else the current one of PyTorch or of the first library that has such a thing, else the
    /// device's own.
    #[inline]
    pub fn site(&mut self, fallback: impl FnOnce() -> Result<&'static Place>) -> Result<Site<'py>> {
        let py = self.py;
        let (mut place, mut current, mut has_foreign_arrays) = (None, None, false);
        for (param, declared) in self.contract.params.iter().enumerate() {
            let Some(array) = self.given[param].filter(|object| takes_array(&declared.ty, object)) else {
                continue;
            };
            if let Ok(own) = array.cast_exact::<Array>() {
                place = place.or(Some(own.get().place));
                continue;
            }
            has_foreign_arrays = true;
            let found = Producer::of(&array).and_then(|producer| {
                let is_read = producer.quick_view(&array, &mut self.first_view)?;
                self.first = is_read.then_some(param);
                Ok((producer, if is_read { self.first_view.location } else { producer.locate(&array)? }))
            });
            let (producer, location) = found.map_err(|problem| self.refuse(param, problem))?;
            let Location::Cuda(index) = location else { continue };
            let here = *place.get_or_insert(Place::open(py, Backend::Cuda, index)?);
            self.require_on(here, param, location)?;
            if self.stream.is_none() && (current.is_none() || producer.is_quick()) {
                current = producer.current_stream(&array, index)?.map(|stream| (producer, stream));
            }
            if self.stream.is_some() || producer.is_quick() {
                break;
            }
        }
        let own_stream = self.stream.and_then(|stream| stream.cast_exact::<Stream>().ok());
        let place = match (own_stream, place) {
            (Some(stream), _) => stream.get().place(py)?,
            (None, Some(place)) => place,
            (None, None) if has_foreign_arrays => Place::open(py, Backend::Cuda, 0)?,
            (None, None) => fallback()?,
        };
        let host = current.as_ref().map(|(producer, _)| *producer);
        let stream = match (own_stream, self.stream, current) {
            (Some(stream), ..) => Visit::lasting(stream.to_owned()),
            (None, Some(given), _) => place.guests.visit(py, place, RawStream::of(&given)?)?,
            (None, None, Some((_, current))) => place.guests.visit(py, place, current)?,
            (None, None, None) => Visit::lasting(place.stream.bind(py).clone()),
        };
        Ok(Site { place, stream, host, has_foreign_arrays })
    }

    #[inline]
    fn require_on(&self, place: &Place, param: usize, location: Location) -> Result<()> {
        let device = &place.device;
        match location {
            Location::Cuda(index) if (device.backend(), device.info().index) != (Backend::Cuda, index) => {
                Err(self.refuse(param, format_args!("is on cuda:{index}, but the call is on {device}")))
            }
            _ => Ok(()),
        }
    }

    /// Runs `work` with the runtime's arguments, in which `loans` stand for foreign arrays.
    #[inline]
    pub fn with_args<T>(
        &self,
        site: &Site<'py>,
        loans: &Loans,
        lent: &mut Lent,
        work: impl FnOnce(&[Arg<'_>]) -> Result<T>,
    ) -> Result<T> {
        loans.with(self.py, site.place, if site.has_foreign_arrays { self.given.len() } else { 0 }, |loans| {
            let (mut args, mut loans) = (Args::new(), loans.iter_mut());
            for param in 0..self.given.len() {
                args.push(self.arg(param, site, loans.next(), lent)?);
            }
            work(&args)
        })
    }

    #[inline]
    fn arg<'b>(
        &'b self,
        param: usize,
        site: &Site<'py>,
        loan: Option<&'b mut Loan>,
        lent: &mut Lent,
    ) -> Result<Arg<'b>> {
        let (Some(object), ty) = (self.given[param], &self.contract.params[param].ty) else {
            return Ok(Arg::Default);
        };
        if !takes_array(ty, &object) {
            return match builtin_number(&object) {
                Some(number) => Ok(Arg::Scalar(Scalar::untyped(number))),
                None => plain_or_type(ty, object).map_err(|problem| self.refuse(param, problem)),
            };
        }
        if let Ok(own) = object.cast_exact::<Array>() {
            return Ok(Arg::Buffer(&Borrowed::get(own).buffer));
        }
        let mut room = View::EMPTY;
        let view = self.view(param, &object, site, (&mut room, lent))?;
        self.require_on(site.place, param, view.location)?;
        if view.read_only && !matches!(ty, Type::Buffer(buffer) if !buffer.access.may_write()) {
            return Err(
                self.refuse(param, format_args!("is read-only, but the signature says {ty}, not `in`"))
            );
        }
        let loan = loan.ok_or_else(|| self.refuse(param, "has changed during the call"))?;
        // SAFETY: its library says that the array is on this device. It lives until the work is done,
        // by that library's own ordering on the stream or else through `lent`.
        let buffer = unsafe { loan.point_at(view.address, view.dtype, view.shape(), view.strides()) };
        buffer.map(Arg::Buffer).map_err(|error| self.refuse(param, format_args!("cannot be used: {error}")))
    }

    #[inline]
    fn view<'b>(
        &'b self,
        param: usize,
        array: &Bound<'py, PyAny>,
        site: &Site<'py>,
        (room, lent): (&'b mut View, &mut Lent),
    ) -> Result<&'b View> {
        if self.first == Some(param) {
            return Ok(&self.first_view);
        }
        let refuse = |problem| self.refuse(param, problem);
        let producer = Producer::of(array).map_err(refuse)?;
        // With a stream of their own choosing, callers order such a library's work as they would for its own kernels.
        let is_ordered = self.stream.is_some() || site.host.is_some_and(|host| host.goes_with(producer));
        if !(is_ordered && producer.quick_view(array, room).map_err(refuse)?) {
            producer.lend(array, site.place, &site.stream, (room, lent))?.map_err(refuse)?;
        }
        Ok(room)
    }
}

#[inline(never)]
fn plain_or_type<'a>(ty: &Type, object: Borrowed<'a, '_, PyAny>) -> Result<Arg<'a>, String> {
    match (ty, plain(object)) {
        (Type::Selector(Selector::Type), Err(_)) => dtype_of(&object)
            .map(Arg::Type)
            .map_err(|error| format!("is not a type: {}", error.0.value(object.py()))),
        (_, arg) => arg,
    }
}
