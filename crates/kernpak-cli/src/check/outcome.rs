//! What one target makes of one kernel, for each way to set its type variables.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use kernpak_package::plan::{Formula, Scope, Setting, Usable};
use kernpak_package::{Backend, Choice, DType, Kernel, Profile, Selector, Type};

use super::product::{self, Product};
use crate::text;

/// Without `--all`, a kernel with more rows than this is cut short.
const MOST_ROWS: usize = 24;
const MOST_SECTIONS: usize = 8;
const MOST_LABELS: usize = 4;

pub struct Outcome<'a> {
    kernel: &'a Kernel,
    variables: Vec<String>,
    /// What each set of types gets. A kernel with no type variables has at most one.
    sections: Vec<(Product, Section)>,
    /// The images that the target cannot run, whatever the call.
    unfit: Vec<Row>,
    /// How many variants each other back end has, if their images are not among those.
    elsewhere: Vec<(Backend, usize)>,
    /// Whether to show every image.
    all: bool,
    has_other_types: bool,
    pub uncovered: Vec<(String, String)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Section {
    summary: String,
    rows: Vec<Row>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Row {
    /// Where its image comes in the order that a launch tries them.
    order: usize,
    label: String,
    image: String,
    status: String,
    runs: bool,
}

impl<'a> Outcome<'a> {
    pub fn new(kernel: &'a Kernel, profile: &Profile, all: bool) -> Result<Self> {
        let (choice, scope, usable) = Choice::with_plans(kernel, profile)?;
        let variables = &scope.types.variables;
        let mut by_types = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for case in &usable {
            let types = values(&case.plan.settings[..variables.len()]);
            let declared_order = variables.iter().zip(&types).map(|(variable, name)| {
                variable.choices.iter().position(|choice| scope.types.name_of(*choice) == *name)
            });
            by_types.entry(Vec::from_iter(declared_order)).or_insert((types, Vec::new())).1.push(case);
        }
        let combinations =
            variables.iter().map(|variable| variable.choices.len()).fold(1, usize::saturating_mul);
        let has_other_types = by_types.len() < combinations;
        let contest = Contest::new(kernel, &choice, &scope);
        let sections = by_types.into_values().map(|(types, cases)| (types, contest.section(&cases)));
        let other_backend = |variant: usize| {
            let backend = kernel.variants[variant].code.first()?.target.backend();
            (!all && backend != profile.target.backend()).then_some(backend)
        };
        let mut others = Vec::from_iter((0..kernel.variants.len()).filter_map(other_backend));
        others.sort_by_key(ToString::to_string);
        let unfit = choice.verdicts.iter().enumerate().filter_map(|(order, verdict)| {
            let is_listed = verdict.position.and_then(|(variant, _)| other_backend(variant)).is_none();
            Some(contest.passed_over(order, verdict.outcome.as_ref().err().filter(|_| is_listed)?))
        });
        Ok(Self {
            kernel,
            variables: variables.iter().map(|variable| variable.name.clone()).collect(),
            sections: product::merge(sections.collect()),
            unfit: unfit.collect(),
            elsewhere: others.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())).collect(),
            all,
            has_other_types,
            uncovered: choice.uncovered,
        })
    }

    /// Whether any call gets a variant.
    pub fn runs(&self) -> bool {
        !self.sections.is_empty()
    }

    pub fn lines(&self) -> Vec<String> {
        let elsewhere = self.elsewhere.iter().map(|(backend, count)| {
            let variants = text::count(*count, "variant");
            format!("  {} passes over {variants} for the {backend} back end", self.kernel.name)
        });
        self.tables().into_iter().chain(elsewhere).collect()
    }

    fn tables(&self) -> Vec<String> {
        let name = &self.kernel.name;
        let count = self.sections.iter().map(|(_, section)| section.rows.len()).sum::<usize>();
        let is_cut = !self.all && count + self.unfit.len() > MOST_ROWS;
        let shown = self.sections.len().min(if is_cut { MOST_SECTIONS } else { usize::MAX });
        let most_rows = is_cut.then(|| (MOST_ROWS / shown.max(2)).max(4));
        let block = |heading: &str, rows: &[Row]| {
            let rows = table(rows, most_rows).into_iter().map(|row| format!("    {row}"));
            Vec::from_iter([format!("  {name} {heading}")].into_iter().chain(rows))
        };
        match &self.sections[..] {
            [] => return block("has no variant", &self.unfit),
            [(_, only)] if self.variables.is_empty() => {
                let mut rows = [&only.rows[..], &self.unfit].concat();
                rows.sort_by_key(|row| row.order);
                return block(&only.summary, &rows);
            }
            _ => {}
        }
        let mut lines = Vec::new();
        for (types, Section { summary, rows }) in &self.sections[..shown] {
            let types = self.variables.iter().zip(types).map(|(name, types)| setting(name, types));
            lines.extend(block(&format!("with {} {summary}", text::list(types)), rows));
        }
        if let rest @ 1.. = self.sections.len() - shown {
            let sets = text::count(rest, "more set");
            lines.push(format!("  {name} has variants for {sets} of types, which --all shows"));
        }
        if self.has_other_types {
            lines.push(format!("  {name} has no variant for other types"));
        }
        if !self.unfit.is_empty() {
            lines.extend(block("never gets", &self.unfit));
        }
        lines
    }
}

