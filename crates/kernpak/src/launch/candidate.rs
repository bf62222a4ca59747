//! One case of a variant that suits a device, and its code once that is built.

use std::sync::{Arc, OnceLock};

use kernpak_package::plan::{Condition, Formula, Registers, Test, Usable, VariantPlan};
use kernpak_package::{Effects, Fit};

use super::bounds::Bounds;
use super::call::Call;
use super::fill::{Destination, Slots};
use super::geometry::Given;
use super::misfit::{Misfit, Problem, Stop};
use super::pattern::Pattern;
use super::recipe::Recipe;
use super::sieve::Sieve;
use super::{Frame, Geometry, Plan};
use crate::Result;
use crate::backend::{Function, FunctionRequest, Image, LoadError};
use crate::order::Resource;
use crate::site::Made;

/// What a variant's cases have built, by image and fit. Those that differ only in type share it.
pub(super) type Functions = Arc<Made<(usize, Fit), Arc<dyn Function>>>;

pub(super) struct Candidate {
    /// The guards that its sieve leaves: those that need no interpreter, and the others.
    tests: Box<[Test]>,
    other_guards: Box<[Formula]>,
    built: OnceLock<Box<Built>>,
    /// Why the driver refused every image, if it has.
    refusal: OnceLock<String>,
    pub plan: VariantPlan,
    /// The variant's position in the kernel.
    pub index: usize,
    /// The images that suit the device, best first, by position in the variant.
    images: Vec<(usize, Fit)>,
    functions: Functions,
}

/// The guards that are still to be checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guards {
    All,
    Unsifted,
}

/// All that a launch needs once its variant is chosen.
pub(super) struct Built {
    pub function: Arc<dyn Function>,
    pub resource: Resource,
    pub slots: Slots,
    /// Where each argument goes as it is, and how a prepared launch is given a new one.
    pub routes: Box<[Box<[Destination]>]>,
    pub patterns: Box<[Pattern]>,
    /// The position of its code in the variant.
    pub image: usize,
    pub loaded: Arc<dyn Image>,
    pub fit: Fit,
    pub dependent: bool,
    pub touches_anything: bool,
    /// For a launch that takes all its sizes from the contract.
    recipe: Recipe,
    /// For each choice of sizes that a caller gives, made when it is first needed.
    given_recipes: [OnceLock<Box<Recipe>>; Given::COUNT],
    pub bounds: Bounds,
}

impl Candidate {
    pub fn new(Usable { variant, plan, images }: Usable, sieve: &Sieve, functions: Functions) -> Self {
        let (mut tests, mut other_guards) = (Vec::new(), Vec::new());
        for guard in plan.guards.iter().filter(|guard| guard.program.as_constant().is_none()) {
            let condition = Condition::new(&guard.program);
            match condition.as_test() {
                _ if sieve.decides(&condition) => {}
                Some(test) => tests.push(test),
                None => other_guards.push(guard.clone()),
            }
        }
        Self {
            tests: tests.into(),
            other_guards: other_guards.into(),
            built: OnceLock::new(),
            refusal: OnceLock::new(),
            plan,
            index: variant,
            images,
            functions,
        }
    }

