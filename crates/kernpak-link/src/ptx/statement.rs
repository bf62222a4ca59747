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
}

#[derive(Default)]
pub(super) struct Statement<'a> {
    /// Such as `@!%p1 `, or empty.
    pub(super) guard: String,
    /// Without labels, guard and semicolon.
    pub(super) tokens: Vec<&'a str>,
    /// Where `tokens` lie in the text.
    pub(super) span: Range<usize>,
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
            ("{", Some(header)) => {
                return Ok(Some(Function { header: std::mem::take(header), statements: body(tokens)? }));
            }
            (token, Some(header)) => header.push(token),
            _ => {}
        }
    }
}

fn body<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Statement<'a>>, Error> {
    let (mut statements, mut statement) = (Vec::new(), Statement::default());
    let mut depth = 1_usize;
    while depth > 0 {
        let is_first = statement.tokens.is_empty();
        match tokens.before("`}`")? {
            brace @ ("{" | "}") if is_first => {
                depth = if brace == "{" { depth + 1 } else { depth - 1 };
                statements.push(Statement { tokens: vec![brace], ..Statement::default() });
            }
            ";" => statements.push(std::mem::take(&mut statement)),
            // One colon ends a label; two are part of a qualifier.
            ":" if !tokens.eat(":")? => statement = Statement::default(),
            "@" if is_first => {
                let not = if tokens.eat("!")? { "!" } else { "" };
                statement.guard = format!("@{not}{} ", tokens.next()?);
            }
            ".loc" => tokens.skip_line(),
            token => {
                let start = if is_first { tokens.span().start } else { statement.span.start };
                statement.span = start..tokens.span().end;
                statement.tokens.push(token);
            }
        }
    }
    Ok(statements)
}
