//! Replacing parts of a kernel's contract.

use kernpak_package::{self as package, DType, Expr, Scalar, SpecConstant};

use crate::kernel::is_function;
use crate::{Device, Error, Result, hint};

/// Changes to a kernel's contract, for [`Module::kernel_with`](crate::Module::kernel_with).
#[derive(Debug, Clone, Default)]
pub struct KernelOptions {
    pub(crate) variant: Option<String>,
    block: Option<Vec<u32>>,
    constants: Vec<(String, Scalar)>,
}

impl KernelOptions {
    /// No changes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps only the variant with that label.
    #[must_use]
    pub fn variant(self, label: impl Into<String>) -> Self {
        Self { variant: Some(label.into()), ..self }
    }

    /// Sets the work-group size, on up to three axes. A shader must leave it to specialization constants.
    #[must_use]
    pub fn block(self, threads: &[u32]) -> Self {
        Self { block: Some(threads.into()), ..self }
    }

    /// Sets a specialization constant, given by its name or its id in decimal.
    #[must_use]
    pub fn specialize(mut self, constant: impl Into<String>, value: impl Into<Scalar>) -> Self {
        self.constants.push((constant.into(), value.into()));
        self
    }

    /// Fails if it changes anything, since a function has nothing to change.
    pub(crate) fn require_none(&self, function: &package::Kernel) -> Result<()> {
        match self {
            Self { variant: None, block: None, constants } if constants.is_empty() => Ok(()),
            Self { variant: None, block: None, .. } => Err(is_function(function, "specialization constants")),
            _ => Err(is_function(function, "variants or sizes")),
        }
    }

    pub(crate) fn apply(&self, kernel: &mut package::Kernel, device: &Device) -> Result<()> {
        if let Some(label) = &self.variant {
            keep_variant(kernel, label)?;
        }
        let is_ours = |variant: &&mut package::Variant| {
            variant.code.iter().any(|code| code.target.backend() == device.backend())
        };
        let mut variants: Vec<_> = kernel.variants.iter_mut().filter(is_ours).collect();
        for (variant, block) in
            variants.iter_mut().filter_map(|variant| Some((variant, self.block.as_ref()?)))
        {
            variant.block = Some(block.iter().map(|size| Expr::from(*size)).collect());
            for id in variant.code.iter().flat_map(|code| code.entry.block_ids).flatten() {
                variant.spec.remove(&id);
            }
        }
        for (key, value) in &self.constants {
            specialize(&kernel.name, &mut variants, key, *value, device)?;
        }
        Ok(())
    }
}

fn keep_variant(kernel: &mut package::Kernel, label: &str) -> Result<()> {
    let foreign = kernel.foreign.iter().map(|variant| &variant.label);
    let labels: Vec<&str> =
        kernel.variants.iter().map(|variant| &variant.label).chain(foreign).map(String::as_str).collect();
    if !labels.contains(&label) {
        return Err(Error::invalid(format!(
            "`{}` has no variant `{label}`{}",
            kernel.name,
            hint(label, &labels)
        )));
    }
    kernel.variants.retain(|variant| variant.label == label);
    kernel.foreign.retain(|variant| variant.label == label);
    Ok(())
}

fn specialize(
    kernel: &str,
    variants: &mut [&mut package::Variant],
    key: &str,
    value: Scalar,
    device: &Device,
) -> Result<()> {
    let (mut known, mut found) = (Vec::new(), false);
    for variant in variants {
        let declared: Vec<_> =
            variant.all_code().flat_map(|code| code.entry.spec_constants.clone()).collect();
        for constant in declared {
            known.push(constant.key());
            if !constant.is_called(key) {
                continue;
            }
            variant.spec.remove(&constant.id);
            variant.spec_bits.retain(|(id, _)| *id != constant.id);
            variant.spec_bits.push((constant.id, constant_bits(&constant, key, value, device)?));
            found = true;
        }
    }
    if found {
        return Ok(());
    }
    Err(Error::invalid(format!("`{kernel}` has no specialization constant `{key}`{}", hint(key, &known))))
}

/// `value` as `constant`, which the caller calls `key`, holds it.
pub(crate) fn constant_bits(
    constant: &SpecConstant,
    key: &str,
    value: Scalar,
    device: &Device,
) -> Result<u64> {
    let (dtype, number) = (constant.dtype, value.number);
    let is_signless = dtype.is_signed() && device.dialect().has_signless_integers;
    let unsigned = || number.encode(DType::integer(dtype.bytes(), false).filter(|_| is_signless)?);
    let problem = || format!("specialization constant `{key}` is {dtype}, which cannot be {number}");
    number.encode(dtype).or_else(unsigned).ok_or_else(|| Error::invalid(problem()))
}
