//! Cases for four kernels of a language model, each with a float64 reference.
//!
//! A case is one `launch`. Nothing here depends on the back end: variants, grids, structs and constants
//! all come from `kernpak.toml`.

mod add;
mod matvec;
mod report;
mod rms_norm;
mod softmax;
mod tensor;

use kernpak::{Arg, Buffer, Geometry, Kernel, Module, Stream};

use report::Expected;
pub use report::Report;
use tensor::{Maker, decode};

/// A value, or why a case could not be run.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Runs every case, and gives `observer` its report. A wrong result is a report, not an error.
pub fn run_cases(module: &Module, stream: &Stream, observer: &mut dyn FnMut(Report)) -> Result {
    let mut run = |name, cases: fn(&mut Checker<'_>, &mut Maker<'_>) -> Result| {
        cases(
            &mut Checker { kernel: module.kernel(name)?, stream, observer },
            &mut Maker::new(stream.device()),
        )
    };
    run("rms_norm", rms_norm::cases)?;
    run("matvec", matvec::cases)?;
    run("softmax", softmax::cases)?;
    run("add", add::cases)
}

struct Checker<'a> {
    kernel: Kernel,
    stream: &'a Stream,
    observer: &'a mut dyn FnMut(Report),
}

impl Checker<'_> {
    /// Launches the kernel, and compares `output`, which is among `args`, with the reference.
    fn check(&mut self, case: String, args: &[Arg<'_>], output: &Buffer, expected: &[Expected]) -> Result {
        let name = self.kernel.name();
        let in_case = |error| format!("{name} of {case}: {error}");
        let variant = self.kernel.variant_for(self.stream, &Geometry::new(), args).map_err(in_case)?;
        self.kernel.launch(self.stream, args).map_err(in_case)?;
        let found = decode(output.dtype(), &output.read_bytes().map_err(in_case)?);
        (self.observer)(Report::new(name, variant, case, output.dtype(), &found, expected));
        Ok(())
    }
}
