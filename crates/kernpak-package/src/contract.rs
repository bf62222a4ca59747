//! Whether a kernel's contract is well formed and agrees with its code.

use std::collections::HashSet;
use std::fmt;

use crate::model::{Kernel, Step};
use crate::plan::{BodyPlan, KernelPlan, Setting};
use crate::text::SyntaxError;

/// The part of a contract that is at fault. Lists give the position within them, and so do
/// tables, in the order of their keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Part {
    /// The kernel or the variant as a whole.
    Whole,
    Type(usize),
    Param(usize),
    /// One of the kernel's `let` values.
    Let(usize),
    Require(usize),
    InPlace(usize),
    MayOverlap(usize),
    /// One of the variant's `let` values.
    OwnLet(usize),
    /// The list of bindings, whose length is wrong.
    Args,
    Arg(usize),
    /// In the struct for that slot, the value at that position in [`Struct::values`](crate::Struct::values).
    Field(usize, usize),
    When(usize),
    Grid(usize),
    Block(usize),
    Shared,
    Cluster(usize),
    Cooperative,
    Dependent,
    SubgroupSize,
    /// The specialization constant with this id.
    Spec(u32),
    SpecOver(usize),
    /// One of a function's workspace buffers.
    Workspace(usize),
    Step(usize),
    /// In that step, the operand at that position in [`Action::operands`](crate::Action::operands).
    Operand(usize, usize),
    /// In that step, one of its other expressions. They count in this order: its guards; the shape,
    /// strides and offset of each view; its grid, block and shared memory.
    StepExpr(usize, usize),
}

/// A contract that is malformed or disagrees with its code.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ContractError {
    /// The kernel's name.
    pub kernel: String,
    /// The position and label of the variant, unless the signature is at fault.
    pub variant: Option<(usize, String)>,
    /// Which part of it.
    #[doc(hidden)]
    pub part: Part,
    /// Where in that part's expression, in bytes.
    #[doc(hidden)]
    pub offset: usize,
    /// What was found and what was wanted.
    pub message: String,
    /// The length of the settings in the `with T = f16, ` that starts the message, or 0.
    pub(crate) case_bytes: u32,
    pub(crate) is_function: bool,
}

impl ContractError {
    pub(crate) fn new(part: Part, message: impl Into<String>) -> Self {
        Self {
            kernel: String::new(),
            variant: None,
            part,
            offset: 0,
            message: message.into(),
            case_bytes: 0,
            is_function: false,
        }
    }

    pub(crate) fn in_step(self, index: usize, step: &Step) -> Self {
        Self {
            message: format!(
                "step {} (`{}`): {}",
                index + 1,
                step.action.name().escape_debug(),
                self.message
            ),
            ..self
        }
    }

    pub(crate) fn syntax(part: Part, error: SyntaxError) -> Self {
        Self { offset: error.offset, ..Self::new(part, error.message) }
    }

    pub(crate) fn in_case(self, settings: &[Setting]) -> Self {
        let case = Setting::describe(settings);
        match u32::try_from(case.len()) {
            Ok(case_bytes @ 1..) => {
                Self { message: format!("with {case}, {}", self.message), case_bytes, ..self }
            }
            _ => self,
        }
    }

    /// The types and `spec_over` values that it holds for, as in `T = f16, n = 4`, and the error
    /// without them. `None` if its message names none.
    #[doc(hidden)]
    pub fn split_case(&self) -> Option<(&str, Self)> {
        let text = self.message.strip_prefix("with ").filter(|_| self.case_bytes > 0)?;
        let (case, rest) = text.split_at_checked(self.case_bytes as usize)?;
        Some((case, Self { message: rest.strip_prefix(", ")?.into(), case_bytes: 0, ..self.clone() }))
    }

    pub(crate) fn within(self, kernel: &Kernel, variant: Option<usize>) -> Self {
        let variant = variant.map(|index| (index, kernel.variants[index].label.clone()));
        Self { kernel: kernel.name.clone(), variant, is_function: kernel.body.is_some(), ..self }
    }
}

impl fmt::Display for ContractError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((_, label)) = &self.variant {
            write!(f, "variant `{}` of ", label.escape_debug())?;
        }
        let kind = if self.is_function { "function" } else { "kernel" };
        write!(f, "{kind} `{}`: {}", self.kernel.escape_debug(), self.message)
    }
}

impl Kernel {
    /// Checks that every name and expression makes sense, and that each variant's bindings and
    /// geometry agree with what its code says.
    pub fn validate(&self) -> Result<(), ContractError> {
        let fail =
            |variant, message: &str| Err(ContractError::new(Part::Whole, message).within(self, variant));
        if !self.aliases.iter().chain([&self.name]).all(|name| is_printable(name)) {
            return fail(None, "a name is empty or holds a control character");
        }
        let mut tags = self.launch_tags.iter().enumerate();
        if let Some((_, tag)) = tags.find(|(index, tag)| self.launch_tags[..*index].contains(tag)) {
            return fail(None, &format!("it has the launch tag `{tag}` twice"));
        }
        if let Some(body) = &self.body {
            let names = body
                .steps
                .iter()
                .map(|step| step.action.name())
                .chain(body.constants.values().map(String::as_str));
            return match names.clone().all(is_printable) {
                false => fail(None, "a name in it is empty or holds a control character"),
                true if !self.variants.is_empty() => fail(None, "it has both steps and variants"),
                true if !self.launch_tags.is_empty() => fail(None, "it has both steps and launch tags"),
                true => BodyPlan::new(self, body, None).map(drop),
            };
        }
        if self.variants.is_empty() && self.foreign.is_empty() {
            return fail(None, "it has no variants");
        }
        let mut labels = HashSet::new();
        for (index, variant) in self.variants.iter().enumerate() {
            if !is_printable(&variant.label)
                || !variant.code.iter().all(|code| is_printable(&code.entry.name))
                || !variant.libraries.iter().all(|library| is_printable(&library.name))
                || !variant.globals.iter().all(|(name, symbol)| is_printable(name) && is_printable(symbol))
            {
                return fail(
                    Some(index),
                    "its label or another name in it is empty or holds a control character",
                );
            }
            if !labels.insert(&variant.label) {
                return fail(Some(index), "an earlier variant has the same label");
            }
        }
        KernelPlan::new(self, None).map(|_| ())
    }
}

pub(crate) fn is_printable(name: &str) -> bool {
    !name.is_empty() && !name.chars().any(char::is_control)
}
