//! What a test can ask of the fake.
//!
//! A loaded library has an allocator and statics of its own, so requests and replies cross as JSON.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::take;

use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::driver::{self, Driver, Surprise};
use crate::{Alive, Call, CaptureMode, Compilation, Config, Fake, Launch, TensorMap};

/// Gets the reply, which is valid only during the call, and the requester's pointer.
pub(crate) type Receive = unsafe extern "C" fn(*const c_char, *mut c_void);
pub(crate) type Control = unsafe extern "C" fn(*const c_char, Receive, *mut c_void);

/// Gives no reply to a request that it cannot read.
///
/// # Safety
/// `request` is a C string, and `receive` may be called with `place`.
#[unsafe(no_mangle)]
unsafe extern "C" fn kernpak_fake_cuda_control(request: *const c_char, receive: Receive, place: *mut c_void) {
    // SAFETY: the caller's promise.
    let request = serde_json::from_slice(unsafe { CStr::from_ptr(request) }.to_bytes());
    let reply = request.and_then(|request| driver::with(|driver| answer(driver, request)));
    if let Some(reply) = reply.ok().and_then(|reply| CString::new(reply).ok()) {
        // SAFETY: as above.
        unsafe { receive(reply.as_ptr(), place) };
    }
}

macro_rules! controls {
    ($driver:ident; $($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident: $ty:ty),*) $(-> $reply:ty)? $body:block)*) => {
        #[derive(Serialize, Deserialize)]
        #[allow(non_camel_case_types)]
        enum Request<'a> {
            $($name { $($argument: $ty),* },)*
        }

        fn answer($driver: &mut Driver, request: Request<'_>) -> serde_json::Result<String> {
            match request {
                $(Request::$name { $($argument),* } => serde_json::to_string(&$body),)*
            }
        }

        /// None of these is recorded as a [`Call`]. Texts are plain: no quotes, backslashes or line ends.
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Fake {
            $(
                $(#[$doc])*
                $visibility fn $name(&self, $($argument: $ty),*) $(-> $reply)? {
                    self.ask(&Request::$name { $($argument),* })
                }
            )*
        }
    };
}

