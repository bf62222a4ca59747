//! The functions and casts that an expression can call.

use super::compile::{Compiled, Compiler};
use super::machine::Opcode;
use super::syntax::Node;
use super::{BufferRegisters, Element, Sort, Symbol, Value};
use crate::model::{DType, MAX_RANK};
use crate::text::{SyntaxError, did_you_mean};

const FUNCTIONS: [(&str, usize); 15] = [
    ("aligned", 2),
    ("cdiv", 2),
    ("dense", 1),
    ("dim", 2),
    ("log2", 1),
    ("max", 2),
    ("min", 2),
    ("next_pow2", 1),
    ("numel", 1),
    ("pow", 2),
    ("present", 1),
    ("rank", 1),
    ("sizeof", 1),
    ("sqrt", 1),
    ("stride", 2),
];

impl Compiler<'_> {
    pub fn call(&mut self, node: &Node, name: &str, arguments: &[Node]) -> Compiled {
        let int = |register| Value::register(register, Sort::Int);
        match (name, arguments) {
            ("min", [a, b]) => self.arithmetic(Opcode::Min, Opcode::FloatMin, a, b),
            ("max", [a, b]) => self.arithmetic(Opcode::Max, Opcode::FloatMax, a, b),
            ("cdiv", [a, b]) => self.integral(Opcode::DivideUp, a, b),
            ("next_pow2", [a]) => self.function(Opcode::NextPowerOfTwo, a, Sort::Int),
            ("log2", [a]) => self.function(Opcode::Log2, a, Sort::Int),
            ("sqrt", [a]) => self.function(Opcode::SquareRoot, a, Sort::Float),
            ("pow", [a, b]) => {
                let (base, exponent) = (self.expect(a, Sort::Float)?, self.expect(b, Sort::Float)?);
                Ok(self.emit(Opcode::Power, base, exponent, Sort::Float))
            }
            ("sizeof", [a]) => {
                let element = self.expect(a, Sort::Type)?;
                Ok(self.emit_with(Opcode::ShiftRight, element, Element::SIZE_SHIFT, Sort::Int))
            }
            ("numel", [a]) => Ok(int(self.buffer(a)?.count())),
            ("present", [a]) => match self.buffer(a)? {
                BufferRegisters { optional: false, .. } => Ok(Value::constant(1, Sort::Bool)),
                buffer => Ok(self.emit_with(Opcode::AtLeast, int(buffer.rank()), 0, Sort::Bool)),
            },
            ("dense", [a]) => match self.buffer(a)? {
                BufferRegisters { strided: false, .. } => Ok(Value::constant(1, Sort::Bool)),
                buffer => Ok(Value::register(buffer.dense(), Sort::Bool)),
            },
            ("rank", [a]) => Ok(int(self.shaped(a)?.rank())),
            ("dim", [a, axis]) => {
                let buffer = self.shaped(a)?;
                Ok(int(buffer.size(self.axis(buffer, axis)?)))
            }
            ("stride", [a, axis]) => self.stride(a, axis),
            ("aligned", [subject, divisor]) => {
                let subject = match self.symbol(subject)? {
                    Some(Symbol::Buffer(buffer)) => int(buffer.address),
                    _ => self.expect(subject, Sort::Int)?,
                };
                let divisor = self.expect(divisor, Sort::Int)?;
                Ok(self.divisible(subject, divisor))
            }
            _ => match (self.cast_type(name), arguments) {
                (Some(Some(dtype)), [a]) => self.cast(a, dtype),
                (cast, _) => Err(SyntaxError::new(node.span.start, wrong_call(name, cast))),
            },
        }
    }

    fn function(&mut self, opcode: Opcode, argument: &Node, sort: Sort) -> Compiled {
        let value = self.expect(argument, sort)?;
        Ok(self.emit_with(opcode, value, 0, sort))
    }

    fn buffer(&self, node: &Node) -> Result<BufferRegisters, SyntaxError> {
        match self.symbol(node)? {
            Some(Symbol::Buffer(buffer)) => Ok(buffer),
            _ => Err(self.error(node, "is not a buffer")),
        }
    }

    fn shaped(&self, node: &Node) -> Result<BufferRegisters, SyntaxError> {
        let buffer = self.buffer(node)?;
        buffer.listed.map(|_| buffer).ok_or_else(|| self.error(node, "has no shape in the signature"))
    }

    /// How far from the end the axis is that `node` counts from either end.
    fn axis(&mut self, buffer: BufferRegisters, node: &Node) -> Result<usize, SyntaxError> {
        let rank = buffer.listed.map_or(0, i64::from);
        match self.expect(node, Sort::Int)?.operand.as_constant() {
            None => Err(self.error(node, "must be the same for every call")),
            Some(axis) if (-(MAX_RANK as i64)..0).contains(&axis) => Ok(-axis as usize),
            Some(0..) if buffer.open => {
                Err(self.error(node, "counts from the start of an open shape; count from its end, from -1"))
            }
            Some(axis) if (0..rank).contains(&axis) => Ok((rank - axis) as usize),
            Some(_) => Err(self.error(node, "is not an axis of that buffer")),
        }
    }

    fn stride(&mut self, buffer: &Node, axis: &Node) -> Compiled {
        let buffer = self.shaped(buffer)?;
        let from_end = self.axis(buffer, axis)?;
        if buffer.strided {
            return Ok(Value::register(buffer.stride(from_end), Sort::Int));
        }
        let mut inner = (1..from_end).map(|axis| Value::register(buffer.size(axis), Sort::Int));
        let last = inner.next().unwrap_or(Value::constant(1, Sort::Int));
        Ok(inner.fold(last, |stride, size| self.emit(Opcode::Multiply, stride, size, Sort::Int)))
    }

    /// If `name` is a type, the plain type that it is known to be.
    fn cast_type(&self, name: &str) -> Option<Option<DType>> {
        match (name.parse(), self.names.lookup(name)) {
            (Ok(dtype), _) => Some(Some(dtype)),
            (_, Ok(Symbol::Value(Value { sort: Sort::Type, operand, .. }))) => {
                Some(operand.as_constant().and_then(|code| Element(code).dtype()))
            }
            _ => None,
        }
    }

    fn cast(&mut self, node: &Node, dtype: DType) -> Compiled {
        let mut value = self.value(node)?;
        if value.sort == Sort::Bool {
            value.sort = Sort::Int;
        }
        let (opcode, from) = if dtype.is_float() {
            (Opcode::Round(dtype), Sort::Float)
        } else {
            (Opcode::Narrow(dtype), Sort::Int)
        };
        let value = self.convert(node, value, from)?;
        Ok(Value { dtype: Some(dtype), ..self.emit_with(opcode, value, 0, Sort::of(dtype)) })
    }
}

fn wrong_call(name: &str, cast: Option<Option<DType>>) -> String {
    let known = FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, count)| *count);
    match (known, cast) {
        (_, Some(None)) => format!("`{name}` is not one plain type here, so nothing can be cast to it"),
        (Some(1), _) | (_, Some(_)) => format!("`{name}` takes one argument"),
        (Some(count), _) => format!("`{name}` takes {count} arguments"),
        (None, None) => format!("unknown function `{name}`{}", did_you_mean(name, FUNCTIONS.map(|f| f.0))),
    }
}
