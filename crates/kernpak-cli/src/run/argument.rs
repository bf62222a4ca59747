//! The forms of an ARG, and which parameter each one is for.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow};
use kernpak::{DType, Scalar};
use kernpak_package::{Kernel, did_you_mean, is_identifier};

use super::value::Value;
use crate::array::{ArrayFile, Format};
use crate::{Usage, text};

/// Puts a space before each negative number of a `run` command, so that it is not taken for a flag.
///
/// Clap's own settings either miss `-inf` and `-.5`, or swallow every later flag.
pub fn shield_negative_numbers(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1).is_some_and(|command| command == "run") {
        for word in words.iter_mut().take_while(|word| *word != "--") {
            if let Some(number) = word.to_str().filter(|word| is_negative_number(word)) {
                *word = format!(" {number}").into();
            }
        }
    }
    words
}

fn is_negative_number(word: &str) -> bool {
    word.starts_with('-') && word.parse::<f64>().is_ok()
}

/// An ARG, before any file is read.
#[derive(Debug, Clone, PartialEq)]
pub enum Argument {
    Scalar(Scalar),
    None,
    Array(ArrayFile),
    Zeros(DType, Vec<usize>),
    Struct(PathBuf),
}

impl Argument {
    fn parse(text: &str) -> Result<Self, Usage> {
        let wrong = |problem: String| Usage(format!("invalid argument `{}`: {problem}", text.trim()));
        let file = ArrayFile::new(text);
        if let Some(path) = text.strip_prefix('@') {
            Ok(Self::Struct(path.into()))
        } else if text == "none" {
            Ok(Self::None)
        } else if file.format == Format::Safetensors || text.ends_with(".npy") {
            Ok(Self::Array(file))
        } else if let Some(layout) = text.strip_prefix("zeros:") {
            parse_zeros(layout).map_err(wrong)
        } else {
            match text.trim().parse() {
                Ok(scalar) => Ok(Self::Scalar(scalar)),
                Err(_) if file.path.exists() => Ok(Self::Array(file)),
                Err(error) if text.contains(':') => Err(wrong(error.to_string())),
                Err(_) => Err(wrong(
                    "wanted a number that fits 64 bits, true, false, none, F.npy, F.safetensors:NAME, \
                     zeros:TYPE:SHAPE or @F.bin"
                        .into(),
                )),
            }
        }
    }

    pub fn load(self, param: &str) -> Result<Value> {
        Ok(match self {
            Self::Scalar(scalar) => Value::Scalar(scalar),
            Self::None => Value::None,
            Self::Array(file) => Value::Array(file.read(param)?),
            Self::Zeros(dtype, shape) => Value::Zeros(dtype, shape),
            Self::Struct(path) => {
                Value::Struct(fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?)
            }
        })
    }
}

fn parse_zeros(layout: &str) -> Result<Argument, String> {
    let (dtype, shape) = layout.split_once(':').ok_or("wanted a type and a shape, as in zeros:f32:8x200")?;
    let dtype = dtype.parse::<DType>().map_err(|error| error.to_string())?;
    let size = |size: &str| size.parse().map_err(|_| format!("`{shape}` is not a shape such as 8x200"));
    let sizes = if shape.is_empty() { Ok(Vec::new()) } else { shape.split('x').map(size).collect() };
    Ok(Argument::Zeros(dtype, sizes?))
}

/// An argument for each parameter. Those without a name fill, in order, what the named ones leave.
pub fn assign(kernel: &Kernel, words: &[String]) -> Result<Vec<Argument>> {
    let mut slots = vec![None; kernel.params.len()];
    let mut positional = Vec::new();
    for word in words {
        match split_name(kernel, word) {
            Some((name, text)) => {
                if slots[position_of(kernel, name)?].replace(Argument::parse(text)?).is_some() {
                    return Err(mismatch(kernel, format!("argument `{name}` is given twice")));
                }
            }
            None => positional.push(Argument::parse(word)?),
        }
    }
    if words.len() > slots.len() {
        let (name, wanted) = (&kernel.name, text::count(slots.len(), "argument"));
        return Err(mismatch(kernel, format!("`{name}` takes {wanted}, but was given {}", words.len())));
    }
    for (slot, argument) in slots.iter_mut().filter(|slot| slot.is_none()).zip(positional) {
        *slot = Some(argument);
    }
    let missing = kernel.params.iter().zip(&slots).filter(|(_, slot)| slot.is_none());
    match text::list(missing.map(|(param, _)| format!("`{}`", param.name))) {
        missing if missing.is_empty() => Ok(slots.into_iter().flatten().collect()),
        missing => Err(mismatch(kernel, format!("missing an argument for {missing}"))),
    }
}

/// `lr=3.npy` is a path if the kernel has no `lr` and there is such a file.
fn split_name<'a>(kernel: &Kernel, word: &'a str) -> Option<(&'a str, &'a str)> {
    let is_param = |name: &str| kernel.params.iter().any(|param| param.name == name);
    word.split_once('=')
        .filter(|(name, _)| is_param(name) || (is_identifier(name) && !ArrayFile::new(word).path.exists()))
}

/// The parameter that `key` stands for, by its name or its position.
pub fn position_of(kernel: &Kernel, key: &str) -> Result<usize> {
    let names = || kernel.params.iter().map(|param| &param.name);
    let numbered = || key.parse().ok().filter(|position| *position < kernel.params.len());
    names().position(|name| name == key).or_else(numbered).ok_or_else(|| {
        mismatch(kernel, format!("`{}` has no parameter `{key}`{}", kernel.name, did_you_mean(key, names())))
    })
}

pub fn mismatch(kernel: &Kernel, problem: impl std::fmt::Display) -> Error {
    anyhow!("{problem}\n  signature: {}", text::signature(kernel))
}
