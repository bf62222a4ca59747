//! `kernpak._native`: the runtime, for Python. The package `kernpak` re-exports what is public, and
//! `_native.pyi` gives its types.

mod array;
mod batch;
mod call;
mod command;
mod device;
mod error;
mod expression;
mod foreign;
mod kernel;
mod package;
mod param;
mod program;
mod stream;
mod value;
mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;

// A foreign array's description is read while no other thread can change it.
#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        array::Array,
        batch::{Batch, Step},
        command::kpk,
        device::{Device, DeviceInfo, devices},
        expression::{evaluate, fold},
        kernel::Kernel,
        package::{Loaded, Package, pack},
        param::Param,
        program::{Global, Program},
        stream::{Event, Stream},
        value::Omitted,
    };
    use pyo3::prelude::*;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("DEFAULT", Omitted)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}

/// No lock here is held while Python code runs or the GIL is taken, so none can deadlock with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A function of one of the package's Python modules.
fn helper<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(module)?.getattr(name)
}

/// As in `torch.Tensor`, for messages.
fn type_name(object: &Bound<'_, PyAny>) -> String {
    object.get_type().fully_qualified_name().map_or("an object".into(), |name| name.to_string())
}
