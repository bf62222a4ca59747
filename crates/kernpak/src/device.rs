//! Finding and opening devices.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use kernpak_package::{Backend, Package, Profile};

use crate::backend::{self, Driver, Memory};
use crate::order::{Lane, Tracker};
use crate::{Context, Error, Module, Result, lock};

/// What sort of hardware a device is, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DeviceKind {
    Discrete,
    Integrated,
    Other,
    /// A driver that runs kernels on the host's processor.
    Cpu,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete",
            Self::Integrated => "integrated",
            Self::Other => "other",
            Self::Cpu => "cpu",
        })
    }
}

/// What is known of a device without opening it. It displays as `cuda:0 (NVIDIA H100)`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its back end.
    pub backend: Backend,
    /// Its position among that back end's devices: CUDA's ordinal, or else with the best first.
    pub index: usize,
    /// What sort of hardware it is.
    pub kind: DeviceKind,
    /// The size of its memory.
    pub memory_bytes: u64,
    /// Its driver's name and version.
    pub driver: String,
    /// What it can run.
    pub profile: Profile,
}

impl DeviceInfo {
    /// The product's name.
    pub fn name(&self) -> &str {
        self.profile.name.as_deref().unwrap_or_default()
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} ({})", self.backend, self.index, self.name())
    }
}

/// How to open devices, where the defaults will not do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OpenOptions {
    pub(crate) library: Option<PathBuf>,
    pub(crate) disabled: BTreeSet<String>,
}

/// The open devices, so that opening one twice gives the same one.
static OPEN: Mutex<Vec<Known>> = Mutex::new(Vec::new());

/// How a device was opened.
type Request = (OpenOptions, Backend, usize);

/// It is found without being kept alive, so that a device closes when its last user lets go.
struct Known {
    /// A device that was made from a raw handle has none.
    request: Option<Request>,
    identity: (usize, u64),
    device: Weak<Inner>,
}

impl OpenOptions {
    /// The system's drivers, with everything that they offer for compute.
    pub fn new() -> Self {
        Self::default()
    }

    /// Loads this library in place of `libcuda` or a loader. The variables `KERNPAK_CUDA_LIBRARY`,
    /// `KERNPAK_VULKAN_LIBRARY` and `KERNPAK_LEVEL_ZERO_LIBRARY` do the same for a whole process.
    ///
    /// # Safety
    /// The library implements that API. Loading it runs its code.
    #[allow(unsafe_code)]
    #[must_use]
    pub unsafe fn library(self, path: impl Into<PathBuf>) -> Self {
        Self { library: Some(path.into()), ..self }
    }

    /// Behaves as if Vulkan or Level Zero devices lacked this extension (`VK_KHR_push_descriptor`) or
    /// feature (`shaderFloat16`, `Float64`), to test a fallback or avoid a driver's fault.
    #[must_use]
    pub fn without(mut self, feature: impl Into<String>) -> Self {
        self.disabled.insert(feature.into());
        self
    }

    /// The devices of a back end, or why it has none.
    pub fn list(&self, backend: Backend) -> Result<Vec<DeviceInfo>> {
        backend::connect(backend, self)?.devices()
    }

    /// Opens the device at `index`. One that is already open with these options is shared.
    pub fn open(&self, backend: Backend, index: usize) -> Result<Device> {
        let platform = backend::connect(backend, self)?;
        let devices = platform.devices()?;
        let info = devices.get(index).ok_or_else(|| {
            Error::unavailable(
                backend,
                format!("there is no device {index}; the last is {}", devices.len() - 1),
            )
        })?;
        self.open_on(&*platform, info)
    }

    /// Opens every device of a back end.
    pub fn open_all(&self, backend: Backend) -> Result<Context> {
        let platform = backend::connect(backend, self)?;
        let devices = platform.devices()?.into_iter().map(|info| self.open_on(&*platform, &info));
        Context::new(devices.collect::<Result<Vec<_>>>()?)
    }

    pub(crate) fn open_on(&self, platform: &dyn backend::Platform, info: &DeviceInfo) -> Result<Device> {
        let request = (self.clone(), info.backend, info.index);
        Device::share(Some(request), || Ok((platform.open(info)?, info.clone())))
    }
}

/// An open device. Clones are the same device.
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    info: DeviceInfo,
    /// Lanes for blocking transfers, each used by one thread at a time.
    idle_lanes: Mutex<Vec<Arc<Lane>>>,
    tracker: Tracker,
}

