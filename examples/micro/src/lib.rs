//! Runs `matmul` and `attention` on random operands, and holds them against float64.

use half::f16;
use kernpak::{Buffer, DType, Kernel, Stream};

/// What any step here may fail with.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// `m`, `n` and `k`: whole tiles, ragged edges, rows that are not aligned, and nothing to sum.
const PRODUCTS: [[usize; 3]; 6] =
    [[128, 128, 64], [200, 136, 168], [1, 1, 1], [67, 131, 45], [5, 260, 8], [3, 4, 0]];
/// `heads`, `length` and `depth`.
const SEQUENCES: [[usize; 3]; 4] = [[2, 128, 64], [1, 203, 64], [3, 1, 8], [2, 77, 21]];

/// One call, and how far it was from the reference.
#[derive(Debug)]
pub struct Report {
    /// The kernel's sizes.
    pub sizes: [usize; 3],
    /// The largest difference, relative to one more than the value.
    pub error: f64,
    /// The most that rounding explains.
    pub tolerance: f64,
}

impl Report {
    /// Whether rounding explains the error. It does not explain NaN.
    pub fn is_right(&self) -> bool {
        self.error <= self.tolerance
    }
}

/// Runs the cases of `matmul` or `attention`, whichever `kernel` is.
pub fn run_cases(kernel: &Kernel, stream: &Stream) -> Result<Vec<Report>> {
    fastrand::seed(1);
    match kernel.name() {
        "matmul" => PRODUCTS.into_iter().map(|sizes| matmul(kernel, stream, sizes)).collect(),
        _ => SEQUENCES.into_iter().map(|sizes| attention(kernel, stream, sizes)).collect(),
    }
}

/// Values from -1 to 1, on the host and as f16 on the device.
pub fn operand(stream: &Stream, shape: &[usize]) -> Result<(Vec<f64>, Buffer)> {
    let values: Vec<_> =
        (0..shape.iter().product()).map(|_| f16::from_f32(2.0 * fastrand::f32() - 1.0)).collect();
    let bits: Vec<_> = values.iter().map(|value| value.to_bits()).collect();
    let buffer = stream.device().upload(&bits)?.reinterpret(DType::F16, shape)?;
    Ok((values.into_iter().map(f16::to_f64).collect(), buffer))
}

/// It starts as NaN, so that an element which is never written shows.
fn output(stream: &Stream, shape: &[usize]) -> Result<Buffer> {
    let buffer = stream.device().empty(DType::F32, shape)?;
    stream.fill(&buffer, 0xff)?;
    Ok(buffer)
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}

fn error(found: &Buffer, expected: impl Iterator<Item = f64>) -> Result<f64> {
    let errors = found.read::<f32>()?.into_iter().zip(expected);
    let errors = errors.map(|(found, expected)| (f64::from(found) - expected).abs() / (1.0 + expected.abs()));
    Ok(errors.max_by(f64::total_cmp).unwrap_or(0.0))
}

fn matmul(kernel: &Kernel, stream: &Stream, sizes @ [m, n, k]: [usize; 3]) -> Result<Report> {
    let ((x, on_x), (w, on_w)) = (operand(stream, &[m, k])?, operand(stream, &[n, k])?);
    let (bias, y): (Vec<_>, _) = ((0..n).map(|_| fastrand::f32()).collect(), output(stream, &[m, n])?);
    kernel.launch(stream, (&on_x, &on_w, &stream.device().upload(&bias)?, &y))?;
    let sums =
        (0..m * n).map(|at| dot(&x[at / n * k..][..k], &w[at % n * k..][..k]) + f64::from(bias[at % n]));
    Ok(Report { sizes, error: error(&y, sums.map(|sum| sum / (1.0 + (-sum).exp())))?, tolerance: 2e-5 })
}

fn attention(kernel: &Kernel, stream: &Stream, sizes @ [_, length, depth]: [usize; 3]) -> Result<Report> {
    // Large enough for a few keys to take most of each row's weight, and its maximum to keep changing.
    const SCALE: f32 = 0.75;
    let ((q, on_q), (k, on_k), (v, on_v)) =
        (operand(stream, &sizes)?, operand(stream, &sizes)?, operand(stream, &sizes)?);
    let out = output(stream, &sizes)?;
    kernel.launch(stream, (&on_q, &on_k, &on_v, &out, SCALE))?;
    let expected = q.chunks(depth).enumerate().flat_map(|(row, query)| {
        let head = row / length * length * depth..(row / length + 1) * length * depth;
        let weights: Vec<_> =
            k[head.clone()].chunks(depth).map(|key| (f64::from(SCALE) * dot(query, key)).exp()).collect();
        let (values, total) = (&v[head], weights.iter().sum::<f64>());
        (0..depth).map(move |col| {
            weights.iter().zip(values.chunks(depth)).map(|(w, row)| w * row[col]).sum::<f64>() / total
        })
    });
    // The weights are rounded to f16 between the products.
    Ok(Report { sizes, error: error(&out, expected)?, tolerance: 5e-4 })
}
