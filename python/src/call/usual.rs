//! The call that most programs make, by a short path: every argument by position, and each a number of
//! Python's own or a tensor of PyTorch's.
//!
//! The driver's launch pushes our code out of the processor's cache, so a call costs by how much code it runs.
//! This path refuses nothing itself. It leaves all that is odd or wrong to [`Call`](super::Call).

use kernpak::package::{Param, Type};
use kernpak::{Arg, Backend, Scalar};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::Args;
use crate::error::Result;
use crate::foreign::{Producer, RawStream};
use crate::kernel::Ready;
use crate::value::builtin_number;

/// Where a signature has its buffers.
#[derive(Clone, Copy)]
pub struct Usual {
    count: usize,
    /// A bit for each parameter.
    buffers: u64,
}

impl Usual {
    /// For a signature with a buffer.
    pub fn of(params: &[Param]) -> Option<Self> {
        let is_buffer = |param: &Param| matches!(param.ty, Type::Buffer(_));
        let buffers = params.iter().rev().fold(0, |bits, param| bits << 1 | u64::from(is_buffer(param)));
        (buffers != 0 && params.len() <= 64).then_some(Self { count: params.len(), buffers })
    }

    /// Says whether it was such a call, on the device of `ready`, and so has been launched.
    #[inline]
    pub fn launch(self, ready: &Ready, given: &Bound<'_, PyTuple>) -> Result<bool> {
        let (py, objects, place) = (given.py(), given.iter_borrowed(), ready.place);
        if objects.len() != self.count || !ready.is_complete || place.device.backend() != Backend::Cuda {
            return Ok(false);
        }
        let first = given.get_borrowed_item(self.buffers.trailing_zeros() as usize)?;
        let Some(exchange) = Producer::writable_exchange(&first) else { return Ok(false) };
        let index = place.device.info().index;
        let visit = place.guests.visit(py, place, RawStream::lasting(exchange.current_stream(py, index)?))?;
        visit.loans.with(py, place, self.count, |loans| {
            let mut args = Args::new();
            let all = objects.zip(loans).enumerate().try_for_each(|(param, (object, loan))| {
                args.push(if self.buffers >> param & 1 == 0 {
                    Arg::Scalar(Scalar::untyped(builtin_number(&object)?))
                } else if Producer::writable_exchange(&object) == Some(exchange) {
                    // SAFETY: its library orders the use of its memory on this stream.
                    Arg::Buffer(unsafe { exchange.lend(&object, index, loan) }?)
                } else {
                    object.is_none().then_some(Arg::None)?
                });
                Some(())
            });
            if all.is_some() {
                let (kernel, stream, args) = (&ready.kernel, &*visit.stream, &args[..]);
                py.detach(|| kernel.launch_in_line(stream, args))?;
                place.held.release(py);
            }
            Ok(all.is_some())
        })
    }
}
