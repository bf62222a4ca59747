//! A variant that suits a device, and its code once that is built.

use std::sync::{Arc, Mutex, OnceLock};

use kernpak_package::plan::{Formula, Scope, Test, VariantPlan};
use kernpak_package::{Backend, Effects, Fit, Kernel, Variant};

use super::call::Call;
use super::fill::{Destination, Slots};
use super::geometry::Given;
use super::misfit::{Misfit, Problem, Stop};
use super::recipe::{Bounds, Recipe};
use super::{Frame, Geometry};
use crate::backend::{Function, FunctionRequest, LoadError};
use crate::module::Site;
use crate::order::Resource;
use crate::{Result, lock};

pub(super) struct Candidate {
    /// The guards that need no interpreter. They cannot fail, so they can go first.
    tests: Box<[Test]>,
    other_guards: Box<[Formula]>,
    built: OnceLock<Box<Built>>,
    /// Why the driver refused every image, if it has.
    refusal: OnceLock<String>,
    pub plan: VariantPlan,
    /// Its position in the kernel.
    pub index: usize,
    /// The images that suit the device, best first, by position in the variant.
    images: Vec<(usize, Fit)>,
    building: Mutex<()>,
}

/// All that a launch needs once its variant is chosen.
pub(super) struct Built {
    pub function: Arc<dyn Function>,
    pub resource: Resource,
    pub slots: Slots,
    /// Where each argument goes as it is, if a prepared launch can be given new ones.
    pub routes: Option<Box<[Destination]>>,
    pub dependent: bool,
    touches_anything: bool,
    /// For a launch that takes all its sizes from the contract.
    recipe: Recipe,
    /// For each choice of sizes that a caller gives, made when it is first needed.
    given_recipes: [OnceLock<Box<Recipe>>; Given::COUNT],
    bounds: Bounds,
}

impl Candidate {
    pub fn new(index: usize, plan: VariantPlan, images: Vec<(usize, Fit)>) -> Self {
        let open = || plan.guards.iter().filter(|guard| guard.program.as_constant().is_none());
        Self {
            tests: open().filter_map(|guard| guard.program.as_test()).collect(),
            other_guards: open().filter(|guard| guard.program.as_test().is_none()).cloned().collect(),
            built: OnceLock::new(),
            refusal: OnceLock::new(),
            plan,
            index,
            images,
            building: Mutex::default(),
        }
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
        site: &Site,
        frame: &mut Frame,
    ) -> Result<&'a Built, Stop<'a>> {
        let registers = &mut frame.registers;
        let mut fits = self.tests.iter().all(|test| test.holds(registers));
        for guard in &self.other_guards {
            fits = fits
                && guard
                    .program
                    .run(registers)
                    .map_err(|fault| Stop::Expression(guard, Problem::Fault(fault)))?
                    != 0;
        }
        if !fits {
            return Err(Misfit::Guard(&self.plan.guards).into());
        }
        let built = match self.built.get() {
            Some(built) => built,
            None => self.build(call.kernel, call.scope, site)?.map_err(Misfit::Refused)?,
        };
        let recipe = given.map(Geometry::given).map_or(&built.recipe, |given| {
            built.given_recipes[given.index()]
                .get_or_init(|| Recipe::new(&self.plan, &built.bounds, &built.slots, given).into())
        });
        recipe.run(given, registers).map_err(|failure| recipe.explain(failure, registers))?;
        built.slots.fill(call, registers, &mut frame.draft)?;
        Recipe::store_sizes(registers, &mut frame.draft.dispatch);
        frame.draft.dispatch.touches_anything = built.touches_anything;
        Ok(built)
    }

    /// Builds the first image that the driver takes. A failure that is not a refusal is not remembered.
    #[cold]
    pub fn build(&self, kernel: &Kernel, scope: &Scope, site: &Site) -> Result<Result<&Built, &str>> {
        let outcome =
            || self.built.get().map(|built| Ok(&**built)).or_else(|| Some(Err(self.refusal.get()?.as_str())));
        let _building = outcome().is_none().then(|| lock(&self.building));
        if let Some(outcome) = outcome() {
            return Ok(outcome);
        }
        let variant = &kernel.variants[self.index];
        let mut refusals = Vec::new();
        for (position, fit) in &self.images {
            match self.build_image(variant, *position, fit, scope, site) {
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
        variant: &Variant,
        position: usize,
        fit: &Fit,
        scope: &Scope,
        site: &Site,
    ) -> Result<Built, LoadError> {
        let (code, device) = (&variant.code[position], &site.device);
        let limits = &device.info().profile.limits;
        let slots = Slots::new(variant, &self.plan, limits);
        let function =
            site.image(code)?.function(&FunctionRequest { variant, code, fit, layout: &self.plan.layout })?;
        let bounds = Bounds::new(&*function, &code.entry, fit, limits, device.backend() == Backend::Cuda);
        let bounds = bounds.map_err(LoadError::Refused)?;
        Ok(Built {
            resource: Resource::new(device, Arc::clone(&function) as _),
            function,
            dependent: variant.dependent,
            touches_anything: variant.effects != Effects::Arguments,
            recipe: Recipe::new(&self.plan, &bounds, &slots, Given::default()),
            given_recipes: Default::default(),
            routes: slots.routes(&scope.inputs),
            slots,
            bounds,
        })
    }
}
