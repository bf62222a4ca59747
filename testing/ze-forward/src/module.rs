//! Modules, linking and build logs.

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use crate::abi::{ModuleConstants, ModuleDesc, ModuleProgramExpDesc, ModuleProperties};
use crate::binary::{self, Unit};
use crate::context::Context;
use crate::device::Device;
use crate::handles::{Handle, Usage};
use crate::lock;
use crate::opencl::Program;
use crate::pointers::{In, Listing, Out};
use crate::reflect::Entry;
use crate::status::{self, Code, Result, require};

/// Intel's driver shows functions to other modules only with this flag.
const EXPORT_FUNCTIONS: &str = "-library-compilation";
/// Intel's driver shows globals to the host and to other modules only with this flag.
const EXPORT_GLOBALS: &str = "-ze-take-global-address";

pub struct Module {
    pub context: Arc<Context>,
    device: Handle<Device>,
    pub ordinal: usize,
    units: Vec<Unit>,
    /// What the module's own units compile to, unless they have unresolved imports.
    own: Option<Arc<Program>>,
    /// What a dynamic link made of it.
    linked: Mutex<Option<Arc<Program>>>,
    /// The program that kernels and globals come from. It is fixed at their first use.
    running: OnceLock<Arc<Program>>,
    binary: OnceLock<Vec<u8>>,
    pub kernels: AtomicUsize,
    globals: Arc<Usage>,
}

pub struct Log(CString);

/// Why a build failed, with the text for its log.
struct Failure(Code, String);

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        Self(code, String::new())
    }
}

type Built<T> = std::result::Result<T, Failure>;

fn build_failure(log: String) -> Failure {
    Failure(status::MODULE_BUILD_FAILURE, log)
}

fn report<T>(outcome: Built<T>, log: &Out<Handle<Log>>) -> Result<T> {
    if !log.is_null() {
        let text = outcome.as_ref().err().map_or(String::new(), |failure| failure.1.replace('\0', ""));
        log.create(Log(CString::new(text).unwrap_or_default()))?;
    }
    outcome.map_err(|Failure(code, text)| code.because(text))
}

fn unresolved<'a>(units: &[&'a Unit]) -> Vec<&'a CString> {
    let defined = |name| units.iter().any(|unit| unit.interface.exports.contains(name));
    units.iter().flat_map(|unit| &unit.interface.imports).filter(|name| !defined(*name)).collect()
}

impl Module {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.units.iter().flat_map(|unit| &unit.interface.entries)
    }

    pub fn program(&self) -> Result<&Arc<Program>> {
        let program = lock(&self.linked).clone().or_else(|| self.own.clone());
        let program =
            program.ok_or_else(|| status::INVALID_MODULE_UNLINKED.because("the module has imports"))?;
        Ok(self.running.get_or_init(|| program))
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.units.iter().any(|unit| unit.has_flag(flag))
    }

    fn defines(&self, name: &CStr) -> bool {
        self.units.iter().flat_map(|unit| &unit.interface.exports).any(|export| **export == *name)
    }

    fn offers(&self, name: &CStr) -> bool {
        let is_variable =
            self.units.iter().flat_map(|unit| &unit.interface.variables).any(|known| **known == *name);
        self.defines(name) && self.has_flag(if is_variable { EXPORT_GLOBALS } else { EXPORT_FUNCTIONS })
    }
}

fn read_unit(spirv: &[u8], flags: Option<&CStr>, constants: Option<&ModuleConstants>) -> Built<Unit> {
    let flags = flags.unwrap_or_default().to_string_lossy().into();
    let mut unit = Unit::new(spirv, flags).map_err(build_failure)?;
    let Some(constants) = constants else { return Ok(unit) };
    let count = constants.numConstants as usize;
    // SAFETY: `numConstants` is the length of both arrays.
    let (ids, values) =
        unsafe { (constants.pConstantIds.slice(count)?, constants.pConstantValues.slice(count)?) };
    for (id, value) in ids.iter().zip(values) {
        let size = unit.interface.constants.get(id);
        let size = *size.ok_or_else(|| build_failure(format!("there is no specialization constant {id}")))?;
        // SAFETY: a value has the size of the constant that it is for.
        unit.constants.push((*id, unsafe { value.slice(size) }?.to_vec()));
    }
    Ok(unit)
}

