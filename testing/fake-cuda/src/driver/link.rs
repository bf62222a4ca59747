//! The linker, and the compilers that work like it. They check their inputs and wrap them up as a
//! "cubin" that only this driver loads.

use kernpak_image::Image;

use super::Driver;
use crate::Compilation;
use crate::code::{Answer, INVALID_IMAGE, INVALID_SOURCE, UNKNOWN};

const MAGIC: &[u8] = b"\x7fELFFAKE";
const HEADER: usize = 64;

/// The address and size of one of the caller's logs.
pub(crate) type LogBuffer = (usize, usize);

#[derive(Default)]
pub(crate) struct Link {
    pub record: Compilation,
    pub info: String,
    pub errors: String,
    pub output: Vec<u8>,
    /// For information and for errors.
    pub buffers: [LogBuffer; 2],
}

fn read(bytes: &[u8]) -> Option<Image> {
    kernpak_image::read(bytes).ok()?.pop()?.images.pop()
}

/// The image in `bytes`. What was linked is its first input, with the kernels of all.
pub(super) fn unwrap(bytes: &[u8]) -> Option<Image> {
    if !bytes.starts_with(MAGIC) {
        return read(bytes);
    }
    let inputs: Vec<Vec<u8>> = serde_json::from_slice(bytes.get(HEADER..)?).ok()?;
    inputs.iter().filter_map(|input| read(input)).reduce(|mut all, image| {
        all.entries.extend(image.entries);
        all
    })
}

fn wrap(inputs: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.resize(HEADER, 0);
    bytes.extend(serde_json::to_vec(inputs).unwrap_or_default());
    // An empty section table marks the end, as a real one does.
    let end = bytes.len() as u64;
    bytes[0x28..0x30].copy_from_slice(&end.to_le_bytes());
    bytes
}

impl Driver {
    pub fn create_link(&mut self, tool: &str, options: Vec<String>, buffers: [LogBuffer; 2]) -> u64 {
        let (handle, record) =
            (self.new_handle(), Compilation { tool: tool.into(), options, inputs: Vec::new() });
        self.links.insert(handle, Link { record, buffers, ..Link::default() });
        handle
    }

    /// The driver's own linker works for the current context's device.
    pub fn enter_linker(&mut self) -> Answer<usize> {
        self.heed_captures()?;
        self.current_device()
    }

    pub fn link(&mut self, handle: u64) -> Answer<&mut Link> {
        self.require_live(self.links.contains_key(&handle), "link")?;
        self.links.get_mut(&handle).ok_or(UNKNOWN)
    }

    /// Without a `device`, any target will do.
    pub fn add_input(&mut self, handle: u64, bytes: &[u8], device: Option<usize>) -> Answer {
        let bytes = bytes.strip_suffix(&[0]).filter(|text| text.is_ascii()).unwrap_or(bytes);
        let mut said = String::new();
        let checked =
            read(bytes).ok_or(INVALID_IMAGE).and_then(|image| self.admit_image(&image, device, &mut said));
        let link = self.link(handle)?;
        link.errors += &said;
        link.record.inputs.push(bytes.into());
        checked
    }

    pub fn complete_link(&mut self, handle: u64) -> Answer {
        let info = self.script.info.clone();
        let link = self.link(handle)?;
        let images: Vec<_> = link.record.inputs.iter().filter_map(|input| read(input)).collect();
        link.info = info;
        for symbol in images.iter().flat_map(|image| &image.imports) {
            let (problem, code) = match images.iter().filter(|image| image.exports.contains(symbol)).count() {
                0 => ("Undefined reference to", INVALID_SOURCE),
                1 => continue,
                _ => ("Multiple definition of", UNKNOWN),
            };
            link.errors = format!("error   : {problem} '{symbol}'");
            return Err(code);
        }
        link.output = wrap(&link.record.inputs);
        Ok(())
    }

    pub fn destroy_link(&mut self, handle: u64) -> Answer {
        self.link(handle)?;
        self.log.compilations.extend(self.links.remove(&handle).map(|link| link.record));
        Ok(())
    }
}
