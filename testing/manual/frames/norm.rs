use kernpak::{Arg, Device, Package};

let device = Device::best()?;
let norm = unsafe { device.load(&Package::open("norm.kpk")?) }?.kernel("norm")?;
let (stream, x, mut y) = (device.stream()?, device.upload(&[2.0_f32, -2.0])?, device.upload(&[7.0_f32; 2])?);
let weights = Some(device.upload(&[3.0_f32; 2])?);
// BLOCK
assert_eq!(Vec::from_iter(y.read::<f32>()?.into_iter().map(f32::round)), [1.0, 0.0]);
