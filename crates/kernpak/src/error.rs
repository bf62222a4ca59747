//! What can go wrong in the runtime.

use std::fmt;

use kernpak_package::{Backend, ContractError};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with its cause in the message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// The package is unreadable, or lacks what was asked for.
    #[error(transparent)]
    Package(Box<kernpak_package::Error>),
    /// A back end has no driver, no device, or not the device that was asked for.
    #[error("{backend} is unavailable: {reason}")]
    #[non_exhaustive]
    Unavailable { backend: Backend, reason: String },
    /// No back end has a device that will do; `reasons` has a line for each.
    #[error("no usable device:\n{reasons}")]
    #[non_exhaustive]
    NoDevice { reasons: String },
    /// The parameters after the first `required` can be left out.
    #[error("`{kernel}` takes {}{expected} arguments ({signature}), but was given {found}",
        if required < expected { format!("{required} to ") } else { String::new() })]
    #[non_exhaustive]
    ArgumentCount { kernel: String, signature: String, required: usize, expected: usize, found: usize },
    #[error("argument `{name}` of `{kernel}` {problem}")]
    #[non_exhaustive]
    Argument { kernel: String, name: String, problem: String },
    /// The call does not meet the kernel's `require`. `values` gives those of the names in `condition`.
    #[error("`{kernel}` requires `{condition}`{values}")]
    #[non_exhaustive]
    Requirement { kernel: String, condition: String, values: String },
    /// `rejected` lists each image with the first requirement that the device fails.
    #[error("no variant of `{kernel}` runs on {device}\n{rejected}")]
    #[non_exhaustive]
    NoVariant { kernel: String, device: String, rejected: String },
    /// `rejected` lists each variant that suits the device, with why it does not suit the call.
    #[error("no variant of `{kernel}` takes this call\n{rejected}")]
    #[non_exhaustive]
    NoVariantForCall { kernel: String, rejected: String },
    #[error("`{kernel}` has variants that may not be interchangeable; name one of: {}", labels.join(", "))]
    #[non_exhaustive]
    AmbiguousVariant { kernel: String, labels: Vec<String> },
    /// An expression of the contract has no usable value for these arguments.
    #[error("cannot launch `{kernel}`: `{expression}` {problem}")]
    #[non_exhaustive]
    Expression { kernel: String, expression: String, problem: String },
    /// A function's step at that position, from 0, has failed. `name` is its kernel's, `fill` or `copy`.
    #[error("step {} (`{name}`) of `{function}`: {cause}", step + 1)]
    #[non_exhaustive]
    Step { function: String, step: usize, name: String, cause: Box<Error> },
    /// A program cannot take that step from the state that it is in.
    #[error("cannot {action} a program that is {state} on {device}; {advice}")]
    #[non_exhaustive]
    ProgramState { action: &'static str, device: String, state: crate::State, advice: &'static str },
    /// `log` names each device that refused a program's code, with all that its driver said.
    #[error("the program did not {action}\n{log}")]
    #[non_exhaustive]
    Build { action: &'static str, log: String },
    /// The call itself is wrong, whatever the device.
    #[error("{problem}")]
    #[non_exhaustive]
    Invalid { problem: String },
    /// This device or driver cannot do what was asked.
    #[error("{problem}")]
    #[non_exhaustive]
    Unsupported { problem: String },
    #[error("out of {memory} memory for {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { memory: &'static str, bytes: u64 },
    #[error("{call} failed with {code}")]
    #[non_exhaustive]
    Driver { call: &'static str, code: DriverCode },
}

impl Error {
    /// What went wrong, apart from the step of a function that it went wrong in.
    pub fn root(&self) -> &Self {
        if let Self::Step { cause, .. } = self { cause } else { self }
    }

    /// Whether asking again might succeed.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(self.root(), Self::Package(error) if matches!(**error, kernpak_package::Error::Io { .. }))
    }

    /// A kept reason why a device has no kernel, for one more call that needs it.
    #[cold]
    pub(crate) fn again(&self) -> Self {
        match self {
            Self::NoVariant { kernel, device, rejected } => {
                Self::NoVariant { kernel: kernel.clone(), device: device.clone(), rejected: rejected.clone() }
            }
            Self::AmbiguousVariant { kernel, labels } => {
                Self::AmbiguousVariant { kernel: kernel.clone(), labels: labels.clone() }
            }
            Self::Step { function, step, name, cause } => Self::Step {
                function: function.clone(),
                step: *step,
                name: name.clone(),
                cause: cause.again().into(),
            },
            other => Self::unsupported(other.to_string()),
        }
    }

    #[cold]
    pub(crate) fn invalid(problem: impl Into<String>) -> Self {
        Self::Invalid { problem: problem.into() }
    }

    #[cold]
    pub(crate) fn unsupported(problem: impl Into<String>) -> Self {
        Self::Unsupported { problem: problem.into() }
    }

    #[cold]
    pub(crate) fn too_many_groups(groups: u64, most: u64) -> Self {
        Self::unsupported(format!(
            "the cooperative grid has {groups} work-groups, but only {most} can be resident at once"
        ))
    }

    pub(crate) fn unavailable(backend: Backend, reason: impl ToString) -> Self {
        Self::Unavailable { backend, reason: reason.to_string() }
    }
}

impl From<kernpak_package::Error> for Error {
    fn from(error: kernpak_package::Error) -> Self {
        Self::Package(Box::new(error))
    }
}

impl From<ContractError> for Error {
    fn from(error: ContractError) -> Self {
        kernpak_package::Error::from(error).into()
    }
}

/// A driver's own result code. It is a number, since a newer driver can return values we have never seen.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DriverCode {
    /// The `CUresult`, `VkResult` or `ze_result_t`.
    pub value: i32,
    /// Its name and meaning, as far as they are known.
    pub description: String,
}

impl fmt::Display for DriverCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (code {})", self.description, self.value)
    }
}
