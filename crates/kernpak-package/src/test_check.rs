//! Holds a test case against the signature of what it calls. Sizes, guards and overlap are left to the launch.

use std::collections::BTreeMap;

use crate::expr::Expr;
use crate::model::{
    Binding, BufferType, DType, ElementType, Kernel, Memory, Number, Param, Place, Scalar, Selector, TestArg,
    TestCase, Type, TypeDef, View, dense_bytes,
};
use crate::text::did_you_mean;

/// Why a test case cannot be a call of its kernel.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct TestError {
    /// The field of the [`TestCase`] that is at fault.
    pub field: &'static str,
    /// For `args` and `expect`, the entry, unless one is missing.
    pub entry: Option<String>,
    /// What was found and what was wanted.
    pub message: String,
}

impl TestCase {
    /// Checks the names, the count and the types of its arguments and results. Gives the type that it
    /// sets each of the kernel's type variables to.
    #[doc(hidden)]
    pub fn check(&self, kernel: &Kernel) -> Result<BTreeMap<String, ElementType>, TestError> {
        self.check_names(kernel)?;
        let mut checker = Checker { kernel, case: self, types: BTreeMap::new() };
        // Selectors set type variables first, then buffers. Scalars only follow them.
        let mut params: Vec<_> = kernel.params.iter().collect();
        params.sort_by_key(|param| match param.ty {
            Type::Selector(_) => 0,
            Type::Buffer(_) => 1,
            _ => 2,
        });
        for param in params {
            let name = &param.name;
            checker.argument(param).map_err(|problem| {
                fault("args", Some(name), format!("argument `{name}` of `{}` {problem}", kernel.name))
            })?;
        }
        for (name, expected) in &self.expect {
            let message = match self.view(name) {
                Some(view) if view.shape == expected.shape => continue,
                Some(View { dtype, shape, .. }) => {
                    format!("`{name}` is {dtype}{shape:?}, but is expected to be {expected}")
                }
                None => format!("`{name}` is not a buffer in this call, so it has no result"),
            };
            return Err(fault("expect", Some(name), message));
        }
        self.check_settings(kernel)?;
        Ok(checker.types)
    }

    fn check_names(&self, kernel: &Kernel) -> Result<(), TestError> {
        let names = || kernel.params.iter().map(|param| &param.name);
        let given = self.args.keys().map(|name| ("args", name));
        for (field, name) in given.chain(self.expect.keys().map(|name| ("expect", name))) {
            if names().all(|known| known != name) {
                let hint = did_you_mean(name, names());
                return Err(fault(
                    field,
                    Some(name),
                    format!("`{}` has no parameter `{name}`{hint}", kernel.name),
                ));
            }
        }
        let is_missing = |param: &&Param| !param.is_optional() && !self.args.contains_key(&param.name);
        let missing: Vec<_> =
            kernel.params.iter().filter(is_missing).map(|param| format!("`{param}`")).collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(fault("args", None, format!("missing an argument for {}", missing.join(", "))))
    }

    fn check_settings(&self, kernel: &Kernel) -> Result<(), TestError> {
        let labels = || {
            let foreign = kernel.foreign.iter().map(|variant| &variant.label);
            kernel.variants.iter().map(|variant| &variant.label).chain(foreign)
        };
        let sizes = [
            ("grid", self.grid.is_some()),
            ("threads", self.threads.is_some()),
            ("block", self.block.is_some()),
            ("shared", self.shared.is_some()),
        ];
        if let Some((field, _)) = sizes.into_iter().find(|(_, is_set)| *is_set && kernel.body.is_some()) {
            return Err(fault(
                field,
                None,
                format!("`{}` is a function, so a call cannot give it sizes", kernel.name),
            ));
        }
        let (field, message) = match self {
            Self { variant: Some(label), .. } if labels().all(|known| known != label) => (
                "variant",
                format!("`{}` has no variant `{label}`{}", kernel.name, did_you_mean(label, labels())),
            ),
            Self { tolerance: Some(value), .. } if !value.is_finite() || *value < 0.0 => {
                ("tolerance", format!("the tolerance is {value}, but must be finite and not negative"))
            }
            Self { grid: Some(_), threads: Some(_), .. } => {
                ("threads", "give `grid` (in work-groups) or `threads`, not both".into())
            }
            _ if self.expect.is_empty() => {
                ("expect", "a test needs a result to compare, as in `expect = { y = \"y.npy\" }`".into())
            }
            _ => return Ok(()),
        };
        Err(fault(field, None, message))
    }
}

