//! Holds `kernpak.h` against this crate. The C compiler gets the header, then each function, constant and
//! struct as Rust has it, and refuses any that differ. `tests/` checks that the header declares no others.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::{abi, api};

/// A type's name in C.
pub trait Spelled {
    fn spell() -> String;
}

macro_rules! spelled {
    ($($ty:ty => $name:expr,)*) => {$(
        impl $crate::header_test::Spelled for $ty {
            fn spell() -> String {
                $name.into()
            }
        }
    )*};
}

spelled! {
    () => "void", c_void => "void", abi::Char => "char", bool => "bool", usize => "size_t",
    u8 => "uint8_t", u32 => "uint32_t", u64 => "uint64_t", i32 => "int32_t", i64 => "int64_t",
    // The union has no name, so the struct's size and offsets stand for it.
    abi::Payload => "__typeof__(((kpk_arg *)0)->value)",
    Option<kernpak::vulkan::GetInstanceProcAddr> => "__typeof__(void (*(*)(void *, const char *))(void))",
    Option<api::QueueWork> => "__typeof__(void (*)(uint64_t, void *))",
    Option<&crate::error::Error> => "const kpk_error *",
}

impl<T: Spelled> Spelled for [T; 3] {
    fn spell() -> String {
        format!("{}[3]", T::spell())
    }
}

impl<T: Spelled> Spelled for *const T {
    fn spell() -> String {
        format!("{} const *", T::spell().trim_end_matches("[3]"))
    }
}

impl<T: Spelled> Spelled for *mut T {
    fn spell() -> String {
        format!("{} *", T::spell().trim_end_matches("[3]"))
    }
}

pub fn spell<T: Spelled>() -> String {
    T::spell()
}

pub fn same_type(expression: &str, ty: &str) -> String {
    require(&format!("__builtin_types_compatible_p(__typeof__({expression}), {ty})"))
}

pub fn require(condition: &str) -> String {
    format!("_Static_assert({condition}, \"{condition}\");\n")
}

macro_rules! describe_functions {
    ($($function:ident($($raw:ty => $name:ident),*))*) => {
        pub fn assertions() -> String {
            use $crate::header_test::{same_type, spell};
            [$(same_type(stringify!($function), &format!("kpk_error *({})", [$(spell::<$raw>()),*].join(", ")))),*].concat()
        }
    };
}

macro_rules! describe_handles {
    ($($ty:ty: $name:ident, $free:ident;)*) => {
        $crate::header_test::spelled!($($ty => stringify!($name),)*);

        pub fn assertions() -> String {
            [$($crate::header_test::same_type(stringify!($free), concat!("void(", stringify!($name), " *)"))),*].concat()
        }
    };
}

macro_rules! describe_structs {
    ($($name:ident { $($member:ident: $ty:ty,)* })*) => {
        $crate::header_test::spelled!($($name => stringify!($name),)*);

        pub fn assertions() -> String {
            use $crate::header_test::{require, same_type, spell};
            let mut text = String::new();
            $(
                let name = stringify!($name);
                text += &require(&format!("sizeof({name}) == {}", size_of::<$name>()));
                $(
                    let (member, offset) = (stringify!($member), std::mem::offset_of!($name, $member));
                    text += &require(&format!("offsetof({name}, {member}) == {offset}"));
                    text += &same_type(&format!("(({name} *)0)->{member}"), &spell::<$ty>());
                )*
            )*
            text
        }
    };
}

pub(crate) use {describe_functions, describe_handles, describe_structs, spelled};

/// For a function that cannot fail.
macro_rules! plain {
    ($function:ident($($param:ty)?) -> $result:ty) => {{
        let _: unsafe extern "C" fn($($param)?) -> $result = api::$function;
        let params: [String; _] = [$(spell::<$param>(),)? "void".into()];
        same_type(stringify!($function), &format!("{}({})", spell::<$result>(), params[0]))
    }};
}

const HEADER: &str = include_str!("../../../include/kernpak.h");

