//! What a SPIR-V entry point statically uses.

use std::collections::HashSet;

use spirv::Op;

use super::module::Module;
use crate::Error;

pub(super) struct Reach {
    /// The entry function and all that it may call.
    pub(super) functions: Vec<u32>,
    /// Every id that those use.
    pub(super) ids: HashSet<u32>,
}

fn is_constant(op: Option<Op>) -> bool {
    op.is_some_and(|op| op.is_constant() || op == Op::ConstantFunctionPointerINTEL)
}

impl Reach {
    pub(super) fn new(module: &Module<'_>, entry: u32) -> Result<Self, Error> {
        let mut reach = Self { functions: Vec::new(), ids: HashSet::new() };
        let (mut pending, mut operands) = (vec![entry], 0);
        while let Some(id) = pending.pop() {
            operands += 1;
            if !reach.ids.insert(id) {
                continue;
            }
            if module.defined_by(id, Op::Function).is_some() {
                reach.functions.push(id);
                module.budget.work(module.function(id).len())?;
                // Debug information names variables without using them.
                let code =
                    module.function(id).iter().filter(|inst| !module.is_from_set(inst, "NonSemantic.Shader"));
                pending.extend(code.flat_map(|inst| module.uses(inst)));
            } else if let Some(variable) = module.variable(id) {
                pending.extend(variable.initializer);
            } else if let Some(constant) = module.definition(id).filter(|inst| is_constant(inst.op)) {
                // In the Kernel dialect a constant may hold the address of a variable or a function.
                pending.extend(constant.ids());
            }
        }
        module.budget.work(operands / 4).map(|()| reach)
    }
}