fn fault(field: &'static str, entry: Option<&String>, message: String) -> TestError {
    TestError { field, entry: entry.cloned(), message }
}

/// Its errors continue a sentence about an argument.
struct Checker<'a> {
    kernel: &'a Kernel,
    case: &'a TestCase,
    types: BTreeMap<String, ElementType>,
}

impl<'a> Checker<'a> {
    fn argument(&mut self, param: &Param) -> Result<(), String> {
        let Some(arg) = self.case.args.get(&param.name) else {
            // A default that names another variable is not among the choices.
            if let (Type::Selector(Selector::Type), Some(default)) = (&param.ty, &param.default) {
                self.select(&param.name, default.as_str());
            }
            return Ok(());
        };
        let view = self.view(&param.name, arg)?;
        let suits = match (&param.ty, arg) {
            (Type::Buffer(ty), _) if let Some(view) = &view => self.takes_buffer(ty, view),
            (Type::Buffer(ty), TestArg::None) => ty.optional || ty.shape.is_none(),
            (Type::Scalar(dtype) | Type::Selector(Selector::Number(dtype)), TestArg::Scalar(scalar)) => {
                scalar.number.encode(*dtype).is_some()
            }
            (Type::Variable(name), TestArg::Scalar(scalar)) => {
                let dtype = self.types.get(name).and_then(ElementType::dtype);
                dtype.is_none_or(|dtype| scalar.number.encode(dtype).is_some())
            }
            (Type::Selector(Selector::Text(choices)), TestArg::Text(text)) => choices.contains(text),
            (Type::Selector(Selector::Type), TestArg::Text(text)) => self.select(&param.name, text),
            (Type::Struct(bytes) | Type::Integer(bytes) | Type::Unknown(bytes), TestArg::Struct(array)) => {
                array.dtype == DType::U8 && array.shape == [*bytes as usize]
            }
            (Type::Integer(8) | Type::Unknown(8), TestArg::None | TestArg::Buffer { .. }) => true,
            (Type::Integer(bytes), TestArg::Scalar(scalar)) => [true, false].into_iter().any(|signed| {
                DType::integer(*bytes, signed).and_then(|ty| scalar.number.encode(ty)).is_some()
            }),
            (Type::Unknown(1), TestArg::Scalar(Scalar { number: Number::Bool(_), .. })) => true,
            (Type::Unknown(bytes), TestArg::Scalar(Scalar { dtype: None, .. })) => {
                return Err(format!(
                    "needs a type of {bytes} bytes, as in \"f32:2.5\": the binary gives only a width"
                ));
            }
            (Type::Unknown(bytes), TestArg::Scalar(Scalar { dtype: Some(dtype), .. })) => {
                dtype.bytes() == *bytes
            }
            (_, TestArg::LocalSize(size)) if self.kernel.is_local_size(&param.name) => {
                let mut kernel = self.kernel.clone();
                kernel.set_local_size(&param.name, size);
                return kernel.validate().map_err(|error| format!("is no size: {}", error.message));
            }
            _ => false,
        };
        if suits {
            return Ok(());
        }
        let found = match (arg, view) {
            (_, Some(View { dtype, shape, .. })) => format!("{dtype}{shape:?}"),
            (TestArg::Scalar(scalar), _) => scalar.to_string(),
            (TestArg::Text(text), _) => format!("`{text}`"),
            (TestArg::Struct(array), _) => format!("{} bytes", array.byte_len().unwrap_or(u64::MAX)),
            (TestArg::LocalSize(size), _) => format!("`{size}`"),
            _ => "none".into(),
        };
        Err(format!("is {found}, but the signature says {}{}", param.ty, self.variable_of(param)))
    }

