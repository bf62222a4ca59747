//! CUDA streams and events.

use std::ffi::{c_uint, c_void};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::api::{Api, Code, Handle, LaunchAttribute, LaunchConfig, call, raw_call};
use super::capture::Capture;
use super::context::Context;
use super::function::CudaFunction;
use crate::Result;
use crate::backend::{Dispatch, Function, Keep, Marker, Queue, Span, downcast};

const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;
/// The null, legacy and per-thread streams are 0, 1 and 2.
const LAST_DEFAULT_STREAM: usize = 2;

pub(super) struct CudaQueue {
    context: Arc<Context>,
    pub stream: Handle,
    owned: bool,
    /// A pointer to each parameter of the launch in hand. The driver places them, as the binary says.
    parameters: Vec<Handle>,
    attributes: [LaunchAttribute; 3],
    capture: Capture,
}

impl CudaQueue {
    pub fn create(context: &Arc<Context>) -> Result<Self> {
        let mut stream = Handle::NULL;
        context.beside_capture(|api| {
            // SAFETY: `stream` is a valid place to write.
            unsafe { call!(api, cuStreamCreate(&mut stream, STREAM_NON_BLOCKING)) }
        })?;
        Ok(Self::new(context, stream, true))
    }

    pub fn new(context: &Arc<Context>, stream: Handle, owned: bool) -> Self {
        let (context, attributes) = (Arc::clone(context), [LaunchAttribute::IGNORE; 3]);
        Self { context, stream, owned, parameters: Vec::new(), attributes, capture: Capture::default() }
    }

    /// Makes a call that takes its context from the stream, and so needs none to be current.
    ///
    /// A default stream is whichever the current context has. Drivers do not promise the shortcut
    /// for the others either, so a call that is refused for its context is made again.
    #[inline]
    fn on_stream(&self, call: impl Fn(&Api) -> Result<Code>) -> Result<Code> {
        if self.stream.0 as usize > LAST_DEFAULT_STREAM {
            let code = call(&self.context.api)?;
            if code != Code::INVALID_CONTEXT && code != Code::INVALID_HANDLE {
                return Ok(code);
            }
        }
        self.in_context(&call)
    }

    #[inline(never)]
    fn in_context(&self, call: &dyn Fn(&Api) -> Result<Code>) -> Result<Code> {
        self.context.current(call)
    }

    /// Makes a copy that uses host memory, and waits for it.
    fn blocking(&self, copy: impl FnOnce(&Api) -> Result<()>) -> Result<()> {
        self.context.beside_capture(|api| {
            copy(api)?;
            // SAFETY: the stream lives as long as `self`.
            unsafe { call!(api, cuStreamSynchronize(self.stream)) }
        })
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: we own it, and the driver lets its work finish.
            self.context.release(|api| unsafe { call!(api, cuStreamDestroy(self.stream)) });
        }
    }
}

impl Queue for CudaQueue {
    fn places_barriers(&self) -> bool {
        false
    }

    fn launch(&mut self, function: &dyn Function, dispatch: &Dispatch<'_>) -> Result<()> {
        let (function, shape) = (downcast::<CudaFunction>(function)?, dispatch.shape);
        function.allow(shape)?;
        if self.parameters.len() < function.offsets.len() {
            self.parameters.resize(function.offsets.len(), Handle::NULL);
        }
        for (parameter, offset) in self.parameters.iter_mut().zip(&function.offsets) {
            *parameter = Handle(dispatch.bytes.as_ptr().wrapping_add(*offset).cast_mut().cast());
        }
        let mut count = 0;
        let mut add = |attribute| {
            self.attributes[count] = attribute;
            count += 1;
        };
        if let Some(size) = shape.cluster {
            add(LaunchAttribute::cluster(size));
        }
        if function.cooperative {
            add(LaunchAttribute::COOPERATIVE);
        }
        if dispatch.dependent && function.can_be_dependent {
            add(LaunchAttribute::DEPENDENT);
        }
        let config = LaunchConfig {
            grid: shape.grid,
            block: shape.block,
            shared_bytes: shape.shared_bytes,
            stream: self.stream,
            attributes: self.attributes.as_ptr(),
            attribute_count: count as c_uint,
        };
        let parameters = self.parameters.as_mut_ptr().cast::<*mut c_void>();
        // SAFETY: the dispatch is laid out for this function, so each pointer has its parameter's
        // bytes behind it, which the driver copies. The layer above keeps the code and memory alive.
        let code = self.on_stream(|api| unsafe {
            raw_call!(api, cuLaunchKernelEx(&config, function.handle, parameters, ptr::null_mut()))
        })?;
        if code == Code::COOPERATIVE_LAUNCH_TOO_LARGE
            && let Some(error) = function.too_many_groups(shape)
        {
            return Err(error);
        }
        self.context.api.check("cuLaunchKernelEx", code)
    }

