//! Build options, in the words of the driver, its PTX compiler and nvJitLink.

use std::ffi::c_int;

use crate::BuildOptions;
use crate::backend::LoadError;

const FLAGS: &str = "--maxrregcount=N, -O0 to -O3, --generate-line-info, --device-debug and --verbose";

/// Typed options with the flags applied over them, in order.
#[derive(Debug, Default)]
pub(super) struct Settings {
    max_registers: Option<u32>,
    optimization: Option<u32>,
    line_info: bool,
    debug: bool,
    verbose: bool,
    /// Flags that only nvJitLink may know.
    others: Vec<String>,
}

impl Settings {
    /// Later options win over earlier ones.
    pub fn parse<'a>(all: impl IntoIterator<Item = &'a BuildOptions>) -> Result<Self, LoadError> {
        let mut settings = Self::default();
        for options in all {
            settings.max_registers = options.max_registers.or(settings.max_registers);
            settings.optimization = options.optimization.map(u32::from).or(settings.optimization);
            // Full debug information changes the code, and the compiler refuses it beside optimization.
            settings.line_info |= options.debug_info;
            settings.debug |= options.debug_info && options.optimization == Some(0);
            options.raw.split_whitespace().try_for_each(|flag| settings.apply(flag))?;
        }
        Ok(settings)
    }

    fn apply(&mut self, flag: &str) -> Result<(), LoadError> {
        let number = |text: &str, least: u32, most: u32| {
            let number = text.parse().ok().filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| {
                LoadError::Refused(format!("the flag `{flag}` needs a number from {least} to {most}"))
            })
        };
        // NVIDIA's tools differ in whether a long name has one dash or two.
        let single = flag.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(flag);
        match single.split_once('=').unwrap_or((single, "")) {
            ("-maxrregcount", count) => self.max_registers = Some(number(count, 1, 255)?),
            ("-opt-level", level) => self.optimization = Some(number(level, 0, 3)?),
            _ => match single {
                "-generate-line-info" | "-lineinfo" => self.line_info = true,
                "-device-debug" | "-g" => self.debug = true,
                "-verbose" | "-v" => self.verbose = true,
                _ => match flag.strip_prefix("-O").filter(|rest| !rest.starts_with(char::is_alphabetic)) {
                    Some(level) => self.optimization = Some(number(level, 0, 3)?),
                    None if self.others.iter().any(|other| other == flag) => {}
                    None => self.others.push(flag.into()),
                },
            },
        }
        Ok(())
    }

    fn refuse_others(&self) -> Result<(), LoadError> {
        let unknown = |flag| LoadError::Refused(format!("the flag `{flag}` is unknown; CUDA takes {FLAGS}"));
        self.others.first().map(unknown).map_or(Ok(()), Err)
    }

    /// Each `CUjit_option` with its value.
    pub fn for_driver(&self) -> Result<Vec<(c_int, usize)>, LoadError> {
        self.refuse_others()?;
        let options = [
            (0, self.max_registers),
            (7, self.optimization),
            (11, self.debug.then_some(1)),
            (12, self.verbose.then_some(1)),
            (13, (self.line_info && !self.debug).then_some(1)),
        ];
        Ok(options.into_iter().filter_map(|(option, value)| Some((option, value? as usize))).collect())
    }

    pub fn for_assembler(&self) -> Result<Vec<String>, LoadError> {
        self.refuse_others().map(|()| self.flags("--verbose"))
    }

    pub fn for_nvjitlink(&self) -> Vec<String> {
        self.flags("-verbose")
    }

    /// The two tools spell only one of these differently.
    fn flags(&self, verbose: &str) -> Vec<String> {
        let flags = [
            self.max_registers.map(|count| format!("-maxrregcount={count}")),
            self.optimization.map(|level| format!("-O{level}")),
            self.debug.then(|| "-g".into()),
            self.verbose.then(|| verbose.into()),
            (self.line_info && !self.debug).then(|| "-lineinfo".into()),
        ];
        flags.into_iter().flatten().chain(self.others.iter().cloned()).collect()
    }
}
