//! Why a variant does not take a call. A misfit is a few numbers, since the next variant may fit.

use std::fmt::Write;

use kernpak_package::DType;
use kernpak_package::plan::{Fault, Formula, Registers};

use super::call::Call;
use crate::Error;

const AXES: [char; 3] = ['x', 'y', 'z'];

#[derive(Debug, Clone, Copy)]
pub(super) enum Misfit<'a> {
    /// One of the guards does not hold.
    Guard(&'a [Formula]),
    /// The driver refused all its images.
    Refused(&'a str),
    /// `what` is the grid, the block or the cluster.
    Axis {
        what: &'static str,
        axis: usize,
        size: i64,
        least: u32,
        most: u32,
    },
    Volume {
        what: &'static str,
        unit: &'static str,
        size: u64,
        most: u32,
    },
    Compiled {
        what: &'static str,
        size: [u32; 3],
        compiled: [u32; 3],
    },
    Uneven {
        axis: usize,
        grid: u32,
        cluster: u32,
    },
    Shared {
        bytes: i64,
        most: u64,
    },
    /// Neither the contract nor the caller gives this.
    Missing(&'static str),
    Misaligned {
        param: usize,
        offset: u64,
        alignment: u64,
    },
    TooLong {
        param: Option<usize>,
        bytes: u64,
        most: u64,
    },
    TooShort {
        param: Option<usize>,
        bytes: u64,
        least: u64,
    },
    NoAddress {
        param: usize,
    },
    NoBuffer {
        param: usize,
    },
    TensorMap {
        param: usize,
        rule: &'static str,
    },
}

/// Why a variant was not launched.
pub(super) enum Stop<'a> {
    /// The next variant may take the call.
    Misfit(Misfit<'a>),
    /// The grid is empty, so there is nothing to do.
    Empty,
    /// The call itself is at fault.
    Expression(&'a Formula, Problem),
    Error(Box<Error>),
}

pub(super) enum Problem {
    Fault(Fault),
    TooWide { value: i64, dtype: DType },
    Range { value: i64, least: i64, most: i64 },
}

impl<'a> From<Misfit<'a>> for Stop<'a> {
    #[inline]
    fn from(misfit: Misfit<'a>) -> Self {
        Self::Misfit(misfit)
    }
}

impl From<Error> for Stop<'_> {
    #[cold]
    fn from(error: Error) -> Self {
        Self::Error(Box::new(error))
    }
}

impl Problem {
    #[cold]
    pub fn into_error(self, formula: &Formula, call: &Call<'_>, registers: &Registers) -> Error {
        let mut problem = match self {
            Self::Fault(fault) => fault.to_string() + &call.values_of(formula, registers),
            Self::TooWide { value, dtype } if dtype.is_float() => {
                format!("is {:?}", f64::from_bits(value as u64))
            }
            Self::TooWide { value, .. } => format!("is {value}"),
            Self::Range { value, least, most } => format!("is {value}, but must be from {least} to {most}"),
        };
        if let Self::TooWide { dtype, .. } = self {
            let _ = write!(problem, ", which does not fit its slot's {dtype}");
        }
        Error::Expression {
            kernel: call.kernel.name.clone(),
            expression: formula.source.to_string(),
            problem,
        }
    }
}

impl Misfit<'_> {
    #[cold]
    pub fn describe(self, call: &Call<'_>, registers: &mut Registers) -> String {
        let name = |param: Option<usize>| {
            param.map_or("its scratch".into(), |param| {
                format!("argument `{}`", call.kernel.params[param].name)
            })
        };
        match self {
            Self::Guard(guards) => match guards.iter().find(|guard| guard.program.run(registers) == Ok(0)) {
                Some(guard) => format!("needs `{}`{}", guard.source, call.values_of(guard, registers)),
                None => "has a guard that does not hold".into(),
            },
            Self::Refused(reason) => reason.into(),
            Self::Axis { what, axis, size, least, most } => {
                let limit = if size < least.into() {
                    format!("least is {least}")
                } else {
                    format!("limit is {most}")
                };
                format!("the {what} is {size} on axis {}, but the {limit}", AXES[axis])
            }
            Self::Volume { what, unit, size, most } => {
                format!("the {what} has {size} {unit}, but the limit is {most}")
            }
            Self::Compiled { what, size, compiled } => {
                format!("the {what} is {size:?}, but the code was built for {compiled:?}")
            }
            Self::Uneven { axis, grid, cluster } => {
                format!(
                    "the grid is {grid} on axis {}, which is not a multiple of the cluster's {cluster}",
                    AXES[axis]
                )
            }
            Self::Shared { bytes, .. }
                if !call.device.dialect().has_dynamic_shared
                    && bytes as u64 <= call.device.info().profile.limits.shared_bytes =>
            {
                format!("{} has no dynamic shared memory", call.device.backend())
            }
            Self::Shared { bytes, most } => {
                format!("needs {bytes} bytes of shared memory; the device has {most}")
            }
            Self::Missing(what) => format!("has no {what} in its contract, so the launch must give one"),
            Self::Misaligned { param, offset, alignment } => format!(
                "{} starts {offset} bytes into its memory, but this device binds only at multiples of {alignment}",
                name(Some(param))
            ),
            Self::TooLong { param, bytes, most } => {
                format!("{} has {bytes} bytes, but this device binds at most {most}", name(param))
            }
            Self::TooShort { param, bytes, least } => {
                format!("{} has {bytes} bytes, but the shader's block has at least {least}", name(param))
            }
            Self::NoAddress { param } => format!("{} has no device address", name(Some(param))),
            Self::NoBuffer { param } => {
                format!("{} is none, but this variant needs a buffer", name(Some(param)))
            }
            Self::TensorMap { param, rule } => format!("for a tensor map, {} must {rule}", name(Some(param))),
        }
    }
}
