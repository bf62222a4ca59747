//! The runtime's errors, as the exception classes of `kernpak._errors`.

use pyo3::prelude::*;

mod class {
    pyo3::import_exception!(kernpak._errors, ArgumentError);
    pyo3::import_exception!(kernpak._errors, BuildError);
    pyo3::import_exception!(kernpak._errors, DeviceError);
    pyo3::import_exception!(kernpak._errors, DriverError);
    pyo3::import_exception!(kernpak._errors, Error);
    pyo3::import_exception!(kernpak._errors, FileError);
    pyo3::import_exception!(kernpak._errors, NoKernelError);
    pyo3::import_exception!(kernpak._errors, NoVariantError);
    pyo3::import_exception!(kernpak._errors, OutOfMemoryError);
    pyo3::import_exception!(kernpak._errors, PackageError);
}

/// Lets `?` raise both Python's errors and kernpak's.
pub struct Raised(pub PyErr);

pub type Result<T, E = Raised> = std::result::Result<T, E>;

/// A call that is wrong, whatever the device.
#[cold]
pub fn wrong(message: impl ToString) -> Raised {
    Raised(class::ArgumentError::new_err(message.to_string()))
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> Self {
        error
    }
}

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<kernpak::Error> for Raised {
    #[cold]
    fn from(error: kernpak::Error) -> Self {
        use kernpak::Error::*;
        let message = error.to_string();
        Self(match error.root() {
            Package(error) => of_package(error, message),
            Unavailable { .. } | NoDevice { .. } | Unsupported { .. } => class::DeviceError::new_err(message),
            ArgumentCount { .. }
            | Argument { .. }
            | Requirement { .. }
            | Expression { .. }
            | ProgramState { .. }
            | Invalid { .. } => return wrong(message),
            NoVariant { .. } | NoVariantForCall { .. } | AmbiguousVariant { .. } => {
                class::NoVariantError::new_err(message)
            }
            Build { .. } => class::BuildError::new_err(message),
            OutOfMemory { .. } => class::OutOfMemoryError::new_err(message),
            Driver { code, .. } => class::DriverError::new_err((message, code.value)),
            _ => class::Error::new_err(message),
        })
    }
}

fn of_package(error: &kernpak::package::Error, message: String) -> PyErr {
    use kernpak::package::Error::*;
    match error {
        Io { cause, .. } => class::FileError::new_err((message, cause.raw_os_error())),
        NoKernel { .. } | NoConstant { .. } | Ambiguous { .. } => class::NoKernelError::new_err(message),
        _ => class::PackageError::new_err(message),
    }
}

impl From<kernpak::package::Error> for Raised {
    fn from(error: kernpak::package::Error) -> Self {
        Self(of_package(&error, error.to_string()))
    }
}

impl From<kernpak_build::Error> for Raised {
    fn from(error: kernpak_build::Error) -> Self {
        use kernpak_build::Error::*;
        let message = error.to_string();
        Self(match error {
            Package(error) => return Self::from(error),
            Io { cause, .. } => class::FileError::new_err((message, cause.raw_os_error())),
            NoCompiler { .. } | Compile { .. } => class::BuildError::new_err(message),
            _ => class::PackageError::new_err(message),
        })
    }
}

impl From<kernpak::package::SyntaxError> for Raised {
    fn from(error: kernpak::package::SyntaxError) -> Self {
        wrong(error)
    }
}
