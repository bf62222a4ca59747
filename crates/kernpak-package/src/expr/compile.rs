//! Type-checks an expression and turns it into a [`Program`], folding what is already known.

use std::collections::BTreeSet;
use std::fmt;

use super::machine::{Instruction, Opcode, Operand, Program, Register};
use super::syntax::{Kind, Node};
use super::{Expr, Names, Sort, Symbol, Value};
use crate::model::{DType, Number};
use crate::text::SyntaxError;

/// Bounds the recursion and the work, both of which `let` values multiply.
const MOST_DEPTH: u32 = 250;
const MOST_NODES: u32 = 20_000;

/// A program, and what is known of its result.
pub(crate) struct Typed {
    pub program: Program,
    pub sort: Sort,
    pub dtype: Option<DType>,
    /// The `let` values that it uses, at any depth.
    pub lets: Vec<(String, Expr)>,
}

pub(crate) fn compile(expr: &Expr, names: &dyn Names, wanted: Option<Sort>) -> Result<Typed, SyntaxError> {
    names.spend(expr).map_err(|message| SyntaxError::new(0, message))?;
    let mut compiler = Compiler {
        source: &expr.source,
        names,
        code: Vec::new(),
        free: names.first_free(),
        lets: Vec::new(),
        listed: BTreeSet::new(),
        open: Vec::new(),
        depth: 0,
        nodes: 0,
    };
    let value = match wanted {
        Some(sort) => compiler.expect(&expr.root, sort)?,
        None => compiler.value(&expr.root)?,
    };
    if compiler.free.0 > Register::FIRST_UNUSED.0 {
        return Err(SyntaxError::new(0, "the expression is too long"));
    }
    let program = Program { instructions: compiler.code.into(), result: value.operand };
    Ok(Typed { program, sort: value.sort, dtype: value.dtype, lets: compiler.lets })
}

pub(super) struct Compiler<'a> {
    source: &'a str,
    pub names: &'a dyn Names,
    code: Vec<Instruction>,
    free: Register,
    lets: Vec<(String, Expr)>,
    /// Where each of those was found.
    listed: BTreeSet<*const Expr>,
    /// The `let` values that are being compiled.
    open: Vec<&'a Expr>,
    depth: u32,
    nodes: u32,
}

pub(super) type Compiled = Result<Value, SyntaxError>;

impl<'a> Compiler<'a> {
    pub fn error(&self, node: &Node, problem: impl fmt::Display) -> SyntaxError {
        SyntaxError::new(node.span.start, format!("`{}` {problem}", &self.source[node.span.clone()]))
    }

    fn fresh(&mut self) -> Register {
        let register = self.free;
        self.free.0 = self.free.0.saturating_add(1);
        register
    }

    fn assign(&mut self, result: Register, right: Operand) {
        self.code.push(Instruction { opcode: Opcode::Move, result, left: Register::ZERO, right });
    }

    /// A constant that faults is not folded: a condition may keep it from ever running.
    pub fn emit(&mut self, opcode: Opcode, left: Value, right: Value, sort: Sort) -> Value {
        let (left, right) = (left.operand, right.operand);
        if let Some(Ok(value)) =
            left.as_constant().zip(right.as_constant()).map(|(a, b)| opcode.apply_apart(a, b))
        {
            return Value::constant(value, sort);
        }
        let result = self.fresh();
        if left.constant != 0 {
            self.assign(result, left);
        }
        let left = if left.constant == 0 { left.register } else { result };
        self.code.push(Instruction { opcode, result, left, right });
        Value::new(Operand::register(result), sort)
    }

    pub fn emit_with(&mut self, opcode: Opcode, left: Value, right: i64, sort: Sort) -> Value {
        self.emit(opcode, left, Value::constant(right, Sort::Int), sort)
    }

    pub fn expect(&mut self, node: &Node, sort: Sort) -> Compiled {
        let value = self.value(node)?;
        self.convert(node, value, sort)
    }