/// Decides which variants a call can reach.
struct Contest<'a> {
    kernel: &'a Kernel,
    choice: &'a Choice,
    ambiguous: Vec<&'a str>,
    /// The position of each image's verdict, by those of its variant and its code.
    orders: HashMap<(usize, usize), usize>,
    /// How many of a case's settings are types.
    variables: usize,
    scope: &'a Scope,
}

impl<'a> Contest<'a> {
    fn new(kernel: &'a Kernel, choice: &'a Choice, scope: &'a Scope) -> Self {
        let verdicts = choice.verdicts.iter().enumerate();
        let orders = verdicts.filter_map(|(order, verdict)| Some((verdict.position?, order))).collect();
        let variables = scope.types.variables.len();
        Self { kernel, choice, ambiguous: choice.ambiguous(kernel), orders, variables, scope }
    }

    /// `cases` are all those for one set of types.
    fn section(&self, cases: &[&Usable]) -> Section {
        let (mut rows, mut labels) = (Vec::new(), Vec::new());
        // The variant that takes every call that gets as far.
        let mut last = None;
        for cases in cases.chunk_by(|a, b| a.variant == b.variant) {
            let (index, rival) = (cases[0].variant, last.filter(|_| self.ambiguous.is_empty()));
            let variant = &self.kernel.variants[index];
            let verb = match labels[..] {
                _ if !self.ambiguous.is_empty() => "runs if named",
                [] => "runs",
                _ => "runs otherwise",
            };
            for code in 0..variant.code.len() {
                let has_image = |case: &&&Usable| case.images.iter().any(|(own, _)| *own == code);
                let Some(case) = cases.iter().find(has_image) else { continue };
                let order = self.orders[&(index, code)];
                let best: Vec<_> = cases.iter().copied().filter(|case| case.images[0].0 == code).collect();
                let better = || &self.choice.verdicts[self.orders[&(index, case.images[0].0)]].image;
                rows.push(match rival.or_else(|| best.is_empty().then(better)) {
                    Some(first) => self.passed_over(order, &format!("{first} comes first")),
                    None => {
                        let condition = self.condition(&best).map(|condition| format!(" when {condition}"));
                        self.row(order, format!("{verb}{}", condition.unwrap_or_default()), true)
                    }
                });
            }
            if rival.is_none() {
                labels.push(variant.label.as_str());
                last = self.condition(cases).is_none().then_some(&variant.label);
            }
        }
        rows.sort_by_key(|row| row.order);
        // Guards may cover every call between them, so nothing is said of a call that meets none.
        let summary = match labels.len() {
            _ if !self.ambiguous.is_empty() => {
                format!("needs a launch to name one of {}", text::list(labels))
            }
            count if count > MOST_LABELS => format!("gets the first of {count} variants whose guards hold"),
            _ if last.is_some() => format!("gets {}", labels.join(", or else ")),
            _ => format!("gets {} if its guards hold", labels.join(", or else ")),
        };
        Section { summary, rows }
    }

