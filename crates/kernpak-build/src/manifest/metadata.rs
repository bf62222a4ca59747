//! The keys that say what the code itself may not: limits on its work-groups, and public names for its globals.

use kernpak_package::{Metadata, TaggedValue, Variant, did_you_mean};

use super::code::Found;
use super::document::{Located, Node, Table};
use crate::Error;

const SIZE_TAGS: [&str; 2] = ["reqd_work_group_size", "max_work_group_size"];
const INTEGER_TAGS: [&str; 2] = ["max_linear_work_group_size", "reqd_sub_group_size"];
const GLOBAL_TAG: &str = "global_id_mapping";
/// Unified Runtime's byte arrays start with a length, which is not read.
const LENGTH: [u8; 8] = [0; 8];

pub(super) struct MetadataSpec<'a> {
    /// Each entry of `metadata`, with its key.
    tagged: Vec<(Located<'a, &'a str>, Metadata)>,
    required_block: Option<Located<'a, [u32; 3]>>,
    max_block: Option<Located<'a, [u32; 3]>>,
    max_threads: Option<Located<'a, u32>>,
    globals: Vec<(&'a str, &'a str)>,
}

impl<'a> MetadataSpec<'a> {
    pub fn read(keys: &Table<'a>) -> Result<Self, Error> {
        let entries = |key| Ok::<_, Error>(keys.read(key, Node::entries)?.unwrap_or_default().into_iter());
        Ok(Self {
            tagged: entries("metadata")?.map(tagged).collect::<Result<_, _>>()?,
            required_block: keys.read("required_block", size)?,
            max_block: keys.read("max_block", size)?,
            max_threads: keys.read("max_threads", |node| Ok(node.locate(node.integer()?)))?,
            globals: entries("globals")?
                .map(|node| Ok((node.key, node.string()?)))
                .collect::<Result<_, Error>>()?,
        })
    }

    /// `family` is the code of every build of the variant's matrix.
    pub fn apply(
        &self,
        variant: &mut Variant,
        family: &[Found],
        warnings: &mut Vec<String>,
    ) -> Result<(), Error> {
        let (symbol, new) =
            (variant.code.first().map(|code| code.entry.name.clone()).unwrap_or_default(), Metadata::new);
        let mut steps: Vec<_> =
            self.tagged.iter().map(|(key, metadata)| (key.at, metadata.clone())).collect();
        steps.extend(
            self.required_block.iter().map(|size| (size.at, new().required_block(&symbol, size.value))),
        );
        steps.extend(self.max_block.iter().map(|size| (size.at, new().max_block(&symbol, size.value))));
        steps
            .extend(self.max_threads.iter().map(|count| (count.at, new().max_threads(&symbol, count.value))));
        // One at a time, so that a contradiction is blamed on its own key.
        for (at, metadata) in steps {
            variant
                .code
                .iter_mut()
                .try_for_each(|code| metadata.apply(&mut code.entry))
                .map_err(|problem| at.error(problem))?;
            variant.globals.extend(metadata.globals().clone());
        }
        variant
            .globals
            .extend(self.globals.iter().map(|(name, symbol)| (name.to_string(), symbol.to_string())));
        let symbols = || family.iter().flat_map(Found::symbols);
        for (Located { value: key, at }, metadata) in &self.tagged {
            if *metadata == new() {
                let tags = SIZE_TAGS.into_iter().chain(INTEGER_TAGS).chain([GLOBAL_TAG]);
                let hint = did_you_mean(key.rsplit('@').next().unwrap_or(key), tags);
                warnings
                    .push(at.warning(format_args!("`{key}` has no known tag, so it is passed over{hint}")));
            } else if let Some(kernel) =
                metadata.kernels().find(|kernel| symbols().all(|known| known != *kernel))
            {
                let hint = did_you_mean(kernel, symbols());
                warnings.push(at.warning(format_args!(
                    "the code has no entry point `{kernel}`, so this is passed over{hint}"
                )));
            }
        }
        Ok(())
    }
}

/// Axes that are left out are 1.
fn size(node: Node<'_>) -> Result<Located<'_, [u32; 3]>, Error> {
    let axes: Vec<u32> = node.each(Node::integer)?;
    if !(1..=3).contains(&axes.len()) {
        return Err(node.at().error(format_args!("a size has one to three axes, not {}", axes.len())));
    }
    Ok(node.locate(std::array::from_fn(|axis| axes.get(axis).copied().unwrap_or(1))))
}

fn tagged(node: Node<'_>) -> Result<(Located<'_, &str>, Metadata), Error> {
    let Some((_, tag)) = node.key.rsplit_once('@') else {
        let example = "\"saxpy@reqd_work_group_size\" = [64]";
        return Err(node.key_at.error(format_args!("a key of `metadata` is `name@tag`, as in `{example}`")));
    };
    let with = |value| Metadata::new().tagged(node.key, value).map_err(|error| node.at().error(error));
    let bytes;
    let metadata = if INTEGER_TAGS.contains(&tag) {
        with(TaggedValue::Integer(node.integer()?))?
    } else {
        bytes = match tag {
            GLOBAL_TAG => [&LENGTH, node.string()?.as_bytes()].concat(),
            _ if SIZE_TAGS.contains(&tag) => {
                [&LENGTH, size(node)?.value.map(u32::to_le_bytes).as_flattened()].concat()
            }
            _ => Vec::new(),
        };
        with(TaggedValue::Bytes(&bytes))?
    };
    Ok((Located { value: node.key, at: node.key_at }, metadata))
}
