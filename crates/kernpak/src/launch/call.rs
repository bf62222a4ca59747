//! One call of a kernel, and what to say when its arguments are wrong.

use kernpak_package::plan::{Constraint, Registers, Scope};
use kernpak_package::{Kernel, Number, Scalar, Type};

use super::Arg;
use super::signature::{bind_any, holds};
use crate::{Buffer, Device, Error};

/// One call of a kernel.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub kernel: &'a Kernel,
    pub scope: &'a Scope,
    pub device: &'a Device,
    pub args: &'a [Arg<'a>],
}

impl<'a> Call<'a> {
    /// Says which argument the signature refused, and why.
    #[cold]
    pub fn refusal(&self, registers: &mut Registers) -> Error {
        let inputs = &self.scope.inputs;
        if self.args.len() != inputs.len() {
            return self.wrong_count();
        }
        let mut pairs = inputs.iter().zip(self.args);
        if let Some(index) = pairs.position(|(input, arg)| !bind_any(input, arg, self.device, registers)) {
            return self.wrong_argument(index);
        }
        match self.scope.constraints.iter().find(|constraint| !holds(constraint, registers)) {
            Some(constraint) => self.wrong_shape(constraint, registers),
            None => self.wrong_count(),
        }
    }

    /// The buffers among the arguments, each with whether the kernel may write it.
    #[inline]
    pub fn buffers(&self) -> impl Iterator<Item = (&'a Buffer, bool)> + Clone + use<'a> {
        self.scope.inputs.iter().zip(self.args).filter_map(|(input, arg)| match arg {
            Arg::Buffer(buffer) => Some((*buffer, input.may_write())),
            _ => None,
        })
    }

    #[cold]
    pub fn argument_error(&self, index: usize, problem: String) -> Error {
        Error::Argument {
            kernel: self.kernel.name.clone(),
            name: self.kernel.params[index].name.clone(),
            problem,
        }
    }

    #[cold]
    fn wrong_count(&self) -> Error {
        Error::ArgumentCount {
            kernel: self.kernel.name.clone(),
            signature: signature_text(self.kernel),
            expected: self.scope.inputs.len(),
            found: self.args.len(),
        }
    }

    #[cold]
    fn wrong_argument(&self, index: usize) -> Error {
        let (ty, arg) = (&self.kernel.params[index].ty, &self.args[index]);
        let problem = match (ty, arg) {
            (_, Arg::Buffer(buffer)) if buffer.device() != self.device => {
                self.device.elsewhere(buffer.device())
            }
            (Type::Buffer(wanted), Arg::Buffer(buffer)) if !buffer.is_dense() && wanted.strides.is_none() => {
                format!("is {}, a view that is not dense, but the signature takes no strides", buffer.layout)
            }
            (Type::Scalar(dtype), Arg::Scalar(Scalar { number, .. })) => match number {
                Number::Float(_) if !dtype.is_float() => {
                    format!("is the float {number}, but the signature says {dtype}")
                }
                _ => format!("is {number}, which does not fit {dtype}"),
            },
            (Type::Unknown(bytes @ ..=8), Arg::Scalar(Scalar { number, dtype: None, .. })) => {
                let kinds = if matches!(number, Number::Float(_)) { "f" } else { "if" };
                let typed = kinds.chars().map(|kind| format!("{kind}{}:{number}", bytes * 8));
                let examples: Vec<_> = typed
                    .filter(|text| text.parse::<Scalar>().is_ok())
                    .map(|text| format!("`{text}`"))
                    .collect();
                let examples = if examples.is_empty() {
                    String::new()
                } else {
                    format!(", as in {}", examples.join(" or "))
                };
                format!("needs a type{examples}, since the binary gives only its width")
            }
            (Type::Unknown(bytes), _) => format!("is {}, but the binary takes {bytes} bytes", describe(arg)),
            (Type::Integer(bytes), _) => {
                format!("is {}, but the binary takes a {}-bit integer", describe(arg), u64::from(*bytes) * 8)
            }
            _ => self.mismatch(index),
        };
        self.argument_error(index, problem)
    }

    #[cold]
    fn wrong_shape(&self, constraint: &Constraint, registers: &mut Registers) -> Error {
        let (source, mismatch) = (&constraint.expected.source, self.mismatch(constraint.param));
        let problem = match constraint.expected.program.run(registers) {
            Ok(_) if source.as_int().is_some() => mismatch,
            Ok(expected) => format!("{mismatch}, where {source} is {expected}"),
            Err(fault) => format!("{mismatch}, where `{source}` {fault}"),
        };
        self.argument_error(constraint.param, problem)
    }

    fn mismatch(&self, index: usize) -> String {
        let wanted = match &self.kernel.params[index].ty {
            Type::Buffer(buffer) => buffer.layout_text(),
            ty => ty.to_string(),
        };
        format!("is {}, but the signature says {wanted}", describe(&self.args[index]))
    }
}

pub(crate) fn signature_text(kernel: &Kernel) -> String {
    kernel.params.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn describe(arg: &Arg<'_>) -> String {
    match arg {
        Arg::Scalar(scalar) => format!("the scalar {scalar}"),
        Arg::Buffer(buffer) => buffer.layout.to_string(),
        Arg::Bytes(bytes) => format!("a struct of {} bytes", bytes.len()),
        Arg::None => "none".into(),
    }
}