    /// A guard that has no value is an error only if no other is false, so their order is free.
    #[inline]
    fn check_guards(&self, guards: Guards, registers: &mut Registers) -> Result<(), Stop<'_>> {
        let (misfit, mut outcome) = (Misfit::Guard(&self.plan.guards), Ok(()));
        if !self.tests.iter().all(|test| test.holds(registers)) {
            return Err(misfit.into());
        }
        for guard in if guards == Guards::All { &self.plan.guards[..] } else { &self.other_guards } {
            match guard.program.run(registers) {
                Ok(0) => return Err(misfit.into()),
                Ok(_) => {}
                Err(fault) => outcome = outcome.and(Err(Stop::Expression(guard, Problem::Fault(fault)))),
            }
        }
        outcome
    }

    #[inline]
    pub fn built(&self) -> Option<&Built> {
        self.built.get().map(Box::as_ref)
    }

    /// Makes the frame's draft a launch of this variant.
    pub fn prepare<'a>(
        &'a self,
        call: &Call<'_>,
        given: Option<&Geometry>,
        guards: Guards,
        plan: &Plan,
        frame: &mut Frame,
    ) -> Result<&'a Built, Stop<'a>> {
        let registers = &mut frame.registers;
        self.check_guards(guards, registers)?;
        let built = match self.built.get() {
            Some(built) => built,
            None => self.build(plan)?.map_err(Misfit::Refused)?,
        };
        let recipe = given.map(Geometry::given).map_or(&built.recipe, |given| {
            built.given_recipes[given.index()]
                .get_or_init(|| Recipe::new(&self.plan, &built.bounds, &built.slots, given).into())
        });
        recipe.run(given, registers).map_err(|failure| recipe.explain(failure, registers))?;
        built.slots.fill(call, registers, &mut frame.draft)?;
        Recipe::store_sizes(registers, &mut frame.draft.dispatch);
        (frame.draft.dispatch.touches_anything, frame.draft.dispatch.dependent) =
            (built.touches_anything, built.dependent);
        Ok(built)
    }

    /// What came of building it, if that has been tried.
    pub fn outcome(&self) -> Option<Result<&Built, &str>> {
        self.built().map(Ok).or_else(|| Some(Err(self.refusal.get()?.as_str())))
    }

    /// Builds the first image that the driver takes. A failure that is not a refusal is not remembered.
    #[cold]
    pub fn build(&self, plan: &Plan) -> Result<Result<&Built, &str>> {
        if let Some(outcome) = self.outcome() {
            return Ok(outcome);
        }
        let variant = &plan.kernel.variants[self.index];
        let mut refusals = Vec::new();
        for (position, fit) in &self.images {
            match self.build_image(*position, fit, plan) {
                Ok(built) => return Ok(Ok(self.built.get_or_init(|| built.into()))),
                Err(LoadError::Failed(error)) => return Err(error),
                Err(LoadError::Refused(reason)) => {
                    let code = &variant.code[*position];
                    refusals.push(format!("{} {}: {reason}", code.target, code.format));
                }
            }
        }
        Ok(Err(self.refusal.get_or_init(|| refusals.join("; "))))
    }

    fn build_image(
        &self,
        image: usize,
        fit: &Fit,
        Plan { kernel, subject, site, .. }: &Plan,
    ) -> Result<Built, LoadError> {
        let (variant, device) = (&kernel.variants[self.index], &site.builder.device);
        let (code, limits) = (&variant.code[image], &device.info().profile.limits);
        let loaded = site.image(variant, code, fit)?;
        let request =
            FunctionRequest { variant, code, fit, layout: &self.plan.layout, cache: &site.builder.cache };
        let function = self.functions.get((image, fit.clone()), || Arc::clone(&loaded).function(&request))?;
        let slots = Slots::new(variant, &self.plan, limits);
        let routes = slots.routes(&subject.scope.inputs);
        let bounds = Bounds::new(&*function, &code.entry, fit, limits, device.dialect().has_dynamic_shared);
        let bounds = bounds.map_err(LoadError::Refused)?;
        Ok(Built {
            resource: Resource::new(device, Arc::clone(&function) as _),
            function,
            dependent: variant.dependent,
            touches_anything: variant.effects != Effects::Arguments,
            recipe: Recipe::new(&self.plan, &bounds, &slots, Given::default()),
            given_recipes: Default::default(),
            patterns: routes
                .iter()
                .enumerate()
                .map(|(param, route)| Pattern::blank(param, subject, route))
                .collect(),
            routes,
            image,
            loaded,
            fit: fit.clone(),
            slots,
            bounds,
        })
    }
}
