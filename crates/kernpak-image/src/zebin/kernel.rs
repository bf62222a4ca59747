//! A kernel, from its records in `.ze_info` and from the SPIR-V that it was compiled from.

use std::collections::BTreeMap;

use kernpak_package::{Access, Entry, Place, Slot, Type};

use super::yaml::Node;
use crate::budget::Budget;
use crate::{EntryPoint, Error, opencl};

pub(super) struct Kernel<'a> {
    pub(super) name: &'a str,
    /// Its record in `kernels`.
    pub(super) record: &'a Node<'a>,
    /// Its record in `kernels_misc_info`, which compilers may leave out.
    pub(super) declared: Option<&'a Node<'a>>,
    /// The same kernel in the embedded SPIR-V.
    pub(super) source: Option<&'a EntryPoint>,
    /// Whether the image has writable globals or imports.
    pub(super) has_globals: bool,
}

/// The records of each parameter in a kernel's payload, by index.
type Payload<'a> = BTreeMap<u32, Vec<&'a Node<'a>>>;

impl Kernel<'_> {
    /// The inner error says why the kernel is refused.
    pub(super) fn read(&self, budget: &Budget) -> Result<Result<EntryPoint, String>, Error> {
        let entry = self.entry()?;
        let mut payload = Payload::new();
        for record in self.record.list("payload_arguments")? {
            if let Some(index) = record.number("arg_index")? {
                payload.entry(index).or_default().push(record);
            }
        }
        let declared = self.declared.map_or(Ok(&[][..]), |record| record.list("args_info"))?;
        let takes = payload.last_key_value().map_or(0, |(&last, _)| last as usize + 1);

        // The SPIR-V knows more: the compiler invents signs for its integers, and loses its accesses.
        if let Some(source) = self.source.filter(|source| source.slots.len() >= takes) {
            let mut kernel = EntryPoint { entry, ..source.clone() };
            for (slot, record) in kernel.slots.iter_mut().zip(declared) {
                slot.name = slot.name.take().or_else(|| record.text("name").map(String::from));
            }
            return Ok(Ok(kernel));
        }
        let mut slots = Vec::new();
        for index in 0..takes.max(declared.len()) {
            let record = declared.get(index);
            if let Some(record) = record
                && record.number("index")? != Some(index as u32)
            {
                return Err(record.error("an argument out of order", &format!("index {index}")));
            }
            let name = record.and_then(|record| record.text("name"));
            match slot(name, record, payload.get(&(index as u32)).map_or(&[], Vec::as_slice)) {
                Ok(slot) => slots.push(slot),
                Err(what) => return Ok(Err(opencl::refusal(index, name, what))),
            }
        }
        Ok(Ok(opencl::entry_point(entry, slots, self.has_globals || self.follows_pointers()?, budget)?))
    }

    fn entry(&self) -> Result<Entry, Error> {
        let lacking = || self.record.error(format_args!("`{}` alone", self.name), "its `execution_env`");
        let environment = self.record.get("execution_env").ok_or_else(lacking)?;
        let mut entry = Entry::new(self.name);
        let block = environment.list("required_work_group_size")?.iter().map(Node::as_number);
        entry.block = match block.collect::<Result<Vec<_>, _>>()?[..] {
            [] | [0, 0, 0] => None,
            [x, y, z] if x.min(y).min(z) > 0 => Some([x, y, z]),
            ref sizes => {
                return Err(environment
                    .error(format_args!("the work-group size {sizes:?}"), "three sizes of at least 1"));
            }
        };
        let attribute =
            self.record.get("user_attributes").map(|node| node.number("intel_reqd_sub_group_size"));
        let sizes = [attribute.transpose()?.flatten(), environment.number("required_sub_group_size")?];
        entry.subgroup_size = sizes.into_iter().flatten().find(|&size| size > 0);
        entry.max_block = self.source.and_then(|source| source.entry.max_block);
        entry.needs.shared_bytes = environment.number("slm_size")?.unwrap_or(0).into();
        Ok(entry)
    }

    /// Whether the compiler saw accesses that it could not trace to a parameter.
    fn follows_pointers(&self) -> Result<bool, Error> {
        const FLAGS: [&str; 3] =
            ["has_non_kernel_arg_load", "has_non_kernel_arg_store", "has_non_kernel_arg_atomic"];
        let flags = self.record.get("experimental_properties");
        let is_set = |node: &Node<'_>| FLAGS.iter().any(|flag| matches!(node.text(flag), Some("1" | "true")));
        let count = self.record.get("execution_env").map(|node| node.number("indirect_stateless_count"));
        // One version of the format wraps the flags in a sequence.
        let wrapped = self.record.list("experimental_properties").unwrap_or_default();
        Ok(count.transpose()?.flatten().is_some_and(|count| count > 0)
            || flags.into_iter().chain(wrapped).any(is_set))
    }
}

/// The error says what the parameter is instead, such as "an image".
fn slot(
    name: Option<&str>,
    declared: Option<&Node<'_>>,
    payload: &[&Node<'_>],
) -> Result<Slot, &'static str> {
    let name = name.map(String::from);
    let text = |key| declared.and_then(|record| record.text(key)).unwrap_or_default();
    let (ty, bytes) = text("type_name").rsplit_once(';').unwrap_or_default();
    let space = payload.iter().find_map(|record| record.text("addrspace"));
    let is_read_only =
        |record: &&Node<'_>| record.text("access_type").is_none_or(|access| access == "readonly");
    // For SPIR-V with no source types, the compiler calls every integer signed.
    let certain = |ty| opencl::built_in_type(ty).filter(|(dtype, _)| dtype.is_float() || !dtype.is_signed());
    let pointer = |is_input| {
        let element = ty.strip_suffix('*').and_then(certain).map(|(dtype, _)| dtype);
        Type::pointer(if is_input { Access::In } else { Access::Unknown }, element)
    };
    let ty = match space.unwrap_or(text("address_qualifier").trim_start_matches('_')) {
        _ if text("type_qualifiers").contains("pipe") => return Err("a pipe"),
        _ if ty == "queue_t" => return Err("a device queue"),
        kind if kind == "image" || (ty.starts_with("image") && ty.ends_with("_t")) => return Err("an image"),
        kind if kind == "sampler" || ty == "sampler_t" => return Err("a sampler"),
        "local" => return Ok(opencl::local_slot(name)),
        "constant" => pointer(true),
        "global" => pointer(space.is_some() && payload.iter().all(is_read_only)),
        // The payload holds only the parts of a value that the code uses, so it cannot give a size.
        _ => match (bytes.parse(), opencl::built_in_type(ty), certain(ty)) {
            (Ok(bytes), _, Some((dtype, 1))) if dtype.bytes() == bytes => Type::Scalar(dtype),
            (Ok(bytes @ (1 | 2 | 4 | 8)), Some((_, 1)), _) => Type::Integer(bytes),
            (Ok(bytes @ (1 | 2 | 4 | 8)), None, _) if !ty.starts_with("struct ") => Type::Unknown(bytes),
            (Ok(bytes @ 1..=0xffff), ..) => Type::Struct(bytes),
            _ => {
                return Err(
                    "of no known size: build with `-cl-kernel-arg-info`, or keep the SPIR-V in the zebin",
                );
            }
        },
    };
    Ok(Slot::new(name, ty, Place::Parameter))
}
