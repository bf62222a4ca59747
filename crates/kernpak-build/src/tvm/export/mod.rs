//! Hands kernels and constants to TVM.

mod convention;
mod modules;
mod shader;

use std::fs;
use std::path::{Path, PathBuf};

use kernpak_package::{Backend, Format, Package, Target, write_atomically};
use kernpak_tvm::{Code, ConstantModule, DeviceModule, Era, Library, Module, Parameters, SideFile, Tensor};

use super::files::{self, TvmFile};
use super::import::Importer;
use crate::compile::Workshop;
use crate::input::Input;
use crate::loader::Loader;
use crate::{Error, open};

/// Writes a package, or part of one, in the formats of one release of TVM.
///
/// The output's extension gives its kind: `.so` or `.tar` for a library, `.params` for the constants, and
/// `.vulkan`, `.ptx`, `.cubin` or `.cl` for a loose module, whose side file goes beside it.
#[derive(Debug, Clone)]
pub struct Export {
    era: Era,
    backend: Option<Backend>,
    target: Option<Target>,
    kernels: Vec<String>,
    variant: Option<String>,
}

/// What an [`Export`] wrote.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Exported {
    /// The output, and then its side file if it has one.
    pub files: Vec<PathBuf>,
    /// How TVM must call each function, with what the contract would have worked out. TVM keeps none of that.
    pub calls: Vec<String>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    SharedObject,
    Archive,
    Parameters,
    /// Its extension, and the code that it holds.
    Loose(&'static str, Backend, Format),
}

impl Output {
    fn of(path: &Path, era: Era) -> Result<Self, Error> {
        let output = match path.extension().and_then(|extension| extension.to_str()).unwrap_or_default() {
            "so" => Self::SharedObject,
            "tar" => Self::Archive,
            "params" => Self::Parameters,
            "vulkan" => Self::Loose("vulkan", Backend::Vulkan, Format::Spirv),
            "ptx" => Self::Loose("ptx", Backend::Cuda, Format::Ptx),
            "cubin" => Self::Loose("cubin", Backend::Cuda, Format::Cubin),
            "cl" => Self::Loose("cl", Backend::LevelZero, Format::Spirv),
            _ => {
                let kinds =
                    ".so or .tar for a library, .params, or .vulkan, .ptx, .cubin or .cl for a loose module";
                return Err(Error::input(path, format_args!("TVM goes by the extension; use {kinds}")));
            }
        };
        if matches!(output, Self::Loose(..)) && !era.has_loose_files() {
            let problem = format!("TVM {era} loads no loose modules; write a library, as in `-o kernels.so`");
            return Err(Error::input(path, problem));
        }
        Ok(output)
    }
}

impl Export {
    /// An export of every kernel, for that release.
    pub fn new(era: Era) -> Self {
        Self { era, backend: None, target: None, kernels: Vec::new(), variant: None }
    }

    /// Takes the code for this back end, where there is code for several. Level Zero is TVM's OpenCL.
    pub fn backend(&mut self, backend: Backend) -> &mut Self {
        self.backend = Some(backend);
        self
    }

    /// Takes the images that a device of this target would. Without one, CUDA kernels go as their oldest PTX.
    pub fn target(&mut self, target: Target) -> &mut Self {
        self.target = Some(target);
        self.backend(target.backend())
    }

    /// Adds to the kernels that it is limited to.
    pub fn kernel(&mut self, name: impl Into<String>) -> &mut Self {
        self.kernels.push(name.into());
        self
    }

    /// Takes only the variants with this label.
    pub fn variant(&mut self, label: impl Into<String>) -> &mut Self {
        self.variant = Some(label.into());
        self
    }