    fn copy(&mut self, from: Span, to: Span) -> Result<()> {
        // SAFETY: both spans are that long, and outlive the copy.
        self.context.current(|api| unsafe {
            call!(api, cuMemcpyAsync(to.start, from.start, to.bytes as usize, self.stream))
        })
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<()> {
        // SAFETY: the span outlives the work.
        self.context.current(|api| unsafe {
            call!(api, cuMemsetD8Async(span.start, byte, span.bytes as usize, self.stream))
        })
    }

    fn write(&mut self, to: Span, bytes: &[u8]) -> Result<()> {
        // SAFETY: `to` is as long as `bytes`, which is borrowed until the copy has ended.
        self.blocking(|api| unsafe {
            call!(api, cuMemcpyHtoDAsync(to.start, bytes.as_ptr().cast(), bytes.len(), self.stream))
        })
    }

    fn read(&mut self, from: Span, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: `from` is as long as `bytes`, which is borrowed until the copy has ended.
        self.blocking(|api| unsafe {
            call!(api, cuMemcpyDtoHAsync(bytes.as_mut_ptr().cast(), from.start, bytes.len(), self.stream))
        })
    }

    fn mark(&mut self, timed: bool) -> Result<Arc<dyn Marker>> {
        self.context.current(|api| {
            let mut handle = Handle::NULL;
            // SAFETY: `handle` is a valid place to write.
            unsafe { call!(api, cuEventCreate(&mut handle, if timed { 0 } else { EVENT_DISABLE_TIMING })) }?;
            let event = CudaEvent { context: Arc::clone(&self.context), handle };
            // SAFETY: both are alive, and of this context.
            unsafe { call!(api, cuEventRecord(handle, self.stream)) }?;
            Ok(Arc::new(event) as _)
        })
    }

    fn wait(&mut self, marker: &Arc<dyn Marker>) -> Result<()> {
        let event = downcast::<CudaEvent>(&**marker)?;
        // SAFETY: both are alive, and the wait outlasts the event's destruction.
        self.context.current(|api| unsafe { call!(api, cuStreamWaitEvent(self.stream, event.handle, 0)) })
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn is_capturing(&mut self) -> Result<bool> {
        let mut status = 0;
        let place = &raw mut status;
        // SAFETY: the stream is alive, and `place` is valid.
        let code =
            self.on_stream(|api| unsafe { raw_call!(api, cuStreamIsCapturing(self.stream, place)) })?;
        self.context.api.check("cuStreamIsCapturing", code)?;
        Ok(status != 0)
    }

    fn retain_in_capture(&mut self, keep: Keep) -> Result<()> {
        self.context.current(|api| self.capture.retain(api, self.stream, keep))
    }
}

pub(super) struct CudaEvent {
    context: Arc<Context>,
    pub handle: Handle,
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: we own it, and the driver keeps it for any wait that is still pending.
        self.context.release(|api| unsafe { call!(api, cuEventDestroy(self.handle)) });
    }
}

impl Marker for CudaEvent {
    fn is_reached(&self) -> Result<bool> {
        // SAFETY: the event lives as long as `self`.
        match self.context.beside_capture(|api| unsafe { raw_call!(api, cuEventQuery(self.handle)) })? {
            Code::NOT_READY => Ok(false),
            code => self.context.api.check("cuEventQuery", code).map(|()| true),
        }
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event lives as long as `self`.
        self.context.beside_capture(|api| unsafe { call!(api, cuEventSynchronize(self.handle)) })
    }

    fn since(&self, earlier: &dyn Marker) -> Result<Option<Duration>> {
        let (earlier, mut milliseconds) = (downcast::<Self>(earlier)?, 0.0);
        // SAFETY: both events are alive, and `milliseconds` is a valid place to write.
        self.context.beside_capture(|api| unsafe {
            call!(api, cuEventElapsedTime(&mut milliseconds, earlier.handle, self.handle))
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).ok())
    }
}
