//! What is legal in a function but can hardly be meant.

use std::collections::HashMap;

use crate::contract::{ContractError, Part};
use crate::model::{Access, Kernel, Type};
use crate::plan::BodyPlan;
use crate::steps::BufferUse;

impl Kernel {
    /// Points out each step of a function that never runs, and each buffer that its steps neglect.
    /// `uses` is from [`check_steps`](Self::check_steps).
    #[doc(hidden)]
    pub fn step_warnings(&self, uses: &[Vec<BufferUse>]) -> Vec<ContractError> {
        let Some(body) = &self.body else { return Vec::new() };
        let Ok(plan) = BodyPlan::new(self, body, None) else { return Vec::new() };
        let mut accesses = HashMap::<&str, Vec<Access>>::new();
        for BufferUse { buffer, access } in uses.iter().flatten() {
            accesses.entry(buffer).or_default().push(*access);
        }
        let of = |name: &str| accesses.get(name).map_or(&[][..], Vec::as_slice);
        let outputs = self.params.iter().enumerate().filter_map(|(index, param)| {
            let is_output = matches!(&param.ty, Type::Buffer(buffer) if buffer.access == Access::Out);
            let (name, accesses) = (&param.name, of(&param.name));
            (is_output && !accesses.iter().any(|access| access.may_write())).then(|| {
                ContractError::new(Part::Param(index), format!("no step writes the output `{name}`"))
            })
        });
        let workspace = body.workspace.iter().enumerate().filter_map(|(index, buffer)| {
            let message = format!("no step uses the workspace `{}`", buffer.name);
            of(&buffer.name).is_empty().then(|| ContractError::new(Part::Workspace(index), message))
        });
        let constants = body.constants.keys().filter(|name| of(name).is_empty());
        let constants = constants
            .map(|name| ContractError::new(Part::Whole, format!("no step uses the constant `{name}`")));
        let steps = body.steps.iter().zip(&plan.steps).enumerate().filter_map(|(index, (step, plan))| {
            let guard = plan.guards.iter().find(|guard| guard.program.as_constant() == Some(0))?;
            let message = format!("it never runs, since `{}` holds for no call", guard.source);
            Some(ContractError::new(Part::Step(index), message).in_step(index, step))
        });
        outputs
            .chain(workspace)
            .chain(constants)
            .chain(steps)
            .map(|warning| warning.within(self, None))
            .collect()
    }
}
