//! Splits each variant into cases, one for each way to set its type variables and `spec_over`.
//!
//! Within a case those names are constants, so a family is checked against its binary, and run, as
//! the plain variants that it stands for.

use super::names::{Context, Stage};
use super::variant::check_back_end;
use super::{Checked, Fill, Formula, Scope, VariantPlan, fail};
use crate::contract::Part;
use crate::expr::{Expr, Program, Sort, Value};
use crate::model::{Kernel, Variant};
use crate::profile::Profile;
use crate::text::is_identifier;

/// Keep the time and memory that one kernel can ask for in proportion.
const MOST_CASES: usize = 1 << 14;
const MOST_TRIES: usize = 1 << 18;

/// A name, and the value that a case has for it.
#[derive(Debug, Clone)]
pub struct Setting {
    /// A type variable, or a key of `spec_over`.
    pub name: String,
    /// The value, as it is written.
    pub value: String,
    /// Whether a call has that value.
    pub guard: Formula,
    pub(super) folded: Value,
}

impl Setting {
    /// As in `T = f16, n = 4`.
    pub fn describe(settings: &[Self]) -> String {
        settings
            .iter()
            .map(|Self { name, value, .. }| format!("{name} = {value}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// A kernel, compiled.
#[derive(Debug)]
pub struct KernelPlan {
    /// Its signature.
    pub scope: Scope,
    /// For each variant its cases, or else a condition that rules them all out.
    pub variants: Vec<Result<Vec<VariantPlan>, Expr>>,
}

impl KernelPlan {
    /// Compiles `kernel`, folding in the properties of `device`.
    pub fn new(kernel: &Kernel, device: Option<&Profile>) -> Checked<Self> {
        let scope = Scope::new(kernel, device).map_err(|error| error.within(kernel, None))?;
        let (mut variants, mut spent) = (Vec::new(), Spent::default());
        for (index, variant) in kernel.variants.iter().enumerate() {
            let search =
                Search { kernel, variant, scope: &scope, spent: &mut spent, cases: Vec::new(), bar: None };
            variants.push(search.run().map_err(|error| error.within(kernel, Some(index)))?);
        }
        Ok(Self { scope, variants })
    }
}

#[derive(Default)]
struct Spent {
    cases: usize,
    tries: usize,
}

struct Search<'a> {
    kernel: &'a Kernel,
    variant: &'a Variant,
    scope: &'a Scope,
    spent: &'a mut Spent,
    cases: Vec<VariantPlan>,
    /// The false condition that was met furthest on, and after how many settings.
    bar: Option<(usize, Expr)>,
}

impl<'a> Search<'a> {
    fn run(mut self) -> Checked<Result<Vec<VariantPlan>, Expr>> {
        check_back_end(self.variant)?;
        self.context(&[]).check_lets(&self.variant.lets, Part::OwnLet, |_| false)?;
        if self.variant.spec_over.len() > 16 {
            return fail(Part::SpecOver(0), "`spec_over` has more than 16 names");
        }
        self.extend(&mut Vec::new())?;
        Ok(match self.bar {
            Some((_, condition)) if self.cases.is_empty() => Err(condition),
            _ => Ok(self.cases),
        })
    }

    fn context<'b>(&self, settings: &'b [Setting]) -> Context<'b>
    where
        'a: 'b,
    {
        Context { scope: self.scope, lets: Some(&self.variant.lets), settings }
    }

    /// Finds the cases that start with `settings`.
    fn extend(&mut self, settings: &mut Vec<Setting>) -> Checked {
        self.spent.tries += 1;
        if self.spent.tries > MOST_TRIES || self.spent.cases >= MOST_CASES {
            let problem =
                format!("the kernel has more than {MOST_CASES} combinations of types and `spec_over` values");
            return fail(Part::Whole, problem + ", over all its variants");
        }
        let choices = self.next_choices(settings)?;
        let context = self.context(settings);
        let guards = match context.conditions(&self.variant.when, Part::When) {
            // A guard may make sense only once the types are known.
            Err(_) if !choices.is_empty() => Vec::new(),
            guards => guards?,
        };
        let types = &settings[..settings.len().min(self.scope.types.variables.len())];
        let required =
            Context { lets: None, ..self.context(types) }.conditions(&self.kernel.require, Part::Require);
        let own = settings.iter().map(|setting| &setting.guard);
        if let Some(bar) = own.chain(&guards).chain(required.iter().flatten()).find(|guard| guard.is_false())
        {
            if self.bar.as_ref().is_none_or(|(depth, _)| *depth < settings.len()) {
                self.bar = Some((settings.len(), bar.source.clone()));
            }
            return Ok(());
        }
        if choices.is_empty() {
            let case = VariantPlan::new(self.kernel, self.variant, context, guards);
            self.spent.cases += 1;
            self.cases.push(case.map_err(|error| error.in_case(settings))?);
        }
        for choice in choices {
            settings.push(choice);
            self.extend(settings)?;
            settings.pop();
        }
        Ok(())
    }

    /// The values of the first name that `settings` leaves open. Types come first.
    fn next_choices(&self, settings: &[Setting]) -> Checked<Vec<Setting>> {
        let types = &self.scope.types;
        let Some(variable) = types.variables.get(settings.len()) else {
            let index = settings.len() - types.variables.len();
            let next = self.variant.spec_over.iter().nth(index);
            return next.map_or(Ok(Vec::new()), |(name, values)| self.values(name, values, settings, index));
        };
        let setting = |element: &super::Element| {
            let (name, value) = (variable.name.clone(), types.name_of(*element));
            let guard = Formula {
                program: Program::equals(variable.register, element.0),
                source: parse(&format!("{name} == {value}"), Part::Whole)?,
                lets: Box::default(),
            };
            Ok(Setting { name, value, guard, folded: Value::constant(element.0, Sort::Type) })
        };
        variable.choices.iter().map(setting).collect()
    }

    fn values(
        &self,
        name: &str,
        values: &[Expr],
        settings: &[Setting],
        index: usize,
    ) -> Checked<Vec<Setting>> {
        let (context, part) = (self.context(settings), Part::SpecOver(index));
        if !is_identifier(name) {
            return fail(part, format!("`{}` is not a name; give it one with `let`", name.escape_debug()));
        }
        let (_, Value { sort, dtype, .. }) =
            context.compile(&parse(name, part)?, Stage::Arguments, None, part)?;
        if sort == Sort::Type {
            return fail(part, format!("`{name}` is a type, which `spec` can use as it is"));
        }
        if !(1..=MOST_CASES).contains(&values.len()) {
            return fail(part, format!("`{name}` needs 1 to {MOST_CASES} values"));
        }
        let (mut choices, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for value in values {
            let (formula, mut folded) = context.compile(value, Stage::Device, Some(sort), part)?;
            if !value.names().is_empty() {
                return fail(
                    part,
                    format!("the values of `{name}` must be written out, but one is `{value}`"),
                );
            }
            if let Some((dtype, constant)) = dtype.zip(formula.program.as_constant())
                && Fill::encode(constant, dtype).is_none()
            {
                return fail(part, format!("`{name}` is {dtype}, so it cannot be {value}"));
            }
            let operand = match dtype {
                // An argument is rounded to its type, so 0.1 must be as well.
                Some(dtype) if dtype.is_float() => {
                    let cast = format!("{dtype}({value})");
                    folded = context.compile(&parse(&cast, part)?, Stage::Device, None, part)?.1;
                    cast
                }
                _ if value.as_str().contains(['?', '=', '<', '>', '&', '|']) => format!("({value})"),
                _ => value.to_string(),
            };
            if !seen.insert(folded.operand) {
                return fail(part, format!("`{name}` lists {value} twice"));
            }
            let guard = context.formula(
                &parse(&format!("{name} == {operand}"), part)?,
                Stage::Arguments,
                Sort::Bool,
                part,
            )?;
            choices.push(Setting {
                name: name.into(),
                value: value.to_string(),
                guard,
                folded: Value { dtype, ..folded },
            });
        }
        Ok(choices)
    }
}

pub(super) fn parse(text: &str, part: Part) -> Checked<Expr> {
    text.parse().or_else(|error: crate::SyntaxError| fail(part, error.message))
}
