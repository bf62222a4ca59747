//! CUDA streams and events.

use std::ffi::c_uint;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::api::{Api, Code, Handle, LaunchAttribute, LaunchConfig, Symbol, call, raw_call};
use super::capture::Capture;
use super::context::Context;
use super::function::CudaFunction;
use crate::backend::{Dispatch, Function, Keep, Marker, Queue, Span, Wait, downcast};
use crate::{Error, Result};

const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;
/// The null, legacy and per-thread streams are 0, 1 and 2.
const LAST_DEFAULT_STREAM: usize = 2;

/// What a call on the launch path gave: its code, unless the driver lacks it. It fits in registers.
type Attempt = Result<Option<Code>, Box<Error>>;

pub(super) struct CudaQueue {
    context: Arc<Context>,
    pub stream: Handle,
    owned: bool,
    /// A pointer to each parameter of the launch in hand. The driver places them, as the binary says.
    parameters: Vec<[Handle; 4]>,
    attributes: Vec<LaunchAttribute>,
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
        let (context, attributes) = (Arc::clone(context), Vec::with_capacity(3));
        Self { context, stream, owned, parameters: Vec::new(), attributes, capture: Capture::default() }
    }

    /// Makes a call that takes its context from the stream, and so needs none to be current.
    ///
    /// A default stream is whichever the current context has. Drivers do not promise the shortcut
    /// for the others either, so a call that is refused for its context is made again.
    #[inline(always)]
    fn on_stream(&self, call: impl Fn() -> Option<Code> + Copy) -> Attempt {
        if self.stream.0 as usize > LAST_DEFAULT_STREAM {
            let code = call();
            if !matches!(code, Some(Code::INVALID_CONTEXT | Code::INVALID_HANDLE)) {
                return Ok(code);
            }
        }
        self.in_context(call)
    }

    #[inline(never)]
    fn in_context(&self, call: impl Fn() -> Option<Code>) -> Attempt {
        Ok(self.context.current(|_| Ok(call()))?)
    }

    #[inline(never)]
    fn prepare(
        &mut self,
        function: &CudaFunction,
        dispatch: &Dispatch<'_>,
        config: &mut LaunchConfig,
    ) -> Result<()> {
        self.parameters.resize(self.parameters.len().max(function.offsets.len()), [Handle::NULL; 4]);
        function.prepare(dispatch, &mut self.attributes)?;
        (config.attributes, config.attribute_count) =
            (self.attributes.as_ptr(), self.attributes.len() as c_uint);
        Ok(())
    }

    #[cold]
    fn launch_failure(
        &self,
        attempt: Attempt,
        function: &CudaFunction,
        dispatch: &Dispatch<'_>,
    ) -> Result<()> {
        if let Ok(Some(Code::COOPERATIVE_LAUNCH_TOO_LARGE)) = attempt
            && let Some(error) = function.too_many_groups(dispatch)
        {
            return Err(error);
        }
        self.check(&self.context.api.cuLaunchKernelEx, attempt)
    }

    #[cold]
    fn check<F: Copy>(&self, symbol: &Symbol<F>, attempt: Attempt) -> Result<()> {
        let code = attempt.map_err(|error| *error)?;
        code.map_or_else(|| symbol.get().map(|_| ()), |code| self.context.api.check(symbol.name, code))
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
        // SAFETY: the function is of this queue's device, whose images make no other kind. Asking
        // it would cost a tenth of our time in a launch.
        let function = unsafe { &*ptr::from_ref(function).cast::<CudaFunction>() };
        let mut config = LaunchConfig {
            grid: dispatch.grid(),
            block: dispatch.block(),
            shared_bytes: dispatch.shared_bytes(),
            stream: self.stream,
            attributes: ptr::null(),
            attribute_count: 0,
        };
        if function.needs_preparing(dispatch) || self.parameters.len() < function.offsets.len() {
            self.prepare(function, dispatch, &mut config)?;
        }
        let bytes = dispatch.bytes().as_ptr().cast_mut();
        for (parameters, offsets) in self.parameters.iter_mut().zip(&function.offsets) {
            *parameters = offsets.map(|offset| Handle(bytes.wrapping_add(offset).cast()));
        }
        let (launch, parameters) =
            (self.context.api.cuLaunchKernelEx.pointer, self.parameters.as_mut_ptr().cast());
        let (config, handle) = (&config, function.handle);
        // SAFETY: the dispatch is laid out for this function, so each pointer has its parameter's
        // bytes behind it, which the driver copies. The layer above keeps the code and memory alive.
        let call =
            move || launch.map(|launch| unsafe { launch(config, handle, parameters, ptr::null_mut()) });
        match self.on_stream(call) {
            Ok(Some(Code::SUCCESS)) => Ok(()),
            failure => self.launch_failure(failure, function, dispatch),
        }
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

    fn end(&mut self) -> Result<Arc<dyn Wait>> {
        Ok(Arc::new(StreamEnd(Arc::clone(&self.context), self.stream)))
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
        let (symbol, mut status) = (&self.context.api.cuStreamIsCapturing, 0);
        let place = &raw mut status;
        // SAFETY: the stream is alive, and `place` is valid.
        match self.on_stream(|| symbol.pointer.map(|ask| unsafe { ask(self.stream, place) })) {
            Ok(Some(Code::SUCCESS)) => Ok(status != 0),
            failure => self.check(symbol, failure).map(|()| false),
        }
    }

    fn retain_in_capture(&mut self, keep: Keep) -> Result<()> {
        self.context.current(|api| self.capture.retain(api, self.stream, keep))
    }
}

/// Waiting for a stream itself spares an event's creation, record and destruction.
struct StreamEnd(Arc<Context>, Handle);

impl Wait for StreamEnd {
    fn wait(&self) -> Result<()> {
        // SAFETY: it is waited for only while its queue lives.
        self.0.beside_capture(|api| unsafe { call!(api, cuStreamSynchronize(self.1)) })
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

impl Wait for CudaEvent {
    fn wait(&self) -> Result<()> {
        // SAFETY: the event lives as long as `self`.
        self.context.beside_capture(|api| unsafe { call!(api, cuEventSynchronize(self.handle)) })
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

    fn since(&self, earlier: &dyn Marker) -> Result<Option<Duration>> {
        let (earlier, mut milliseconds) = (downcast::<Self>(earlier)?, 0.0);
        // SAFETY: both events are alive, and `milliseconds` is a valid place to write.
        self.context.beside_capture(|api| unsafe {
            call!(api, cuEventElapsedTime(&mut milliseconds, earlier.handle, self.handle))
        })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).ok())
    }
}
