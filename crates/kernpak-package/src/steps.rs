//! Whether a function's steps agree with the kernels and constants that they name.

use std::borrow::Borrow;
use std::collections::HashSet;

use crate::contract::{ContractError, Part};
use crate::expr::Sort;
use crate::model::{
    Access, Action, Array, Body, DType, ElementType, Kernel, Launch, Param, Selector, Type, TypeDef,
};
use crate::plan::{BodyPlan, OperandPlan, Source};

/// How one step uses one of a function's buffers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferUse {
    /// The name of a parameter, a workspace buffer or a constant.
    pub buffer: String,
    /// What the step does with it.
    pub access: Access,
}

impl Kernel {
    /// Checks a function's steps against the kernels and constants that the look-ups give, and says
    /// how each step uses its buffers. A kernel has no steps. Shapes are checked by each call.
    #[doc(hidden)]
    pub fn check_steps<K: Borrow<Self>>(
        &self,
        kernel: impl Fn(&str) -> Result<K, String>,
        constant: impl Fn(&str) -> Result<Array, String>,
    ) -> Result<Vec<Vec<BufferUse>>, ContractError> {
        let Some(body) = &self.body else { return Ok(Vec::new()) };
        let within = |error: ContractError| error.within(self, None);
        let constants = body
            .constants
            .iter()
            .map(|(local, name)| Ok((local, constant(name)?.dtype)))
            .collect::<Result<_, String>>();
        let constants = constants.map_err(|problem| within(ContractError::new(Part::Whole, problem)))?;
        let mut checker = Checker { function: self, body, constants, written: HashSet::new() };
        let steps = body.steps.iter().zip(BodyPlan::new(self, body, None)?.steps).enumerate();
        let check = |(index, (step, plan)): (usize, (&crate::Step, crate::plan::StepPlan))| {
            let fault = |part, problem| within(ContractError::new(part, problem).in_step(index, step));
            let accesses = match &step.action {
                Action::Fill { .. } => vec![Access::Out],
                Action::Copy { .. } => vec![Access::In, Access::Out],
                Action::Launch(launch) => {
                    let callee =
                        kernel(&launch.kernel).map_err(|problem| fault(Part::Step(index), problem))?;
                    let callee = callee.borrow();
                    check_launch(launch, callee).map_err(|problem| fault(Part::Step(index), problem))?;
                    let pairs = plan.operands.iter().zip(&callee.params).enumerate();
                    let access = |(position, (operand, param)): (usize, (_, &Param))| {
                        let problem = |problem| {
                            format!(
                                "argument `{}` is {problem}, but the signature says {}",
                                param.name, param.ty
                            )
                        };
                        checker
                            .argument(operand, param, callee)
                            .map_err(|why| fault(Part::Operand(index, position), problem(why)))
                    };
                    pairs.map(access).collect::<Result<_, _>>()?
                }
            };
            let sources = plan.operands.iter().map(OperandPlan::source).zip(accesses).enumerate();
            let uses: Vec<_> = sources
                .filter_map(|(position, (source, access))| Some((position, source?, access)))
                .collect();
            let check_use = |&(position, source, access): &(usize, Source, Access)| {
                checker
                    .check_use(source, access)
                    .map_err(|problem| fault(Part::Operand(index, position), problem))
            };
            let checked = uses.iter().map(check_use).collect();
            checker
                .written
                .extend(uses.iter().filter(|(.., access)| access.may_write()).map(|(_, source, _)| *source));
            checked
        };
        steps.map(check).collect()
    }
}

fn check_launch(launch: &Launch, callee: &Kernel) -> Result<(), String> {
    let is_allowed = |label: &String| launch.variant.as_ref().is_none_or(|only| only == label);
    let mut variants = callee.variants.iter().filter(|variant| is_allowed(&variant.label));
    let missing = callee.params.iter().skip(launch.args.len()).find(|param| !param.is_optional());
    if callee.body.is_some() {
        Err("it is a function, and a step can launch only a kernel".into())
    } else if launch.args.len() > callee.params.len() {
        Err(format!("it takes {} arguments, but is given {}", callee.params.len(), launch.args.len()))
    } else if let Some(param) = missing {
        Err(format!("argument `{}` is missing", param.name))
    } else if let (Some(label), None) = (&launch.variant, variants.clone().next()) {
        Err(format!("it has no variant `{}`", label.escape_debug()))
    } else if launch.grid.is_none() && variants.any(|variant| variant.grid.is_none()) {
        Err("its contract has no grid, so the step must give one".into())
    } else {
        Ok(())
    }
}

struct Checker<'a> {
    function: &'a Kernel,
    body: &'a Body,
    constants: Vec<(&'a String, DType)>,
    /// What earlier steps may have written.
    written: HashSet<Source>,
}

