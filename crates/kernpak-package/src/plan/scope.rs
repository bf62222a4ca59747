//! Gives every name in a signature its register.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::names::{Context, Stage};
use super::{Apart, Checked, Fill, Formula, Shapes, Types, Wanted, fail, overlap};
use crate::contract::{ContractError, Part};
use crate::expr::{BufferRegisters, Element, Expr, Register, Sort, Value};
use crate::model::{Access, BufferType, DType, Kernel, MAX_RANK, Param, Selector, Type};
use crate::profile::{PROPERTIES, Profile};
use crate::text::{is_identifier, is_string_character};

/// The three registers of `grid.x`, `grid.y` and `grid.z`.
pub const GRID: Register = Register(1);
/// The three registers of `block.x`, `block.y` and `block.z`.
pub const BLOCK: Register = Register(4);
/// The bytes of dynamic shared memory.
pub const SHARED: Register = Register(7);
/// The three registers of the cluster's size.
pub const CLUSTER: Register = Register(8);
/// Stands for a device property that is not known, so that nothing is folded from it.
pub(super) const UNKNOWN: Register = Register(11);
const FIRST_PARAMETER: Register = Register(12);
/// The rest are left for the intermediate values of expressions.
const MOST_FOR_PARAMETERS: usize = 12_000;
/// Cases and `let` values multiply what is written, so all that is compiled for a kernel is counted.
const MOST_COMPILED_BYTES: usize = 32 << 20;
/// What an expression or a slot counts for, besides its text.
const BYTES_AN_ITEM: usize = 8;

/// How an argument is checked, and where its values go.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum Input {
    /// Its value goes in `value` and its bits as a `dtype` in the next register.
    Scalar {
        dtype: DType,
        value: Register,
    },
    /// The same, for the type that the variable at that position has in the call.
    Generic {
        variable: u8,
        value: Register,
    },
    Buffer(BufferInput),
    /// One of the strings at that position in [`Scope::texts`], whose number goes in `value`.
    Text {
        choices: u16,
        value: Register,
    },
    /// Sets the variable at that position, whose register is `value`.
    Type {
        variable: u8,
        value: Register,
    },
    /// Up to eight bytes of unknown type, which go in `bits`.
    Word {
        bytes: u32,
        integer: bool,
        bits: Register,
    },
    /// Bytes that are copied straight from the argument.
    Bytes {
        bytes: u32,
    },
}

/// What a buffer parameter takes.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct BufferInput {
    pub element: Wanted,
    pub registers: BufferRegisters,
    pub broadcast: bool,
    pub writes: bool,
    /// Whether the signature says so, and does not just leave it open.
    pub surely_writes: bool,
}

impl Input {
    /// Whether the kernel may write a buffer that is passed here.
    #[inline]
    pub fn may_write(&self) -> bool {
        !matches!(self, Self::Buffer(BufferInput { writes: false, .. }))
    }

    /// The register that expressions read it from: its value, or a buffer's address.
    pub fn register(&self) -> Option<Register> {
        match *self {
            Self::Scalar { value, .. } | Self::Generic { value, .. } => Some(value),
            Self::Text { value, .. } | Self::Type { value, .. } => Some(value),
            Self::Buffer(buffer) => Some(buffer.registers.address),
            Self::Word { .. } | Self::Bytes { .. } => None,
        }
    }
}

/// What a name in a signature is.
#[derive(Debug, Clone, Copy)]
pub(super) enum Declared {
    Param(usize),
    Symbol(Register),
}

