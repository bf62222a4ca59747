//! Lays a kernel out as TOML. Every piece of text here ends with a newline.
//!
//! Prose starts with `##` and examples with `#`, so that an editor's "uncomment" works on a whole block.

use kernpak_package::{Kernel, Type};

use super::examples::{Examples, is_untyped, may_be_buffer};
use super::files::Source;
use super::names::Named;
use super::variant;
use crate::toml_text::{literal, quote};

const WIDTH: usize = 100;

pub(super) const HEADER: &str = "\
## Launch contracts, started by `kpk init`. The keys say only what the code shows, and pack as they are.
## A line with one # is an example, not a fact: adapt it and uncomment it, in place of any key of the
## same name. Until a kernel has shapes and a grid, its callers give the grid and nothing checks sizes.
";

pub(super) fn left_out(name: &str) -> String {
    note(&format!("Left out: `{name}`, whose file has several builds for one target. See `kpk extract`."))
}

pub(super) fn library(name: &str, file: &str) -> String {
    format!("[library.{name}]\nfile = {}\n", quote(file))
}

pub(super) fn kernel(named: &Named<'_>, sources: &[Source<'_>]) -> String {
    let kernel = &named.formed.kernel;
    let examples = Examples::new(kernel);
    let is_contested = sources.iter().filter(|source| source.variant.distinct).count() > 1;
    let is_distinct = |source: &Source<'_>| is_contested && source.variant.distinct;
    let mut code = Parts::new(sources, |source| variant::code(kernel, source));
    let mut call = Parts::new(sources, |source| variant::call(kernel, source));
    let mut block = Parts::new(sources, |source| variant::open_block(source).into_iter().collect());

    // Names are identifiers, so they need no quotes.
    let mut text = format!("[kernel.{}]\n", kernel.name);
    if let Some(other) = &named.namesake {
        text += &note(&format!("Its slots differ from those of `{other}`."));
        text += &note("If it does the same work, make it a variant there with its own `args` and `when`.");
    }
    if let [only] = sources {
        text += &variant::file(only);
    }
    text += &code.shared;
    text += &list("params", kernel.params.iter().map(quote));
    text += &call.shared;
    text += &unknowns(kernel, !block.shared.is_empty());
    text.extend(examples.params().as_deref().map(example));
    text += &example(&examples.grid(sources.iter().any(|source| source.origin.triton.is_some())));
    text += &block.shared;
    if !is_contested {
        text += &example(&examples.guard());
    }
    if sources.len() == 1 {
        return text;
    }

    let backend = |source: &Source<'_>| source.code[0].target.backend();
    let mut advice = String::new();
    if sources.iter().any(|source| backend(source) != backend(&sources[0])) {
        advice += &note("The back ends' slots were matched by position, so check each variant's `args`.");
    }
    if is_contested {
        advice += &note("Nothing says that `distinct` variants do the same work, so a launch must name one.");
        advice +=
            &note("If they do, drop that key and put the most specialized first: the first that fits runs.");
    }
    for source in sources {
        text += &format!("\n{}[[kernel.{}.variant]]\n", std::mem::take(&mut advice), kernel.name);
        text += &variant::file(source);
        text.extend([code.own.next(), call.own.next(), block.own.next()].into_iter().flatten());
        if is_distinct(source) {
            text += &format!("label = {}\ndistinct = true\n", literal(&source.variant.label));
            text += &example(&examples.guard());
        }
    }
    text
}

fn unknowns(kernel: &Kernel, lacks_block: bool) -> String {
    let any = |test: fn(&Type) -> bool| kernel.params.iter().any(|param| test(&param.ty));
    let unknowns = [
        (any(is_untyped), "types, "),
        (any(may_be_buffer), "shapes, "),
        (true, "grid, "),
        (lacks_block, "block size, "),
    ];
    let unknowns: String = unknowns.iter().filter(|(holds, _)| *holds).map(|(_, what)| *what).collect();
    note(&format!("Unknown: {unknowns}guards. For example:"))
}

/// Paragraphs split into those that every variant has, which the kernel gives once, and the rest.
struct Parts {
    shared: String,
    own: std::vec::IntoIter<String>,
}

impl Parts {
    fn new(sources: &[Source<'_>], paragraphs: impl Fn(&Source<'_>) -> Vec<String>) -> Self {
        let all: Vec<_> = sources.iter().map(paragraphs).collect();
        let pick = |paragraphs: &Vec<String>, shared: bool| {
            let is_shared = |paragraph| all.iter().all(|others| others.contains(paragraph));
            paragraphs.iter().filter(|paragraph| is_shared(*paragraph) == shared).cloned().collect::<String>()
        };
        let own: Vec<_> = all.iter().map(|paragraphs| pick(paragraphs, false)).collect();
        Self { shared: all.first().map(|first| pick(first, true)).unwrap_or_default(), own: own.into_iter() }
    }
}

/// An array on one line if it fits, and otherwise with an item on each.
pub(super) fn list(key: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    fitting(format!("{key} = [{}]\n", items.join(", ")))
        .unwrap_or_else(|| format!("{key} = [\n  {},\n]\n", items.join(",\n  ")))
}

/// The same, with as many items on each line as fit.
pub(super) fn dense_list(key: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    fitting(format!("{key} = [{}]\n", items.join(", "))).unwrap_or_else(|| {
        format!("{key} = [\n{}]\n", fill(" ", items.iter().map(|item| format!("{item},"))))
    })
}

/// A table on one line if it fits, and otherwise as dotted keys, since TOML 1.0 cannot wrap one.
pub(super) fn table(key: &str, pairs: impl IntoIterator<Item = String>) -> String {
    let pairs: Vec<_> = pairs.into_iter().collect();
    fitting(format!("{key} = {{ {} }}\n", pairs.join(", ")))
        .unwrap_or_else(|| pairs.iter().map(|pair| format!("{key}.{pair}\n")).collect())
}

/// `line` with a comment beside it, or above it if that is too long.
pub(super) fn remark(line: &str, comment: &str) -> String {
    fitting(format!("{line}  ## {}\n", printable(comment)))
        .unwrap_or_else(|| format!("{}{line}\n", note(comment)))
}

pub(super) fn example(lines: &str) -> String {
    lines.lines().map(|line| format!("# {line}\n")).collect()
}

/// Prose, wrapped between clauses so that an expression stays on one line.
pub(super) fn note(prose: &str) -> String {
    let mut clauses = Vec::<String>::new();
    let is_whole = |clause: &str| {
        clause.ends_with(['.', ',', ';']) && clause.matches('(').count() == clause.matches(')').count()
    };
    for word in printable(prose).split(' ') {
        match clauses.last_mut() {
            Some(clause) if !is_whole(clause) => *clause += &format!(" {word}"),
            _ => clauses.push(word.into()),
        }
    }
    fill("##", clauses)
}

/// Lines that start with `margin`, each with as many pieces as fit.
fn fill(margin: &str, pieces: impl IntoIterator<Item = String>) -> String {
    let mut lines = Vec::<String>::new();
    for piece in pieces {
        match lines.last_mut() {
            Some(line) if line.len() + piece.len() < WIDTH => *line += &format!(" {piece}"),
            _ => lines.push(format!("{margin} {piece}")),
        }
    }
    lines.join("\n") + "\n"
}

fn fitting(line: String) -> Option<String> {
    (line.len() <= WIDTH).then_some(line)
}

/// Names come from binaries, and a line break in one would end its comment.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