impl Checker<'_> {
    fn declaration(&self, source: Source) -> Option<&Param> {
        match source {
            Source::Param(position) => Some(&self.function.params[position]),
            Source::Workspace(position) => Some(&self.body.workspace[position]),
            Source::Constant(_) => None,
        }
    }

    fn name(&self, source: Source) -> String {
        match source {
            Source::Constant(position) => Some(self.constants[position].0),
            _ => self.declaration(source).map(|param| &param.name),
        }
        .cloned()
        .unwrap_or_default()
    }

    /// What the kernel does with it, or else what it is.
    fn argument(&self, operand: &OperandPlan, param: &Param, callee: &Kernel) -> Result<Access, String> {
        let takes = |sort| match &param.ty {
            Type::Scalar(dtype) | Type::Selector(Selector::Number(dtype)) => match sort {
                Sort::Float => dtype.is_float(),
                Sort::Bool => !dtype.is_float(),
                _ => sort == Sort::Int,
            },
            Type::Selector(Selector::Text(_)) => sort == Sort::Text,
            Type::Selector(_) => matches!(sort, Sort::Type | Sort::Text),
            Type::Buffer(_) | Type::Struct(_) => false,
            _ => !matches!(sort, Sort::Type | Sort::Text),
        };
        let is_address = matches!(param.ty, Type::Integer(8) | Type::Unknown(8));
        let (fits, what) = match (operand, operand.source(), &param.ty) {
            (_, Some(source), Type::Buffer(buffer)) => {
                let (ours, theirs) = (self.types_of(source), plain_types(buffer.element.as_ref(), callee));
                return match ours
                    .zip(theirs)
                    .filter(|(ours, theirs)| !ours.iter().any(|dtype| theirs.contains(dtype)))
                {
                    Some((ours, _)) => Err(format!("`{}`, a buffer of {}", self.name(source), ours[0])),
                    None => Ok(buffer.access),
                };
            }
            (_, Some(source), _) => (is_address, format!("the buffer `{}`", self.name(source))),
            (OperandPlan::Computed { value, sort, .. }, ..) => {
                (takes(*sort), format!("`{}`, which is {sort}", value.source))
            }
            (OperandPlan::Text(text), _, Type::Selector(Selector::Text(choices))) => {
                (choices.contains(text), format!("'{text}'"))
            }
            (OperandPlan::Text(text), ..) => (takes(Sort::Text), format!("'{text}'")),
            (OperandPlan::None, _, Type::Buffer(buffer)) => {
                (buffer.optional || buffer.shape.is_none(), "none".into())
            }
            (OperandPlan::None, ..) => (is_address, "none".into()),
            (OperandPlan::Default, ..) => (param.is_optional(), "left out".into()),
            (.., ty) => (!matches!(ty, Type::Buffer(_) | Type::Selector(_)), "plain bytes".into()),
        };
        if fits { Ok(Access::Unknown) } else { Err(what) }
    }

    fn types_of(&self, source: Source) -> Option<Vec<DType>> {
        match (source, self.declaration(source).map(|param| &param.ty)) {
            (Source::Constant(position), _) => Some(vec![self.constants[position].1]),
            (_, Some(Type::Buffer(buffer))) => plain_types(buffer.element.as_ref(), self.function),
            _ => None,
        }
    }

    /// A kernel whose access is unknown is taken to keep to the function's signature.
    fn check_use(&self, source: Source, access: Access) -> Result<BufferUse, String> {
        let buffer = self.name(source);
        let is_input =
            |param: &Param| matches!(&param.ty, Type::Buffer(buffer) if !buffer.access.may_write());
        match (source, access) {
            (Source::Constant(_), Access::Out | Access::InOut) => {
                Err(format!("it writes the constant `{buffer}`"))
            }
            (Source::Param(position), Access::Out | Access::InOut)
                if is_input(&self.function.params[position]) =>
            {
                Err(format!("it writes `{buffer}`, which the function declares `in`"))
            }
            (Source::Workspace(_), Access::In) if !self.written.contains(&source) => {
                Err(format!("it reads `{buffer}`, which no earlier step writes"))
            }
            _ => Ok(BufferUse { buffer, access }),
        }
    }
}

/// The types that an element can have, if they are known and none is opaque.
fn plain_types(element: Option<&ElementType>, owner: &Kernel) -> Option<Vec<DType>> {
    match element? {
        ElementType::Plain(dtype) => Some(vec![*dtype]),
        ElementType::Named(name) => match owner.types.get(name)? {
            TypeDef::OneOf(choices) => choices.iter().map(ElementType::dtype).collect(),
            TypeDef::Opaque(_) => None,
        },
    }
}
