//! A kernel with any slots, and what a call puts in them.

use kernpak::Args;

use crate::*;

pub struct Probe<'a> {
    pub fake: &'a Fake,
    pub stream: &'a Stream,
    pub kernel: Kernel,
}

/// A package of `k`, with a slot for each PTX type in `slots`, as in `u64 f32 b8[24]`.
pub fn with_slots(slots: &str, keys: &str) -> Package {
    let slots = slots.split_whitespace().enumerate().map(|(index, slot)| match slot.strip_prefix("b8[") {
        Some(length) => format!(".param .align 8 .b8 p{index}[{length}"),
        None => format!(".param .{slot} p{index}"),
    });
    let declaration = format!("k({})", slots.collect::<Vec<_>>().join(", "));
    let grid = if keys.contains("grid =") { "" } else { "grid = 1" };
    ptx_package("8.0", "sm_80", &declaration, &format!("block = 32\n{grid}\n{keys}"))
}

pub fn probe(slots: &str, keys: &str, test: impl FnOnce(&Probe<'_>)) {
    on_sm_90(|fake, device, stream| {
        test(&Probe { fake, stream, kernel: load(device, &with_slots(slots, keys)).kernel("k").unwrap() });
    });
}

impl Probe<'_> {
    pub fn buffer(&self, dtype: DType, shape: &[usize]) -> Buffer {
        self.stream.device().empty(dtype, shape).unwrap()
    }

    pub fn floats(&self, shape: &[usize]) -> Buffer {
        self.buffer(DType::F32, shape)
    }

    /// Calls twice, since the stream keeps the first call's form for the second.
    #[track_caller]
    pub fn launch(&self, args: impl Args + Copy) -> Launch {
        for _ in 0..2 {
            if let Err(error) = self.kernel.launch(self.stream, args) {
                panic!("{error}");
            }
        }
        let [first, second] = self.fake.take_launches().try_into().unwrap();
        assert_eq!(first, second);
        first
    }

    /// The bits in each slot.
    #[track_caller]
    pub fn slots(&self, args: impl Args + Copy) -> Vec<u64> {
        words(&self.launch(args)).into_iter().map(|(_, bits)| bits).collect()
    }

    #[track_caller]
    pub fn refusal(&self, args: impl Args) -> String {
        let text = message(self.kernel.launch(self.stream, args));
        assert_eq!(self.fake.take_launches(), []);
        text
    }

    /// What the error for these arguments says of the one called `name`.
    #[track_caller]
    pub fn problem(&self, name: &str, args: impl Args) -> String {
        let text = self.refusal(args);
        text.strip_prefix(&format!("argument `{name}` of `k` ")).unwrap_or_else(|| panic!("{text}")).into()
    }

    #[track_caller]
    pub fn variant(&self, args: impl Args) -> &str {
        self.kernel.variant_for(self.stream, &Geometry::new(), args).unwrap()
    }

    #[track_caller]
    pub fn explain(&self, args: impl Args) -> String {
        self.kernel.explain(self.stream, &Geometry::new(), args).unwrap().to_string()
    }
}

pub fn bits(value: f32) -> u64 {
    value.to_bits().into()
}

/// A view that starts `start` elements into `memory`.
pub fn view(memory: &Buffer, start: usize, shape: &[usize], strides: &[usize]) -> Buffer {
    memory.slice(start..).unwrap().with_strides(shape, strides).unwrap()
}
