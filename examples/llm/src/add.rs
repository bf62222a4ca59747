//! `add(a, b, y)`

use kernpak::{Buffer, DType};

use crate::report::Expected;
use crate::tensor::{Maker, Tensor};
use crate::{Checker, Result};

pub fn cases(checker: &mut Checker<'_>, make: &mut Maker<'_>) -> Result {
    let shapes: [[&[usize]; 3]; 10] = [
        [&[], &[], &[]],
        [&[4096], &[4096], &[4096]],
        [&[3, 1, 100], &[3, 1, 100], &[3, 1, 100]],
        [&[7, 143], &[7, 143], &[7, 143]],
        [&[6, 64], &[64], &[6, 64]],
        [&[12, 1], &[1, 12], &[12, 12]],
        [&[], &[5, 8], &[5, 8]],
        [&[2, 1, 4, 1, 3, 5], &[3, 1, 2, 3, 1], &[2, 3, 4, 2, 3, 5]],
        [&[0, 8], &[8], &[0, 8]],
        [&[3, 0], &[3, 1], &[3, 0]],
    ];
    for dtype in [DType::F16, DType::F32] {
        for [left, right, shape] in shapes {
            let (a, b) = (make.random(dtype, left)?, make.random(dtype, right)?);
            check(checker, "row-major", &a, &b, &make.output(dtype, shape)?)?;
        }
        let (a, b) = (make.random(dtype, &[20, 20])?, make.random(dtype, &[20, 20])?.transpose(0, 1)?);
        check(checker, "transposed", &a, &b, &make.output(dtype, &[20, 20])?)?;
        let a = make.random(dtype, &[4, 9, 31])?.narrow(1, 1..8)?.narrow(2, 3..19)?;
        let b = make.random(dtype, &[16, 7, 5])?.narrow(2, 2..3)?.transpose(0, 2)?;
        check(checker, "sliced and transposed", &a, &b, &make.output(dtype, &[4, 7, 16])?)?;
        let (a, b) = (make.random(dtype, &[70])?.narrow(0, 1..65)?, make.random(dtype, &[64])?);
        check(checker, "dense but not aligned", &a, &b, &make.output(dtype, &[64])?)?;

        let (a, b) = (make.random(dtype, &[9, 128])?, make.random(dtype, &[9, 128])?);
        check(checker, "in place", &a, &b, &a.buffer)?;
        let a = make.random(dtype, &[128])?;
        check(checker, "in place", &a, &b, &b.buffer)?;
    }
    Ok(())
}

fn check(checker: &mut Checker<'_>, what: &str, a: &Tensor, b: &Tensor, y: &Buffer) -> Result {
    // The only error is that of rounding the sum.
    let sums = a.broadcast(y.shape()).into_iter().zip(b.broadcast(y.shape()));
    let expected: Vec<_> = sums.map(|(a, b)| Expected { value: a + b, slack: 0.0 }).collect();
    let case = format!("{}{:?} + {:?}, {what}", y.dtype(), a.buffer.shape(), b.buffer.shape());
    checker.check(case, &[(&a.buffer).into(), (&b.buffer).into(), y.into()], y, &expected)
}
