//! The steps that change a program's state.

use std::sync::Arc;

use kernpak_package::plan::Routine;

use super::create::add_routines;
use super::{Build, BuildStatus, Log, Program, Source, State};
use crate::backend::{Constant, Image, Job, LoadError};
use crate::{Device, Error, Result};

impl Program {
    /// Makes IL or a native binary executable on every device where it is not yet.
    pub fn build(&mut self) -> Result<()> {
        self.build_on(self.context.clone().devices())
    }

    /// The same on some of its devices. A failure on one does not stop the others.
    pub fn build_on(&mut self, devices: &[Device]) -> Result<()> {
        self.step("build", devices, &[State::Il, State::Native, State::Executable], Build::make_executable)
    }

    /// Makes IL an object on every device, with the options and constants that it has now. A driver
    /// may put the real work off until the link.
    pub fn compile(&mut self) -> Result<()> {
        self.compile_on(self.context.clone().devices())
    }

    /// The same on some of its devices.
    pub fn compile_on(&mut self, devices: &[Device]) -> Result<()> {
        self.step("compile", devices, &[State::Il], |build| {
            build.pass_options_on();
            if let Source::Units(units) = &build.source {
                build.builder.check(&units[0], &mut build.log)?;
            }
            build.stage = State::Object;
            Ok(())
        })
    }

    /// Makes an object executable on every device where it is not yet. [`from_objects`](Self::from_objects)
    /// makes one of several.
    pub fn link(&mut self) -> Result<()> {
        self.link_on(self.context.clone().devices())
    }

    /// The same on some of its devices.
    pub fn link_on(&mut self, devices: &[Device]) -> Result<()> {
        self.step("link", devices, &[State::Object, State::Executable], Build::make_executable)
    }

    /// Builds each program as a module of its own, and resolves their imports against each other
    /// (Level Zero). They must have the same devices. On each, none may be executable yet, unless all are.
    pub fn link_dynamically(programs: &mut [&mut Self]) -> Result<()> {
        let devices = programs
            .first()
            .ok_or_else(|| Error::invalid("a link needs at least one program"))?
            .devices()
            .to_vec();
        if !devices[0].dialect().links_dynamically {
            return Err(Error::unsupported(
                "only Level Zero links modules dynamically; use `Program::from_objects`",
            ));
        }
        if programs.iter().any(|program| program.devices() != devices) {
            return Err(Error::invalid("programs that are linked dynamically must have the same devices"));
        }
        let mut pending = Vec::new();
        for position in 0..devices.len() {
            let builds = programs.iter().map(|program| &program.builds[position]);
            match builds.partition::<Vec<_>, _>(|build| build.stage == State::Executable) {
                (_, waiting) if waiting.is_empty() => {}
                (done, _) if done.is_empty() => pending.push(position),
                (done, _) => return Err(done[0].wrong_state("link")),
            }
        }
        let outcomes = pending.into_iter().map(|position| {
            let mut builds: Vec<_> =
                programs.iter_mut().map(|program| &mut program.builds[position]).collect();
            let mut log = Log::default();
            let outcome = link_dynamically(&mut builds, &mut log);
            let report = builds[0].conclude(outcome, log);
            let (status, log) = (builds[0].status, builds[0].log.clone());
            builds.iter_mut().for_each(|build| (build.status, build.log) = (status, log.clone()));
            report
        });
        gather("link", outcomes.collect())
    }

    /// A wrong state on any device stops the step before it starts on any.
    fn step(
        &mut self,
        action: &'static str,
        devices: &[Device],
        stages: &[State],
        work: impl Fn(&mut Build) -> Result<(), LoadError>,
    ) -> Result<()> {
        let mut positions = self.select(devices, action, |build| stages.contains(&build.stage))?;
        positions.retain(|position| self.builds[*position].stage != State::Executable);
        let outcomes = positions.into_iter().map(|position| {
            let build = &mut self.builds[position];
            build.log = Log::default();
            let outcome = work(build);
            let log = std::mem::take(&mut build.log);
            build.conclude(outcome, log)
        });
        gather(action, outcomes.collect())
    }
}

