//! The forms of an ARG, and which parameter each one is for.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Error, Result, anyhow};
use kernpak::{DType, Scalar};
use kernpak_package::{ElementType, Expr, Kernel, Param, Selector, Type, did_you_mean, is_identifier};

use super::{flags, local};
use crate::array::{ArrayFile, Format};
use crate::{Usage, text};

/// The ARG that leaves a parameter out.
const LEFT_OUT: &str = "_";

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
    word.starts_with("-0x") || word.starts_with('-') && word.parse::<f64>().is_ok()
}

/// An ARG, before any file is read.
#[derive(Debug, Clone, PartialEq)]
pub enum Argument {
    Scalar(Scalar),
    /// A string or a type's name, for a selector.
    Text(String),
    None,
    LeftOut,
    Array(ArrayFile),
    Zeros(ElementType, Vec<usize>),
    Struct(PathBuf),
    /// Bytes of local memory, to be worked out at launch.
    LocalSize(Expr),
}

impl Argument {
    fn parse(word: &str, param: &Param, kernel: &Kernel) -> Result<Self, Usage> {
        // Only a negative number has been given a space.
        let word = word.strip_prefix(' ').filter(|number| is_negative_number(number)).unwrap_or(word);
        let invalid = |problem: &dyn std::fmt::Display| {
            Usage(format!("invalid argument `{word}`: {problem}\n  it was given for `{param}`"))
        };
        match &param.ty {
            Type::Selector(Selector::Text(choices)) if choices.iter().any(|choice| choice == word) => {
                Ok(Self::Text(word.into()))
            }
            _ if word == LEFT_OUT => Ok(Self::LeftOut),
            Type::Selector(Selector::Text(_) | Selector::Type) => {
                let quoted = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
                Ok(Self::Text(quoted.unwrap_or(word).into()))
            }
            _ if local::is_size(kernel, param) && flags::scalar(word).is_err() => {
                word.parse().map(Self::LocalSize).map_err(|error| invalid(&error))
            }
            _ => Self::parse_data(word, kernel).map_err(|problem| invalid(&problem)),
        }
    }

    fn parse_data(text: &str, kernel: &Kernel) -> Result<Self, String> {
        let file = ArrayFile::new(text);
        if let Some(path) = text.strip_prefix('@') {
            Ok(Self::Struct(path.into()))
        } else if text == "none" {
            Ok(Self::None)
        } else if file.format == Format::Safetensors || text.ends_with(".npy") {
            Ok(Self::Array(file))
        } else if let Some(layout) = text.strip_prefix("zeros:") {
            parse_zeros(layout, kernel)
        } else {
            match flags::scalar(text.trim()) {
                Ok(scalar) => Ok(Self::Scalar(scalar)),
                Err(_) if file.path.exists() => Ok(Self::Array(file)),
                Err(error) if text.contains(':') => Err(error),
                Err(_) => Err("wanted a number that fits 64 bits, true, false, none, F.npy, \
                               F.safetensors:NAME, zeros:TYPE:SHAPE or @F.bin"
                    .into()),
            }
        }
    }
}

fn parse_zeros(layout: &str, kernel: &Kernel) -> Result<Argument, String> {
    let (name, shape) = layout.split_once(':').ok_or("wanted a type and a shape, as in zeros:f32:8x200")?;
    let element = match name.parse::<DType>() {
        Ok(dtype) => dtype.into(),
        Err(_) if kernel.types.contains_key(name) => ElementType::Named(name.into()),
        Err(error) => {
            return Err(match did_you_mean(name, kernel.types.keys()) {
                near if near.is_empty() => error.to_string(),
                near => format!("unknown type `{name}`{near}"),
            });
        }
    };
    let size = |size: &str| size.parse().map_err(|_| format!("`{shape}` is not a shape such as 8x200"));
    let sizes = if shape.is_empty() { Ok(Vec::new()) } else { shape.split('x').map(size).collect() };
    Ok(Argument::Zeros(element, sizes?))
}

/// An argument for each parameter. Those without a name fill, in order, what the named ones leave.
pub fn assign(kernel: &Kernel, words: &[String]) -> Result<Vec<Argument>> {
    let params = &kernel.params;
    let (mut slots, mut positional) = (vec![None; params.len()], Vec::new());
    for word in words {
        match split_name(kernel, word) {
            Some((name, text)) if slots[position_of(kernel, name)?].replace(text).is_some() => {
                return Err(mismatch(kernel, format!("argument `{name}` is given twice")));
            }
            Some(_) => {}
            None => positional.push(word.as_str()),
        }
    }
    if words.len() > params.len() {
        let limit = if params.iter().any(Param::is_optional) { "at most " } else { "" };
        let (name, wanted, given) = (&kernel.name, text::count(params.len(), "argument"), words.len());
        return Err(mismatch(kernel, format!("`{name}` takes {limit}{wanted}, but was given {given}")));
    }
    let mut skippable = None;
    for ((slot, param), word) in
        slots.iter_mut().zip(params).filter(|(slot, _)| slot.is_none()).zip(positional)
    {
        *slot = Some(word);
        skippable = Some(param).filter(|param| param.is_optional() && word != LEFT_OUT).or(skippable);
    }
    // An argument that is missing has shifted the others, whose errors would mislead.
    let missing = params.iter().zip(&slots).filter(|(param, slot)| slot.is_none() && !param.is_optional());
    let missing = text::list(missing.map(|(param, _)| format!("`{}`", param.name)));
    if !missing.is_empty() {
        let advice = skippable.map(|Param { name, .. }| {
            format!("; to leave out `{name}`, put {LEFT_OUT} in its place or name the later arguments")
        });
        return Err(mismatch(
            kernel,
            format!("missing an argument for {missing}{}", advice.unwrap_or_default()),
        ));
    }
    let parse = |(param, slot): (&Param, Option<&str>)| {
        Ok(slot.map_or(Ok(Argument::LeftOut), |word| Argument::parse(word, param, kernel))?)
    };
    params.iter().zip(slots).map(parse).collect()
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
    let heading = if kernel.types.is_empty() { "" } else { "\n  types: " };
    let types =
        text::list(kernel.types.iter().map(|(name, definition)| text::declared_type(name, definition)));
    anyhow!("{problem}\n  signature: {}{heading}{types}", text::signature(kernel))
}