/// A kernel's signature, compiled.
#[derive(Debug)]
pub struct Scope {
    /// Its `types`.
    pub types: Types,
    /// One for each parameter.
    pub inputs: Vec<Input>,
    /// The parameters that have a default, in order, each with its formula and what that gives.
    pub defaults: Vec<(usize, Formula, Sort)>,
    /// The strings that each string selector takes, with their numbers.
    pub texts: Vec<Vec<(String, i64)>>,
    /// To be checked once every argument is in its registers.
    pub shapes: Shapes,
    /// The kernel's `require`, split at each `&&`.
    pub require: Vec<Formula>,
    /// The buffers that must not share memory.
    pub apart: Vec<Apart>,
    pub(super) declared: HashMap<String, Declared>,
    pub(super) lets: BTreeMap<String, Expr>,
    pub(super) properties: [Option<i64>; PROPERTIES.len()],
    pub(super) free: Register,
    text_numbers: HashMap<String, i64>,
    compiled_bytes: AtomicUsize,
}

impl Scope {
    /// Compiles the signature of `kernel`, folding in the properties of `device`.
    pub(super) fn new(kernel: &Kernel, device: Option<&Profile>) -> Checked<Self> {
        let types = Types::new(kernel, FIRST_PARAMETER)?;
        let mut scope = Self {
            free: FIRST_PARAMETER.plus(types.variables.len()),
            types,
            inputs: Vec::new(),
            defaults: Vec::new(),
            texts: Vec::new(),
            shapes: Shapes::default(),
            require: Vec::new(),
            apart: Vec::new(),
            declared: HashMap::new(),
            text_numbers: HashMap::new(),
            compiled_bytes: AtomicUsize::new(0),
            lets: kernel.lets.clone(),
            properties: PROPERTIES.map(|name| device?.property(name)),
        };
        for (index, param) in kernel.params.iter().enumerate() {
            scope.declare(param).or_else(|message| fail(Part::Param(index), message))?;
        }
        scope.compile_shapes(kernel)?;
        scope.check_lets(kernel)?;
        scope.defaults = scope.compile_defaults(kernel)?;
        scope.require = Context::new(&scope).conditions(&kernel.require, Part::Require)?;
        scope.apart = overlap::pairs(kernel)?;
        Ok(scope)
    }

