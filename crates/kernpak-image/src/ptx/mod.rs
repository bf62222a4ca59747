//! Reads PTX: its header, the declarations of its kernels, and what those refer to.

mod body;
pub(crate) mod constant;
mod escape;
pub(crate) mod plain;
pub(crate) mod tokens;
mod variable;

use std::collections::{BTreeSet, HashMap, HashSet};

use kernpak_package::{Entry, Format, Target, Type, Version};

use self::body::Body;
use self::tokens::{Tokens, is_name};
use self::variable::{Variable, parameter, skip_parentheses, variables};
use crate::budget::Budget;
use crate::{Error, Image, Kind, Refused, cuda};

/// Whether `bytes` start as PTX must.
pub(crate) fn starts(bytes: &[u8]) -> bool {
    Tokens::new(bytes).next() == Ok(".version")
}

/// The text without the NUL bytes that may end it.
pub(crate) fn without_padding(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

pub(crate) fn read(bytes: &[u8], budget: &Budget) -> Result<Image, Error> {
    let (isa, target, mut module) = parse(bytes)?;
    let mut whole = Entry::default();
    whole.spec_constants = constant::listed(bytes, &module)?;
    whole.needs.isa = Some(isa);
    whole.needs.driver = first_driver(isa);

    module.forget_local_names();
    let (mut entries, mut refused) = (Vec::new(), Vec::new());
    for Kernel { mut entry, params } in std::mem::take(&mut module.kernels) {
        if let Some((name, _)) = params.iter().find(|(_, ty)| ty.is_none()) {
            let reason = format!("its parameter `{name}` is a texture, sampler or surface");
            refused.push(Refused { name: entry.name, reason });
            continue;
        }
        let (shared_bytes, reaches_out) = module.footprint(&entry.name, budget)?;
        entry.spec_constants.clone_from(&whole.spec_constants);
        entry.needs.clone_from(&whole.needs);
        entry.needs.shared_bytes = shared_bytes;
        entries.push(cuda::entry_point(
            entry,
            params.into_iter().filter_map(|(_, ty)| ty).collect(),
            reaches_out,
            budget,
        )?);
    }
    let imports =
        module.external.iter().filter(|name| module.is_import(name)).map(|&name| name.into()).collect();
    let exports = module.exports.iter().map(|&name| name.into()).collect();
    Ok(Image { imports, exports, whole, refused, ..Image::new(bytes, Format::Ptx, target, entries) })
}

fn parse(bytes: &[u8]) -> Result<(Version, Target, Module<'_>), Error> {
    let mut tokens = Tokens::new(bytes);
    tokens.expect(".version")?;
    let isa: Version = tokens.parse("a version such as 8.0", |token| token.parse().ok())?;
    let target = target(&mut tokens)?;
    Ok((isa, target, Module::parse(&mut tokens)?))
}

/// The first CUDA release that takes this PTX version, or none if every 64-bit driver does.
fn first_driver(isa: Version) -> Option<Version> {
    Some(match (isa.major, isa.minor) {
        (..5, _) => return None,
        (5, _) => Version::new(8, 0),
        (6, minor @ ..3) => Version::new(9, minor),
        (6, minor) => Version::new(10, minor - 3),
        // CUDA 12.6 brought no PTX version of its own.
        (8, minor @ 6..) => Version::new(12, minor.saturating_add(1)),
        (major, minor) => Version::new(major.saturating_add(4), minor),
    })
}

fn target(tokens: &mut Tokens<'_>) -> Result<Target, Error> {
    tokens.expect(".target")?;
    let mut target = None;
    loop {
        let word = tokens.before("an architecture")?;
        target = target.or(word.parse().ok().filter(|target| matches!(target, Target::Cuda(_))));
        if !tokens.eat(",")? {
            return target.ok_or_else(|| tokens.unexpected(word, "an architecture such as `sm_80`"));
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Linkage {
    Internal,
    Visible,
    External,
}

struct Kernel<'a> {
    entry: Entry,
    params: Vec<(&'a str, Option<Type>)>,
}

#[derive(Default)]
struct Module<'a> {
    kernels: Vec<Kernel<'a>>,
    bodies: HashMap<&'a str, Body<'a>>,
    /// The sizes of the shared variables outside any function.
    shared: HashMap<&'a str, u64>,
    /// The globals whose value may change.
    globals: HashSet<&'a str>,
    /// Those that start as plain numbers. One with no initializer is there for the host to set.
    initialized: Vec<&'a str>,
    /// The names that some code or initializer does more with than load through.
    escapes: HashSet<&'a str>,
    external: BTreeSet<&'a str>,
    defined: HashSet<&'a str>,
    /// The functions and variables that other modules can see.
    exports: BTreeSet<&'a str>,
    /// The variables in constant memory, and whether each is external.
    constants: Vec<(Variable<'a>, bool)>,
}

impl<'a> Module<'a> {
    fn parse(tokens: &mut Tokens<'a>) -> Result<Self, Error> {
        let mut module = Self::default();
        loop {
            let mut token = tokens.next()?;
            let linkage = match token {
                ".extern" => Linkage::External,
                ".visible" | ".weak" | ".common" => Linkage::Visible,
                _ => Linkage::Internal,
            };
            if linkage != Linkage::Internal {
                token = tokens.before("a declaration")?;
            }
            match token {
                "" => return Ok(module.without_constants()),
                ".address_size" => match tokens.integer::<u32>()? {
                    64 => {}
                    bits => {
                        return Err(
                            Kind::Ptx.unsupported(format_args!("{bits}-bit addresses"), "64-bit ones")
                        );
                    }
                },
                ".entry" | ".func" => module.function(tokens, token == ".entry", linkage)?,
                ".global" | ".const" | ".shared" | ".local" | ".tex" => {
                    module.variables(tokens, token, linkage)?
                }
                ".alias" => {
                    module.defined.insert(tokens.next()?);
                    while tokens.before("`;`")? != ";" {}
                }
                ".pragma" => while tokens.before("`;`")? != ";" {},
                ".section" => while tokens.before("`}`")? != "}" {},
                ".file" | ".loc" | ".target" | "@" => tokens.skip_line(),
                ";" => {}
                _ => return Err(tokens.unexpected(token, "a directive such as `.entry`")),
            }
        }
    }

    /// Forgets the globals that are constants in all but name, as NVRTC makes of `constexpr`.
    fn without_constants(mut self) -> Self {
        for name in self.initialized.iter().filter(|name| !self.escapes.contains(*name)) {
            self.globals.remove(name);
        }
        self
    }

    fn variables(&mut self, tokens: &mut Tokens<'a>, space: &str, linkage: Linkage) -> Result<(), Error> {
        for variable in variables(tokens)? {
            if space == ".shared" {
                self.shared.insert(variable.name, variable.bytes);
            } else if space == ".global" && !cuda::is_literal(variable.name) {
                self.globals.insert(variable.name);
                let is_numbers = variable.initializer.as_ref().is_some_and(Vec::is_empty);
                self.initialized.extend(is_numbers.then_some(variable.name));
            }
            self.escapes.extend(variable.initializer.iter().flatten());
            // An external shared array of no length is dynamic shared memory.
            if linkage == Linkage::External && (space != ".shared" || variable.bytes > 0) {
                self.external.insert(variable.name);
            } else {
                self.defined.insert(variable.name);
                self.exports.extend((linkage == Linkage::Visible).then_some(variable.name));
            }
            self.constants.extend((space == ".const").then_some((variable, linkage == Linkage::External)));
        }
        Ok(())
    }

    fn function(&mut self, tokens: &mut Tokens<'a>, is_kernel: bool, linkage: Linkage) -> Result<(), Error> {
        if tokens.eat(".attribute")? {
            skip_parentheses(tokens)?;
        }
        // The return value.
        let mut ahead = tokens.clone();
        let returns_register = ahead.eat("(")? && ahead.eat(".reg")?;
        skip_parentheses(tokens)?;
        let name = tokens.parse("a function's name", |token| is_name(token).then_some(token))?;
        let mut kernel = Kernel { entry: Entry::new(name), params: Vec::new() };
        if !is_kernel {
            skip_parentheses(tokens)?;
        } else if tokens.eat("(")? {
            while !tokens.eat(")")? {
                if !kernel.params.is_empty() {
                    tokens.expect(",")?;
                }
                kernel.params.push(parameter(tokens)?);
            }
        }
        if !directives(tokens, &mut kernel.entry)? {
            self.external.extend((linkage == Linkage::External).then_some(name));
            return Ok(());
        }
        if !self.defined.insert(name) {
            return Err(tokens.error(format_args!("a second definition of `{name}`"), "one"));
        }
        let structs = kernel.params.iter().filter(|(_, ty)| matches!(ty, Some(Type::Struct(_))));
        let body = Body::parse(tokens, &structs.map(|(name, _)| *name).collect())?;
        // Any instruction may be the one that returns an address.
        self.escapes.extend(if returns_register { &body.mentions } else { &body.escapes });
        self.bodies.insert(name, body);
        self.exports.extend((linkage == Linkage::Visible && !is_kernel).then_some(name));
        self.kernels.extend(is_kernel.then_some(kernel));
        Ok(())
    }

    fn is_import(&self, name: &str) -> bool {
        self.external.contains(name) && !self.defined.contains(name) && !cuda::driver_provides(name)
    }

    /// Leaves in each body only the names that lead out of it, since every caller goes through them.
    fn forget_local_names(&mut self) {
        for body in self.bodies.values_mut() {
            body.mentions.retain(|name| self.defined.contains(name) || self.external.contains(name));
            body.mentions.shrink_to_fit();
        }
    }

    /// The static shared memory of `kernel` and its callees, and whether they may touch memory
    /// that its parameters do not point to.
    fn footprint(&self, kernel: &str, budget: &Budget) -> Result<(u64, bool), Error> {
        let (mut shared_bytes, mut reaches_out) = (0_u64, false);
        let (mut seen, mut pending) = (HashSet::from([kernel]), vec![kernel]);
        while let Some(name) = pending.pop() {
            shared_bytes = shared_bytes.saturating_add(self.shared.get(name).copied().unwrap_or(0));
            reaches_out |= self.globals.contains(name) || self.is_import(name);
            if let Some(body) = self.bodies.get(name) {
                shared_bytes = shared_bytes.saturating_add(body.shared_bytes);
                reaches_out |= body.follows_pointers;
                budget.work(body.mentions.len())?;
                pending.extend(body.mentions.iter().filter(|name| seen.insert(name)));
            }
        }
        Ok((shared_bytes, reaches_out))
    }
}

/// Reads what follows a parameter list, and says whether a body comes next.
fn directives(tokens: &mut Tokens<'_>, entry: &mut Entry) -> Result<bool, Error> {
    loop {
        match tokens.before("`{` or `;`")? {
            "{" => return Ok(true),
            ";" => return Ok(false),
            ".reqntid" => entry.block = Some(extent(tokens)?),
            ".maxntid" => entry.max_threads = Some(extent(tokens)?.into_iter().fold(1, u32::saturating_mul)),
            ".reqnctapercluster" => entry.cluster = Some(extent(tokens)?),
            ".pragma" => while tokens.before("`;`")? != ";" {},
            _ => {}
        }
    }
}

fn extent(tokens: &mut Tokens<'_>) -> Result<[u32; 3], Error> {
    let mut extent = [1; 3];
    for size in &mut extent {
        *size = tokens.integer()?;
        if *size == 0 {
            return Err(tokens.unexpected("0", "a size of at least 1"));
        }
        if !tokens.eat(",")? {
            break;
        }
    }
    Ok(extent)
}
