//! Runs one thread of a dg2 kernel from its disassembly, with all eight lanes on.
//!
//! It knows only the instructions that the example and a plain host use, and is a model, not the hardware. It
//! checks that nothing touches a register while a load or a DPAS is at work on it, but not the waits between
//! in-order instructions.

use std::collections::BTreeMap;
use std::ops::Range;

const REGISTER: usize = 32;
/// What a thread starts with.
pub const FLAGS: [u16; 4] = [0x1234, 0x5679, 0x9abc, 0xdef0];

/// The bytes that an instruction with a token may still be reading and writing.
#[derive(Default)]
struct Pending {
    reads: Vec<Range<usize>>,
    writes: Range<usize>,
}

pub struct Thread<'a> {
    registers: Vec<u8>,
    pub flags: [u16; 4],
    pending: BTreeMap<usize, Pending>,
    /// Reading any other address is a failure.
    memory: &'a BTreeMap<u64, u8>,
    /// The values of each store, in order.
    pub stored: Vec<[f32; 8]>,
}

fn numbers(text: &str) -> Vec<usize> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

fn bytes_of(operand: &str) -> usize {
    if operand.ends_with(['d', 'f']) { 4 } else { 2 }
}

/// Of normal numbers and zero.
fn from_half(bits: u16) -> f32 {
    let magnitude = f32::from_bits(u32::from(bits & 0x7fff) << 13) * 2_f32.powi(112);
    if bits >> 15 == 1 { -magnitude } else { magnitude }
}

impl<'a> Thread<'a> {
    pub fn run(listing: &[String], memory: &'a BTreeMap<u64, u8>) -> Self {
        let registers = (0..128 * REGISTER).map(|at| (at * 37 + 11) as u8).collect();
        let mut thread =
            Self { registers, flags: FLAGS, pending: BTreeMap::new(), memory, stored: Vec::new() };
        let mut at = 0;
        while !listing[at].contains("EOT") {
            let label = if listing[at].ends_with(':') { None } else { thread.step(&listing[at]) };
            at = label.map_or(at + 1, |label| {
                listing.iter().position(|line| *line == format!("{label}:")).unwrap()
            });
        }
        thread
    }