fn read_units(desc: &ModuleProgramExpDesc) -> Built<Vec<Unit>> {
    let count = desc.count as usize;
    // SAFETY: `count` is the length of all four arrays, of which the last two may be null.
    let (sizes, inputs, flags, constants) = unsafe {
        let flags = desc.pBuildFlags.optional().map(|_| desc.pBuildFlags.slice(count)).transpose()?;
        let constants = desc.pConstants.optional().map(|_| desc.pConstants.slice(count)).transpose()?;
        (desc.inputSizes.slice(count)?, desc.pInputModules.slice(count)?, flags, constants)
    };
    let unit = |index: usize| {
        // SAFETY: each size is the length of the input beside it.
        let spirv = unsafe { inputs[index].slice(sizes[index]) }?;
        read_unit(
            spirv,
            flags.and_then(|all| all[index].text()),
            constants.and_then(|all| all[index].optional()),
        )
    };
    (0..count).map(unit).collect()
}

fn build(desc: &ModuleDesc) -> Built<(Vec<Unit>, Option<Program>)> {
    const SPIRV: u32 = 0;
    const NATIVE: u32 = 1;
    // SAFETY: `inputSize` is the length of the input.
    let input = || unsafe { desc.pInputModule.slice(desc.inputSize) };
    let units = match (desc.format, desc.header.next.find::<ModuleProgramExpDesc>()) {
        (SPIRV, None) => vec![read_unit(input()?, desc.pBuildFlags.text(), desc.pConstants.optional())?],
        (SPIRV, Some(program)) if program.count > 0 => read_units(program)?,
        (NATIVE, None) => {
            let invalid = |log| Failure(status::INVALID_NATIVE_BINARY, log);
            let decoded = binary::decode(input()?);
            let (code, units) =
                decoded.ok_or_else(|| invalid("the binary is damaged, or another driver's".into()))?;
            return Ok((
                units,
                (!code.is_empty()).then(|| Program::load(code)).transpose().map_err(invalid)?,
            ));
        }
        (SPIRV | NATIVE, Some(_)) => {
            return Err(Failure(status::INVALID_ARGUMENT, "a program is one or more SPIR-V modules".into()));
        }
        _ => return Err(status::INVALID_ENUMERATION.into()),
    };
    let all: Vec<_> = units.iter().collect();
    let program =
        unresolved(&all).is_empty().then(|| Program::build(&all)).transpose().map_err(build_failure)?;
    Ok((units, program))
}

pub extern "C" fn create(
    context: Handle<Context>,
    device: Handle<Device>,
    desc: In<ModuleDesc>,
    out: Out<Handle<Module>>,
    log: Out<Handle<Log>>,
) -> Result {
    let context = context.get()?;
    let ordinal = context.member(device)?;
    let (units, program) = report(build(desc.descriptor()?), &log)?;
    out.create(Module {
        context,
        device,
        ordinal,
        units,
        own: program.map(Arc::new),
        linked: Mutex::default(),
        running: OnceLock::new(),
        binary: OnceLock::new(),
        kernels: AtomicUsize::new(0),
        globals: Arc::default(),
    })
}

pub extern "C" fn destroy(module: Handle<Module>) -> Result {
    module.destroy(|module| {
        require!(module.kernels.load(SeqCst) == 0, HANDLE_OBJECT_IN_USE, "the module still has kernels");
        module.globals.retire(&module.context, "zeModuleDestroy")?;
        module.context.allocations.remove_globals(&module.globals);
        Ok(())
    })
}

