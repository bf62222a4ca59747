//! Expressions, and the notations for types, parameters, values and targets.

use std::fmt::Display;
use std::str::FromStr;

use kernpak_package::micro::Gmdid;
use kernpak_package::{
    Backend, DType, ElementType, Expr, Kernel, LaunchTag, Number, Param, Scalar, Target, Type, Version,
};

use super::accepted;

const VALUES: [(&str, Number); 6] = [
    ("n", Number::Int(1000)),
    ("m", Number::Int(i64::MIN)),
    ("k", Number::Int(-1)),
    ("rows", Number::Large(u64::MAX)),
    ("a", Number::Float(f64::NAN)),
    ("on", Number::Bool(true)),
];

/// Each line is tried in every notation. The parameters and expressions among them then make a contract.
pub fn expressions(input: &[u8]) -> bool {
    let mut kernel = Kernel::new("k", Vec::new());
    for line in String::from_utf8_lossy(input).lines() {
        round_trip::<Type>(line);
        round_trip::<ElementType>(line);
        round_trip::<Target>(line);
        round_trip::<Version>(line);
        round_trip::<Backend>(line);
        round_trip::<LaunchTag>(line);
        round_trip::<Gmdid>(line);
        round_trip::<kernpak_tvm::DataType>(line);
        round_trip::<kernpak_tvm::Era>(line);
        round_trip::<Scalar>(line);
        kernel.params.extend(round_trip::<Param>(line));
        let Some(expr) = round_trip::<Expr>(line) else { continue };
        if let Some(value) = accepted(expr.evaluate(&VALUES)) {
            for dtype in [DType::Bool, DType::I8, DType::U64, DType::F16, DType::BF16, DType::F32] {
                value.encode(dtype).map(|bits| Number::decode(bits, dtype).to_string());
            }
        }
        for part in expr.conjuncts() {
            assert_eq!(part.as_str().parse::<Expr>().unwrap().names(), part.names());
        }
        kernel.require.push(expr);
    }
    kernel.variants.push(crate::seeds::idle_variant());
    accepted(kernel.validate()).map(|()| super::package::use_contract(&kernel)).is_some()
}

/// What a value displays as must parse, and display the same.
fn round_trip<T: FromStr<Err: Display> + Display>(text: &str) -> Option<T> {
    let value: T = accepted(text.parse())?;
    let shown = value.to_string();
    let again = shown.parse::<T>().map(|again| again.to_string()).map_err(|error| error.to_string());
    assert_eq!(again, Ok(shown), "{text:?} as {}", std::any::type_name::<T>());
    Some(value)
}