    /// Exports anything that [`open`](crate::open) takes. One of TVM's own files is rewritten as it stands where
    /// the output can hold all of it: nothing is compiled, and the same release gives the same bytes.
    /// The output cannot be a file that is read.
    pub fn file(&self, input: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Exported, Error> {
        let (input, output) = (input.as_ref(), output.as_ref());
        open::spare([input], [output])?;
        if let Some(exported) = self.rewrite(input, Output::of(output, self.era)?, output)? {
            return Ok(exported);
        }
        let opened = open::Opened::new(input)?;
        let (package, mut warnings) = (opened.sparing([output])?, opened.warnings);
        let mut exported = self.package(&package, output).map_err(|mut error| {
            // What was passed over may be just what is missing.
            if let Error::Export { problem } = &mut error {
                problem.extend(warnings.iter().map(|warning| format!("\n  {warning}")));
            }
            error
        })?;
        warnings.append(&mut exported.warnings);
        Ok(Exported { warnings, ..exported })
    }

    /// Exports a package. It fails, and writes nothing, if TVM cannot call some kernel in any of its variants.
    pub fn package(&self, package: &Package, output: impl AsRef<Path>) -> Result<Exported, Error> {
        let (path, mut exported) = (output.as_ref(), Exported::default());
        let output = Output::of(path, self.era)?;
        let has_constants = !package.constant_names()?.is_empty();
        exported.files = match output {
            Output::Parameters if !has_constants => return Err(refused("the package has no constants")),
            Output::Parameters => self.write_parameters(&Parameters::new(tensors(package)?), path)?,
            Output::Loose(extension, backend, format) => {
                let modules = modules::gather(self, package, Some((backend, format)), &mut exported)?;
                let [module] = &modules[..] else {
                    return Err(refused(format_args!(
                        "a .{extension} file holds one image, and these kernels have {}; name some of them, or \
                         write a library",
                        modules.len()
                    )));
                };
                let warning = "a loose module holds no constants; export those to a .params file";
                exported.warnings.extend(has_constants.then(|| warning.into()));
                self.write_loose(module, path)?
            }
            Output::SharedObject | Output::Archive => {
                let modules = modules::gather(self, package, None, &mut exported)?;
                let symbols = package.tvm()?.iter().flat_map(|tvm| tvm.symbols.clone()).collect();
                let constants = ConstantModule::new(tensors(package)?, symbols).map_err(refused)?;
                self.write_library(&Library::new(modules, has_constants.then_some(constants)), output, path)?
            }
        };
        Ok(exported)
    }

    /// `None` if the input must go through a package.
    fn rewrite(&self, input: &Path, output: Output, path: &Path) -> Result<Option<Exported>, Error> {
        let is_limited = self.backend.is_some() || self.variant.is_some() || !self.kernels.is_empty();
        if is_limited || !Input::of(input)?.may_be_tvms() {
            return Ok(None);
        }
        let (mut workshop, mut quiet) = (Workshop::default(), |_: crate::Progress<'_>| {});
        let mut loader = Loader::new(&mut workshop, &mut quiet);
        let bytes = loader.bytes(input)?;
        let (library, era) = match files::read(&mut loader, input, &bytes)? {
            Some(TvmFile::Parameters(parameters)) if output == Output::Parameters => {
                return Ok(Some(Exported {
                    files: self.write_parameters(&parameters, path)?,
                    ..Exported::default()
                }));
            }
            Some(TvmFile::Library(library, era)) => (library, Some(era)),
            Some(TvmFile::Loose(module)) => (Library::new([module], None), None),
            _ => return Ok(None),
        };
        let others: Vec<_> = library.modules().iter().filter(|module| **module != Module::Host).collect();
        let devices =
            others.iter().filter_map(|m| if let Module::Device(device) = m { Some(device) } else { None });
        let is_portable = |module: &&Module| match module {
            Module::Device(DeviceModule { code: Code::CudaSource(_), .. }) => !self.era.has_loose_files(),
            Module::Device(DeviceModule { code: Code::Vulkan(shaders), .. }) => {
                shaders.iter().all(|shader| shader::suits(shader, self.era))
            }
            Module::Device(_) | Module::Constants(_) => true,
            // An executor is of use only to releases like the one that wrote it.
            _ => era.is_some_and(|era| era.symbol() == self.era.symbol()),
        };
        if !others.iter().all(is_portable) {
            return Ok(None);
        }
        devices.clone().try_for_each(|module| Importer::new(&mut loader, input, &[]).check(module))?;
        let files = match (output, &others[..]) {
            (Output::SharedObject | Output::Archive, _) => self.write_library(&library, output, path)?,
            (Output::Loose(extension, ..), [Module::Device(module)])
                if module.code.extension() == extension =>
            {
                self.write_loose(module, path)?
            }
            _ => return Ok(None),
        };
        let warning =
            format!("{}: its host code is not carried over, so only kernels can be called", input.display());
        Ok(Some(Exported {
            files,
            calls: devices.flat_map(|module| &module.functions).map(convention::plain_call).collect(),
            warnings: era.map(|_| warning).into_iter().collect(),
        }))
    }

    fn write_parameters(&self, parameters: &Parameters, path: &Path) -> Result<Vec<PathBuf>, Error> {
        write_atomically(path, &parameters.to_bytes(self.era).map_err(refused)?)?;
        Ok(vec![path.into()])
    }

    fn write_loose(&self, module: &DeviceModule, path: &Path) -> Result<Vec<PathBuf>, Error> {
        let ((bytes, text), side) = (module.to_files(self.era).map_err(refused)?, SideFile::beside(path));
        // Every module of that name reads this side file, and source or PTX beside one counts as TVM's.
        if let Some(other) = files::modules_beside(&side).find(|other| other.extension() != path.extension())
            && !fs::read(&side).is_ok_and(|old| old == text.as_bytes())
        {
            let problem = format!(
                "its side file would be that of {} too; give the output another name",
                other.display()
            );
            return Err(Error::input(path, problem));
        }
        write_atomically(path, &bytes)?;
        write_atomically(&side, text.as_bytes())?;
        Ok(vec![path.into(), side])
    }

    fn write_library(&self, library: &Library, output: Output, path: &Path) -> Result<Vec<PathBuf>, Error> {
        let write = if output == Output::Archive { Library::to_archive } else { Library::to_shared_object };
        write_atomically(path, &write(library, self.era).map_err(refused)?)?;
        Ok(vec![path.into()])
    }
}

fn refused(problem: impl std::fmt::Display) -> Error {
    Error::Export { problem: problem.to_string() }
}

/// Sorts by the order that TVM's files had, and after those by name.
fn sort_as_written<T>(package: &Package, items: &mut [T], name: impl Fn(&T) -> &String) -> Result<(), Error> {
    let order = package.tvm()?.into_iter().flat_map(|tvm| &tvm.order);
    let positions: std::collections::HashMap<_, _> = order.zip(0..).collect();
    items.sort_by_cached_key(|item| {
        (positions.get(name(item)).copied().unwrap_or(usize::MAX), name(item).clone())
    });
    Ok(())
}

fn tensors(package: &Package) -> Result<Vec<Tensor>, Error> {
    let mut names = package.constant_names()?;
    sort_as_written(package, &mut names, |name| name)?;
    let tensor = |name: String| {
        let array = package.constant(&name)?;
        Tensor::new(name, array.dtype, array.shape.clone(), package.array_data(&array)?.to_vec()?)
            .map_err(refused)
    };
    names.into_iter().map(tensor).collect()
}
