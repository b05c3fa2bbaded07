//! The goal for decoding with a language model on a GPU. Either of two ratios meets it.

use crate::log::{OURS, Record};
use crate::report::{Goal, Line, Measure};

/// The shapes of the models.
pub const SHAPES: [&str; 2] = ["135m", "1b"];

const RIVALS: [(&str, f64); 2] = [("torch.compile with CUDA graphs", 2.0), ("a device copy", 0.75)];

/// The name under which a shape's times are logged.
pub fn problem(shape: &str) -> String {
    format!("llm/{shape}")
}

/// A line for each shape and rival.
pub fn lines(records: &[Record]) -> Vec<Line> {
    let line = |problem: &str, (rival, factor): (&str, f64)| {
        let time = |contender| Some(Record::latest(records, problem, contender)?.1);
        let measure = Measure { name: "Decoding, either goal", unit: "us a token", goal: Goal::Faster(factor) };
        measure.line_of(problem, rival, time(OURS).zip(time(rival)))
    };
    SHAPES.iter().flat_map(|shape| RIVALS.map(|rival| line(&problem(shape), rival))).collect()
}
