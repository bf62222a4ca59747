//! Code on its way to being runnable, driven step by step. `docs/programs.md` has the state machine.

mod create;
mod kernels;
mod options;
mod steps;

use std::fmt;
use std::sync::Arc;

use kernpak_package::plan::Interface;
use kernpak_package::{DType, Metadata, Scalar, SpecConstant, Target};

use crate::backend::{Constant, Image, Unit};
use crate::compile::Builder;
use crate::{Context, Device, Error, Result};
pub(crate) use create::routine;
pub use options::{BuildOptions, BuildStatus, Log, State};
pub(crate) use steps::size_blocks;

/// Device code with a [`State`], options, a log and a binary for each of its devices.
///
/// Loading a package takes these steps by itself. A program is for code that has no package: what a
/// compiler has just made, or another library has loaded. Its kernels and globals outlive it.
pub struct Program {
    context: Context,
    /// One for each device, in order.
    builds: Vec<Build>,
    il: Option<Arc<[u8]>>,
    /// Those that its code declares.
    constants: Vec<SpecConstant>,
}

/// A program on one device.
#[derive(Clone)]
struct Build {
    builder: Builder,
    /// Never invalid: that is `status`.
    stage: State,
    status: BuildStatus,
    source: Source,
    options: BuildOptions,
    log: Log,
    interface: Interface,
    /// What its kernels are checked against the device as.
    target: Target,
    /// There exactly when it is executable.
    image: Option<Arc<dyn Image>>,
}

#[derive(Clone)]
enum Source {
    /// One, unless it was put together from other programs.
    Units(Vec<Unit>),
    /// What a driver made, which cannot be linked into anything.
    Binary(Arc<[u8]>),
    /// A module that came built.
    Handle,
}

impl Build {
    fn device(&self) -> &Device {
        &self.builder.device
    }

    fn state(&self) -> State {
        if self.status == BuildStatus::Failed { State::Invalid } else { self.stage }
    }

    fn wrong_state(&self, action: &'static str) -> Error {
        Error::ProgramState {
            action,
            device: self.device().to_string(),
            state: self.state(),
            advice: self.advice(),
        }
    }

    fn advice(&self) -> &'static str {
        match self.stage {
            State::Il => "it can be built or compiled",
            State::Native => "it can be built",
            State::Object => "it can be linked",
            _ => "make another from the same code",
        }
    }

    fn image(&self, action: &'static str) -> Result<&Arc<dyn Image>> {
        self.image.as_ref().ok_or_else(|| self.wrong_state(action))
    }

    fn native_binary(&self) -> Result<Vec<u8>> {
        match (&self.source, self.state()) {
            (Source::Binary(bytes), State::Native) => Ok(bytes.to_vec()),
            (Source::Units(units), State::Native) => Ok(units[0].bytes()?.into_owned()),
            _ => self.image("give the binary of")?.binary(),
        }
    }
}

impl Program {
    /// Its devices, and its cache.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Its devices, in the order of its binaries.
    pub fn devices(&self) -> &[Device] {
        self.context.devices()
    }

    /// The IL that it was made from, if it was.
    pub fn il(&self) -> Option<&[u8]> {
        self.il.as_deref()
    }

    /// How far it has come on `device`.
    pub fn state(&self, device: &Device) -> Result<State> {
        Ok(self.on(device)?.state())
    }

    /// The outcome of its last step there.
    pub fn status(&self, device: &Device) -> Result<BuildStatus> {
        Ok(self.on(device)?.status)
    }

    /// What the driver said in that step.
    pub fn log(&self, device: &Device) -> Result<&Log> {
        Ok(&self.on(device)?.log)
    }

    /// The options for its next step there, or those that made it executable.
    pub fn options(&self, device: &Device) -> Result<&BuildOptions> {
        Ok(&self.on(device)?.options)
    }

    /// Replaces the options on `devices`, none of which may be executable yet.
    pub fn set_options(&mut self, devices: &[Device], options: &BuildOptions) -> Result<()> {
        self.change_options(devices, options, |_| options.clone())
    }

    /// Adds to the options on `devices`: typed settings replace those before, and flags follow them.
    pub fn append_options(&mut self, devices: &[Device], options: &BuildOptions) -> Result<()> {
        self.change_options(devices, options, |earlier| earlier.and(options))
    }

    fn change_options(
        &mut self,
        devices: &[Device],
        given: &BuildOptions,
        change: impl Fn(&BuildOptions) -> BuildOptions,
    ) -> Result<()> {
        given.problem().map_or(Ok(()), |problem| Err(Error::invalid(problem)))?;
        for position in self.select(devices, "set options on", |build| build.stage != State::Executable)? {
            self.builds[position].options = change(&self.builds[position].options);
        }
        Ok(())
    }

    /// The specialization constants that its IL declares.
    pub fn constants(&self) -> &[SpecConstant] {
        &self.constants
    }

