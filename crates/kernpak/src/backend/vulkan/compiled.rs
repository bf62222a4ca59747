//! Keeps what the driver compiles for a pipeline, by way of a `VkPipelineCache` of its own.

use ash::vk;
use kernpak_cache::{Cache, Key};

use super::shader::Shader;
use crate::lock;

/// A driver that caches nothing still writes this header.
const HEADER_BYTES: usize = 32;

/// Runs `create` with what was compiled under `fingerprint` before, or else keeps what it compiles.
pub(super) fn with_pipeline_cache<T, E>(
    shader: &Shader,
    cache: &Cache,
    fingerprint: &str,
    create: impl FnOnce(vk::PipelineCache) -> Result<T, E>,
) -> Result<T, E> {
    if shader.compiled.is_none() && cache.folder().is_none() {
        return create(vk::PipelineCache::null());
    }
    let (device, key) = (&shader.gpu.device, Key::builder("vulkan").add(fingerprint).finish());
    let in_binary = shader.compiled.as_ref().and_then(|compiled| lock(compiled).get(fingerprint).cloned());
    let known = in_binary.or_else(|| cache.get(&key));
    let info = vk::PipelineCacheCreateInfo::default().initial_data(known.as_deref().unwrap_or_default());
    // SAFETY: any data has passed its checksum, and this driver made it on this kind of device.
    let Ok(handle) = (unsafe { device.create_pipeline_cache(&info, None) }) else {
        return create(vk::PipelineCache::null());
    };
    let created = create(handle);
    let data = known.or_else(|| {
        // SAFETY: the cache is ours, and no call is using it.
        let data = unsafe { device.get_pipeline_cache_data(handle) }.ok();
        data.filter(|data| created.is_ok() && data.len() > HEADER_BYTES).inspect(|data| cache.put(&key, data))
    });
    // SAFETY: as above.
    unsafe { device.destroy_pipeline_cache(handle, None) };
    if let Some((compiled, data)) = shader.compiled.as_ref().zip(data) {
        lock(compiled).insert(fingerprint.into(), data);
    }
    created
}
