//! A Vulkan launch: kernpak beside raw Vulkan and wgpu.

use kernpak::{Backend, Device, DeviceInfo};
use kernpak_bench::raw_vulkan::{Recorder, Vulkan};
use kernpak_bench::{GROUPS, LENGTH, Result};
use wgpu::util::DeviceExt;

use crate::Ops;
use crate::launch::{COLUMNS, Checked, DATA, LAUNCHES, ROUNDS, time, verify};
use crate::measure::{Report, medians};

const BYTES: usize = 4 * LENGTH;

/// `saxpy4.comp`, in the language that wgpu takes.
const WGSL: &str = "
    struct Arguments { a: f32, n: u32 }
    var<immediate> arguments: Arguments;
    @group(0) @binding(0) var<storage, read> x: array<vec4f>;
    @group(0) @binding(1) var<storage, read_write> y: array<vec4f>;
    @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arguments.n / 4 { y[id.x] += arguments.a * x[id.x]; }
    }";

pub fn run(ops: &Ops, info: &DeviceInfo, report: &mut Report) -> Result {
    let vulkan = Vulkan::open()?;
    let (pipeline, host) = (vulkan.load(&ops.image(info)?)?, vulkan.buffer(BYTES, true)?);
    let mut buffers = Vec::new();
    for data in &DATA {
        host.mapped.copy_from_slice(bytemuck::cast_slice(data));
        let buffer = vulkan.buffer(BYTES, false)?;
        vulkan.copy_now(&host, &buffer, BYTES)?;
        buffers.push(buffer);
    }
    let record = |commands: &Recorder<'_>| {
        commands.bind(&pipeline);
        (0..LAUNCHES).for_each(|index| commands.launch(&pipeline, &buffers[index % 2], &buffers[2]));
    };

    let device = Device::open(Backend::Vulkan, 0)?;
    let checked = Checked::new(&ops.saxpy(&device)?, device.stream()?)?;
    let peer = Wgpu::new(info)?;

    let results = medians(
        COLUMNS,
        ROUNDS,
        &mut [
            ("raw Vulkan", Box::new(|| time(|| vulkan.submit(0, record), || vulkan.wait(0)))),
            ("kernpak", Box::new(|| checked.round())),
            ("wgpu, kept bind groups", Box::new(|| peer.round(true))),
            ("wgpu, a bind group for each launch", Box::new(|| peer.round(false))),
        ],
    )?;
    vulkan.copy_now(&buffers[2], &host, BYTES)?;
    verify("raw Vulkan", bytemuck::cast_slice(host.mapped), 1)?;
    checked.verify()?;
    verify("wgpu", &peer.read()?, 2)?;

    for (column, what) in ["host time", "end to end"].into_iter().enumerate() {
        let time = |index: usize| results[index][column];
        report.at_most(&format!("kernpak / raw Vulkan, {what}"), time(1) / time(0), 1.10);
        report.ahead(&format!("kernpak / wgpu at its faster, {what}"), time(1) / time(2).min(time(3)));
    }
    Ok(())
}

struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    buffers: [wgpu::Buffer; 3],
    kept: Vec<wgpu::BindGroup>,
}

impl Wgpu {
    fn new(info: &DeviceInfo) -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
        let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN));
        let adapter = adapters
            .iter()
            .find(|adapter| adapter.get_info().name == info.name())
            .ok_or("wgpu lacks the device")?;
        let (device, queue) = pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: wgpu::Features::IMMEDIATES,
            required_limits: adapter.limits(),
            ..Default::default()
        }))?;
        let source = wgpu::ShaderSource::Wgsl(WGSL.into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC;
        let buffers = DATA.map(|data| {
            device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
                label: None,
                contents: bytemuck::cast_slice(&data),
                usage,
            })
        });
        let mut peer = Self {
            device,
            queue,
            layout: pipeline.get_bind_group_layout(0),
            pipeline,
            buffers,
            kept: Vec::new(),
        };
        peer.kept = vec![peer.bind_group(0), peer.bind_group(1)];
        Ok(peer)
    }

    fn bind_group(&self, input: usize) -> wgpu::BindGroup {
        let entry = |binding, index: usize| wgpu::BindGroupEntry {
            binding,
            resource: self.buffers[index].as_entire_binding(),
        };
        let entries = &[entry(0, input), entry(1, 2)];
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.layout,
            entries,
        })
    }

    fn round(&self, keep_bind_groups: bool) -> Result<[f64; 2]> {
        let enqueue = || {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&self.pipeline);
            for index in 0..LAUNCHES {
                let fresh = (!keep_bind_groups).then(|| self.bind_group(index % 2));
                pass.set_bind_group(0, fresh.as_ref().unwrap_or(&self.kept[index % 2]), &[]);
                pass.set_immediates(0, bytemuck::cast_slice(&[1.0_f32.to_bits(), LENGTH as u32]));
                pass.dispatch_workgroups(GROUPS, 1, 1);
            }
            drop(pass);
            self.queue.submit([encoder.finish()]);
            Ok(())
        };
        time(enqueue, || self.wait())
    }

    fn wait(&self) -> Result {
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(())
    }

    fn read(&self) -> Result<Vec<f32>> {
        let usage = wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST;
        let host = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: BYTES as u64,
            usage,
            mapped_at_creation: false,
        });
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&self.buffers[2], 0, &host, 0, BYTES as u64);
        self.queue.submit([encoder.finish()]);
        host.map_async(wgpu::MapMode::Read, .., |_| {});
        self.wait()?;
        Ok(bytemuck::pod_collect_to_vec(&host.get_mapped_range(..)?))
    }
}
