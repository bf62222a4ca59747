//! For which types one step of a function finds a case of its kernel.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Body, ElementType, Kernel, Launch, Param, Selector, Type, TypeDef};
use crate::plan::{OperandPlan, Scope, Setting, Source, StepPlan, VariantPlan};
use crate::{Error, Package};

/// A step's kernel on one device.
pub(super) struct Callee {
    kernel: Kernel,
    /// The ways to set its type variables that have code, by how they are described.
    types: BTreeMap<String, Vec<Setting>>,
    ambiguous: Vec<String>,
}

impl Callee {
    pub fn new<'a>(
        scope: &Scope,
        cases: impl IntoIterator<Item = &'a VariantPlan>,
        ambiguous: Vec<String>,
        kernel: Kernel,
    ) -> Self {
        let types = cases.into_iter().map(|case| &case.settings[..scope.types.variables.len()]);
        Self { kernel, types: types.map(|own| (Setting::describe(own), own.into())).collect(), ambiguous }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Caller<'a> {
    pub package: &'a Package,
    pub function: &'a Kernel,
    pub body: &'a Body,
}

/// The function's types that a launch cannot take and the kernel's that it may get, or why it takes none.
type Verdict = Result<(Vec<(String, String)>, BTreeSet<String>), String>;

/// An argument that carries a type, as the function and as the kernel call that.
struct Passed<'a> {
    param: &'a str,
    ours: String,
    theirs: String,
    /// What `ours` can be.
    given: Vec<String>,
}

impl Passed<'_> {
    /// The type that the kernel takes there when its variables have these settings.
    fn taken<'a>(&'a self, settings: &'a [Setting]) -> &'a String {
        settings.iter().find(|own| own.name == self.theirs).map_or(&self.theirs, |own| &own.value)
    }
}

impl Caller<'_> {
    pub fn judge(&self, launch: &Launch, plan: &StepPlan, callee: &Callee) -> Result<Verdict, Error> {
        if callee.types.is_empty() {
            let pinned =
                launch.variant.as_ref().map(|label| format!("its variant `{label}` does not run here"));
            return Ok(Err(pinned.unwrap_or("no variant runs here".into())));
        }
        if !callee.ambiguous.is_empty() {
            return Ok(Err(format!(
                "the step must name one of the variants {}",
                callee.ambiguous.join(", ")
            )));
        }
        let mut passed = Vec::new();
        for (operand, param) in plan.operands.iter().zip(&callee.kernel.params) {
            let (Some(ours), Some(theirs)) = (self.element(operand)?, element(param)) else { continue };
            let given = plain_types(&ours, self.function);
            if given.is_empty() || plain_types(&theirs, &callee.kernel).is_empty() {
                continue;
            }
            let own =
                Passed { param: &param.name, ours: ours.to_string(), theirs: theirs.to_string(), given };
            if callee.types.values().all(|settings| !own.given.contains(own.taken(settings))) {
                return Ok(Err(format!(
                    "no variant here takes `{}` as {}",
                    own.param,
                    own.given.join(" | ")
                )));
            }
            passed.push(own);
        }
        let suits = |settings: &[Setting]| {
            // One variable has one type, wherever it is passed.
            let mut set = BTreeMap::new();
            passed.iter().all(|own| {
                let taken = own.taken(settings);
                own.given.contains(taken) && *set.entry(&own.ours).or_insert(taken) == taken
            })
        };
        let cases = Vec::from_iter(callee.types.iter().filter(|(_, settings)| suits(settings)));
        if cases.is_empty() {
            return Ok(Err("no variant here takes the types of its arguments together".into()));
        }
        let mut uncovered = Vec::new();
        for own in &passed {
            let is_missing = |name: &&String| cases.iter().all(|(_, settings)| own.taken(settings) != *name);
            uncovered
                .extend(own.given.iter().filter(is_missing).map(|name| (own.ours.clone(), name.clone())));
        }
        Ok(Ok((uncovered, cases.into_iter().map(|(types, _)| types.clone()).collect())))
    }

    /// The type of a buffer's elements, or the one that an operand names.
    fn element(&self, operand: &OperandPlan) -> Result<Option<ElementType>, Error> {
        let named = |name: &str| name.parse().map_or(ElementType::Named(name.into()), ElementType::Plain);
        Ok(match (operand.source(), operand) {
            (Some(Source::Param(position)), _) => element(&self.function.params[position]),
            (Some(Source::Workspace(position)), _) => element(&self.body.workspace[position]),
            (Some(Source::Constant(position)), _) => {
                let array =
                    self.body.constants.values().nth(position).map(|name| self.package.constant(name));
                array.transpose()?.map(|array| ElementType::Plain(array.dtype))
            }
            (None, OperandPlan::Computed { value, .. }) => value.source.as_name().map(named),
            (None, OperandPlan::Text(text)) => text.parse().ok().map(ElementType::Plain),
            (None, _) => None,
        })
    }
}

fn element(param: &Param) -> Option<ElementType> {
    match &param.ty {
        Type::Buffer(buffer) => buffer.element.clone(),
        Type::Selector(Selector::Type) => Some(ElementType::Named(param.name.clone())),
        _ => None,
    }
}

/// The types that an element can have. There are none if one is opaque, since bytes can stand for that.
fn plain_types(element: &ElementType, owner: &Kernel) -> Vec<String> {
    let choices = match owner.types.get(&element.to_string()) {
        Some(TypeDef::OneOf(choices)) => choices,
        _ => std::slice::from_ref(element),
    };
    let names = choices.iter().map(|choice| choice.dtype().map(|_| choice.to_string()));
    names.collect::<Option<_>>().unwrap_or_default()
}