    /// The elements of a buffer, once they are known to lie within its memory.
    fn view(&self, name: &str, arg: &TestArg) -> Result<Option<View>, String> {
        let TestArg::Buffer { memory, .. } = arg else { return Ok(None) };
        let layout = match memory {
            Memory::SameAs(owner) => match self.case.args.get(owner) {
                Some(TestArg::Buffer { memory, .. }) if memory.layout().is_some() => memory.layout(),
                _ => return Err(format!("is the same as `{owner}`, which has no memory of its own")),
            },
            own => own.layout(),
        };
        let Some(((dtype, shape), view)) = layout.zip(self.case.view(name)) else { return Ok(None) };
        view.span(dense_bytes(dtype, shape)?)?;
        Ok(Some(view))
    }

    fn choices(&self, variable: &str) -> Option<&'a [ElementType]> {
        match self.kernel.types.get(variable)? {
            TypeDef::OneOf(choices) => Some(choices),
            TypeDef::Opaque(_) => None,
        }
    }

    fn select(&mut self, variable: &str, name: &str) -> bool {
        let choices = self.choices(variable).unwrap_or_default();
        let chosen = name.parse().ok().filter(|element| choices.contains(element));
        chosen.map(|element| self.types.insert(variable.into(), element)).is_some()
    }

    fn takes_buffer(&mut self, ty: &BufferType, view: &View) -> bool {
        // Opaque blocks are passed as bytes, perhaps with an axis of their own.
        let suits = |element: &&ElementType| match element.dtype() {
            Some(dtype) => dtype == view.dtype && ty.takes_rank(view.shape.len()),
            None => matches!(view.dtype, DType::U8 | DType::I8),
        };
        let Some(element) = &ty.element else { return ty.takes_rank(view.shape.len()) };
        let name = element.to_string();
        match (self.types.get(&name), self.choices(&name)) {
            (Some(set), _) => suits(&set),
            (None, Some(choices)) => {
                choices.iter().find(suits).map(|found| self.types.insert(name, found.clone())).is_some()
            }
            (None, None) => suits(&element),
        }
    }

    /// `, where T is f16 or f32`, if the parameter has a type variable.
    fn variable_of(&self, param: &Param) -> String {
        let name = match &param.ty {
            Type::Variable(name)
            | Type::Buffer(BufferType { element: Some(ElementType::Named(name)), .. }) => name,
            _ => &param.name,
        };
        let types = self.types.get(name).map(std::slice::from_ref).or(self.choices(name));
        let types = types.map(|types| types.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "));
        types.map(|types| format!(", where {name} is {types}")).unwrap_or_default()
    }
}

impl BufferType {
    fn takes_rank(&self, rank: usize) -> bool {
        let Some(listed) = self.shape.as_ref().map(Vec::len) else { return true };
        (self.broadcast || rank >= listed) && (self.leading.is_some() || rank <= listed)
    }
}

impl Kernel {
    /// Whether the parameter `name` is a size of local memory, and no slot takes it for anything else.
    #[doc(hidden)]
    pub fn is_local_size(&self, name: &str) -> bool {
        let slots = self.variants.iter().flat_map(|variant| variant.slots.iter().zip(&variant.args));
        let mut own = slots.filter(|(_, binding)| binding.passes(name)).peekable();
        own.peek().is_some() && own.all(|(slot, _)| slot.place == Place::Local)
    }

    /// Puts `size` in the slots that took the parameter `name`.
    #[doc(hidden)]
    pub fn set_local_size(&mut self, name: &str, size: &Expr) {
        let bindings = self.variants.iter_mut().flat_map(|variant| &mut variant.args);
        bindings
            .filter(|binding| binding.passes(name))
            .for_each(|binding| *binding = Binding::Value(size.clone()));
    }
}
