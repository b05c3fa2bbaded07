//! Figures beside their goals, as a table or as JSON.

use serde::{Deserialize, Serialize};

/// What a ratio should be.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// The other figure over ours is at least this.
    Faster(f64),
    /// Ours over the other figure is at most this.
    AtMost(f64),
}

/// What is compared, in any number of cases.
#[derive(Clone, Copy)]
pub struct Measure<'a> {
    /// Its name, such as "To PTX".
    pub name: &'a str,
    /// The unit of both figures.
    pub unit: &'a str,
    /// What each case should reach.
    pub goal: Goal,
}

/// One of our figures beside another. For both, less is better.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    /// The name of the [`Measure`].
    pub measure: String,
    /// The kernel or the problem.
    pub case: String,
    /// The unit of both figures.
    pub unit: String,
    /// Ours, and then the other. There are none if the case was not measured.
    pub figures: Option<(f64, f64)>,
    /// Whose the other figure is.
    pub beside: String,
    /// What their ratio should be.
    pub goal: Goal,
}

impl Measure<'_> {
    /// The line of one case.
    pub fn line(&self, case: &str, ours: f64, (beside, other): (&str, f64)) -> Line {
        self.line_of(case, beside, Some((ours, other)))
    }

    /// The geometric mean of `lines`, which were measured out of `total` cases.
    pub fn mean(&self, beside: &str, lines: &[Line], total: usize) -> Line {
        let logs = lines.iter().filter_map(|line| line.figures).map(|(ours, other)| (ours.ln(), other.ln()));
        let count = logs.clone().count();
        let sums = logs.reduce(|sum, next| (sum.0 + next.0, sum.1 + next.1));
        let means = sums.map(|(ours, other)| ((ours / count as f64).exp(), (other / count as f64).exp()));
        let part = if count == 0 || count == total { String::new() } else { format!("{count} of ") };
        self.line_of(&format!("geometric mean of {part}{total}"), beside, means)
    }

    /// The line of a case that may have no figures.
    pub fn line_of(&self, case: &str, beside: &str, figures: Option<(f64, f64)>) -> Line {
        let [measure, case, unit, beside] = [self.name, case, self.unit, beside].map(String::from);
        Line { measure, case, unit, figures, beside, goal: self.goal }
    }
}

impl Line {
    /// 1 where the goal is just met, and less where it is missed.
    pub fn margin(&self) -> Option<f64> {
        self.figures.map(|(ours, other)| match self.goal {
            _ if ours == 0.0 => f64::INFINITY,
            Goal::Faster(factor) => other / ours / factor,
            Goal::AtMost(factor) => factor * other / ours,
        })
    }

    fn cells(&self) -> [String; 8] {
        let (ours, other) = self.figures.map(|(ours, other)| (figure(ours), figure(other))).unwrap_or_default();
        let (ratio, goal) = match (self.goal, self.figures) {
            (_, Some((_, 0.0))) => (None, "0".into()),
            (Goal::Faster(factor), figures) => (
                figures.map(|(ours, other)| format!("{}x as fast", figure(other / ours))),
                format!("{factor}x or more"),
            ),
            (Goal::AtMost(factor), figures) => {
                (figures.map(|(ours, other)| format!("{}x", figure(ours / other))), format!("{factor}x or less"))
            }
        };
        let verdict = self.margin().map_or("not measured", |margin| if margin >= 1.0 { "met" } else { "**missed**" });
        let measure = format!("{}, {}", self.measure, self.unit);
        [measure, self.case.clone(), ours, other, self.beside.clone(), ratio.unwrap_or_default(), goal, verdict.into()]
    }
}

/// A whole number in full, and any other to three digits.
fn figure(value: f64) -> String {
    let decimals = if value.fract() == 0.0 { 0.0 } else { 2.0 - value.log10().floor() };
    format!("{value:.*}", decimals as usize)
}

/// Folds the cases that are exactly at their limit into one line of totals, and keeps the others.
pub fn at_limit(lines: Vec<Line>) -> Vec<Line> {
    let total = lines.len();
    let (exact, mut others): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|line| line.figures.is_some_and(|(ours, other)| ours == other));
    if let Some(first) = exact.first() {
        let sum = exact.iter().filter_map(|line| line.figures).map(|(ours, _)| ours).sum();
        let case = format!("total of {} of the {total} kernels", exact.len());
        others.push(Line { case, figures: Some((sum, sum)), ..first.clone() });
    }
    others
}

/// Keeps the cases that miss their goal, and the worst of the others.
pub fn misses_and_worst(mut lines: Vec<Line>) -> Vec<Line> {
    worst_first(&mut lines);
    let misses = lines.iter().take_while(|line| line.margin().is_some_and(|margin| margin < 1.0)).count();
    let others = lines.len() - misses;
    lines.truncate(misses + 1);
    if let Some(worst) = lines.get_mut(misses) {
        let is_zero = worst.margin() == Some(f64::INFINITY);
        worst.case = if is_zero { format!("{others} cases") } else { format!("worst of {others}: {}", worst.case) };
    }
    lines
}

/// Puts first the lines that fall furthest short of their goals, and last those that were not measured.
pub fn worst_first(lines: &mut [Line]) {
    let key = |line: &Line| line.margin().unwrap_or(f64::NAN.abs());
    lines.sort_by(|a, b| key(a).total_cmp(&key(b)));
}

/// A Markdown table, worst first.
pub fn table(lines: &[Line]) -> String {
    let mut lines = lines.to_vec();
    worst_first(&mut lines);
    let header = "| Measure | Case | Ours | Other | Beside | Ratio | Goal | |\n|---|---|--:|--:|---|---|---|---|\n";
    lines.iter().fold(header.to_owned(), |table, line| format!("{table}| {} |\n", line.cells().join(" | ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_line_comes_first_whichever_way_its_goal_points() {
        let time = Measure { name: "Time", unit: "ms", goal: Goal::Faster(20.0) };
        let size = Measure { name: "Size", unit: "bytes", goal: Goal::AtMost(1.0) };
        let mut lines = vec![time.line("quick", 1.0, ("b", 100.0)), time.line("slow", 4.5, ("b", 72.0))];
        lines.push(Measure { goal: Goal::Faster(80.0), ..time }.mean("b", &lines, 3));
        lines.extend([time.mean("b", &[], 3), size.line("clean", 0.0, ("b", 0.0)), size.line("some", 8.0, ("b", 0.0))]);
        lines.push(size.line("long", 1101.0, ("b", 1000.0)));
        let expected = [
            "| Size, bytes | some | 8 | 0 | b |  | 0 | **missed** |",
            "| Time, ms | geometric mean of 2 of 3 | 2.12 | 84.9 | b | 40.0x as fast | 80x or more | **missed** |",
            "| Time, ms | slow | 4.50 | 72 | b | 16x as fast | 20x or more | **missed** |",
            "| Size, bytes | long | 1101 | 1000 | b | 1.10x | 1x or less | **missed** |",
            "| Time, ms | quick | 1 | 100 | b | 100x as fast | 20x or more | met |",
            "| Size, bytes | clean | 0 | 0 | b |  | 0 | met |",
            "| Time, ms | geometric mean of 3 |  |  | b |  | 20x or more | not measured |",
        ];
        assert_eq!(table(&lines).lines().skip(2).collect::<Vec<_>>(), expected);
    }
}