impl Device {
    pub(crate) fn dialect(&self) -> &'static backend::Dialect {
        self.driver().dialect()
    }

    /// Opens the device at `index` of a back end.
    pub fn open(backend: Backend, index: usize) -> Result<Self> {
        OpenOptions::new().open(backend, index)
    }

    /// The devices of a back end, or why it has none.
    pub fn list(backend: Backend) -> Result<Vec<DeviceInfo>> {
        OpenOptions::new().list(backend)
    }

    /// The device for a raw handle that `driver` wraps.
    pub(crate) fn adopt(driver: Box<dyn Driver>, info: DeviceInfo) -> Result<Self> {
        Self::share(None, || Ok((driver, info)))
    }

    fn share(
        request: Option<Request>,
        open: impl FnOnce() -> Result<(Box<dyn Driver>, DeviceInfo)>,
    ) -> Result<Self> {
        let mut registry = lock(&OPEN);
        registry.retain(|known| known.device.strong_count() > 0);
        let find = |is_same: &dyn Fn(&Known) -> bool| {
            registry.iter().filter(|known| is_same(known)).find_map(|known| known.device.upgrade()).map(Self)
        };
        if let Some(device) = find(&|known| request.is_some() && known.request == request) {
            return Ok(device);
        }
        let (driver, info) = open()?;
        let identity = driver.identity();
        if let Some(device) = find(&|known| known.identity == identity) {
            return Ok(device);
        }
        let inner = Arc::new(Inner { info, idle_lanes: Mutex::default(), tracker: Tracker::new(driver) });
        registry.push(Known { request, identity, device: Arc::downgrade(&inner) });
        Ok(Self(inner))
    }

    /// Its name, kind and abilities.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// Its back end.
    pub fn backend(&self) -> Backend {
        self.0.info.backend
    }

    /// Makes a package's kernels available on this device. Nothing is read or built until it is used.
    ///
    /// # Safety
    /// As for [`Context::load`].
    #[allow(unsafe_code)]
    pub unsafe fn load(&self, package: &Package) -> Result<Module> {
        Ok(Module::new(package, &Context::new([self.clone()])?))
    }

    /// Waits for the work of all its streams.
    pub fn synchronize(&self) -> Result<()> {
        self.tracker().synchronize()
    }

    /// Whether [`synchronize`](Self::synchronize) would return at once. Work is submitted if it was not yet.
    pub fn is_idle(&self) -> Result<bool> {
        self.tracker().is_idle()
    }

    #[inline]
    pub(crate) fn tracker(&self) -> &Tracker {
        &self.0.tracker
    }

    pub(crate) fn driver(&self) -> &dyn Driver {
        &*self.0.tracker.driver
    }

    /// Runs `allocate`, and again if it lacks memory that finished work could give back.
    pub(crate) fn with_memory<T>(&self, allocate: impl Fn(&dyn Driver) -> Result<T>) -> Result<T> {
        self.tracker().collect();
        match allocate(self.driver()) {
            Err(Error::OutOfMemory { .. }) if self.tracker().reclaim()? => allocate(self.driver()),
            result => result,
        }
    }

    pub(crate) fn allocate(&self, bytes: u64) -> Result<Memory> {
        self.with_memory(|driver| driver.allocate(bytes.max(1)))
    }

    /// Runs `work` on a lane that no stream and no other thread uses.
    pub(crate) fn with_idle_lane<T>(&self, work: impl FnOnce(&Lane) -> Result<T>) -> Result<T> {
        let idle = lock(&self.0.idle_lanes).pop();
        let lane = idle.map_or_else(|| self.tracker().open_lane(|| self.driver().create_queue()), Ok)?;
        let result = work(&lane);
        lock(&self.0.idle_lanes).push(lane);
        result
    }

    /// Refuses `what`, which is on `other`, unless that is this device.
    pub(crate) fn require_same(&self, other: &Self, what: &str) -> Result<()> {
        if self == other { Ok(()) } else { Err(Error::invalid(format!("{what} {}", self.elsewhere(other)))) }
    }

    /// Says that something is on `other` rather than on this, the stream's device.
    pub(crate) fn elsewhere(&self, other: &Self) -> String {
        self.elsewhere_than("stream", other)
    }

    pub(crate) fn elsewhere_than(&self, holder: &str, other: &Self) -> String {
        let apart = if self.to_string() == other.to_string() { "another context of " } else { "" };
        format!("is on {other}, but the {holder} is on {apart}{self}")
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.info.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
