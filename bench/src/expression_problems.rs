//! The problems that are written as array expressions, and the goal for the wait for their first results.

use serde::Serialize;

use crate::log::{OURS, Record};
use crate::problems::{Problem, Spec, Work};
use crate::report::{Goal, Line, Measure};

/// A few lines of array maths. Those with no description are in `workloads::expressions`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Formula {
    Rational,
    Gelu,
    Broadcast,
    Stencil,
    Softmax,
    LayerNorm,
    ColumnVariance,
    /// The price of a call, from three matrices of terms.
    BlackScholes,
    /// `x + a p`, `r - a q` and the sum of the squares of that, which is the result that is checked.
    ConjugateGradients,
    /// The SiLU of a `bf16` product plus a bias, added to the left factor. The right one is square and K-major.
    Product,
}

impl Formula {
    /// Its name on both sides.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().expect("a variant is a name").into()
    }
}

/// A formula on matrices of one size, which hold `f32` unless they are multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ExpressionWork {
    /// What is worked out.
    pub formula: Formula,
    /// The rows and columns of its first input.
    pub size: [usize; 2],
    /// The name under which the wait for its first result is logged, with the problem's after it. A formula's other
    /// sizes have none, as they may find its code compiled.
    pub first: Option<&'static str>,
}

const FIRST: &str = "first/";

impl ExpressionWork {
    /// The groups keep each row of `torch.compile` short.
    pub fn family(&self) -> String {
        use Formula::*;
        let group = match self.formula {
            Rational | Gelu | Broadcast | Stencil | BlackScholes => "map",
            Softmax | LayerNorm | ColumnVariance | ConjugateGradients => "reduce",
            Product => "fused",
        };
        format!("expressions/{group}/{}", self.formula.name())
    }

    /// The inputs, and the output that is checked.
    pub fn arrays(&self) -> (Vec<Spec>, Spec) {
        use Formula::*;
        let [rows, columns] = self.size;
        let element = if self.formula == Product { "bf16" } else { "f32" };
        let spec = |shape: &[usize]| Spec::new(element, shape);
        let (matrix, row) = (spec(&self.size), spec(&[columns]));
        match self.formula {
            Rational | Gelu | Broadcast | Softmax | LayerNorm | BlackScholes => (vec![matrix.clone(); 3], matrix),
            Stencil => (vec![matrix; 3], spec(&[rows - 2, columns - 2])),
            ColumnVariance => (vec![matrix; 3], spec(&[1, columns])),
            ConjugateGradients => (vec![matrix; 4], spec(&[1])),
            Product => {
                let weight = Spec { bound: (3.0 / columns as f32).sqrt(), ..spec(&[columns, columns]) };
                (vec![matrix.clone(), weight, row], matrix)
            }
        }
    }

    /// Each formula at a large, even size and a smaller, ragged one, or in a rehearsal at one small one.
    pub fn all(rehearsal: bool) -> impl Iterator<Item = ExpressionWork> {
        use Formula::*;
        let sizes: &[_] = if rehearsal { &[[19, 72]] } else { &[[16384, 4096], [3001, 1512]] };
        sizes.iter().flat_map(|&size| {
            let first = (size == sizes[0]).then_some(FIRST);
            [
                Rational,
                Gelu,
                Broadcast,
                Stencil,
                BlackScholes,
                Softmax,
                LayerNorm,
                ColumnVariance,
                ConjugateGradients,
                Product,
            ]
            .map(|formula| ExpressionWork { formula, size, first })
        })
    }
}

/// The mean wait for a first result, and a line for each formula on which both sides have been timed.
pub fn first_result_lines(records: &[Record]) -> Vec<Line> {
    const RIVAL: &str = "torch.compile";
    let measure = Measure { name: "An expression's first result", unit: "us", goal: Goal::Faster(20.0) };
    let works = ExpressionWork::all(false).filter(|work| work.first.is_some());
    let names: Vec<_> = works.map(|work| Problem::new(Work::Expression(work)).name).collect();
    let line = |name: &String| {
        let time = |contender| Some(Record::latest(records, &format!("{FIRST}{name}"), contender)?.1);
        Some(measure.line(name, time(OURS)?, (RIVAL, time(RIVAL)?)))
    };
    let lines: Vec<_> = names.iter().filter_map(line).collect();
    [vec![measure.mean(RIVAL, &lines, names.len())], lines].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_result_is_not_mistaken_for_a_warm_one() {
        let name = "expressions/map/gelu/16384x4096";
        let times = [(FIRST, OURS, 1e3), (FIRST, "torch.compile", 5e4), ("", OURS, 1.0), ("", "torch.compile", 2.0)];
        let records = times.map(|(prefix, contender, time)| Record {
            problem: format!("{prefix}{name}"),
            contender: contender.into(),
            microseconds: Some(time),
            ..Record::default()
        });
        let lines = first_result_lines(&records);
        assert_eq!((lines.len(), &*lines[0].case), (2, "geometric mean of 1 of 10"));
        assert_eq!((&*lines[1].case, lines[1].figures), (name, Some((1e3, 5e4))));
    }
}
