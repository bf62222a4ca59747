use kernpak::typed::Array;

let device = kernpak::Device::best()?;
let stream = device.stream()?;
// BLOCK
assert!((y.read()?[1] - 2.0 / 2.5_f32.sqrt()).abs() < 1e-3);
