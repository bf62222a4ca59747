//! What to say when a call does not suit the signature.

use kernpak_package::plan::{Apart, BufferInput, Constraint, Element, Input, Leading, Registers, Wanted};
use kernpak_package::{Number, Scalar, Selector, Type, did_you_mean};

use super::Arg;
use super::bind::{Unsuited, bind_buffer, resolve};
use super::call::{Call, signature_text};
use super::signature::{Refusal, number, split_rank};
use crate::{Buffer, Error};

impl Call<'_> {
    /// `registers` are as the signature left them.
    #[cold]
    pub(super) fn refuse(&self, refusal: Refusal, registers: &mut Registers) -> Error {
        let required =
            self.kernel.params.iter().rposition(|param| !param.is_optional()).map_or(0, |last| last + 1);
        let (index, problem) = match refusal {
            Refusal::Count => return self.wrong_count(required),
            Refusal::Argument(_) if self.args.len() < required => return self.wrong_count(required),
            Refusal::Argument(index) => (index, self.wrong_argument(index, registers)),
            Refusal::Default(position) => self.wrong_default(position, registers),
            Refusal::Leading(position) => self.wrong_leading(&self.scope.shapes.leading[position], registers),
            Refusal::Constraint(position) => {
                self.wrong_shape(&self.scope.shapes.constraints[position], registers)
            }
            Refusal::Apart(position) => self.overlap(self.scope.apart[position]),
            Refusal::Require(position) => {
                let condition = &self.scope.require[position];
                let (kernel, expression) = (self.kernel.name.clone(), condition.source.to_string());
                let values = self.values_of(condition, registers);
                return match condition.program.run(registers) {
                    Ok(_) => Error::Requirement { kernel, condition: expression, values },
                    Err(fault) => {
                        Error::Expression { kernel, expression, problem: format!("{fault}{values}") }
                    }
                };
            }
        };
        Error::Argument {
            kernel: self.kernel.name.clone(),
            name: self.kernel.params[index].name.clone(),
            problem,
        }
    }

    fn wrong_count(&self, required: usize) -> Error {
        Error::ArgumentCount {
            kernel: self.kernel.name.clone(),
            signature: signature_text(self.kernel),
            required,
            expected: self.scope.inputs.len(),
            found: self.args.len(),
        }
    }

    fn wrong_argument(&self, index: usize, registers: &mut Registers) -> String {
        let (ty, arg) = (&self.kernel.params[index].ty, self.arg(index));
        match (ty, resolve(self.scope.inputs[index], self.scope, registers), arg) {
            (.., Arg::Default) => "is left out, but has no default".into(),
            (_, Input::Buffer(input), Arg::Buffer(buffer)) => {
                self.wrong_buffer(index, &input, buffer, registers)
            }
            (.., Arg::Buffer(buffer)) if buffer.device() != self.device => {
                self.device.elsewhere(buffer.device())
            }
            (_, Input::Scalar { dtype, .. }, Arg::Scalar(Scalar { number, .. })) => match number {
                Number::Float(_) if !dtype.is_float() => {
                    format!("is the float {number}, but the signature says {dtype}")
                }
                _ => format!("is {number}, which does not fit {dtype}"),
            },
            (Type::Selector(Selector::Text(choices)), _, Arg::Text(text)) => {
                self.mismatch(index) + &did_you_mean(text, choices)
            }
            (_, Input::Type { variable, .. }, _) => {
                format!("is {}, but must be {}", describe(arg), self.choices(variable))
            }
            (Type::Unknown(bytes @ ..=8), _, Arg::Scalar(Scalar { number, dtype: None, .. })) => {
                format!(
                    "needs a type{}, since the binary gives only its width",
                    typed_examples(*number, *bytes)
                )
            }
            (Type::Unknown(bytes), ..) => format!("is {}, but the binary takes {bytes} bytes", describe(arg)),
            (Type::Integer(bytes), ..) => {
                format!("is {}, but the binary takes a {}-bit integer", describe(arg), u64::from(*bytes) * 8)
            }
            _ => self.mismatch(index),
        }
    }

    fn wrong_buffer(
        &self,
        index: usize,
        input: &BufferInput,
        buffer: &Buffer,
        registers: &mut Registers,
    ) -> String {
        let (layout, types) = (&buffer.layout, &self.scope.types);
        let block = |element: Element| element.as_opaque().map_or((0, 0), |block| (block.bytes, block.align));
        match (bind_buffer(input, buffer, self.scope, self.device, registers), input.element) {
            (Err(Unsuited::Device), _) => self.device.elsewhere(buffer.device()),
            (Err(Unsuited::Constant), _) => "is a package's constant, but would be written".into(),
            (Err(Unsuited::NotDense), _) => {
                format!("is {layout}, a view that is not dense, but the signature takes no strides")
            }
            (Err(Unsuited::Blocks(element)), _) => {
                let (name, (bytes, _)) = (types.name_of(element), block(element));
                format!(
                    "is {layout}, but its last axis must hold whole {name} blocks of {bytes} bytes, with no gaps"
                )
            }
            (Err(Unsuited::Alignment(element)), _) => {
                format!(
                    "is not aligned to {} bytes, as {} blocks must be",
                    block(element).1,
                    types.name_of(element)
                )
            }
            (Err(Unsuited::Element), Wanted::Variable(position)) => {
                let variable = &types.variables[usize::from(position)];
                let allowed = match Element(registers.get(variable.register)) {
                    Element::UNSET => self.choices(position),
                    element if element.as_opaque().is_some() => {
                        format!("{}, which is passed as an array of u8", types.name_of(element))
                    }
                    element => format!("{} in this call", types.name_of(element)),
                };
                format!("{}, where {} is {allowed}", self.mismatch(index), variable.name)
            }
            (Err(Unsuited::Element), Wanted::One(element)) if element.as_opaque().is_some() => {
                format!("{}, which is passed as an array of u8", self.mismatch(index))
            }
            _ => self.mismatch(index),
        }
    }

    /// As in "f16, bf16 or f32".
    fn choices(&self, variable: u8) -> String {
        let types = &self.scope.types;
        one_of(
            types.variables[usize::from(variable)]
                .choices
                .iter()
                .map(|choice| types.name_of(*choice))
                .collect(),
        )
    }

    fn wrong_default(&self, position: usize, registers: &mut Registers) -> (usize, String) {
        let (index, formula, sort) = &self.scope.defaults[position];
        let ty = match resolve(self.scope.inputs[*index], self.scope, registers) {
            Input::Scalar { dtype, .. } => dtype.to_string(),
            _ => "its type".into(),
        };
        let problem = match formula.program.run(registers) {
            Ok(value) => format!("is {}, which does not fit {ty}", number(value, *sort)),
            Err(fault) => format!("{fault}{}", self.values_of(formula, registers)),
        };
        (*index, format!("is left out, and its default `{}` {problem}", formula.source))
    }

    fn wrong_leading(
        &self,
        &Leading { param, owner, owner_registers, .. }: &Leading,
        registers: &Registers,
    ) -> (usize, String) {
        let (listed, count) = split_rank(owner_registers, registers);
        let sizes: Vec<_> = (1..=count as usize)
            .rev()
            .map(|axis| registers.get(owner_registers.size(listed + axis)))
            .collect();
        let owner = &self.kernel.params[owner].name;
        (param, format!("{}, where `{owner}` makes `...` {sizes:?}", self.mismatch(param)))
    }

    fn wrong_shape(&self, constraint: &Constraint, registers: &mut Registers) -> (usize, String) {
        let (source, mismatch) = (&constraint.expected.source, self.mismatch(constraint.param));
        let problem = match constraint.expected.program.run(registers) {
            Ok(_) if source.as_int().is_some() => mismatch,
            Ok(expected) => format!("{mismatch}, where {source} is {expected}"),
            Err(fault) => format!("{mismatch}, where `{source}` {fault}"),
        };
        (constraint.param, problem + &self.block_size(constraint.param, registers))
    }

    /// A reminder that a shape counts blocks, where the argument's counts bytes.
    fn block_size(&self, index: usize, registers: &Registers) -> String {
        let element = match self.scope.inputs[index] {
            Input::Buffer(BufferInput { element: Wanted::One(element), .. }) => element,
            Input::Buffer(BufferInput { element: Wanted::Variable(variable), .. }) => {
                Element(registers.get(self.scope.types.variables[usize::from(variable)].register))
            }
            _ => Element::UNSET,
        };
        let name = self.scope.types.name_of(element);
        element
            .as_opaque()
            .map(|block| format!(" and a {name} has {} bytes", block.bytes))
            .unwrap_or_default()
    }

    fn overlap(&self, Apart { written, other, in_place }: Apart) -> (usize, String) {
        let name = &self.kernel.params[usize::from(other)].name;
        let problem = if written == other {
            format!("is written, but is {}, whose elements overlap", describe(self.arg(written.into())))
        } else if in_place {
            format!("is written, and overlaps `{name}` without being the same view")
        } else {
            format!("is written, and overlaps `{name}`, which the signature does not allow")
        };
        (written.into(), problem)
    }

    fn mismatch(&self, index: usize) -> String {
        let wanted = match &self.kernel.params[index].ty {
            Type::Buffer(buffer) => buffer.layout_text(),
            ty => ty.to_string(),
        };
        format!("is {}, but the signature says {wanted}", describe(self.arg(index)))
    }
}

/// As in "a, b or c".
pub(super) fn one_of(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} or {last}", items.join(", ")) }
}

/// As in ", as in `i32:2` or `f32:2`".
fn typed_examples(number: Number, bytes: u32) -> String {
    let kinds = if matches!(number, Number::Float(_)) { "f" } else { "if" };
    let typed = kinds.chars().map(|kind| format!("{kind}{}:{number}", bytes * 8));
    let examples: Vec<_> =
        typed.filter(|text| text.parse::<Scalar>().is_ok()).map(|text| format!("`{text}`")).collect();
    if examples.is_empty() { String::new() } else { format!(", as in {}", one_of(examples)) }
}

fn describe(arg: &Arg<'_>) -> String {
    match arg {
        Arg::Scalar(scalar) => format!("the scalar {scalar}"),
        Arg::Buffer(buffer) => buffer.layout.to_string(),
        Arg::Bytes(bytes) => format!("a struct of {} bytes", bytes.len()),
        Arg::Text(text) => format!("'{}'", text.escape_debug()),
        Arg::Type(dtype) => format!("the type {dtype}"),
        Arg::None | Arg::Default => "none".into(),
    }
}
