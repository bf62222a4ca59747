//! Splits the functions of a PTX module into statements.

use std::ops::Range;

use kernpak_image::Error;
use kernpak_image::internals::Tokens;

#[derive(Default)]
pub(super) struct Function<'a> {
    /// The tokens before the body, which name the parameters.
    pub(super) header: Vec<&'a str>,
    /// A brace that opens or closes a scope is a statement of its own.
    pub(super) statements: Vec<Statement<'a>>,
    pub(super) labels: Vec<&'a str>,
    /// Where its `.loc` lines lie.
    pub(super) lines: Vec<Range<usize>>,
}

#[derive(Default)]
pub(super) struct Statement<'a> {
    /// Such as `@!%p1 `, or empty.
    pub(super) guard: String,
    /// Without labels, guard and semicolon.
    pub(super) tokens: Vec<&'a str>,
    /// Where `tokens` lie in the text.
    pub(super) span: Range<usize>,
    /// The same, with the guard and the semicolon.
    pub(super) whole: Range<usize>,
}

impl<'a> Statement<'a> {
    /// The tokens of the first operand, which is the destination if there is one, and those after it.
    pub(super) fn operands(&self) -> (&[&'a str], &[&'a str]) {
        let operands = self.tokens.get(1..).unwrap_or_default();
        let mut depth = 0_isize;
        let comma = operands.iter().position(|&token| {
            depth +=
                isize::from(matches!(token, "{" | "(" | "[")) - isize::from(matches!(token, "}" | ")" | "]"));
            token == "," && depth == 0
        });
        comma.map_or((operands, &[]), |comma| (&operands[..comma], &operands[comma + 1..]))
    }
}

/// The next function that has a body.
pub(super) fn next_function<'a>(tokens: &mut Tokens<'a>) -> Result<Option<Function<'a>>, Error> {
    let mut header = None::<Vec<&str>>;
    loop {
        match (tokens.next()?, &mut header) {
            ("", _) => return Ok(None),
            (".entry" | ".func", _) => header = Some(Vec::new()),
            (".pragma", _) => while tokens.before("`;`")? != ";" {},
            (".file" | ".loc", _) => tokens.skip_line(),
            (";", _) => header = None,
            ("{", Some(header)) => return body(std::mem::take(header), tokens).map(Some),
            (token, Some(header)) => header.push(token),
            _ => {}
        }
    }
}

/// Reads from after the opening brace through the closing one.
pub(super) fn body<'a>(header: Vec<&'a str>, tokens: &mut Tokens<'a>) -> Result<Function<'a>, Error> {
    let (mut statements, mut statement) = (Vec::new(), Statement::default());
    let (mut labels, mut lines) = (Vec::new(), Vec::new());
    let mut depth = 1_usize;
    while depth > 0 {
        let is_first = statement.tokens.is_empty();
        let token = tokens.before("`}`")?;
        if is_first && statement.guard.is_empty() {
            statement.whole.start = tokens.span().start;
        }
        statement.whole.end = tokens.span().end;
        match token {
            brace @ ("{" | "}") if is_first => {
                depth = if brace == "{" { depth + 1 } else { depth - 1 };
                statements.push(Statement { tokens: vec![brace], ..Statement::default() });
            }
            ";" => statements.push(std::mem::take(&mut statement)),
            // One colon ends a label; two are part of a qualifier.
            ":" if !tokens.eat(":")? => labels.extend(std::mem::take(&mut statement).tokens),
            "@" if is_first => {
                let not = if tokens.eat("!")? { "!" } else { "" };
                statement.guard = format!("@{not}{} ", tokens.next()?);
            }
            ".loc" => {
                tokens.skip_line();
                lines.push(tokens.span());
            }
            token => {
                let start = if is_first { tokens.span().start } else { statement.span.start };
                statement.span = start..tokens.span().end;
                statement.tokens.push(token);
            }
        }
    }
    Ok(Function { header, statements, labels, lines })
}
