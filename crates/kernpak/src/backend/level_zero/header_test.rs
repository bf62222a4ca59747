//! Has the C compiler hold our declarations against the installed `ze_api.h`.

use std::io::Write;
use std::process::{Command, Stdio};

use super::api::{CALLS, CODES};
use super::types::{CONSTANTS, LAYOUTS, Layout};

fn equal(expression: &str, value: impl std::fmt::Display) -> String {
    format!("_Static_assert({expression} == {value}, \"{expression} is not {value}\");\n")
}

fn structure(Layout { name, bytes, stype, fields }: &Layout) -> String {
    let mut source = equal(&format!("sizeof(ze_{name}_t)"), bytes);
    for (field, offset, bytes) in *fields {
        let field = field.trim_start_matches("r#");
        source += &equal(&format!("offsetof(ze_{name}_t, {field})"), offset);
        source += &equal(&format!("sizeof(((ze_{name}_t *)0)->{field})"), bytes);
    }
    source.extend(stype.map(|stype| equal(&format!("ZE_STRUCTURE_TYPE_{}", name.to_uppercase()), stype)));
    match *name {
        // Headers before version 1.5 lack it.
        "device_ip_version_ext" => format!("#ifdef ZE_DEVICE_IP_VERSION_EXT_NAME\n{source}#endif\n"),
        _ => source,
    }
}

#[test]
fn structures_constants_and_calls_match_the_header() {
    let mut source = String::from("#include <stddef.h>\n#include <level_zero/ze_api.h>\n");
    source.extend(LAYOUTS.iter().map(structure));
    source.extend(CONSTANTS.iter().map(|(name, value)| equal(&format!("ZE_{name}"), value)));
    source.extend(CODES.iter().map(|(name, code)| equal(&format!("ZE_RESULT_{name}"), code.0)));
    for (name, parameters) in CALLS {
        source += &equal(&format!("sizeof({name}({}))", vec!["0"; parameters.len()].join(", ")), 4);
    }
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-Werror=implicit-function-declaration", "-x", "c", "-"]);
    let mut child = compiler.stdin(Stdio::piped()).spawn().expect("a C compiler");
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success(), "the header (Debian's libze-dev) is missing or disagrees");
}
