//! The driver's linker, and the options and logs that it shares with the driver's loader.

use std::ffi::{CStr, CString, c_int};
use std::{ptr, slice};

use kernpak_package::Format;

use super::api::{Api, Code, Handle, call, raw_call};
use super::context::Context;
use super::input::Input;
use crate::backend::LoadError;
use crate::{Error, Log};

const FIRST_LOG_BYTES: usize = 32 << 10;
const MOST_LOG_BYTES: usize = 1 << 30;

/// The two arrays in which the driver takes `CUjit_option`s. It writes to the values.
pub(super) struct Options {
    pub names: Vec<c_int>,
    pub values: Vec<usize>,
}

impl Options {
    fn new(options: impl IntoIterator<Item = (c_int, usize)>) -> Self {
        let (names, values) = options.into_iter().unzip();
        Self { names, values }
    }

    pub fn count(&self) -> u32 {
        self.names.len() as u32
    }
}

/// Runs `work` with `options` and room for both logs. The driver cuts a log short without telling
/// its length, so a full one means doing the work again with more room.
pub(super) fn with_logs<T>(
    options: &[(c_int, usize)],
    log: &mut Log,
    mut work: impl FnMut(&mut Options) -> Result<T, LoadError>,
) -> Result<T, LoadError> {
    let mut room = FIRST_LOG_BYTES;
    loop {
        let mut buffers = [vec![0_u8; room + 1], vec![0_u8; room + 1]];
        let [info, errors] = buffers.each_mut().map(|buffer| buffer.as_mut_ptr().expose_provenance());
        let logs = [(3, info), (4, room), (5, errors), (6, room)];
        let outcome = work(&mut Options::new(logs.iter().chain(options).copied()));
        let [info, errors] =
            buffers.each_ref().map(|buffer| CStr::from_bytes_until_nul(buffer).unwrap_or_default());
        if info.count_bytes().max(errors.count_bytes()) + 1 >= room && room < MOST_LOG_BYTES {
            room *= 32;
            continue;
        }
        let errors = errors.to_string_lossy();
        log.info += info.to_string_lossy().trim();
        log.errors += errors.trim();
        return outcome.map_err(|error| match error {
            // A symbol that is defined twice is "an unknown error", which only the log explains.
            LoadError::Failed(Error::Driver { code, .. })
                if !errors.is_empty() && code.value != Code::OUT_OF_MEMORY.0 =>
            {
                LoadError::Refused("the driver refused it".into())
            }
            other => other,
        });
    }
}

/// Compiles and links PTX and relocatable cubins.
pub(super) fn link(
    context: &Context,
    inputs: &[Input],
    options: &[(c_int, usize)],
    log: &mut Log,
) -> Result<Vec<u8>, LoadError> {
    with_inputs(context, inputs, options, log, |api, state| {
        let (mut cubin, mut bytes) = (ptr::null(), 0);
        // SAFETY: the state is live, and both are valid places to write.
        let code = unsafe { raw_call!(api, cuLinkComplete(state, &mut cubin, &mut bytes)) }?;
        api.check_code("cuLinkComplete", code)?;
        if cubin.is_null() {
            return Err(Error::unsupported("cuLinkComplete gave no code").into());
        }
        // SAFETY: the driver keeps that many bytes there until the state is destroyed.
        Ok(unsafe { slice::from_raw_parts(cubin, bytes) }.to_vec())
    })
}

/// The driver compiles an input as it is added, and looks for its imports only at the end.
pub(super) fn check(context: &Context, input: &Input, log: &mut Log) -> Result<(), LoadError> {
    with_inputs(context, slice::from_ref(input), &input.settings.for_driver()?, log, |_, _| Ok(()))
}

fn with_inputs<T>(
    context: &Context,
    inputs: &[Input],
    options: &[(c_int, usize)],
    log: &mut Log,
    finish: impl Fn(&Api, Handle) -> Result<T, LoadError>,
) -> Result<T, LoadError> {
    with_logs(options, log, |options| {
        context.beside_capture(|api| {
            let (count, mut state) = (options.count(), Handle::NULL);
            let (names, values) = (options.names.as_mut_ptr(), options.values.as_mut_ptr());
            // SAFETY: both arrays have `count` elements, and they and the logs outlive the state.
            unsafe { call!(api, cuLinkCreate(count, names, values, &mut state)) }?;
            let added = inputs.iter().try_for_each(|input| add(api, state, input));
            let outcome = added.and_then(|()| finish(api, state));
            // SAFETY: nothing uses the state after this. A failure loses only its memory.
            let _ = unsafe { call!(api, cuLinkDestroy(state)) };
            Ok(outcome)
        })?
    })
}

fn add(api: &Api, state: Handle, input: &Input) -> Result<(), LoadError> {
    let (mut own, name) =
        (Options::new(input.settings.for_driver()?), CString::new(&*input.name).unwrap_or_default());
    let (kind, count, bytes) = (c_int::from(input.format == Format::Ptx), own.count(), &input.bytes);
    let (names, values) = (own.names.as_mut_ptr(), own.values.as_mut_ptr());
    // SAFETY: each pointer has the length that is given, and the driver keeps none of them.
    let code = unsafe {
        raw_call!(
            api,
            cuLinkAddData(state, kind, bytes.as_ptr(), bytes.len(), name.as_ptr(), count, names, values)
        )
    }?;
    api.check_code("cuLinkAddData", code).map_err(|error| match error {
        LoadError::Refused(reason) => LoadError::Refused(format!("{}: {reason}", input.name)),
        failed => failed,
    })
}