    /// Sets a constant, given by its name or its id in decimal, on each device where it is still IL.
    /// The value is converted to the constant's type, and must fit it.
    pub fn set_constant(&mut self, constant: &str, value: impl Into<Scalar>) -> Result<()> {
        let declared @ &SpecConstant { id, dtype, .. } = self.constant(constant)?;
        let bits =
            crate::kernel_options::constant_bits(declared, constant, value.into(), &self.devices()[0])?;
        self.store_constant(Constant { id, dtype, bits });
        Ok(())
    }

    /// The same from little-endian bytes, which must be exactly as many as its type has.
    pub fn set_constant_bytes(&mut self, constant: &str, bytes: &[u8]) -> Result<()> {
        let SpecConstant { id, dtype, .. } = *self.constant(constant)?;
        if bytes.len() != dtype.bytes() as usize {
            let (size, given) = (dtype.bytes(), bytes.len());
            return Err(Error::invalid(format!(
                "specialization constant `{constant}` is {dtype} and has {size} bytes, not {given}"
            )));
        }
        let bits = crate::little_endian(bytes);
        self.store_constant(Constant {
            id,
            dtype,
            bits: if dtype == DType::Bool { bits.min(1) } else { bits },
        });
        Ok(())
    }

    fn constant(&self, key: &str) -> Result<&SpecConstant> {
        if self.builds.iter().all(|build| build.stage != State::Il) {
            return Err(self.builds[0].wrong_state("set a constant of"));
        }
        self.constants.iter().find(|constant| constant.is_called(key)).ok_or_else(|| {
            let known: Vec<_> = self.constants.iter().map(SpecConstant::key).collect();
            Error::invalid(format!(
                "the program has no specialization constant `{key}`{}",
                crate::hint(key, &known)
            ))
        })
    }

    fn store_constant(&mut self, constant: Constant) {
        for build in self.builds.iter_mut().filter(|build| build.stage == State::Il) {
            let Source::Units(units) = &mut build.source else { continue };
            let constants = &mut units[0].constants;
            constants.retain(|earlier| earlier.id != constant.id);
            constants.insert(constants.partition_point(|earlier| earlier.id < constant.id), constant);
        }
    }

    /// Adds limits and public names, for the kernels and globals that are got from now on. They go
    /// with the program through a link, and into its binaries.
    ///
    /// Limits go by a kernel's symbol. One that the program is known to lack is an error.
    pub fn add_metadata(&mut self, metadata: &Metadata) -> Result<()> {
        let extended = self.builds.iter().map(|build| {
            metadata.kernels().try_for_each(|symbol| build.require_symbol(symbol))?;
            let mut interface = build.interface.clone();
            interface.metadata.extend(metadata);
            interface
                .routines
                .iter()
                .try_for_each(|routine| kernels::entry(routine, &interface.metadata).map(|_| ()))?;
            Ok(interface)
        });
        let extended = extended.collect::<Result<Vec<_>>>()?;
        self.builds.iter_mut().zip(extended).for_each(|(build, interface)| build.interface = interface);
        Ok(())
    }

    /// The code on `device` as its driver has it, such as a cubin. It must be native or executable.
    pub fn native_binary(&self, device: &Device) -> Result<Vec<u8>> {
        self.on(device)?.native_binary()
    }

    /// For each device, its native binary with the signatures and metadata that the program knows.
    /// [`from_binaries`](Self::from_binaries) loads them with no compiling. A device where the
    /// program is neither native nor executable has `None`.
    pub fn binaries(&self) -> Result<Vec<Option<Vec<u8>>>> {
        let binary = |build: &Build| {
            let has_one = matches!(build.state(), State::Native | State::Executable);
            let wrap = |native: Vec<u8>| {
                build.interface.wrap(&native).map_err(|error| Error::invalid(error.to_string()))
            };
            has_one.then(|| build.native_binary().and_then(wrap)).transpose()
        };
        self.builds.iter().map(binary).collect()
    }

    /// The module on `device`, for the back ends' raw handles.
    pub(crate) fn image(&self, device: &Device) -> Result<&dyn Image> {
        Ok(&**self.on(device)?.image("give the handle of")?)
    }

    fn position(&self, device: &Device) -> Result<usize> {
        let position = self.devices().iter().position(|own| own == device);
        position.ok_or_else(|| Error::invalid(format!("{device} is not one of the program's devices")))
    }

    fn on(&self, device: &Device) -> Result<&Build> {
        Ok(&self.builds[self.position(device)?])
    }

    /// The positions of `devices`, each once, if all of them allow `action`.
    fn select(
        &self,
        devices: &[Device],
        action: &'static str,
        allows: impl Fn(&Build) -> bool,
    ) -> Result<Vec<usize>> {
        let mut positions = devices.iter().map(|device| self.position(device)).collect::<Result<Vec<_>>>()?;
        crate::sort::ascending(&mut positions);
        positions.dedup();
        match positions.iter().map(|position| &self.builds[*position]).find(|build| !allows(build)) {
            Some(build) => Err(build.wrong_state(action)),
            None if positions.is_empty() => {
                Err(Error::invalid(format!("cannot {action} a program for no devices")))
            }
            None => Ok(positions),
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Program ")?;
        f.debug_map().entries(self.builds.iter().map(|build| (build.device(), build.state()))).finish()
    }
}
