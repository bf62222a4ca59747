//! kernpak's own work for a kernel with 10 parameters and 200 variants, against a driver that does nothing.

use std::hint::black_box;

use kernpak::package::{
    Binding, Code, Compression, Entry, Format, Grid, ImageId, Kernel, PackageBuilder, Place, Slot, TypeDef,
    Variant,
};
use kernpak::{Buffer, DType, Device, Geometry, Package};
use kernpak_bench::Result;

use crate::measure::{Report, medians};
use crate::overhead::{SHAPES, contender, null_device};

const PARAMS: [&str; 10] = [
    "a: in T[m, k]",
    "b: in T[k, n]",
    "bias: in T[n]?",
    "scales: in f32[n]",
    "c: out T[m, n]",
    "alpha: f32",
    "beta: f32",
    "seed: i32",
    "activation: 'none' | 'gelu'",
    "split: const i32 = 1",
];
/// The driver never runs it.
const PTX: &str = ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry matmul() { ret; }\n";
const TYPES: [DType; 2] = [DType::F16, DType::F32];
const ACTIVATIONS: [&str; 2] = ["none", "gelu"];
const MOST_ROWS: [usize; 10] = [8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096];
const VECTORS: [usize; 5] = [16, 8, 4, 2, 1];

/// What sets one variant apart, as an autotuned matrix product's are.
#[derive(Clone, Copy)]
struct Config {
    dtype: DType,
    activation: &'static str,
    most_rows: usize,
    vector: usize,
}

fn config(position: usize) -> Config {
    Config {
        dtype: TYPES[position / 100],
        activation: ACTIVATIONS[position / 50 % 2],
        most_rows: MOST_ROWS[position / 5 % 10],
        vector: VECTORS[position % 5],
    }
}

fn parsed<T: std::str::FromStr<Err: std::error::Error + 'static>>(texts: &[&str]) -> Result<Vec<T>> {
    texts.iter().map(|text| Ok(text.parse()?)).collect()
}

fn variant(position: usize, image: ImageId) -> Result<Variant> {
    let Config { dtype, activation, most_rows, vector } = config(position);
    let (pointer, code) =
        (format!("{dtype}*"), Code::new(image, Format::Ptx, "sm_80".parse()?, Entry::new("matmul")));
    let slots =
        parsed(&[&pointer, &pointer, &pointer, "f32*", &pointer, "f32", "f32", "i32", "i32", "i32", "i32"])?;
    let args = parsed(&["a", "b", "bias", "scales", "c", "alpha", "beta", "seed", "m", "n", "k"])?;
    let mut variant = Variant::new(
        position.to_string(),
        vec![code],
        slots.into_iter().map(|ty| Slot::new(None, ty, Place::Parameter)).collect(),
        args.into_iter().map(Binding::Value).collect(),
    );
    variant.when = parsed(&[
        &format!("T == {dtype} && activation == '{activation}' && split == 1 && m <= {most_rows}"),
        &format!("n % {vector} == 0 && aligned(b, {vector} * sizeof(T))"),
    ])?;
    variant.grid =
        Some(Grid::Groups(parsed(&[&format!("cdiv(m, {})", most_rows.min(128)), "cdiv(n, 128)"])?));
    variant.block = Some(parsed(&["256"])?);
    Ok(variant)
}

fn package() -> Result<Package> {
    let mut builder = PackageBuilder::new();
    let image = builder.compression(Compression::None).add_image(PTX.into());
    let mut kernel = Kernel::new("matmul", parsed(&PARAMS)?);
    kernel.types.insert("T".into(), TypeDef::OneOf(TYPES.map(Into::into).into()));
    kernel.require = parsed(&["k % 8 == 0"])?;
    kernel.variants = (0..200).map(|position| variant(position, image)).collect::<Result<_>>()?;
    builder.add_kernel(kernel)?;
    Ok(Package::from_bytes(builder.to_bytes()?)?)
}

struct Call {
    buffers: [Buffer; 5],
    activation: &'static str,
}

impl Call {
    /// A call that the variant at `position` is the first to take. Each `depth` gives another form.
    fn new(device: &Device, position: usize, depth: usize) -> Result<Self> {
        let Config { dtype, activation, most_rows: m, vector } = config(position);
        let (n, k) = (1024 + vector, 512 + 8 * depth);
        let [a, b, bias, c] = [&[m, k][..], &[k, n], &[n], &[m, n]].map(|shape| device.empty(dtype, shape));
        Ok(Self { buffers: [a?, b?, bias?, device.empty(DType::F32, &[n])?, c?], activation })
    }

    #[inline(always)]
    fn args(&self) -> impl kernpak::Args {
        let [a, b, bias, scales, c] = &self.buffers;
        black_box((a, b, bias, scales, c, 1.5_f32, 0.5_f32, 7_i32, self.activation, 1_i32))
    }
}

pub fn run(report: &mut Report) -> Result {
    println!("\n# family of 200 variants with 10 parameters, against a driver that does nothing");
    let device = null_device()?;
    // SAFETY: the driver runs no code.
    let (matmul, stream) = (&unsafe { device.load(&package()?) }?.kernel("matmul")?, &device.stream()?);

    // Each takes its calls in turn.
    let row = |name, forms: &mut dyn Iterator<Item = (usize, usize)>| {
        let mut calls = Vec::new();
        for (position, depth) in forms {
            let call = Call::new(&device, position, depth)?;
            if matmul.variant_for(stream, &Geometry::new(), call.args())? != position.to_string() {
                return Err(format!("a call missed variant {position}").into());
            }
            calls.push(call);
        }
        Result::Ok(contender(name, calls, move |call| {
            black_box(matmul).launch(black_box(stream), call.args())
        }))
    };
    let mut contenders = [
        row("variant 1", &mut [(0, 0); 16].into_iter())?,
        row("variant 100", &mut [(99, 0); 16].into_iter())?,
        row("variant 200", &mut [(199, 0); 16].into_iter())?,
        row("all 200 in turn", &mut (0..200).map(|position| (position, 0)))?,
        row("variant 1, no shape seen lately", &mut (0..SHAPES).map(|depth| (0, depth)))?,
        row("variant 200, no shape seen lately", &mut (0..SHAPES).map(|depth| (199, depth)))?,
    ];
    let results = medians(["ns", "allocations"], 31, &mut contenders)?;
    let slowest = |rows: &[[f64; 2]]| rows.iter().map(|row| row[0]).fold(0.0, f64::max);
    report.at_most("ns for each launch, at the slowest position", slowest(&results[..4]), 150.0);
    report.at_most("ns for each launch of a new shape", slowest(&results[4..]), 150.0);
    report.at_most("allocations in 100,000 launches", results.iter().map(|row| row[1]).sum(), 0.0);
    Ok(())
}
