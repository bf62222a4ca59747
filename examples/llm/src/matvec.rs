//! `matvec(w, x, y, Q = q4_0)`

use half::f16;
use kernpak::{Arg, DType};

use crate::report::{Expected, sum_error};
use crate::tensor::Maker;
use crate::{Checker, Result};

/// A block is an f16 scale and 32 packed integers.
struct Format {
    name: &'static str,
    block_bytes: usize,
    integer: fn(packed: &[u8], index: usize) -> i8,
}

const Q4_0: Format = Format {
    name: "q4_0",
    block_bytes: 18,
    integer: |packed, index| (packed[index % 16] >> (index / 16 * 4) & 15) as i8 - 8,
};
const Q8_0: Format = Format { name: "q8_0", block_bytes: 34, integer: |packed, index| packed[index] as i8 };

pub fn cases(checker: &mut Checker<'_>, make: &mut Maker<'_>) -> Result {
    let sizes = [[1, 1, 32], [67, 1, 4096], [33, 2, 96], [5, 3, 1056], [18, 8, 352], [7, 19, 160]];
    let empty = [[0, 2, 64], [3, 0, 64], [3, 2, 0]];
    for format in [Q4_0, Q8_0] {
        for size in sizes.into_iter().chain(empty) {
            check(checker, make, &format, format.name.into(), size)?;
        }
    }
    check(checker, make, &Q4_0, Arg::Default, [66_000, 1, 32])
}

fn check(
    checker: &mut Checker<'_>,
    make: &mut Maker<'_>,
    format: &Format,
    selector: Arg<'_>,
    [m, n, k]: [usize; 3],
) -> Result {
    let (mut bytes, mut weights) = (Vec::new(), Vec::new());
    for _ in 0..m * k / 32 {
        let scale = f16::from_f64(make.number() / 16.0);
        let packed: Vec<u8> = (2..format.block_bytes).map(|_| make.rng.u8(..)).collect();
        weights.extend((0..32).map(|index| f64::from(scale) * f64::from((format.integer)(&packed, index))));
        bytes.extend(scale.to_le_bytes().into_iter().chain(packed));
    }
    let w = make.device.upload_bytes(DType::U8, &[m, k / 32 * format.block_bytes], &bytes)?;
    let (x, y) = (make.random(DType::F32, &[n, k])?, make.output(DType::F32, &[n, m])?);

    let inputs = x.values();
    let product = |at: usize| {
        let terms = (0..k).map(|i| weights[at % m * k + i] * inputs[at / m * k + i]);
        // Terms cancel, so the error follows their sizes and not the sum's.
        Expected { value: terms.clone().sum(), slack: terms.map(f64::abs).sum::<f64>() * sum_error(k) }
    };
    let expected: Vec<_> = (0..n * m).map(product).collect();
    let case = format!("{}[{m}, {k}] by f32[{n}, {k}]", format.name);
    checker.check(case, &[(&w).into(), (&x.buffer).into(), (&y).into(), selector], &y, &expected)
}
