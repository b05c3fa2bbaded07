//! The goals on a GPU, and how far the logged times meet them.

use crate::log::{BARE_LAUNCH, OURS, Record, TUNED};
use crate::problems::{self, Problem};
use crate::report::{Goal, Line, Measure};

/// Stands among the rivals for our own matmul without the epilogue.
const UNFUSED: &str = "our plain matmul";

/// A name, the start of its problems' names, the rivals of which the fastest counts, and the goals for each problem
/// and for their mean.
const GOALS: [(&str, &str, &[&str], Goal, Goal); 18] = [
    ("Matmul", "matmul/", &["cuBLAS", "Triton"], Goal::Faster(0.9), Goal::Faster(1.0)),
    ("Fused matmul", "fused/", &["torch.compile"], Goal::Faster(1.05), Goal::Faster(1.05)),
    ("Fused matmul", "fused/", &[UNFUSED], Goal::AtMost(1.05), Goal::AtMost(1.05)),
    ("Attention", "attention/", &["PyTorch"], Goal::Faster(1.0), Goal::Faster(1.0)),
    ("Attention", "attention/", &["Triton"], Goal::Faster(1.2), Goal::Faster(1.2)),
    ("Memory-bound", "memory/", &["a device copy"], Goal::Faster(0.92), Goal::Faster(0.92)),
    ("Memory-bound", "memory/", &["torch.compile"], Goal::Faster(0.95), Goal::Faster(1.0)),
    ("Library rows", "rows/", &["a device copy"], Goal::Faster(0.92), Goal::Faster(0.92)),
    ("Library rows", "rows/", &["torch.compile"], Goal::Faster(0.95), Goal::Faster(1.0)),
    ("Sampling, sorts and fills", "draws/", &["PyTorch"], Goal::Faster(1.0), Goal::Faster(1.0)),
    ("Library matmul", "dense/product/", &["PyTorch"], Goal::Faster(0.9), Goal::Faster(1.0)),
    ("Library attention", "dense/attention/", &["PyTorch"], Goal::Faster(1.0), Goal::Faster(1.0)),
    ("Matrix-vector and decoding", "dense/stream/", &["a device copy"], Goal::Faster(0.92), Goal::Faster(0.92)),
    ("Matrix-vector and decoding", "dense/stream/", &["PyTorch"], Goal::Faster(0.95), Goal::Faster(1.0)),
    ("Array expressions", "expressions/", &["PyTorch"], Goal::Faster(1.0), Goal::Faster(2.0)),
    ("Array expressions", "expressions/", &["torch.compile"], Goal::Faster(0.95), Goal::Faster(1.0)),
    ("Warm launch", "launch/", &[BARE_LAUNCH], Goal::AtMost(1.15), Goal::AtMost(1.15)),
    ("Warm launch", "launch/", &["Triton"], Goal::Faster(3.0), Goal::Faster(3.0)),
];

/// A line for each goal, and one for each problem on which we and a rival have been timed.
pub fn lines(records: &[Record]) -> Vec<Line> {
    let timed = |problem: &Problem, contender: &str| Record::latest(records, &problem.name, contender);
    let ours = |problem: &Problem| timed(problem, TUNED).or_else(|| timed(problem, OURS));
    let problems = problems::all(false);
    let mut all = Vec::new();
    for (name, family, rivals, goal, goal_of_mean) in GOALS {
        let measure = Measure { name, unit: "us", goal };
        let line = |problem: &Problem| {
            let (record, time) = ours(problem)?;
            let other = |&rival: &&'static str| match rival {
                UNFUSED => Some((rival, ours(&problem.unfused()?)?.1)),
                _ => Some((rival, timed(problem, rival)?.1)),
            };
            let others: Vec<_> = rivals.iter().filter_map(other).collect();
            let (rival, other) = *others.iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
            let whole = others.len() == rivals.len();
            let beside = if whole { rival.into() } else { format!("{rival} alone") };
            Some((measure.line(&format!("{} ({})", problem.name, record.setting), time, (&beside, other)), whole))
        };
        let members: Vec<_> = problems.iter().filter(|problem| problem.name.starts_with(family)).collect();
        let lines: Vec<_> = members.iter().filter_map(|problem| line(problem)).collect();
        // A rival that has not run yet may be the faster one, so such a problem stays out of the mean.
        let whole: Vec<_> = lines.iter().filter(|(_, whole)| *whole).map(|(line, _)| line.clone()).collect();
        let beside =
            if rivals.len() > 1 { format!("the faster of {}", rivals.join(" and ")) } else { rivals[0].into() };
        match members[..] {
            [_] if !lines.is_empty() => {}
            [only] => all.push(measure.line_of(&only.name, &beside, None)),
            _ => all.push(Measure { goal: goal_of_mean, ..measure }.mean(&beside, &whole, members.len())),
        }
        all.extend(lines.into_iter().map(|(line, _)| line));
    }
    all.extend(crate::expression_problems::first_result_lines(records));
    all.extend(crate::decoding::lines(records));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(problem: &str, contender: &str, microseconds: f64) -> Record {
        let [problem, contender, setting] = [problem, contender, "s"].map(String::from);
        Record { problem, contender, setting, microseconds: Some(microseconds), ..Record::default() }
    }

    #[test]
    fn results_count_and_trials_do_not() {
        let (square, small, fused) =
            ("matmul/nt/4096x4096x4096", "matmul/nt/512x512x512", "fused/swiglu/4096x2048x4096");
        let records = [
            record(square, OURS, 300.0),
            record(square, TUNED, 200.0),
            Record { trial: true, ..record(square, TUNED, 1.0) },
            record(square, "cuBLAS", 190.0),
            record(square, "Triton", 150.0),
            record(small, OURS, 5.0),
            record(small, "cuBLAS", 10.0),
            record(fused, OURS, 220.0),
        ];
        let lines = lines(&records);
        let measured = lines.iter().filter_map(|line| {
            let (ours, other) = line.figures?;
            Some(format!("{}: {ours:.0} beside {other:.0} of {}", line.case, line.beside))
        });
        let expected = [
            "geometric mean of 1 of 58: 200 beside 150 of the faster of cuBLAS and Triton",
            "matmul/nt/4096x4096x4096 (s): 200 beside 150 of Triton",
            "matmul/nt/512x512x512 (s): 5 beside 10 of cuBLAS alone",
            "geometric mean of 1 of 6: 220 beside 200 of our plain matmul",
            "fused/swiglu/4096x2048x4096 (s): 220 beside 200 of our plain matmul",
        ];
        assert_eq!(measured.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn without_times_every_goal_is_listed_as_not_measured() {
        let lines = lines(&[Record { microseconds: None, ..record("launch/add/1024", OURS, 0.0) }]);
        assert_eq!(lines.len(), GOALS.len() + 1 + 2 * crate::decoding::SHAPES.len());
        assert!(lines.iter().all(|line| line.figures.is_none()));
    }
}