    /// Every expression in the signature.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let shapes = self.shapes.constraints.iter().map(|constraint| &constraint.expected);
        shapes.chain(&self.require).chain(self.defaults.iter().map(|(_, formula, _)| formula))
    }

    /// The register of a shape or stride symbol.
    pub fn symbol(&self, name: &str) -> Option<Register> {
        match self.declared.get(name)? {
            Declared::Symbol(register) => Some(*register),
            Declared::Param(_) => None,
        }
    }

    /// The position of the parameter of that name.
    pub(super) fn param(&self, name: &str) -> Option<usize> {
        match self.declared.get(name)? {
            Declared::Param(index) => Some(*index),
            Declared::Symbol(_) => None,
        }
    }

    /// Accounts for compiling `items` expressions or slots, with that much text.
    pub(super) fn spend(&self, items: usize, text_bytes: usize) -> Result<(), String> {
        let bytes = items * BYTES_AN_ITEM + text_bytes;
        if self.compiled_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes <= MOST_COMPILED_BYTES {
            return Ok(());
        }
        Err(format!(
            "the kernel's contract comes to more than {} MiB, written out for each variant, type and \
             `spec_over` value with each `let` in place",
            MOST_COMPILED_BYTES >> 20
        ))
    }

    /// Whether `name` is a parameter, a symbol, a type or one of the kernel's `let` values.
    pub fn declares(&self, name: &str) -> bool {
        self.lets.contains_key(name) || self.is_in_signature(name)
    }

    pub(super) fn is_in_signature(&self, name: &str) -> bool {
        self.declared.contains_key(name) || self.types.names().any(|known| known == name)
    }

    pub(super) fn add_symbol(&mut self, name: &str, register: Register) {
        self.declared.insert(name.into(), Declared::Symbol(register));
    }

    pub(super) fn allocate(&mut self, count: usize) -> Result<Register, String> {
        if usize::from(self.free.0) + count > MOST_FOR_PARAMETERS {
            return Err("the signature has too many parameters and dimensions".into());
        }
        let first = self.free;
        self.free = first.plus(count);
        Ok(first)
    }

    fn declare(&mut self, Param { name, ty, .. }: &Param) -> Result<(), String> {
        if !is_identifier(name) {
            return Err(format!("`{}` cannot be a parameter's name", name.escape_debug()));
        }
        if *ty != Type::Selector(Selector::Type) && self.types.names().any(|known| known == name) {
            return Err(format!("`{name}` is a type; to let a call set it, write `{name}: type`"));
        }
        let word = |bytes, integer, bits| Input::Word { bytes, integer, bits };
        let input = match *ty {
            Type::Scalar(dtype) | Type::Selector(Selector::Number(dtype)) => {
                Input::Scalar { dtype, value: self.allocate(2)? }
            }
            Type::Variable(ref variable) => self.generic(name, variable)?,
            Type::Buffer(ref buffer) => Input::Buffer(self.buffer(name, buffer)?),
            Type::Selector(Selector::Text(ref choices)) => self.text_selector(name, choices)?,
            Type::Selector(Selector::Type) => {
                let variable = self.types.variable(name).ok_or_else(|| {
                    format!("list the types that `{name}` can be, as in `types = {{ {name} = [\"f16\", \"f32\"] }}`")
                })?;
                Input::Type { variable, value: self.types.variables[usize::from(variable)].register }
            }
            Type::Integer(bytes @ ..=8) => word(bytes, true, self.allocate(1)?),
            Type::Unknown(bytes @ ..=8) => word(bytes, false, self.allocate(1)?),
            Type::Struct(bytes) | Type::Integer(bytes) | Type::Unknown(bytes) => {
                self.allocate(1).map(|_| Input::Bytes { bytes })?
            }
        };
        self.inputs.push(input);
        match self.declared.insert(name.clone(), Declared::Param(self.inputs.len() - 1)) {
            Some(_) => Err(format!("two parameters are called `{name}`")),
            None => Ok(()),
        }
    }

    fn generic(&mut self, name: &str, variable: &str) -> Result<Input, String> {
        let is_plain = |index: u8| {
            self.types.variables[usize::from(index)].choices.iter().all(|choice| choice.dtype().is_some())
        };
        match self.types.resolve(variable)? {
            Wanted::Variable(variable) if is_plain(variable) => {
                Ok(Input::Generic { variable, value: self.allocate(2)? })
            }
            _ => Err(format!("`{name}` is a scalar, so `{variable}` must be a variable over plain types")),
        }
    }

    fn buffer(&mut self, name: &str, ty: &BufferType) -> Result<BufferInput, String> {
        let (rank, strides) = (ty.shape.as_ref().map(Vec::len), ty.strides.as_ref().map(Vec::len));
        if rank > Some(MAX_RANK) || strides.is_some_and(|count| Some(count) != rank) {
            return Err(format!(
                "`{name}` needs at most {MAX_RANK} dimensions, and a stride for each or none"
            ));
        }
        if rank.is_none() && (ty.leading.is_some() || ty.broadcast) {
            return Err(format!("`{name}` needs a shape"));
        }
        if ty
            .leading
            .as_ref()
            .is_some_and(|text| text.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_'))
        {
            return Err(format!("what follows `...` in `{name}` is not a name"));
        }
        if ty.broadcast && ty.access != Access::In {
            return Err(format!("`{name}` is broadcast, so it must be `in`"));
        }
        if ty.broadcast && strides.is_some() {
            return Err(format!(
                "`{name}` is broadcast, so it has any strides; read them with `stride({name}, -1)`"
            ));
        }
        let registers = BufferRegisters {
            address: self.free,
            listed: rank.map(|rank| rank as u8),
            open: ty.leading.is_some(),
            strided: strides.is_some() || ty.broadcast,
            optional: ty.optional || rank.is_none(),
        };
        self.allocate(registers.len())?;
        let element =
            ty.element.as_ref().map_or(Ok(Wanted::Any), |ty| self.types.resolve(&ty.to_string()))?;
        let (writes, surely_writes) =
            (ty.access.may_write(), matches!(ty.access, crate::Access::Out | crate::Access::InOut));
        Ok(BufferInput { element, registers, broadcast: ty.broadcast, writes, surely_writes })
    }

    fn text_selector(&mut self, name: &str, choices: &[String]) -> Result<Input, String> {
        if !(1..=1024).contains(&choices.len()) || !choices.concat().chars().all(is_string_character) {
            return Err(format!(
                "`{name}` needs 1 to 1024 strings, with no quotes or control characters in them"
            ));
        }
        self.texts.push(Vec::new());
        let position = self.texts.len() - 1;
        for text in choices {
            let next = self.text_numbers.len() as i64;
            let number = *self.text_numbers.entry(text.clone()).or_insert(next);
            self.texts[position].push((text.clone(), number));
        }
        Ok(Input::Text { choices: position as u16, value: self.allocate(1)? })
    }

    /// The number of a string, which is the same in every selector that has it.
    pub(super) fn text(&self, text: &str) -> Option<i64> {
        self.text_numbers.get(text).copied()
    }

    /// A kernel's `let` may rely on one that its variants give, so here its names are checked and no more.
    fn check_lets(&self, kernel: &Kernel) -> Checked {
        let is_given = |name: &str| kernel.variants.iter().any(|variant| variant.lets.contains_key(name));
        Context::new(self).check_lets(&kernel.lets, Part::Let, is_given)
    }

    fn compile_defaults(&self, kernel: &Kernel) -> Checked<Vec<(usize, Formula, Sort)>> {
        let params = kernel.params.iter().enumerate();
        let defaults = params.filter_map(|(index, param)| Some((index, param.default.as_ref()?)));
        let compile = |(index, expr): (usize, &Expr)| {
            let (formula, sort) = self.default(index, &kernel.params[index], expr)?;
            let is_unset = |other: &usize| {
                let is_type = matches!(self.inputs[*other], Input::Type { .. });
                *other >= index && !is_type && kernel.params[*other].default.is_some()
            };
            if let Some(later) =
                formula.names().into_iter().filter_map(|name| self.param(name)).find(is_unset)
            {
                let name = &kernel.params[later].name;
                return fail(
                    Part::Param(index),
                    format!("a default cannot use `{name}`, which has none yet"),
                );
            }
            Ok((index, formula, sort))
        };
        defaults.map(compile).collect()
    }

    fn default(&self, index: usize, param: &Param, expr: &Expr) -> Checked<(Formula, Sort)> {
        let (part, context) = (Part::Param(index), Context::new(self));
        // Types are settled before any other argument is looked at.
        let (stage, sort) = match self.inputs[index] {
            Input::Scalar { dtype, .. } => (Stage::Arguments, Some(Sort::of(dtype))),
            Input::Generic { .. } => (Stage::Arguments, None),
            Input::Text { .. } => (Stage::Device, Some(Sort::Text)),
            Input::Type { .. } => (Stage::Device, Some(Sort::Type)),
            _ => return fail(part, format!("`{}` is {}, which cannot have a default", param.name, param.ty)),
        };
        let (formula, Value { sort, .. }) =
            context.compile(expr, stage, sort, part).map_err(|error| ContractError { offset: 0, ..error })?;
        let constant = formula.program.as_constant();
        let fits = match self.inputs[index] {
            Input::Scalar { dtype, .. } => constant.is_none_or(|value| Fill::encode(value, dtype).is_some()),
            Input::Text { choices, .. } => {
                self.texts[usize::from(choices)].iter().any(|(_, number)| Some(*number) == constant)
            }
            Input::Type { variable, .. } => {
                let choices = &self.types.variables[usize::from(variable)].choices;
                constant.is_some_and(|code| choices.contains(&Element(code)))
            }
            _ => !matches!(sort, Sort::Type | Sort::Text),
        };
        if fits { Ok((formula, sort)) } else { fail(part, format!("`{}` cannot be {expr}", param.name)) }
    }
}
