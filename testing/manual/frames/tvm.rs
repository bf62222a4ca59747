use kernpak::{Device, Geometry};

let device = Device::best()?;
let module = unsafe { device.load(&kernpak_build::Packer::new().add("saxpy.vulkan")?.to_package()?) }?;
let (stream, x, mut y) = (device.stream()?, device.upload(&[2.0_f32; 777])?, device.upload(&[1.0_f32; 777])?);
// BLOCK
assert_eq!(y.read::<f32>()?, [6.0; 777]);