    /// Gives the label that it jumps to.
    fn step<'t>(&mut self, line: &'t str) -> Option<&'t str> {
        let (body, options) = line.split_once('{').unwrap_or((line, ""));
        let mut words: Vec<_> = body.split_whitespace().collect();
        let predicate = if words[0].starts_with('(') { numbers(words.remove(0)) } else { Vec::new() };
        let enabled = if let [flag, half] = predicate[..] { self.flags[2 * flag + half] } else { u16::MAX };
        let token = options.split_once('$').map(|(_, rest)| numbers(rest)[0]);
        match token {
            Some(token) if options.contains(".src") => self.pending.entry(token).or_default().reads.clear(),
            Some(token) => drop(self.pending.remove(&token)),
            None => {}
        }
        match words[0] {
            "nop" | "sync.nop" => {}
            "sync.allrd" => self.pending.values_mut().for_each(|pending| pending.reads.clear()),
            "sync.allwr" => self.pending.clear(),
            "jmpi" => return (enabled & 1 == 1).then_some(words[1]),
            "dpas.8x8" => self.dpas(&words[2..], token.unwrap()),
            name if name.starts_with("send") => self.send(name, &words[2..], token.unwrap()),
            name => self.compute(name, numbers(words[1])[0], enabled, &words[2..]),
        }
        None
    }

    fn read(&self, at: usize, bytes: usize) -> u32 {
        assert!(
            self.pending.values().all(|it| !it.writes.contains(&at)),
            "r{} is read too soon",
            at / REGISTER
        );
        self.registers[at..at + bytes].iter().rev().fold(0, |value, byte| value << 8 | u32::from(*byte))
    }

    fn write(&mut self, at: usize, bytes: usize, value: u32) {
        let mut busy = self.pending.values().flat_map(|it| it.reads.iter().chain([&it.writes]));
        assert!(busy.all(|range| !range.contains(&at)), "r{} is written too soon", at / REGISTER);
        self.registers[at..at + bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
    }

    /// A float is its bits, as floats are only moved.
    fn source(&self, operand: &str, lane: usize) -> i64 {
        let ((text, ty), bytes) = (operand.rsplit_once(':').unwrap(), bytes_of(operand));
        let bits = match (text.as_bytes()[0], &numbers(text)[..]) {
            (b'r', &[register, first, ref region @ ..]) => {
                let element = match *region {
                    [across, width, within] => lane / width * across + lane % width * within,
                    _ => lane * region[0],
                };
                self.read(register * REGISTER + (first + element) * bytes, bytes)
            }
            (b'f', &[flag, ..]) => {
                u32::from(self.flags[2 * flag]) | u32::from(self.flags[2 * flag + 1]) << 16
            }
            _ if text.starts_with("0x") => u32::from_str_radix(&text[2..], 16).unwrap(),
            _ if ty == "f" => text.parse::<f32>().expect(operand).to_bits(),
            _ => text.parse::<i32>().expect(operand) as u32,
        };
        match ty {
            "uv" => (bits >> (4 * lane) & 15).into(),
            "d" => (bits as i32).into(),
            "w" => (bits as i16).into(),
            _ => bits.into(),
        }
    }

    fn compute(&mut self, name: &str, lanes: usize, enabled: u16, operands: &[&str]) {
        let (condition, operands) = operands.split_at(operands[0].starts_with('(').into());
        let (destination, bytes) = (operands[0], bytes_of(operands[0]));
        // Nothing that runs here depends on the control or the address register.
        if operands.iter().any(|operand| operand.starts_with("cr0") || operand.starts_with("a0")) {
            return;
        }
        let holds = |a: i64, b: i64| match &condition[0][..4] {
            "(lt)" => a < b,
            "(ge)" => a >= b,
            other => panic!("the condition {other} is not known"),
        };
        let result = |lane| match (
            name,
            &operands[1..].iter().map(|it| self.source(it, lane)).collect::<Vec<_>>()[..],
        ) {
            ("mov", &[a]) => a,
            ("add", &[a, b]) => a + b,
            ("mul", &[a, b]) => a * b,
            ("mad", &[a, b, c]) => a + b * c,
            ("shl", &[a, b]) => a << b,
            ("and", &[a, b]) => a & b,
            ("xor", &[a, b]) => a ^ b,
            ("sel", &[a, b]) => [b, a][usize::from(holds(a, b))],
            ("cmp", &[a, b]) => holds(a, b).into(),
            _ => panic!("`{name} {operands:?}` is not known"),
        };
        let results: Vec<_> = (0..lanes).map(result).collect();
        for (lane, value) in results.into_iter().enumerate().filter(|(lane, _)| enabled >> lane & 1 == 1) {
            match (destination.as_bytes()[0], &numbers(destination)[..]) {
                _ if name == "cmp" => {
                    let place = numbers(condition[0]);
                    let flag = &mut self.flags[2 * place[0] + place[1]];
                    *flag = *flag & !(1 << lane) | (value as u16) << lane;
                }
                (b'r', &[register, first, stride]) => {
                    self.write(register * REGISTER + (first + lane * stride) * bytes, bytes, value as u32);
                }
                (b'f', &[flag, ..]) => {
                    self.flags[2 * flag..][..2].copy_from_slice(&[value as u16, (value >> 16) as u16])
                }
                _ => assert!(destination.starts_with("null"), "{destination} is not known"),
            }
        }
    }

    fn send(&mut self, name: &str, operands: &[&str], token: usize) {
        let start = |operand: usize| numbers(operands[operand])[0] * REGISTER;
        let (lanes, words) = match (name, operands[4]) {
            ("send.ugm", "0x0210C580") => (1, 8),
            ("send.ugm", "0x04403580") => (8, 4),
            _ if operands[0] == "null" && operands[2].ends_with(":1") => {
                let values = std::array::from_fn(|lane| f32::from_bits(self.read(start(2) + 4 * lane, 4)));
                return self.stored.push(values);
            }
            // The host's payload and its fences.
            _ => return,
        };
        for lane in 0..lanes {
            let [low, high] = [0, 4].map(|half| u64::from(self.read(start(1) + 8 * lane + half, 4)));
            assert!(low.is_multiple_of(4), "{low:#x} is not aligned");
            for word in 0..words {
                let address = (high << 32 | low) + 4 * word as u64;
                let byte =
                    |at| *self.memory.get(&(address + at)).unwrap_or_else(|| panic!("{address:#x} is read"));
                self.write(
                    start(0) + 4 * (word * lanes + lane),
                    4,
                    u32::from_le_bytes([0, 1, 2, 3].map(byte)),
                );
            }
        }
        let (reads, writes) = (start(1)..start(1) + 8 * lanes, start(0)..start(0) + 4 * lanes * words);
        self.pending.insert(token, Pending { reads: vec![reads], writes });
    }

    /// Register `d` of the first factor has each lane's elements `2d` and `2d + 1`. Register `r` of the second has row `r`.
    fn dpas(&mut self, operands: &[&str], token: usize) {
        let [result, sum, columns, rows] = [0, 1, 2, 3].map(|at| numbers(operands[at])[0] * REGISTER);
        for (row, lane) in (0..64).map(|at| (at / 8, at % 8)) {
            let half = |at| from_half(self.read(at, 2) as u16);
            let term = |h: usize| {
                half(rows + row * REGISTER + 2 * h) * half(columns + h / 2 * REGISTER + 4 * lane + h % 2 * 2)
            };
            let place = row * REGISTER + 4 * lane;
            let value = f32::from_bits(self.read(sum + place, 4)) + (0..16).map(term).sum::<f32>();
            self.write(result + place, 4, value.to_bits());
        }
        let [writes, reads @ ..] = [result, sum, columns, rows].map(|start| start..start + 8 * REGISTER);
        self.pending.insert(token, Pending { reads: reads.into(), writes });
    }
}
