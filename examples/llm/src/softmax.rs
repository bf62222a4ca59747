//! `softmax(x, mask?, y, scale = 1, causal = false)`

use kernpak::{Arg, DType};

use crate::report::{Expected, F32_STEP, sum_error};
use crate::tensor::{Maker, Tensor};
use crate::{Checker, Result};

pub fn cases(checker: &mut Checker<'_>, make: &mut Maker<'_>) -> Result {
    let mut check = |make: &mut Maker<'_>,
                     what: &str,
                     x: Tensor,
                     mask: Option<Tensor>,
                     scale: Option<f32>,
                     causal: bool| {
        let y = make.output(x.buffer.dtype(), x.buffer.shape())?;
        let args = [
            (&x.buffer).into(),
            mask.as_ref().map(|mask| &mask.buffer).into(),
            (&y).into(),
            scale.map_or(Arg::Default, Arg::from),
            if causal { true.into() } else { Arg::Default },
        ];
        let expected = reference(&x, mask.as_ref(), scale.map_or(1.0, f64::from), causal);
        checker.check(format!("{}{:?}, {what}", y.dtype(), y.shape()), &args, &y, &expected)
    };
    let shapes: [&[usize]; 6] = [&[1, 1], &[3, 7, 7], &[2, 3, 5, 131], &[2, 1501], &[0, 4, 9], &[3, 0]];
    for dtype in [DType::F16, DType::F32] {
        for (shape, causal) in shapes.iter().flat_map(|shape| [(shape, false), (shape, true)]) {
            let x = make.random(dtype, shape)?;
            check(make, if causal { "causal" } else { "plain" }, x, None, None, causal)?;
        }
        let x = make.random(dtype, &[2, 9, 4])?;
        check(make, "causal, with queries before the first key", x, None, None, true)?;
        let x = make.random(dtype, &[4, 300])?;
        check(make, "scores that would overflow exp", x, None, Some(60.0), false)?;

        let (x, mask) = (make.random(dtype, &[2, 3, 5, 300])?, random_mask(make, dtype, &[2, 1, 5, 300])?);
        check(make, "one mask for all heads, its first row wholly masked", x, Some(mask), Some(0.125), true)?;
        let x = make.random(dtype, &[2, 37, 6, 3])?.transpose(1, 3)?;
        let mask = random_mask(make, dtype, &[37, 6])?.transpose(0, 1)?;
        check(make, "transposed, as is its mask", x, Some(mask), Some(-2.0), false)?;
        let x = make.random(dtype, &[3, 8, 64])?.narrow(1, 2..7)?.narrow(2, 0..45)?;
        let mask = make.random(dtype, &[45])?;
        check(make, "sliced, with a bias for each key", x, Some(mask), None, false)?;
    }
    let x = make.random(DType::F32, &[33_000, 2, 3])?;
    check(make, "more rows than some grids have", x, None, None, true)
}

/// Hides the whole first row, and a third of the rest.
fn random_mask(make: &mut Maker<'_>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    make.tensor(dtype, shape, |make, at| {
        if at < shape[shape.len() - 1] || make.rng.u8(..3) == 0 { f64::NEG_INFINITY } else { make.number() }
    })
}

fn reference(x: &Tensor, mask: Option<&Tensor>, scale: f64, causal: bool) -> Vec<Expected> {
    let shape = x.buffer.shape();
    let (queries, keys) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    let biases = mask.map_or(vec![0.0; x.buffer.len()], |mask| mask.broadcast(shape));
    let score = |(at, (x, bias)): (usize, (&f64, f64))| {
        let is_future = at % keys + queries > at / keys % queries + keys;
        if causal && is_future { f64::NEG_INFINITY } else { x * scale + bias }
    };
    let scores: Vec<_> = x.values().iter().zip(biases).enumerate().map(score).collect();

    let mut expected = Vec::new();
    for row in scores.chunks(keys.max(1)) {
        let sum: f64 = row.iter().map(|score| score.exp()).sum();
        // exp makes a score's absolute error a relative one, and Vulkan lets it add 3 + 2|x| steps of its own.
        let largest =
            row.iter().filter(|score| score.is_finite()).fold(0.0, |most, score| score.abs().max(most));
        let error = sum_error(keys) + (6.0 + 8.0 * largest) * F32_STEP;
        let values = row.iter().map(|score| if sum == 0.0 { 0.0 } else { score.exp() / sum });
        expected.extend(values.map(|value| Expected { value, slack: value * error }));
    }
    expected
}