    pub fn convert(&mut self, node: &Node, value: Value, sort: Sort) -> Compiled {
        match (value.sort, sort) {
            (found, wanted) if found == wanted => Ok(value),
            (Sort::Int, Sort::Float) => Ok(self.emit_with(Opcode::ToFloat, value, 0, sort)),
            (found, wanted) => Err(self.error(node, format!("is {found}, but {wanted} is needed here"))),
        }
    }

    /// Two operands of one sort. An integer beside a float becomes a float.
    fn pair(&mut self, left: &Node, right: &Node, is_equality: bool) -> Result<(Value, Value), SyntaxError> {
        let (a, b) = (self.value(left)?, self.value(right)?);
        let sort = match (a.sort, b.sort) {
            (Sort::Float, _) | (_, Sort::Float) => Sort::Float,
            (sort, _) if is_equality => sort,
            _ => Sort::Int,
        };
        Ok((self.convert(left, a, sort)?, self.convert(right, b, sort)?))
    }

    pub fn symbol(&self, node: &Node) -> Result<Option<Symbol<'a>>, SyntaxError> {
        let Kind::Name(name) = &node.kind else { return Ok(None) };
        self.names.lookup(name).map(Some).map_err(|message| SyntaxError::new(node.span.start, message))
    }

    pub fn value(&mut self, node: &Node) -> Compiled {
        (self.depth, self.nodes) = (self.depth + 1, self.nodes + 1);
        if self.depth > MOST_DEPTH || self.nodes > MOST_NODES {
            return Err(SyntaxError::new(0, "the expression is too long"));
        }
        let value = self.value_of(node);
        self.depth -= 1;
        value
    }

    /// A `let` is compiled in place, so it folds with its surroundings and runs only where it is needed.
    fn inline(&mut self, node: &Node, name: &str, expr: &'a Expr) -> Compiled {
        if self.open.iter().any(|open| std::ptr::eq(*open, expr)) {
            return Err(self.error(node, "is defined by itself"));
        }
        self.names.spend(expr).map_err(|message| SyntaxError::new(node.span.start, message))?;
        if self.listed.insert(expr) {
            self.lets.push((name.into(), expr.clone()));
        }
        let outer = std::mem::replace(&mut self.source, &expr.source);
        self.open.push(expr);
        let value = self.value(&expr.root);
        self.open.pop();
        self.source = outer;
        value.map_err(|SyntaxError { message, .. }| {
            let context =
                if self.open.is_empty() { format!("in `{name} = {expr}`, ") } else { String::new() };
            SyntaxError::new(node.span.start, context + &message)
        })
    }

    fn value_of(&mut self, node: &Node) -> Compiled {
        match &node.kind {
            Kind::Text(text) => match self.names.text(text) {
                Ok(index) => Ok(Value::constant(index, Sort::Text)),
                Err(problem) => Err(self.error(node, problem)),
            },
            Kind::Literal(Number::Bool(value)) => Ok(Value::constant((*value).into(), Sort::Bool)),
            Kind::Literal(Number::Int(value)) => Ok(Value::constant(*value, Sort::Int)),
            Kind::Literal(number) => Ok(Value::constant(number.as_f64().to_bits() as i64, Sort::Float)),
            Kind::Name(name) => match self.symbol(node)? {
                Some(Symbol::Value(value)) if value.dtype == Some(DType::U64) => {
                    Ok(Value { dtype: value.dtype, ..self.emit_with(Opcode::Unsigned, value, 0, Sort::Int) })
                }
                Some(Symbol::Value(value)) => Ok(value),
                Some(Symbol::Let(expr)) => self.inline(node, name, expr),
                _ => Err(self.error(node, format!("is a buffer; use `numel({name})` or a shape symbol"))),
            },
            Kind::Unary(operator, operand) => self.unary(operator, operand),
            Kind::Binary(operator, sides) => self.binary(operator, &sides[0], &sides[1]),
            Kind::Conditional(parts) => {
                let condition = self.expect(&parts[0], Sort::Bool)?;
                self.conditional(condition, &parts[1], &parts[2])
            }
            Kind::Call(name, arguments) => self.call(node, name, arguments),
        }
    }

    fn unary(&mut self, operator: &str, node: &Node) -> Compiled {
        let value = self.value(node)?;
        let (opcode, constant, sort) = match operator {
            "!" => (Opcode::Equal, 0, Sort::Bool),
            "~" => (Opcode::Xor, -1, Sort::Int),
            _ if value.sort == Sort::Float => (Opcode::Xor, i64::MIN, Sort::Float),
            _ => (Opcode::Multiply, -1, Sort::Int),
        };
        let value = self.convert(node, value, sort)?;
        Ok(self.emit_with(opcode, value, constant, sort))
    }

    fn binary(&mut self, operator: &str, left: &Node, right: &Node) -> Compiled {
        let integral = match operator {
            "&&" | "||" => return self.logical(operator == "&&", left, right),
            "==" | "!=" | "<" | "<=" | ">" | ">=" => return self.comparison(operator, left, right),
            "+" => return self.arithmetic(Opcode::Add, Opcode::FloatAdd, left, right),
            "-" => return self.arithmetic(Opcode::Subtract, Opcode::FloatSubtract, left, right),
            "*" => return self.arithmetic(Opcode::Multiply, Opcode::FloatMultiply, left, right),
            "/" => return self.arithmetic(Opcode::Divide, Opcode::FloatDivide, left, right),
            "%" => Opcode::Remainder,
            "<<" => Opcode::ShiftLeft,
            ">>" => Opcode::ShiftRight,
            "&" => Opcode::And,
            "|" => Opcode::Or,
            _ => Opcode::Xor,
        };
        self.integral(integral, left, right)
    }

    pub fn arithmetic(&mut self, integral: Opcode, float: Opcode, left: &Node, right: &Node) -> Compiled {
        let (a, b) = self.pair(left, right, false)?;
        Ok(if a.sort == Sort::Float {
            self.emit(float, a, b, Sort::Float)
        } else {
            self.reduce(integral, a, b)
        })
    }

    pub fn integral(&mut self, opcode: Opcode, left: &Node, right: &Node) -> Compiled {
        let (a, b) = (self.expect(left, Sort::Int)?, self.expect(right, Sort::Int)?);
        Ok(self.reduce(opcode, a, b))
    }

    /// Emits an integer operation, with a shift in place of a division where that is exact.
    fn reduce(&mut self, opcode: Opcode, a: Value, b: Value) -> Value {
        match (opcode, power_of_two(b).map(|power| i64::from(power.ilog2()))) {
            (Opcode::Divide, Some(bits)) => self.emit_with(Opcode::DivideByPower, a, bits, Sort::Int),
            (Opcode::DivideUp, Some(bits)) => self.emit_with(Opcode::DivideUpByPower, a, bits, Sort::Int),
            _ => self.emit(opcode, a, b, Sort::Int),
        }
    }

    pub fn divisible(&mut self, value: Value, divisor: Value) -> Value {
        if let Some(power) = power_of_two(divisor) {
            // The last variant of a matrix often asks for multiples of 1. The value may still fault.
            if power == 1 {
                return Value::constant(1, Sort::Bool);
            }
            return self.emit_with(Opcode::Disjoint, value, power - 1, Sort::Bool);
        }
        let remainder = self.emit(Opcode::Remainder, value, divisor, Sort::Int);
        self.emit_with(Opcode::Equal, remainder, 0, Sort::Bool)
    }

    fn comparison(&mut self, operator: &str, left: &Node, right: &Node) -> Compiled {
        if let ("==", Kind::Binary("%", sides), Kind::Literal(Number::Int(0))) =
            (operator, &left.kind, &right.kind)
        {
            let (value, divisor) = (self.expect(&sides[0], Sort::Int)?, self.expect(&sides[1], Sort::Int)?);
            return Ok(self.divisible(value, divisor));
        }
        let (a, b) = self.pair(left, right, matches!(operator, "==" | "!="))?;
        // With its constant on the right, a comparison is one instruction and can become a `Test`.
        let (operator, a, b) = match operator {
            _ if a.operand.as_constant().is_none() => (operator, a, b),
            "<" => (">", b, a),
            "<=" => (">=", b, a),
            ">" => ("<", b, a),
            ">=" => ("<=", b, a),
            _ => (operator, b, a),
        };
        let (opcode, a, b) = match (operator, a.sort == Sort::Float) {
            ("==", false) => (Opcode::Equal, a, b),
            ("!=", false) => (Opcode::NotEqual, a, b),
            ("<", false) => (Opcode::Less, a, b),
            ("<=", false) => (Opcode::AtMost, a, b),
            (">", false) => (Opcode::Greater, a, b),
            (_, false) => (Opcode::AtLeast, a, b),
            ("==", true) => (Opcode::FloatEqual, a, b),
            ("!=", true) => (
                Opcode::Equal,
                self.emit(Opcode::FloatEqual, a, b, Sort::Bool),
                Value::constant(0, Sort::Bool),
            ),
            ("<", true) => (Opcode::FloatLess, a, b),
            ("<=", true) => (Opcode::FloatAtMost, a, b),
            (">", true) => (Opcode::FloatLess, b, a),
            (_, true) => (Opcode::FloatAtMost, b, a),
        };
        Ok(self.emit(opcode, a, b, Sort::Bool))
    }

    /// Compiles `node` apart from the code so far, for a place where it may not run.
    fn branch(&mut self, node: &Node, sort: Option<Sort>) -> Result<(Vec<Instruction>, Value), SyntaxError> {
        let outer = std::mem::take(&mut self.code);
        let value = self.value(node)?;
        let value = self.convert(node, value, sort.unwrap_or(value.sort))?;
        Ok((std::mem::replace(&mut self.code, outer), value))
    }

    fn logical(&mut self, is_and: bool, left: &Node, right: &Node) -> Compiled {
        let start = self.code.len();
        let condition = self.expect(left, Sort::Bool)?;
        let rest = self.branch(right, Some(Sort::Bool))?;
        let decided = (Vec::new(), Value::constant((!is_and).into(), Sort::Bool));
        // `n > 4 && T == f16` is known for every other type, so long as its left side cannot fail.
        if rest.0.is_empty()
            && rest.1.operand == decided.1.operand
            && !self.code[start..].iter().any(Instruction::can_fail)
        {
            self.code.truncate(start);
            return Ok(decided.1);
        }
        Ok(if is_and {
            self.select(condition, [rest, decided])
        } else {
            self.select(condition, [decided, rest])
        })
    }

    fn conditional(&mut self, condition: Value, then: &Node, otherwise: &Node) -> Compiled {
        let mut branches = [self.branch(then, None)?, self.branch(otherwise, None)?];
        let sort = if branches[1].1.sort == Sort::Float { Sort::Float } else { branches[0].1.sort };
        for ((code, value), node) in branches.iter_mut().zip([then, otherwise]) {
            std::mem::swap(&mut self.code, code);
            *value = self.convert(node, *value, sort)?;
            std::mem::swap(&mut self.code, code);
        }
        Ok(self.select(condition, branches))
    }

    fn select(&mut self, condition: Value, [then, otherwise]: [(Vec<Instruction>, Value); 2]) -> Value {
        let sort = then.1.sort;
        if let Some(known) = condition.operand.as_constant() {
            let (code, value) = if known == 0 { otherwise } else { then };
            self.code.extend(code);
            return Value::new(value.operand, sort);
        }
        let result = self.fresh();
        let skips = [(condition.operand.register, then.0.len() + 2), (Register::ZERO, otherwise.0.len() + 1)];
        for ((left, count), (code, value)) in skips.into_iter().zip([then, otherwise]) {
            let right = Operand::constant(count as i64);
            self.code.push(Instruction { opcode: Opcode::SkipUnless, result, left, right });
            self.code.extend(code);
            self.assign(result, value.operand);
        }
        Value::new(Operand::register(result), sort)
    }
}

fn power_of_two(value: Value) -> Option<i64> {
    value.operand.as_constant().filter(|&constant| constant > 0 && constant.count_ones() == 1)
}