/// What the compiler says against the header followed by `assertions`.
fn complaints(assertions: &str) -> String {
    let mut compiler = Command::new("cc")
        .args(["-xc", "-std=c11", "-fsyntax-only", "-fmax-errors=20", "-"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("cannot run cc");
    // A compiler that gives up early closes the pipe, and says why.
    let _ = compiler.stdin.take().unwrap().write_all(format!("{HEADER}{assertions}").as_bytes());
    let output = compiler.wait_with_output().unwrap();
    if output.status.success() { String::new() } else { String::from_utf8_lossy(&output.stderr).into() }
}

/// Each function, constant and struct as Rust has it.
fn assertions() -> String {
    use crate::error::Error;
    [
        abi::CONSTANTS.iter().map(|(name, value)| require(&format!("{name} == {value}"))).collect(),
        abi::assertions(),
        api::assertions(),
        api::batch::assertions(),
        api::buffer::assertions(),
        api::cuda::assertions(),
        api::device::assertions(),
        api::kernel::assertions(),
        api::level_zero::assertions(),
        api::metadata::assertions(),
        api::package::assertions(),
        api::program::assertions(),
        api::stream::assertions(),
        api::vulkan::assertions(),
        plain!(kpk_version() -> abi::Text),
        plain!(kpk_free(*mut c_void) -> ()),
        plain!(kpk_error_code(Option<&Error>) -> u32),
        plain!(kpk_error_message(Option<&Error>) -> abi::Text),
        plain!(kpk_error_driver_code(Option<&Error>) -> i32),
    ]
    .concat()
}

#[test]
fn the_header_agrees_with_the_library() {
    let version = [
        ("MAJOR", env!("CARGO_PKG_VERSION_MAJOR")),
        ("MINOR", env!("CARGO_PKG_VERSION_MINOR")),
        ("PATCH", env!("CARGO_PKG_VERSION_PATCH")),
    ];
    let version = version.map(|(part, number)| require(&format!("KPK_VERSION_{part} == {number}")));
    let assertions = version.concat() + &assertions();
    assert_eq!(complaints(&assertions), "");

    // Each function, constant and struct that the header has was among them.
    for line in HEADER.lines().filter(|line| !line.starts_with("static inline")) {
        let function = line.split_once('(').filter(|_| line.starts_with(char::is_alphabetic));
        let function = function.and_then(|(start, _)| start.rsplit([' ', '*']).next());
        let function = function.filter(|name| name.starts_with("kpk_") && !line.starts_with("template"));
        let layout = line.strip_prefix("typedef struct ").and_then(|rest| rest.strip_suffix(" {"));
        let constants = line.split(" = ").zip(line.split(" = ").skip(1));
        let constants = constants.filter_map(|(before, _)| before.rsplit(' ').next());
        for name in
            function.into_iter().chain(layout).chain(constants.filter(|name| name.starts_with("KPK_")))
        {
            let is_checked = [")", " =="].iter().any(|end| assertions.contains(&format!("({name}{end}")));
            assert!(is_checked, "the library lacks {name}");
        }
    }
}

/// The header and the library could change together, and break every program that was built before.
#[test]
#[cfg(target_pointer_width = "64")]
fn the_interface_is_the_recorded_one() {
    let condition = |assertion: &str| {
        let condition = assertion.split('"').nth(1).unwrap();
        let types = condition.strip_prefix("__builtin_types_compatible_p(__typeof__(");
        types.map_or(condition.into(), |types| types[..types.len() - 1].replacen("), ", ": ", 1))
    };
    let found: BTreeSet<String> = assertions().lines().map(condition).collect();
    let recorded = include_str!("../interface.txt").lines().filter(|line| !line.starts_with('#'));
    let recorded: BTreeSet<_> = recorded.map(String::from).collect();
    let lines = |these: &BTreeSet<_>, those| these.difference(those).cloned().collect::<Vec<_>>().join("\n");
    let (lost, new) = (lines(&recorded, &found), lines(&found, &recorded));
    assert!(lost.is_empty(), "programs that were built before need these:\n{lost}");
    assert!(new.is_empty(), "add these to interface.txt:\n{new}");
}

#[test]
fn a_parameter_of_another_type_is_noticed() {
    assert_eq!(complaints(&same_type("kpk_device_synchronize", "kpk_error *(const kpk_device *)")), "");
    assert_ne!(complaints(&same_type("kpk_device_synchronize", "kpk_error *(kpk_device *)")), "");
}
