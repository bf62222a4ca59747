//! Has a C compiler compare the driver's declarations with the installed headers.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::{abi, status, tables};

pub struct Layout {
    pub name: &'static str,
    pub size: usize,
    pub tags: &'static [u32],
    /// Name, offset and size.
    pub fields: &'static [(&'static str, usize, usize)],
}

fn claims() -> Vec<String> {
    let mut claims = Vec::new();
    for Layout { name, size, tags, fields } in abi::LAYOUTS {
        claims.push(format!("sizeof(ze_{name}_t) == {size}"));
        claims.extend(tags.first().map(|tag| format!("ZE_STRUCTURE_TYPE_{} == {tag}", name.to_uppercase())));
        for (field, offset, size) in *fields {
            let field = field.trim_start_matches("r#");
            claims.push(format!("offsetof(ze_{name}_t, {field}) == {offset}"));
            claims.push(format!("sizeof(((ze_{name}_t *)0)->{field}) == {size}"));
        }
    }
    claims.push(format!("ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 == {}", abi::DEVICE_PROPERTIES_1_2));
    for (table, entries) in tables::TABLES {
        for (index, entry) in entries.iter().enumerate() {
            claims.push(format!("offsetof(ze_{table}_dditable_t, pfn{entry}) == {index} * sizeof(void *)"));
        }
    }
    for (name, value) in status::NAMES {
        let kind = if *name == "NOT_READY" { "" } else { "ERROR_" };
        claims.push(format!("ZE_RESULT_{kind}{name} == {value}"));
    }
    claims
}

#[test]
#[ignore = "needs the Level Zero headers; run scripts/test-peers"]
fn structures_tables_and_codes_match_the_headers() -> std::io::Result<()> {
    let mut compiler =
        Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn()?;
    let mut source = compiler.stdin.take().expect("a pipe");
    writeln!(source, "#include <stddef.h>\n#include <level_zero/ze_ddi.h>")?;
    for claim in claims() {
        writeln!(source, "_Static_assert({claim}, \"{claim}\");")?;
    }
    drop(source);
    assert!(compiler.wait()?.success(), "the compiler's messages name the differences");
    Ok(())
}