    /// What a call must meet to get one of these cases of a variant, unless every call does.
    fn condition(&self, cases: &[&Usable]) -> Option<String> {
        let combinations = cases.iter().map(|Usable { plan, .. }| {
            let open = plan.open_guards(self.scope);
            (values(&plan.settings[self.variables..]), Vec::from_iter(open.map(Formula::spelled)))
        });
        let names = &cases[0].plan.settings[self.variables..];
        let alternatives = product::merge(combinations.collect()).into_iter().map(|(product, guards)| {
            let limits = names.iter().zip(&product).filter(|(own, values)| !self.is_whole(&own.name, values));
            let parts: Vec<_> =
                limits.map(|(own, values)| setting(&own.name, values)).chain(guards).collect();
            (!parts.is_empty()).then(|| parts.join(" and "))
        });
        Some(alternatives.collect::<Option<Vec<_>>>()?.join(", or "))
    }

    /// Whether those, which all differ, are all the values that `name` can have.
    fn is_whole(&self, name: &str, values: &[String]) -> bool {
        match self.kernel.params.iter().find(|param| param.name == name).map(|param| &param.ty) {
            Some(Type::Selector(Selector::Text(choices))) => values.len() == choices.len(),
            Some(Type::Scalar(DType::Bool) | Type::Selector(Selector::Number(DType::Bool))) => {
                values.len() == 2
            }
            _ => values == ["false", "true"] || values == ["true", "false"],
        }
    }

    fn passed_over(&self, order: usize, reason: &str) -> Row {
        self.row(order, format!("passed over: {reason}"), false)
    }

    fn row(&self, order: usize, status: String, runs: bool) -> Row {
        let verdict = &self.choice.verdicts[order];
        Row { order, label: verdict.label.clone(), image: verdict.image.clone(), status, runs }
    }
}

fn values(settings: &[Setting]) -> Vec<String> {
    settings.iter().map(|setting| setting.value.clone()).collect()
}

fn setting(name: &str, values: &[String]) -> String {
    format!("{name} = {}", text::one_of(values))
}

/// With a limit, images that are passed over for one reason share a row, and those that run keep their ends.
fn table(rows: &[Row], most: Option<usize>) -> Vec<String> {
    let cells = |row: &Row| [row.label.clone(), row.image.clone(), row.status.clone()];
    let Some(most) = most else { return text::table(&Vec::from_iter(rows.iter().map(cells))) };
    let (running, passed): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.runs);
    let mut reasons = HashMap::new();
    for row in passed {
        reasons.entry((&row.image, &row.status)).or_insert((row, 0)).1 += 1;
    }
    let mut reasons = Vec::from_iter(reasons.into_values());
    reasons.sort_by_key(|(row, _)| row.order);
    let shared = reasons.into_iter().map(|(row, count)| match count - 1 {
        0 => cells(row),
        more => cells(&Row { label: format!("{} and {more} more", row.label), ..row.clone() }),
    });
    let mut lines = text::table(&Vec::from_iter(running.iter().copied().map(cells).chain(shared)));
    let mut reasons = lines.split_off(running.len());
    for lines in [&mut lines, &mut reasons].into_iter().filter(|lines| lines.len() > most) {
        let hidden = most - 2..lines.len() - 1;
        let note = format!("... {} more, which --all shows", hidden.len());
        lines.splice(hidden, [note]);
    }
    lines.extend(reasons);
    lines
}
