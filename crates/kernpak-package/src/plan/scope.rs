//! Gives every name in a signature its register.

use std::collections::HashMap;

use super::Formula;
use crate::contract::{ContractError, Part};
use crate::expr::{self, Expr, Names, Operand, Register, Sort, Symbol, Typed, Value};
use crate::model::{BufferType, DType, Kernel, MAX_RANK, Type};
use crate::profile::{PROPERTIES, Profile};
use crate::text::{did_you_mean, is_identifier};

/// The three registers of `grid.x`, `grid.y` and `grid.z`.
pub const GRID: Register = Register(1);
/// The three registers of `block.x`, `block.y` and `block.z`.
pub const BLOCK: Register = Register(4);
/// The bytes of dynamic shared memory.
pub const SHARED: Register = Register(7);
/// The three registers of the cluster's size.
pub const CLUSTER: Register = Register(8);
/// Stands for a device property that is not known, so that nothing is folded from it.
const UNKNOWN: Register = Register(11);
const FIRST_PARAMETER: Register = Register(12);
/// The rest are left for the intermediate values of expressions.
const MOST_FOR_PARAMETERS: usize = 3000;

const GEOMETRY: [&str; 6] = ["grid.x", "grid.y", "grid.z", "block.x", "block.y", "block.z"];

/// How an argument is checked, and where its values go.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum Input {
    /// Its value goes in `value` and its bits as a `dtype` in the next register.
    Scalar { dtype: DType, value: Register },
    /// Its address goes in `address`. The next registers take its element count, then, if `rank`
    /// is known, its dimensions, then, if `strided`, its strides. It has at least four.
    Buffer { element: Option<DType>, rank: Option<u8>, strided: bool, writes: bool, address: Register },
    /// Up to eight bytes of unknown type, which go in `bits`.
    Word { bytes: u32, integer: bool, bits: Register },
    /// Bytes that are copied straight from the argument.
    Bytes { bytes: u32 },
}

impl Input {
    /// Whether the kernel may write a buffer that is passed here.
    #[inline]
    pub fn may_write(&self) -> bool {
        !matches!(self, Self::Buffer { writes: false, .. })
    }
}

/// A dimension or a stride that must equal something else in the call.
#[derive(Debug, Clone)]
pub struct Constraint {
    /// The buffer's position among the parameters.
    pub param: usize,
    /// What the argument has.
    pub found: Register,
    /// What the signature says.
    pub expected: Formula,
    /// For a stride, its dimension. The stride of a dimension with one element means nothing.
    pub stride_of: Option<Register>,
}

/// What an expression may read. Each stage includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Device,
    Arguments,
    Geometry,
}

/// A kernel's signature, compiled.
#[derive(Debug)]
pub struct Scope {
    /// One for each parameter.
    pub inputs: Vec<Input>,
    /// To be checked once every argument is in its registers.
    pub constraints: Vec<Constraint>,
    /// Parameters and shape symbols. Those that expressions cannot read have no symbol.
    symbols: HashMap<String, Option<Symbol>>,
    properties: [Option<i64>; PROPERTIES.len()],
    free: Register,
}

impl Scope {
    /// Compiles the signature of `kernel`, folding in the properties of `device`.
    pub fn new(kernel: &Kernel, device: Option<&Profile>) -> Result<Self, ContractError> {
        let mut scope = Self {
            inputs: Vec::new(),
            constraints: Vec::new(),
            symbols: HashMap::new(),
            properties: PROPERTIES.map(|name| device?.property(name)),
            free: FIRST_PARAMETER,
        };
        scope.declare_all(kernel).map_err(|error| error.within(kernel, None))?;
        Ok(scope)
    }

    fn declare_all(&mut self, kernel: &Kernel) -> Result<(), ContractError> {
        for (index, param) in kernel.params.iter().enumerate() {
            self.declare(&param.name, &param.ty)
                .map_err(|message| ContractError::new(Part::Param(index), message))?;
        }
        // A shape may use a symbol that a later parameter binds, so all are bound first.
        let mut pending = Vec::new();
        for (index, param) in kernel.params.iter().enumerate() {
            let (Type::Buffer(buffer), Input::Buffer { address, .. }) = (&param.ty, self.inputs[index])
            else {
                continue;
            };
            let (dimensions, rank) = (address.plus(2), buffer.shape.as_ref().map_or(0, Vec::len));
            for (position, expr) in buffer.shape.iter().chain(&buffer.strides).flatten().enumerate() {
                let found = dimensions.plus(position);
                match expr.as_name().filter(|name| is_identifier(name) && !self.symbols.contains_key(*name)) {
                    Some(name) => {
                        let value = Value::new(Operand::register(found), Sort::Int);
                        self.symbols.insert(name.into(), Some(Symbol::Value(value)));
                    }
                    None => pending.push((
                        index,
                        found,
                        expr,
                        position.checked_sub(rank).map(|axis| dimensions.plus(axis)),
                    )),
                }
            }
        }
        for (param, found, expr, stride_of) in pending {
            // The offset would count from the dimension, not from the parameter's text.
            let expected = self.formula(expr, Stage::Arguments, Sort::Int, Part::Param(param));
            let expected = expected.map_err(|error| ContractError { offset: 0, ..error })?;
            self.constraints.push(Constraint { param, found, expected, stride_of });
        }
        Ok(())
    }

