//! A variant that suits a device, and its code once that is built.

use std::sync::{Arc, Mutex, OnceLock};

use kernpak_package::plan::{Formula, Test, VariantPlan};
use kernpak_package::{Backend, Effects, Fit, Kernel, Variant};

use super::bind::Call;
use super::fill::Slots;
use super::geometry::Sizing;
use super::misfit::{Misfit, Stop, evaluate};
use super::{Frame, Geometry};
use crate::backend::{Function, FunctionRequest, LoadError, Shape};
use crate::module::Site;
use crate::order::Resource;
use crate::{Result, lock};

pub(super) struct Candidate {
    /// The guards that need no interpreter. They cannot fail, so they can go first.
    tests: Box<[Test]>,
    other_guards: Box<[Formula]>,
    /// The code, or why the driver refused every image.
    built: OnceLock<Result<Built, String>>,
    pub slots: Slots,
    pub plan: VariantPlan,
    pub dependent: bool,
    pub touches_anything: bool,
    /// Its position in the kernel.
    pub index: usize,
    /// The images that suit the device, best first, by position in the variant.
    images: Vec<(usize, Fit)>,
    building: Mutex<()>,
}

pub(super) struct Built {
    pub function: Arc<dyn Function>,
    pub resource: Resource,
    sizing: Sizing,
}

impl Candidate {
    pub fn new(
        kernel: &Kernel,
        index: usize,
        plan: VariantPlan,
        images: Vec<(usize, Fit)>,
        site: &Site,
    ) -> Self {
        let variant = &kernel.variants[index];
        let open = || plan.guards.iter().filter(|guard| guard.program.as_constant().is_none());
        Self {
            tests: open().filter_map(|guard| guard.program.as_test()).collect(),
            other_guards: open().filter(|guard| guard.program.as_test().is_none()).cloned().collect(),
            built: OnceLock::new(),
            slots: Slots::new(variant, &plan, &site.device.info().profile.limits),
            plan,
            dependent: variant.dependent,
            touches_anything: variant.effects != Effects::Arguments,
            index,
            images,
            building: Mutex::default(),
        }
    }

    /// Readies `frame` for a launch of this variant. There is no shape if the grid is empty.
    #[inline]
    pub fn prepare<'a>(
        &'a self,
        call: &Call<'_>,
        given: Option<&Geometry>,
        site: &Site,
        frame: &mut Frame,
    ) -> Result<Option<(&'a Built, Shape)>, Stop<'a>> {
        let registers = &mut frame.registers;
        if !self.tests.iter().all(|test| test.holds(registers)) {
            return Err(Misfit::Guard(&self.plan.guards).into());
        }
        for guard in &self.other_guards {
            if evaluate(guard, registers)? == 0 {
                return Err(Misfit::Guard(&self.plan.guards).into());
            }
        }
        let built = match self.built.get() {
            Some(built) => built,
            None => self.build(call.kernel, site)?,
        };
        let built = built.as_ref().map_err(|reason| Misfit::Refused(reason))?;
        let Some(shape) = built.sizing.resolve(&self.plan, given, registers)? else { return Ok(None) };
        self.slots.fill(call, frame)?;
        Ok(Some((built, shape)))
    }

    /// Builds the first image that the driver takes. A failure that is not a refusal is not remembered.
    #[cold]
    pub fn build(&self, kernel: &Kernel, site: &Site) -> Result<&Result<Built, String>> {
        let _building = lock(&self.building);
        if let Some(built) = self.built.get() {
            return Ok(built);
        }
        let variant = &kernel.variants[self.index];
        let mut refusals = Vec::new();
        for (position, fit) in &self.images {
            match self.build_image(variant, *position, fit, site) {
                Ok(built) => return Ok(self.built.get_or_init(|| Ok(built))),
                Err(LoadError::Failed(error)) => return Err(error),
                Err(LoadError::Refused(reason)) => {
                    let code = &variant.code[*position];
                    refusals.push(format!("{} {}: {reason}", code.target, code.format));
                }
            }
        }
        Ok(self.built.get_or_init(|| Err(refusals.join("; "))))
    }

    fn build_image(
        &self,
        variant: &Variant,
        position: usize,
        fit: &Fit,
        site: &Site,
    ) -> Result<Built, LoadError> {
        let (code, device) = (&variant.code[position], &site.device);
        let function =
            site.image(code)?.function(&FunctionRequest { variant, code, fit, layout: &self.plan.layout })?;
        let dynamic_shared = device.backend() == Backend::Cuda;
        let sizing = Sizing::new(&*function, &code.entry, fit, &device.info().profile.limits, dynamic_shared);
        let sizing = sizing.map_err(LoadError::Refused)?;
        Ok(Built { resource: Resource::new(device, Arc::clone(&function) as _), function, sizing })
    }
}
