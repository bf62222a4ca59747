use kernpak::{Device, Geometry, Package};

let device = Device::best()?;
let saxpy = unsafe { device.load(&Package::open("ops.kpk")?) }?.kernel("saxpy")?;
let (stream, x, mut y) = (device.stream()?, device.upload(&[1.0_f32, 2.0])?, device.upload(&[10.0_f32, 20.0])?);
// BLOCK
