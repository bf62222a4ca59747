//! The names in SPIR-V's larger enumerations. Their `Debug` would add 35 KB to every program.

/// A value that has a name in the specification.
pub trait Named: Copy {
    /// As `Debug` gives it.
    fn name(self) -> String;
}

macro_rules! named {
    ($($enumeration:ident),*) => {$(
        impl Named for spirv::$enumeration {
            fn name(self) -> String {
                find(include_str!(concat!(env!("OUT_DIR"), "/", stringify!($enumeration))), self as u32)
            }
        }
    )*};
}

named!(Op, Capability, BuiltIn, Decoration, ExecutionMode);

/// `build.rs` gives the form of `packed`.
fn find(packed: &str, wanted: u32) -> String {
    let (mut number, mut name) = (0, String::new());
    for word in packed.split(' ') {
        if let [kept @ b'A'..=b'~', ..] = word.as_bytes() {
            name.truncate((kept - b'A').into());
            name += &word[1..];
            if number == wanted {
                return name;
            }
        }
        number = word.parse().unwrap_or(number + 1);
    }
    wanted.to_string()
}

#[cfg(test)]
mod tests {
    use super::Named;

    fn check<T: Named + std::fmt::Debug>(from_number: fn(u32) -> Option<T>) {
        (0..=0xffff).filter_map(from_number).for_each(|value| assert_eq!(value.name(), format!("{value:?}")));
    }

    #[test]
    fn every_value_has_its_own_name() {
        check(spirv::Op::from_u32);
        check(spirv::Capability::from_u32);
        check(spirv::BuiltIn::from_u32);
        check(spirv::Decoration::from_u32);
        check(spirv::ExecutionMode::from_u32);
    }
}
