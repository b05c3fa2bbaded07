//! Puts a range that code assumes as a person would write it.

use super::guard::{Guards, Term, Terms};

impl Guards {
    /// That the sum of `terms` lies from `least` to `most`.
    pub(super) fn spell_range(&self, terms: &[Term], least: i64, most: i64) -> String {
        if let Some((dividend, divisor, is_multiple)) = divisibility(terms, least, most) {
            return format!(
                "{} is {}a multiple of {divisor}",
                self.spell(&[dividend]),
                if is_multiple { "" } else { "not " }
            );
        }
        let left: Terms = terms.iter().copied().filter(|term| term.weight > 0).collect();
        let right: Terms =
            terms.iter().filter(|it| it.weight < 0).map(|&it| Term { weight: -it.weight, ..it }).collect();
        let side = |terms: &[Term], constant: i64| match constant {
            _ if terms.is_empty() => constant.to_string(),
            0 => self.spell(terms),
            ..0 => format!("{} - {}", self.spell(terms), -constant),
            _ => format!("{} + {constant}", self.spell(terms)),
        };
        let left = side(&left, 0);
        match (least == -i64::MAX, most == i64::MAX) {
            (true, _) if most == -1 => format!("{left} < {}", side(&right, 0)),
            (true, _) => format!("{left} <= {}", side(&right, most)),
            (_, true) => format!("{left} >= {}", side(&right, least)),
            _ if least == most => format!("{left} == {}", side(&right, least)),
            _ => format!("{} <= {left} <= {}", side(&right, least), side(&right, most)),
        }
    }
}

/// If the range only says whether a quantity is a multiple of some number: those two, and the answer.
fn divisibility(terms: &[Term], least: i64, most: i64) -> Option<(Term, i64, bool)> {
    let &[dividend @ Term { offset: 0, shift: 0, weight: 1, .. }, rounded] = terms else { return None };
    let (divisor, offset) = (1i64 << rounded.shift, i64::from(rounded.offset));
    if rounded.quantity != dividend.quantity || i64::from(rounded.weight) != -divisor || !(0..divisor).contains(&offset)
    {
        return None;
    }
    // The sum is what rounding took off, so it is 0 for a multiple alone.
    let (lowest, highest) = (-offset, divisor - 1 - offset);
    match (least.max(lowest), most.min(highest)) {
        (0, 0) => Some((dividend, divisor, true)),
        range if range == (1, divisor - 1) || range == (1 - divisor, -1) => Some((dividend, divisor, false)),
        _ => None,
    }
}
