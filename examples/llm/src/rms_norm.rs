//! `rms_norm(x, w?, y, eps = 1e-6)`

use kernpak::{Arg, Buffer, DType};

use crate::report::{Expected, sum_error};
use crate::tensor::{Maker, Tensor};
use crate::{Checker, Result};

pub fn cases(checker: &mut Checker<'_>, make: &mut Maker<'_>) -> Result {
    let shapes: [&[usize]; 8] =
        [&[1], &[5, 77], &[2, 3, 256], &[3, 257], &[2, 1, 2, 1, 4096], &[3, 5001], &[0, 64], &[4, 0]];
    for dtype in [DType::F16, DType::BF16, DType::F32] {
        for shape in shapes {
            let (x, w) = (make.random(dtype, shape)?, make.random(dtype, &shape[shape.len() - 1..])?);
            check(checker, "weighted", &x, Some(&w), &make.output(dtype, shape)?, None)?;
        }
        let x = make.random(dtype, &[7, 100])?;
        check(checker, "eps 0.5", &x, None, &make.output(dtype, &[7, 100])?, Some(0.5))?;
        // Their squares overflow f16.
        let x = make.tensor(dtype, &[2, 4500], |make, _| 1000.0 * make.number())?;
        check(checker, "large values, in place", &x, None, &x.buffer, None)?;
    }
    let x =
        make.tensor(DType::F32, &[2, 50], |make, at| if at < 50 { 0.0 } else { make.number() / 1000.0 })?;
    check(checker, "so small that eps counts", &x, None, &make.output(DType::F32, &[2, 50])?, None)?;
    let x = make.random(DType::F32, &[66_000, 3])?;
    check(checker, "more rows than some grids have", &x, None, &x.buffer, None)
}

fn check(
    checker: &mut Checker<'_>,
    what: &str,
    x: &Tensor,
    w: Option<&Tensor>,
    y: &Buffer,
    eps: Option<f32>,
) -> Result {
    let args =
        [(&x.buffer).into(), w.map(|w| &w.buffer).into(), y.into(), eps.map_or(Arg::Default, Arg::from)];
    let case = format!("{}{:?}, {what}", y.dtype(), y.shape());
    checker.check(case, &args, y, &reference(x, w, eps.map_or(1e-6, f64::from)))
}

fn reference(x: &Tensor, w: Option<&Tensor>, eps: f64) -> Vec<Expected> {
    let cols = x.buffer.shape().last().copied().unwrap_or(1);
    let weights = w.map_or(vec![1.0; cols], Tensor::values);
    let mut expected = Vec::new();
    for row in x.values().chunks(cols.max(1)) {
        let root = (row.iter().map(|x| x * x).sum::<f64>() / cols as f64 + eps).sqrt();
        let values = row.iter().zip(&weights).map(|(x, w)| x / root * w);
        expected.extend(values.map(|value| Expected { value, slack: value.abs() * sum_error(cols) }));
    }
    expected
}
