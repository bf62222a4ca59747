//! One decoded instruction. All is read from its text, as libiga64's numbers change between releases.

use std::ops::Range;

pub(super) struct Instruction {
    pub offset: usize,
    pub size: usize,
    /// As in `(W) add (8|M0) (gt)f0.0 r4.0<1>:d r5.0<1;1,0>:d 1:w {I@1}`.
    pub text: String,
}

/// The general registers that an operand covers.
pub(super) enum Span {
    Known(Range<u32>),
    /// An address register gives its place or its length.
    Unknown,
}

const BRANCHES: [&str; 15] = [
    "brc", "brd", "break", "call", "calla", "cont", "else", "endif", "goto", "halt", "if", "jmpi", "join",
    "ret", "while",
];

impl Instruction {
    pub fn new(offset: usize, size: usize, syntax: &str) -> Self {
        let code = syntax.split("//").next().unwrap_or_default();
        Self { offset, size, text: code.split_whitespace().collect::<Vec<_>>().join(" ") }
    }

    pub fn end(&self) -> usize {
        self.offset + self.size
    }

    /// From the operation on, without the options.
    fn words(&self) -> impl Iterator<Item = &str> {
        self.text
            .split('{')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .skip_while(|word| word.starts_with('('))
    }

    /// The mnemonic with its function, as in `sync.bar`.
    pub fn operation(&self) -> &str {
        self.words().next().unwrap_or_default()
    }

    pub fn mnemonic(&self) -> &str {
        self.operation().split('.').next().unwrap_or_default()
    }

    pub fn lanes(&self) -> u32 {
        self.words().nth(1).and_then(|word| number(word.strip_prefix('(')?)).unwrap_or(1)
    }

    /// The destination, if it has one, and the sources.
    pub fn operands(&self) -> Vec<&str> {
        let is_size_or_condition =
            |word: &&str| word.starts_with('(') && (word.contains('|') || word.contains(")f"));
        self.words().skip(1).filter(|word| !is_size_or_condition(word)).collect()
    }

    /// Each run of letters and digits, which registers, labels and options all are.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.text.split(|c: char| !c.is_ascii_alphanumeric())
    }

    /// The general registers at which its operands start.
    pub fn registers(&self) -> impl Iterator<Item = u32> {
        self.names().filter_map(|name| numbered("r", name))
    }

    pub fn is_branch(&self) -> bool {
        BRANCHES.contains(&self.mnemonic())
    }

    /// The offsets that it may branch to: JIP, then UIP.
    pub fn targets(&self) -> Vec<usize> {
        self.names().filter_map(|name| Some(numbered("L", name)? as usize)).collect()
    }

    pub fn is_systolic(&self) -> bool {
        self.mnemonic().starts_with("dpas")
    }

    fn is_send(&self) -> bool {
        self.mnemonic().starts_with("send")
    }

    /// Its text with each general register renumbered.
    pub fn renamed(&self, rename: impl Fn(u32) -> u32) -> String {
        let pieces = self.text.split_inclusive(|c: char| !c.is_ascii_alphanumeric());
        let piece = |piece: &str| {
            let name = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
            numbered("r", name)
                .map_or_else(|| piece.into(), |old| format!("r{}{}", rename(old), &piece[name.len()..]))
        };
        pieces.map(piece).collect()
    }

    /// A field of a send's descriptor, unless that is in a register.
    fn descriptor(&self, shift: u32, mask: u32) -> Option<u32> {
        Some(hexadecimal(self.operands().last()?)? >> shift & mask)
    }

    /// The two numbers of `dpas.8x4`: its depth and its rows.
    fn systolic_shape(&self) -> Option<(u32, u32)> {
        let (depth, rows) = self.operation().split_once('.')?.1.split_once('x')?;
        Some((number(depth)?, number(rows)?))
    }

    /// What it writes, if that is general registers.
    pub fn written(&self, register_bytes: u32) -> Option<Span> {
        let operands = self.operands();
        let operand = operands.first().filter(|_| !self.is_branch() && self.mnemonic() != "sync")?;
        let bytes = if self.is_send() {
            self.descriptor(20, 31).map(|registers| registers * register_bytes)
        } else if self.is_systolic() {
            self.systolic_shape().map(|(_, rows)| rows * self.lanes() * element_bytes(operand))
        } else {
            let stride = operand.split_once('<').and_then(|(_, region)| number(region)).unwrap_or(1);
            Some((self.lanes().saturating_sub(1) * stride + 1) * element_bytes(operand))
        };
        span(operand, bytes, register_bytes)
    }

    /// The sources that can be longer than two registers, and those that are indirect.
    pub fn long_sources(&self, register_bytes: u32) -> Vec<Span> {
        let operands = self.operands();
        let whole = |registers: Option<u32>| registers.map(|registers| registers * register_bytes);
        let lengths = match operands[..] {
            [_, _, data, extended, ..] if self.is_send() => {
                let stated = data.split_once(':').and_then(|(_, length)| number(length));
                vec![
                    whole(self.descriptor(25, 15)),
                    whole(stated.or(hexadecimal(extended).map(|bits| bits >> 6 & 31))),
                ]
            }
            [_, sum, ..] if self.is_systolic() => {
                let (depth, rows) = self.systolic_shape().unzip();
                let rows_of = |bytes: u32| rows.map(|rows| rows * bytes);
                vec![rows_of(self.lanes() * element_bytes(sum)), whole(depth), rows_of(32)]
            }
            _ => {
                return operands
                    .iter()
                    .skip(1)
                    .filter(|operand| operand.contains("r["))
                    .map(|_| Span::Unknown)
                    .collect();
            }
        };
        operands[1..]
            .iter()
            .zip(lengths)
            .filter_map(|(operand, bytes)| span(operand, bytes, register_bytes))
            .collect()
    }
}

fn span(operand: &str, bytes: Option<u32>, register_bytes: u32) -> Option<Span> {
    let place = operand.trim_start_matches("(sat)").strip_prefix('r')?;
    let (Some(first), Some(bytes)) = (number(place), bytes) else { return Some(Span::Unknown) };
    let element = place.split_once('.').and_then(|(_, rest)| number(rest)).unwrap_or(0);
    Some(Span::Known(first..first + (element * element_bytes(operand) + bytes).div_ceil(register_bytes)))
}

pub(super) fn element_bytes(operand: &str) -> u32 {
    match operand.rsplit_once(':').map_or("", |(_, name)| name) {
        "b" | "ub" | "bf8" | "hf8" => 1,
        "w" | "uw" | "hf" | "bf" => 2,
        "q" | "uq" | "df" => 8,
        _ => 4,
    }
}

/// The 7 of `r7`.
pub(super) fn numbered(prefix: &str, name: &str) -> Option<u32> {
    name.strip_prefix(prefix)?.parse().ok()
}

pub(super) fn hexadecimal(word: &str) -> Option<u32> {
    u32::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

/// The small number that `text` starts with.
fn number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u8>().ok().map(u32::from)
}
