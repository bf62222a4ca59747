//! One saxpy's result through kernpak: `cuda|vulkan PACKAGE`.

use kernpak::{Device, Package};
use kernpak_bench::{LENGTH, Result};

fn main() -> Result {
    let [_, backend, package] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("wrong usage".into());
    };
    let device = Device::open(backend.parse()?, 0)?;
    // SAFETY: the package is the project's own example.
    let ops = unsafe { device.load(&Package::open(package)?) }?;
    let (x, y, stream) =
        (device.upload(&[1.0_f32; LENGTH])?, device.upload(&[1.0_f32; LENGTH])?, device.stream()?);
    ops.kernel("saxpy")?.launch(&stream, (1.0_f32, &x, &y))?;
    println!("{}", y.read::<f32>()?[LENGTH - 1]);
    Ok(())
}