    fn declare(&mut self, name: &str, ty: &Type) -> Result<(), String> {
        if !is_identifier(name) {
            return Err(format!("`{}` cannot be a parameter's name", name.escape_debug()));
        }
        let first = self.free;
        let (input, symbol, registers) = match *ty {
            Type::Scalar(dtype) => {
                let value =
                    Value { operand: Operand::register(first), sort: Sort::of(dtype), dtype: Some(dtype) };
                (Input::Scalar { dtype, value: first }, Some(Symbol::Value(value)), 2)
            }
            Type::Buffer(BufferType { access, element, ref shape, ref strides }) => {
                let (rank, stride_count) = (shape.as_ref().map(Vec::len), strides.as_ref().map(Vec::len));
                if rank > Some(MAX_RANK) || stride_count.is_some_and(|count| Some(count) != rank) {
                    return Err(format!(
                        "`{name}` needs at most {MAX_RANK} dimensions, and a stride for each or none"
                    ));
                }
                let input = Input::Buffer {
                    element,
                    rank: rank.map(|rank| rank as u8),
                    strided: strides.is_some(),
                    writes: access.may_write(),
                    address: first,
                };
                let symbol = Symbol::Buffer { address: first, count: first.plus(1) };
                (input, Some(symbol), (2 + rank.unwrap_or(0) + stride_count.unwrap_or(0)).max(4))
            }
            Type::Integer(bytes @ ..=8) => (Input::Word { bytes, integer: true, bits: first }, None, 1),
            Type::Unknown(bytes @ ..=8) => (Input::Word { bytes, integer: false, bits: first }, None, 1),
            Type::Struct(bytes) | Type::Integer(bytes) | Type::Unknown(bytes) => {
                (Input::Bytes { bytes }, None, 1)
            }
        };
        self.inputs.push(input);
        self.free = first.plus(registers);
        if usize::from(self.free.0) > MOST_FOR_PARAMETERS {
            return Err("the signature has too many parameters and dimensions".into());
        }
        match self.symbols.insert(name.into(), symbol) {
            Some(_) => Err(format!("two parameters are called `{name}`")),
            None => Ok(()),
        }
    }

    /// The register that holds what `name` stands for, if that is a buffer's address or an integer.
    pub fn register_of(&self, name: &str) -> Option<Register> {
        match (*self.symbols.get(name)?)? {
            Symbol::Buffer { address, .. } => Some(address),
            Symbol::Value(value) => (value.sort == Sort::Int).then_some(value.operand.register),
        }
    }

    pub(super) fn compile(
        &self,
        expr: &Expr,
        stage: Stage,
        sort: Option<Sort>,
        part: Part,
    ) -> Result<Typed, ContractError> {
        let typed = expr::compile(expr, &Staged(self, stage), sort)
            .map_err(|error| ContractError::syntax(part, error))?;
        // Only a fault keeps an expression without names from folding.
        if typed.program.as_constant().is_none()
            && expr.names().is_empty()
            && let Err(fault) = typed.program.run(&mut Default::default())
        {
            return Err(ContractError::new(part, format!("`{expr}` {fault}")));
        }
        Ok(typed)
    }

    pub(super) fn formula(
        &self,
        expr: &Expr,
        stage: Stage,
        sort: Sort,
        part: Part,
    ) -> Result<Formula, ContractError> {
        Ok(Formula { program: self.compile(expr, stage, Some(sort), part)?.program, source: expr.clone() })
    }
}

struct Staged<'a>(&'a Scope, Stage);

impl Names for Staged<'_> {
    fn lookup(&self, name: &str) -> Result<Symbol, String> {
        let Self(scope, stage) = *self;
        let int = |operand| Ok(Symbol::Value(Value::new(operand, Sort::Int)));
        if let Some(index) = PROPERTIES.iter().position(|property| *property == name) {
            return int(scope.properties[index].map_or(Operand::register(UNKNOWN), Operand::constant));
        }
        if let Some(index) = GEOMETRY.iter().position(|symbol| *symbol == name) {
            return match stage {
                Stage::Geometry => int(Operand::register(GRID.plus(index))),
                _ => Err(format!("`{name}` is not known yet here; only `args` and `shared` can use it")),
            };
        }
        match scope.symbols.get(name) {
            Some(_) if stage == Stage::Device => Err(format!(
                "`{name}` changes with each call, but this value is fixed when the code is built"
            )),
            Some(Some(symbol)) => Ok(*symbol),
            Some(None) => Err(format!("`{name}` has no scalar type, so it can only be passed as it is")),
            None => {
                let mut known: Vec<&str> = scope.symbols.keys().map(String::as_str).collect();
                known.sort_unstable();
                let mut hint = did_you_mean(name, known.iter().chain(&PROPERTIES).chain(&GEOMETRY));
                if hint.is_empty() && !known.is_empty() {
                    hint = format!("; the signature has {}", known.join(", "));
                }
                Err(format!("unknown name `{name}`{hint}"))
            }
        }
    }

    fn first_free(&self) -> Register {
        self.0.free
    }
}
