//! The least that a program can do to get one saxpy's result from a driver: `cuda|vulkan IMAGE`.

use kernpak_bench::raw_cuda::{Cuda, Form};
use kernpak_bench::raw_vulkan::Vulkan;
use kernpak_bench::{LENGTH, Result};

const BYTES: usize = 4 * LENGTH;

fn main() -> Result {
    let [_, backend, image] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("wrong usage".into());
    };
    let (image, mut data) = (std::fs::read(image)?, [1.0_f32; LENGTH]);
    let bytes = bytemuck::cast_slice_mut(&mut data);
    if backend == "cuda" {
        let cuda = Cuda::open()?;
        let (x, y) = (cuda.upload_new(bytes)?, cuda.upload_new(bytes)?);
        cuda.launch(cuda.load(&image)?, Form::Pointers, x, y)?;
        cuda.download(y, bytes, true)?;
    } else {
        let vulkan = Vulkan::open()?;
        let (host, x, y) =
            (vulkan.buffer(BYTES, true)?, vulkan.buffer(BYTES, false)?, vulkan.buffer(BYTES, false)?);
        let saxpy = vulkan.load(&image)?;
        host.mapped.copy_from_slice(bytes);
        vulkan.submit(0, |commands| {
            commands.copy((&host, 0), (&x, 0), BYTES);
            commands.copy((&host, 0), (&y, 0), BYTES);
            commands.full_barrier();
            commands.bind(&saxpy);
            commands.launch(&saxpy, &x, &y);
            commands.full_barrier();
            commands.copy((&y, 0), (&host, 0), BYTES);
            commands.host_barrier();
        })?;
        vulkan.wait(0)?;
        bytes.copy_from_slice(host.mapped);
    }
    println!("{}", data[LENGTH - 1]);
    Ok(())
}
