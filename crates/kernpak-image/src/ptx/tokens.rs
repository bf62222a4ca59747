//! Splits PTX into tokens.

use std::fmt::Display;
use std::ops::Range;

use crate::{Error, Kind};

/// A cursor over directives (`.param`), words (`ld.global.f32`, `%r1`, `8.0`), strings and single
/// punctuation marks. The end of the text is the empty token.
#[derive(Clone)]
pub struct Tokens<'a> {
    text: &'a [u8],
    /// Where the token that `next` last returned starts and ends.
    start: usize,
    end: usize,
}

impl<'a> Tokens<'a> {
    /// Starts before the first token.
    pub fn new(text: &'a [u8]) -> Self {
        let start = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        Self { text: super::without_padding(text), start, end: start }
    }

    /// Moves on by one token.
    #[expect(clippy::should_implement_trait, reason = "the end is a token too")]
    pub fn next(&mut self) -> Result<&'a str, Error> {
        self.skip_blanks()?;
        let rest = &self.text[self.start..];
        let run = |more: fn(u8) -> bool| 1 + rest[1..].iter().take_while(|&&byte| more(byte)).count();
        let length = match rest.first() {
            None => 0,
            Some(b'"') => {
                self.end = self.start + self.string_length(rest)?;
                // No string's content matters, and a file name need not be UTF-8.
                return Ok("\"...\"");
            }
            Some(b'.') => run(is_word),
            Some(&byte) if is_word(byte) || byte == b'%' => run(|byte| is_word(byte) || byte == b'.'),
            Some(byte) if byte.is_ascii_graphic() => 1,
            Some(byte) => return Err(self.error(format_args!("the byte {byte:#04x}"), "ASCII text")),
        };
        self.end = self.start + length;
        Ok(str::from_utf8(&rest[..length]).unwrap_or_default())
    }

    /// The next token, which must exist because `wanted` is still to come.
    pub fn before(&mut self, wanted: &str) -> Result<&'a str, Error> {
        match self.next()? {
            "" => Err(self.unexpected("", wanted)),
            token => Ok(token),
        }
    }

    /// Where the token that `next` last returned lies in the text.
    pub fn span(&self) -> Range<usize> {
        self.start..self.end
    }

    pub(super) fn peek(&self) -> Result<&'a str, Error> {
        self.clone().next()
    }

    /// Moves on only if `token` is next.
    pub fn eat(&mut self, token: &str) -> Result<bool, Error> {
        Ok(self.peek()? == token && self.next().is_ok())
    }

    pub(super) fn expect(&mut self, wanted: &str) -> Result<(), Error> {
        self.parse(&format!("`{wanted}`"), |token| (token == wanted).then_some(()))
    }

    /// The next token as `parse` reads it.
    pub(super) fn parse<T>(
        &mut self,
        wanted: &str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Result<T, Error> {
        let token = self.next()?;
        parse(token).ok_or_else(|| self.unexpected(token, wanted))
    }

    pub(super) fn integer<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        self.parse("an integer", integer)
    }

    /// Passes over the rest of a directive that ends with its line.
    pub fn skip_line(&mut self) {
        self.end += self.text[self.end..].iter().take_while(|&&byte| byte != b'\n').count();
    }

    /// An error about `token`, the last one read.
    pub(super) fn unexpected(&self, token: &str, wanted: &str) -> Error {
        match token {
            "" => self.error("the end of the text", wanted),
            _ => self.error(format_args!("`{token:.80}`"), wanted),
        }
    }

    pub(super) fn error(&self, found: impl Display, wanted: &str) -> Error {
        let line = 1 + self.text[..self.start].iter().filter(|&&byte| byte == b'\n').count();
        Kind::Ptx.malformed(self.start, format_args!("{found} on line {line}"), wanted)
    }

    fn skip_blanks(&mut self) -> Result<(), Error> {
        self.start = self.end;
        loop {
            let rest = &self.text[self.start..];
            self.start += match rest {
                [byte, ..] if byte.is_ascii_whitespace() => 1,
                // `#` starts a line marker that a preprocessor left.
                [b'/', b'/', ..] | [b'#', ..] => rest.iter().take_while(|&&byte| byte != b'\n').count(),
                [b'/', b'*', body @ ..] => match body.windows(2).position(|pair| pair == b"*/") {
                    Some(length) => length + 4,
                    None => return Err(self.error("a comment that never ends", "`*/`")),
                },
                _ => return Ok(()),
            };
        }
    }

    fn string_length(&self, string: &[u8]) -> Result<usize, Error> {
        let mut at = 1;
        loop {
            match string.get(at) {
                Some(b'"') => return Ok(at + 1),
                Some(b'\\') => at += 2,
                Some(_) => at += 1,
                None => return Err(self.error("a string that never ends", "`\"`")),
            }
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

/// Whether `token` can name a variable, register or function.
pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '_' | '$' | '%'))
}

/// The value of an integer literal in any of PTX's bases.
pub fn integer<T: TryFrom<u64>>(token: &str) -> Option<T> {
    let digits = token.trim_end_matches('U');
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    u64::from_str_radix(digits, radix).ok()?.try_into().ok()
}