fn link_dynamically(builds: &mut [&mut Build], log: &mut Log) -> Result<(), LoadError> {
    let images = builds.iter_mut().map(|build| build.load(true, log)).collect::<Result<_, _>>()?;
    let images = builds[0].device().driver().link_dynamically(images, log)?;
    let mut built: Vec<_> = builds.iter().map(|build| Build::clone(build)).collect();
    built.iter_mut().zip(images).try_for_each(|(build, image)| build.finish(image))?;
    builds.iter_mut().zip(built).for_each(|(build, built)| **build = built);
    Ok(())
}

/// One error with the whole log of each device that refused the code, unless something else went wrong.
fn gather(action: &'static str, outcomes: Vec<Result<(), LoadError>>) -> Result<()> {
    let mut reports = Vec::new();
    for outcome in outcomes {
        match outcome {
            Ok(()) => {}
            Err(LoadError::Refused(report)) => reports.push(report),
            Err(LoadError::Failed(error)) => return Err(error),
        }
    }
    if reports.is_empty() { Ok(()) } else { Err(Error::Build { action, log: reports.join("\n") }) }
}

impl Build {
    /// Records how a step ended. A refusal comes back with the device's name and the whole log.
    fn conclude(&mut self, outcome: Result<(), LoadError>, log: Log) -> Result<(), LoadError> {
        (self.status, self.log) =
            (if outcome.is_ok() { BuildStatus::Succeeded } else { BuildStatus::Failed }, log);
        outcome.map_err(|error| {
            let reason = match &error {
                LoadError::Refused(reason) => reason.clone(),
                LoadError::Failed(error) => error.to_string(),
            };
            let said = self.log.to_string().lines().map(|line| format!("\n    {line}")).collect::<String>();
            if self.log.errors.is_empty() {
                self.log.errors.clone_from(&reason);
            }
            match error {
                LoadError::Refused(_) => LoadError::Refused(format!("  {}: {reason}{said}", self.device())),
                failed => failed,
            }
        })
    }

    /// An object's code keeps the options that it was compiled with; its own are then the link's.
    fn pass_options_on(&mut self) {
        if let (Source::Units(units), State::Il) = (&mut self.source, self.stage) {
            units[0].options = self.options.clone();
        }
    }

    fn load(&mut self, dynamic: bool, log: &mut Log) -> Result<Arc<dyn Image>, LoadError> {
        self.pass_options_on();
        match &self.source {
            Source::Units(units) => self.builder.build(&Job { units, options: &self.options, dynamic }, log),
            Source::Binary(binary) => self.device().driver().load_binary(binary, log),
            Source::Handle => Err(self.wrong_state("build").into()),
        }
    }

    fn make_executable(&mut self) -> Result<(), LoadError> {
        let mut log = Log::default();
        let image = self.load(false, &mut log);
        self.log = log;
        let mut built = self.clone();
        built.finish(image?)?;
        built.compile_functions()?;
        *self = built;
        Ok(())
    }

    pub(super) fn finish(&mut self, image: Arc<dyn Image>) -> Result<()> {
        let mut routines = image.routines()?;
        // A binary's interface already has what its constants made of it.
        let is_complete = matches!(self.source, Source::Binary(_));
        // Code that is linked before the driver sees it can gain slots, so it speaks for itself.
        if is_complete || !image.compiles_each_function() {
            std::mem::swap(&mut routines, &mut self.interface.routines);
        }
        add_routines(&mut routines, std::mem::take(&mut self.interface.routines));
        self.interface.routines = routines;
        self.fix_blocks();
        (self.image, self.stage, self.status) = (Some(image), State::Executable, BuildStatus::Succeeded);
        Ok(())
    }

    /// Gives each work-group the size that the program's constants have set.
    fn fix_blocks(&mut self) {
        let Source::Units(units) = &self.source else { return };
        for unit in units {
            size_blocks(&mut self.interface.routines, &unit.constants);
        }
    }
}

/// Fixes each axis of a work-group that one of `constants` sets, so that metadata cannot overrule it.
pub(crate) fn size_blocks(routines: &mut [Routine], constants: &[Constant]) {
    for entry in routines.iter_mut().map(|routine| &mut routine.entry) {
        for (size, id) in entry.block.iter_mut().flatten().zip(&mut entry.block_ids) {
            if let Some(constant) = constants.iter().find(|constant| Some(constant.id) == *id) {
                (*size, *id) = (u32::try_from(constant.bits).unwrap_or(u32::MAX), None);
            }
        }
    }
}
