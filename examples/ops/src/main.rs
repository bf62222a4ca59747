//! Runs the four kernels of `ops.kpk` and checks them against the host. Nothing here depends on
//! the back end: grids, variants and argument layouts all come from the package.
//!
//! Usage: `ops PACKAGE PICTURE.png [cuda|vulkan]`

use std::process::ExitCode;

use kernpak::{DType, Device, Module, Package, Stream};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let ([package, picture] | [package, picture, _]) = &arguments[..] else {
        eprintln!("usage: ops PACKAGE PICTURE.png [cuda|vulkan]");
        return ExitCode::from(2);
    };
    match run(package, picture, arguments.get(2)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(package: &str, picture: &str, backend: Option<&String>) -> Result {
    let device = match backend {
        Some(backend) => Device::open(backend.parse()?, 0)?,
        None => Device::best()?,
    };
    // SAFETY: we trust this package's code, as we would a shared library.
    let ops = unsafe { device.load(&Package::open(package)?) }?;
    let stream = device.stream()?;

    saxpy(&ops, &stream)?;
    row_sums(&ops, &stream)?;
    matmul(&ops, &stream)?;
    mandelbrot(&ops, &stream, picture)?;
    println!("All results are right. They were computed on {device}.");
    Ok(())
}

fn saxpy(ops: &Module, stream: &Stream) -> Result {
    let (saxpy, device) = (ops.kernel("saxpy")?, stream.device());
    // The first length gets the variant that moves four floats at a time, the second the general one.
    for n in [100_000, 100_001] {
        let (xs, ys) = (numbers(n, 1), numbers(n, 2));
        let (x, mut y) = (device.upload(&xs)?, device.upload(&ys)?);
        saxpy.launch(stream, (2.5_f32, &x, &mut y))?;
        check(&format!("saxpy of {n}"), &y.read()?, xs.iter().zip(&ys).map(|(x, y)| 2.5 * x + y))?;
    }
    Ok(())
}

fn row_sums(ops: &Module, stream: &Stream) -> Result {
    let (rows, cols, device) = (300, 1000, stream.device());
    let values = numbers(rows * cols, 3);
    let x = device.upload(&values)?.reshape(&[rows, cols])?;
    let mut sums = device.empty(DType::F32, &[rows])?;
    ops.kernel("row_sums")?.launch(stream, (&x, &mut sums))?;
    check("row sums of 300 x 1000", &sums.read()?, values.chunks(cols).map(|row| row.iter().sum()))
}

fn matmul(ops: &Module, stream: &Stream) -> Result {
    let ((m, k, n), device) = ((100, 250, 70), stream.device());
    let (left, right) = (numbers(m * k, 4), numbers(k * n, 5));
    let (a, b) = (device.upload(&left)?.reshape(&[m, k])?, device.upload(&right)?.reshape(&[k, n])?);
    let mut c = device.empty(DType::F32, &[m, n])?;
    ops.kernel("matmul")?.launch(stream, (&a, &b, &mut c))?;
    let product = (0..m * n).map(|at| (0..k).map(|i| left[at / n * k + i] * right[i * n + at % n]).sum());
    check("matmul of 100 x 250 x 70", &c.read()?, product)
}

fn mandelbrot(ops: &Module, stream: &Stream, path: &str) -> Result {
    let (width, height, (re, im, span)) = (960, 640, (-0.6_f32, 0.0_f32, 3.6_f32));
    let mut pixels = stream.device().empty(DType::U32, &[height, width])?;
    ops.kernel("mandelbrot")?.launch(stream, (&mut pixels, re, im, span))?;
    let rgba = pixels.read_bytes()?;

    // Rounding moves a few points on the set's edge, so only nearly all pixels can be equal.
    let step = span / width as f32;
    let (left, top) = (re - span / 2.0, im + step * height as f32 / 2.0);
    let expected = (0..width * height)
        .map(|at| color(left + (at % width) as f32 * step, top - (at / width) as f32 * step));
    let different = rgba.chunks(4).zip(expected).filter(|(found, expected)| found != expected).count();
    if different > width * height / 200 {
        return Err(format!("mandelbrot: {different} pixels differ from the host's").into());
    }

    let mut encoder = png::Encoder::new(std::fs::File::create(path)?, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header()?.write_image_data(&rgba)?;
    println!("ok  mandelbrot of {width} x {height}, saved as {path}");
    Ok(())
}

fn color(c_re: f32, c_im: f32) -> [u8; 4] {
    let orbit = std::iter::successors(Some((0.0, 0.0)), |(re, im)| {
        Some((re * re - im * im + c_re, 2.0 * re * im + c_im))
    });
    let level = orbit.take(255).position(|(re, im): (f32, f32)| re * re + im * im > 4.0).unwrap_or(0) as u8;
    [level.saturating_mul(4), level.saturating_mul(9), level.saturating_mul(20), 255]
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers(count: usize, seed: usize) -> Vec<f32> {
    (0..count).map(|index| ((index * 7919 + seed * 104_729) % 19) as f32 - 9.0).collect()
}

fn check(what: &str, found: &[f32], expected: impl Iterator<Item = f32>) -> Result {
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        if *found != expected {
            return Err(format!("{what}: element {index} is {found}, but should be {expected}").into());
        }
    }
    println!("ok  {what}");
    Ok(())
}