controls! {
    driver;
    /// Forgets everything. No handle from before may be used again.
    pub fn reset(config: Config) { *driver = Driver::new(config) }

    /// The calls since this was last asked.
    pub fn take_calls() -> Vec<Call> { take(&mut driver.log.calls) }
    /// The launches since this was last asked, captured ones and those of each executable graph's launch included.
    pub fn take_launches() -> Vec<Launch> { take(&mut driver.log.launches) }
    /// The compilations and links that have ended since this was last asked.
    pub fn take_compilations() -> Vec<Compilation> { take(&mut driver.log.compilations) }
    /// The tensor maps that were encoded since this was last asked.
    pub fn take_tensor_maps() -> Vec<TensorMap> { take(&mut driver.log.tensor_maps) }
    /// The graphs that were instantiated since this was last asked: for each node, those that it directly follows.
    pub fn take_graphs() -> Vec<Vec<Vec<usize>>> { take(&mut driver.log.graphs) }
    /// The misuses since this was last asked.
    pub fn take_violations() -> Vec<String> { take(&mut driver.log.violations) }
    /// What has been created and not destroyed.
    pub fn alive() -> Alive { driver.alive() }
    /// How many launches, copies, fills and waits have not been completed.
    pub fn pending() -> usize { driver.pending().count() }
    /// The calling thread's contexts, with the current one last.
    pub fn context_stack() -> Vec<u64> { driver.context_stack() }
    /// The calling thread's capture mode.
    pub fn capture_mode() -> CaptureMode { driver.thread().mode }

    /// Makes the `nth` call of that name from now, counting from 1, return `code` and do nothing.
    pub fn fail(call: &'a str, nth: usize, code: Code) { driver.script.plan(call, nth, Surprise::Fail(code)) }
    /// Like [`fail`](Self::fail), and from then on the `lasting` calls return `code` too. A call that releases
    /// something still does. `ILLEGAL_ADDRESS` loses the device, so no work is pending after it.
    pub fn inject(call: &'a str, nth: usize, code: Code, lasting: Vec<String>) {
        driver.script.plan(call, nth, Surprise::Inject(code, lasting))
    }
    /// Has another thread begin a global capture of `stream` just before the next call of that name.
    pub fn begin_capture_before(call: &'a str, stream: u64) { driver.script.plan(call, 1, Surprise::Capture(stream)) }
    /// Makes later lookups of that call find nothing.
    pub fn hide(call: &'a str) { driver.script.hidden.insert(call.into()); }
    /// Refuses images such as `sm_90 cubin`, with `log` as the compiler's message.
    pub fn refuse(image: &'a str, log: &'a str) { driver.script.refused.insert(image.into(), log.into()); }
    /// Has every compilation say `info`.
    pub fn inform(info: &'a str) { driver.script.info = info.into() }
    /// Gives every module that is loaded from now on a global of that size.
    pub fn declare_global(symbol: &'a str, bytes: usize) { driver.script.globals.insert(symbol.into(), bytes); }
    /// Has `kernel` use so many registers that a block can have only `threads`.
    pub fn limit_threads(kernel: &'a str, threads: u32) { driver.script.threads.insert(kernel.into(), threads); }
    /// Says that `kernel` writes through the parameter at that position. Otherwise it only reads.
    pub fn writes(kernel: &'a str, param: usize) { driver.script.writes.insert((kernel.into(), param)); }
    /// Makes every later call fail, as at the exit of a process.
    pub fn shut_down() { driver.shut_down = true }

    /// Completes the work of every stream.
    pub fn complete() { driver.complete_all() }
    /// Completes the oldest work of one stream that has any, which `choice` picks, and what that waits for.
    pub fn step(choice: usize) { driver.step(choice) }

    /// Takes a reference to a device's primary context, as the CUDA runtime does.
    pub fn retain_primary(device: usize) -> u64 { driver.retain_primary(device) }
    /// Gives that reference back.
    pub fn release_primary(device: usize) { _ = driver.release_primary(device) }
    /// A context that is not the primary one, and is current nowhere.
    pub fn create_context(device: usize) -> u64 { driver.create_context(device) }
    /// Destroys such a context.
    pub fn destroy_context(context: u64) { _ = driver.destroy_context(context) }
    /// Makes `context` current on the calling thread.
    pub fn push_context(context: u64) { _ = driver.push_context(context) }
    /// Undoes [`push_context`](Self::push_context).
    pub fn pop_context() { _ = driver.pop_context() }
    /// A non-blocking stream.
    pub fn create_stream(context: u64) -> u64 { driver.create_stream(context) }
    /// Destroys a stream. Its work stays pending.
    pub fn destroy_stream(stream: u64) { _ = driver.destroy_stream(stream) }
    /// A module of the current context, or zero if it does not load.
    pub fn load_module(image: Vec<u8>) -> u64 { driver.load_module(&image, &mut String::new()).unwrap_or(0) }
    /// Device memory, or zero if there is not enough.
    pub fn allocate(context: u64, bytes: usize) -> u64 { driver.allocate(context, bytes, false).unwrap_or(0) }
    /// Frees device memory.
    pub fn free(address: u64) { _ = driver.free(address, false) }

    /// Begins capturing `stream` into a graph.
    pub fn begin_capture(stream: u64, mode: CaptureMode) { driver.begin_capture(stream, mode, Some(driver::thread_id())) }
    /// Gives the graph, or else destroys it and says what invalidated the capture.
    pub fn end_capture(stream: u64) -> Result<u64, String> { driver.end_capture(stream) }
    /// Enqueues the graph's work.
    pub fn launch_graph(graph: u64, stream: u64) { _ = driver.launch_graph(graph, stream) }
    /// Destroys the graph. Its user objects go when its launches have been completed.
    pub fn destroy_graph(graph: u64) { _ = driver.destroy_graph(graph) }
}
