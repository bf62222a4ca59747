//! The inline vISA that stands in for a microkernel.
//!
//! Each run of the frame is a variable. Arguments are copied in and out, so the microkernel may overwrite any of
//! them. Between the copies come the marks that [`site`](super::site) reads.

use std::collections::BTreeSet;

use kernpak_package::micro::{Argument, Direction, Form, Microkernel};

use super::frame::{self, Frame};
use super::product::Product;
use super::{about, site};
use crate::Error;
use crate::micro::Named;

/// The compiler tags the upper bits of an address in local memory.
const LOCAL_OFFSET_MASK: u32 = 0xff_ffff;

/// The body of the host's OpenCL C function.
pub(crate) fn shim(named: &Named<'_>, microkernel: &Microkernel) -> Result<String, Error> {
    microkernel.validate().map_err(Error::micro)?;
    body(named, microkernel).map_err(|problem| about(&microkernel.name, problem))
}

/// One copy between the host's source and the frame.
struct Value<'a> {
    argument: &'a Argument,
    /// As the host's source has it.
    expression: String,
    /// In the microkernel's register file.
    offset: u32,
    /// Of each lane's part.
    bytes: u32,
}

impl Value<'_> {
    fn carrier(&self) -> &'static str {
        match self.bytes {
            1 => "uchar",
            2 => "ushort",
            _ => "uint",
        }
    }
}

fn values(microkernel: &Microkernel) -> Vec<Value<'_>> {
    let (lanes, mut values) = (microkernel.interface.subgroup_size, Vec::new());
    for argument in &microkernel.interface.args {
        let (name, unit) = (&argument.name, frame::unit(argument, lanes));
        let runs = microkernel.locations.get(name).into_iter().flatten();
        let offsets = runs.flat_map(|run| (run.offset..run.offset + run.bytes).step_by(unit as usize));
        for (index, offset) in offsets.enumerate() {
            let mut add =
                |expression, offset, bytes| values.push(Value { argument, expression, offset, bytes });
            match argument.form {
                Form::Tile => add(format!("{name}->x[{index}]"), offset, unit / lanes),
                Form::Local => add(format!("(uint)(ulong){name} & {LOCAL_OFFSET_MASK:#x}u"), offset, unit),
                // Some products cannot move 64 bits at once.
                form if unit == 8 => {
                    let bits = if form == Form::Global {
                        format!("(ulong){name}")
                    } else {
                        format!("as_ulong({name})")
                    };
                    add(format!("(uint){bits}"), offset, 4);
                    add(format!("(uint)({bits} >> 32)"), offset + 4, 4);
                }
                _ => add(name.clone(), offset, unit),
            }
        }
    }
    values
}

/// Names places in the frame's variables, each of which has an alias for each element size in use.
struct Variables<'a> {
    frame: &'a Frame,
    register_bytes: u32,
    aliases: BTreeSet<(usize, u32)>,
}

impl Variables<'_> {
    fn place(&mut self, value: &Value<'_>) -> String {
        let (register, byte) = (value.offset / self.register_bytes, value.offset % self.register_bytes);
        let run = self.frame.runs.partition_point(|run| run.end <= register);
        self.aliases.insert((run, value.bytes));
        let row = register - self.frame.runs[run].start;
        format!("frame{run}_{}({row},{})", value.bytes, byte / value.bytes)
    }

    fn declarations(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (run, registers) in self.frame.variables().enumerate() {
            let bytes = registers * self.register_bytes;
            lines.push(format!(".decl frame{run} v_type=G type=ud num_elts={} align=GRF", bytes / 4));
            for (size, name) in [(1, "ub"), (2, "uw"), (4, "ud")] {
                if self.aliases.contains(&(run, size)) {
                    let shape = format!("type={name} num_elts={}", bytes / size);
                    lines.push(format!(
                        ".decl frame{run}_{size} v_type=G {shape} align=GRF alias=<frame{run},0>"
                    ));
                }
            }
        }
        lines
    }
}