/// OpenCL has no dynamic link, so `importer` is compiled together with all that it needs.
fn link_one(importer: &Module, modules: &[Arc<Module>]) -> Built<()> {
    let failure = |log| Failure(status::MODULE_LINK_FAILURE, log);
    let mut members = vec![importer];
    let program = loop {
        let units: Vec<_> = members.iter().flat_map(|module| &module.units).collect();
        let missing = unresolved(&units);
        if missing.is_empty() {
            break Arc::new(Program::build(&units).map_err(failure)?);
        }
        let offers_some = |module: &&Arc<Module>| missing.iter().any(|name| module.offers(name));
        let Some(provider) = modules.iter().find(offers_some) else {
            let line = |name: &&CString| format!("unresolved symbol: {}\n", name.to_string_lossy());
            return Err(failure(missing.iter().map(line).collect()));
        };
        members.push(provider);
    };
    // Providers take the program too where they still can, and so share their globals.
    for member in members {
        lock(&member.linked).get_or_insert_with(|| program.clone());
    }
    Ok(())
}

pub extern "C" fn link(count: u32, modules: In<Handle<Module>>, log: Out<Handle<Log>>) -> Result {
    // SAFETY: `count` is the length of `modules`.
    let modules = unsafe { modules.slice(count as usize) }?;
    let modules = modules.iter().map(|module| module.get()).collect::<Result<Vec<_>>>()?;
    for module in &modules {
        modules[0].context.check_same(&module.context, "module")?;
        require!(
            module.ordinal == modules[0].ordinal,
            INVALID_ARGUMENT,
            "the modules are for different devices"
        );
    }
    let mut unlinked = modules.iter().filter(|module| module.own.is_none() && lock(&module.linked).is_none());
    report(unlinked.try_for_each(|module| link_one(module, &modules)), &log)
}

pub extern "C" fn native_binary(module: Handle<Module>, mut size: Out<usize>, out: Out<u8>) -> Result {
    let module = module.get()?;
    let code = || module.own.as_ref().map_or(Ok(Vec::new()), |program| program.binary());
    let binary = match module.binary.get() {
        Some(binary) => binary,
        None => {
            let code = code().map_err(|why| status::OUT_OF_HOST_MEMORY.because(why))?;
            module.binary.get_or_init(|| binary::encode(&code, &module.units))
        }
    };
    require!(
        out.is_null() || *size.current()? >= binary.len(),
        INVALID_SIZE,
        "the binary has {} bytes",
        binary.len()
    );
    Listing(size, out).copy(binary)
}

pub extern "C" fn global(
    module: Handle<Module>,
    name: In<c_char>,
    size: Out<usize>,
    address: Out<usize>,
) -> Result {
    let (module, name) = (module.get()?, name.text().ok_or(status::INVALID_NULL_POINTER)?);
    require!(
        module.has_flag(EXPORT_GLOBALS),
        INVALID_ARGUMENT,
        "the module was built without {EXPORT_GLOBALS}"
    );
    require!(module.defines(name), INVALID_ARGUMENT, "there is no global {name:?}");
    let (base, bytes) =
        module.program()?.global(name).map_err(|why| status::INVALID_ARGUMENT.because(why))?;
    module.context.allocations.add_global(base, bytes, module.device, module.globals.clone());
    size.set_optional(bytes);
    address.set_optional(base);
    Ok(())
}

pub extern "C" fn kernel_names(module: Handle<Module>, count: Out<u32>, out: Out<*const c_char>) -> Result {
    Listing(count, out).copy(&module.get()?.entries().map(|entry| entry.name.as_ptr()).collect::<Vec<_>>())
}

pub extern "C" fn properties(module: Handle<Module>, mut out: Out<ModuleProperties>) -> Result {
    const IMPORTS: u32 = 1;
    out.properties()?.flags = if module.get()?.own.is_none() { IMPORTS } else { 0 };
    Ok(())
}

pub extern "C" fn destroy_log(log: Handle<Log>) -> Result {
    log.destroy(|_| Ok(()))
}

pub extern "C" fn log_text(log: Handle<Log>, size: Out<usize>, out: Out<u8>) -> Result {
    Listing(size, out).text(&log.get()?.0)
}
