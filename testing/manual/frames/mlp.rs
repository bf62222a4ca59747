let device = kernpak::Device::best()?;
let module = unsafe { device.load(&kernpak::Package::open("mlp.kpk")?) }?;
let row = || device.upload(&[1.0_f32, 2.0])?.reshape(&[1, 2]);
let (stream, x, mut y) = (device.stream()?, row()?, row()?);
// BLOCK
assert_eq!(y.read::<f32>()?, [25.0, 26.0]);