fn body(named: &Named<'_>, microkernel: &Microkernel) -> Result<String, String> {
    let product = Product::of(microkernel.code.first().ok_or("it has no code")?.target)?;
    let (frame, values) = (Frame::of(microkernel, product)?, values(microkernel));
    let (symbol, lanes) = (&named.symbol, named.interface.subgroup_size);
    let mut variables =
        Variables { frame: &frame, register_bytes: product.register_bytes(), aliases: BTreeSet::new() };
    let is_tile = |value: &Value<'_>| value.argument.form == Form::Tile;

    let (mut outputs, mut copies_out, mut before, mut after) = (vec![], vec![], String::new(), String::new());
    let results = values.iter().filter(|value| is_tile(value) && value.argument.direction != Direction::In);
    for (at, value) in results.enumerate() {
        let element = format!("{}_{}_element", named.name, value.argument.name);
        before += &format!("  {} result{at}_;\n", value.carrier());
        outputs.push(format!("\"=rw\"(result{at}_)"));
        copies_out.push(format!("mov (M1_NM,{lanes}) %{at}(0,0)<1> {}<1;1,0>", variables.place(value)));
        // The compiler has no variable for an output that nothing uses.
        after += &format!("  __asm__ volatile(\"\" :: \"rw\"(result{at}_));\n");
        after += &format!("  {} = __builtin_astype(result{at}_, {element});\n", value.expression);
    }

    // Without these a variable that is written in parts would be live from the start of the kernel.
    let mut copies_in: Vec<_> =
        (0..=frame.runs.len()).map(|run| format!("lifetime.start frame{run}")).collect();
    copies_in.push("mov (M1_NM,8) frame0(0,0)<1> %%r0(0,0)<1;1,0>".into());
    // The address of a variable that nothing defines makes the symbol an import, until the fuser drops it.
    let mut inputs = vec![format!("\"rw\"((uint)(ulong)&{symbol})")];
    copies_in.push(format!("mov (M1_NM,1) frame{}(0,0)<1> %{}(0,0)<0;1,0>", frame.runs.len(), outputs.len()));
    for value in values.iter().filter(|value| !is_tile(value) || value.argument.direction != Direction::Out) {
        // A scalar is read from lane 0. Were it marked as uniform, a compiler that could not prove that would
        // drop the whole statement without a word.
        let (width, region) = if is_tile(value) { (lanes, 1) } else { (1, 0) };
        let (place, at) = (variables.place(value), outputs.len() + inputs.len());
        inputs.push(format!("\"rw\"(as_{}({}))", value.carrier(), value.expression));
        copies_in.push(format!("mov (M1_NM,{width}) {place}<1> %{at}(0,0)<{region};1,0>"));
    }

    let marks = marks(symbol, &frame, product);
    let lines = [vec!["{".into()], variables.declarations(), copies_in, marks, copies_out, vec!["}".into()]];
    let text: String = lines.concat().iter().map(|line| format!("    \"{line}\\n\"\n")).collect();
    let [outputs, inputs] = [outputs, inputs].map(|operands| operands.join(",\n      "));
    Ok(format!(
        "  extern global const uint {symbol};\n{before}  __asm__ volatile(\n{text}    \
         : {outputs}\n    : {inputs}\n    : \"memory\");\n{after}"
    ))
}

/// Each mark reads and writes a whole register, and a fence keeps the host's own work from moving among them.
fn marks(symbol: &str, frame: &Frame, product: Product) -> Vec<String> {
    let width = product.register_bytes() / 4;
    let mark = |run: usize, row: u32, tag: u32| {
        format!("xor (M1_NM,{width}) frame{run}({row},0)<1> frame{run}({row},0)<1;1,0> {tag:#x}:ud")
    };
    let mut lines = vec!["fence_sw".into()];
    for tag in [site::START, frame::fingerprint(symbol), frame.fingerprint] {
        lines.extend([mark(0, 0, tag), "fence_sw".into()]);
    }
    for round in site::ROUNDS {
        let rows = frame.variables().enumerate().flat_map(|(run, rows)| (0..rows).map(move |row| (run, row)));
        lines.extend(rows.zip(round..).map(|((run, row), tag)| mark(run, row, tag)));
        lines.push("fence_sw".into());
    }
    lines
}
