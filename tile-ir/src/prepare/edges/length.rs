//! How much of one axis of a tile is data, and how lengths combine.

use crate::prepare::terms::{Term, Terms};
use crate::{BinaryOp, Comparison, Inst, Value};

/// The scalars that describe an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Bound {
    /// How many positions are surely data. It is the length, unless that is in doubt.
    Shortest,
    /// The longest length that went into the tile. Above `Shortest` it means doubt, and below it, any length.
    Longest,
    /// From where on an `in_bounds` mask is known to be false, or numbers to be padded with zeros. Other tiles have
    /// their extent here.
    ZeroFrom,
    /// From where on the complement of such a mask is known to be true.
    TrueFrom,
}

impl Bound {
    pub const ALL: [Bound; 4] = [Bound::Shortest, Bound::Longest, Bound::ZeroFrom, Bound::TrueFrom];
}

/// One scalar that a loop or branch may have to carry beside the tile in `slot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Carried {
    pub owner: Inst,
    pub slot: usize,
    pub axis: usize,
    pub bound: Bound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Leaf {
    Value(Value),
    /// As the loop's body sees it.
    Parameter(Carried),
    /// As it is after the loop or branch.
    Result(Carried),
}

/// The first few ops to blame in an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Culprits([Option<Inst>; 3]);

impl Culprits {
    pub fn with(mut self, insts: impl IntoIterator<Item = Inst>) -> Culprits {
        for inst in insts {
            if let Some(place) = self.0.iter_mut().find(|place| place.is_none_or(|known| known == inst)) {
                *place = Some(inst);
            }
        }
        self
    }

    pub fn iter(self) -> impl Iterator<Item = Inst> {
        self.0.into_iter().flatten()
    }
}

/// One axis of one tile. A tile that fits any length has its extent for `Shortest` and 0 for `Longest`, which leave
/// the other side's unchanged when two are combined. Whenever all loads are whole, `Shortest` is plainly the extent,
/// and masks and checks need nothing more, so a compiler can fold them away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Length {
    /// The tile's extent, as a constant.
    pub size: Term,
    /// In the order of [`Bound::ALL`].
    pub bounds: [Term; 4],
    /// Whether it is never in doubt.
    pub certain: bool,
    /// The only shortest and longest length that it can have, when it does not fit any length.
    pub only: Option<[Term; 2]>,
    /// Whether the overhang holds what a running total should start from there, should a longer term arrive.
    pub resumable: bool,
    /// Whether the overhang holds zeros.
    pub zeroed: bool,
    /// The loads that may have hung over.
    pub loads: Culprits,
    /// The ops that may have put the length in doubt.
    pub mixes: Culprits,
}

impl Length {
    pub fn bound(&self, bound: Bound) -> Term {
        self.bounds[bound as usize]
    }

    pub fn shortest(&self) -> Term {
        self.bound(Bound::Shortest)
    }

    pub fn longest(&self) -> Term {
        self.bound(Bound::Longest)
    }

    pub fn range(&self) -> [Term; 2] {
        [self.shortest(), self.longest()]
    }

    pub fn is_exact(&self) -> bool {
        self.shortest() == self.longest()
    }

    pub fn is_full(&self) -> bool {
        self.shortest() == self.size
    }

    /// The same length, for a tile whose elements have changed.
    pub fn computed(self) -> Length {
        Length { bounds: [self.shortest(), self.longest(), self.size, self.size], zeroed: false, ..self }
    }

    /// Another length for the same axis, with the same culprits and nothing else known.
    pub fn with_range(self, [shortest, longest]: [Term; 2]) -> Length {
        let certain = shortest == longest || shortest == self.size;
        let bounds = [shortest, longest, self.size, self.size];
        Length { bounds, certain, only: None, resumable: false, zeroed: false, ..self }
    }

    /// The whole extent as data, which nothing earlier is to blame for.
    pub fn whole(self) -> Length {
        Length { loads: Culprits::default(), mixes: Culprits::default(), ..self.with_range([self.size; 2]) }
    }

    pub fn blaming(self, other: &Length) -> Length {
        Length { loads: self.loads.with(other.loads.iter()), mixes: self.mixes.with(other.mixes.iter()), ..self }
    }

    pub fn mixed_by(self, inst: Inst) -> Length {
        Length { mixes: self.mixes.with((!self.certain).then_some(inst)), ..self }
    }
}

impl Terms<Leaf> {
    /// The length of a constant: it fits whatever it meets.
    pub(super) fn any_length(&mut self, extent: u32) -> Length {
        let (size, nobody) = (self.int(extent), Culprits::default());
        let bounds = [size, self.int(0), size, size];
        Length { size, bounds, certain: true, only: None, resumable: true, zeroed: false, loads: nobody, mixes: nobody }
    }

    pub(super) fn fits_any(&self, length: &Length) -> bool {
        length.is_full() && self.constant(length.longest()) == Some(0)
    }

    /// Whether `length` is free of doubt, at run time.
    pub(super) fn is_certain(&mut self, length: &Length) -> Term {
        if length.certain {
            return self.bool(true);
        }
        let full = self.compare(Comparison::Eq, length.shortest(), length.size);
        let agreed = self.compare(Comparison::Ge, length.shortest(), length.longest());
        self.binary(BinaryOp::Or, full, agreed)
    }

    /// The length of an element-wise result of `a` and `b`.
    pub(super) fn combine(&mut self, a: Length, b: Length, inst: Inst) -> Length {
        let takes_length_of = |x: &Length, y: &Length| x.range() == y.range() || x.only == Some(y.range());
        let resumable = a.resumable && b.resumable;
        let combined = if self.fits_any(&a) || takes_length_of(&a, &b) {
            b.blaming(&a)
        } else if self.fits_any(&b) || takes_length_of(&b, &a) {
            a.blaming(&b)
        } else {
            let range = [self.least(a.shortest(), b.shortest(), a.size), self.most(a.longest(), b.longest(), a.size)];
            let (mixed, only) = (a.with_range(range).blaming(&b), a.only.filter(|_| a.only == b.only));
            Length { only, certain: mixed.certain || (only.is_some() && a.certain && b.certain), ..mixed }
                .mixed_by(inst)
        };
        Length { resumable, ..combined.computed() }
    }

    /// The length of a running total once a term's data has been added to it: the longer of the two. Doubt about
    /// either stays.
    pub(super) fn accumulate(&mut self, total: Length, term: Length) -> Length {
        let [total_is_any, term_is_any] =
            [total, term].map(|x| self.compare(Comparison::Lt, x.longest(), x.shortest()));
        let longer = self.most(total.shortest(), term.shortest(), total.size);
        let longer = self.select(term_is_any, total.shortest(), longer);
        let mut shortest = self.select(total_is_any, term.shortest(), longer);
        for doubtful in [total, term].into_iter().filter(|side| !side.certain) {
            let in_doubt = self.compare(Comparison::Lt, doubtful.shortest(), doubtful.longest());
            let limit = self.select(in_doubt, doubtful.shortest(), total.size);
            shortest = self.least(shortest, limit, total.size);
        }
        let certain = total.certain && term.certain;
        let longest =
            if certain && term.is_exact() { shortest } else { self.most(total.longest(), term.longest(), total.size) };
        Length { certain, resumable: total.resumable, ..total.with_range([shortest, longest]).blaming(&term) }
    }

    /// The length of the term that `total * factor + addend` brings in: the addend's, if the factor reaches that far.
    pub(super) fn scaled_term(&mut self, factor: Length, addend: Length, inst: Inst) -> Length {
        let combined = self.combine(factor, addend, inst);
        if combined.certain {
            return combined;
        }
        let reached = self.least(factor.longest(), addend.shortest(), addend.size);
        let longest = self.most(addend.longest(), reached, addend.size);
        combined.with_range([combined.shortest(), longest])
    }

    /// The length of a tile whose positions from `end` on are replaced by data.
    pub(super) fn cover(&mut self, length: Length, end: Term, inst: Inst) -> Length {
        if end == length.size || self.fits_any(&length) {
            return length;
        }
        if length.range() == [end; 2] {
            return length.whole();
        }
        let covered = self.compare(Comparison::Ge, length.shortest(), end);
        let replaces = self.compare(Comparison::Lt, end, length.size);
        let shortest = self.select(covered, length.size, length.shortest());
        let longest = self.select(replaces, length.size, length.longest());
        length.with_range([shortest, longest]).mixed_by(inst)
    }

    /// The length of an axis that absorbs `unit`, an axis of extent 1, and so is empty if that is.
    pub(super) fn absorb_unit(&mut self, length: Length, unit: Length) -> Length {
        let zero = self.int(0);
        let present = unit.bounds.map(|bound| self.compare(Comparison::Gt, bound, zero));
        let [has_data, may_have_data, not_zero, not_true] = present;
        let doubt = if unit.certain { zero } else { self.select(may_have_data, length.size, zero) };
        let [shortest, longest, zero_from, true_from] = length.bounds;
        let bounds = [
            self.select(has_data, shortest, zero),
            self.select(has_data, longest, doubt),
            self.select(not_zero, zero_from, zero),
            self.select(not_true, true_from, zero),
        ];
        if bounds == length.bounds {
            return length;
        }
        let zeroed = (length.zeroed || length.is_full()) && unit.zeroed;
        Length { bounds, certain: length.certain && unit.certain, only: None, resumable: false, zeroed, ..length }
            .blaming(&unit)
    }

    /// The lengths of the axes with extents `into` that a reshape cuts from the axes `from`. If any of those hangs
    /// over, the outermost new axis is in doubt, and is sure only of the rows that hold nothing but data.
    pub(super) fn regroup(&mut self, from: &[(u32, Length)], into: &[u32], inst: Inst) -> Vec<Length> {
        let mut lengths: Vec<Length> = into.iter().map(|&extent| self.any_length(extent)).collect();
        if from.iter().all(|(_, length)| self.fits_any(length)) {
            return lengths;
        }
        // Repeating each position in place keeps the data together.
        if into.len() == 1 && from[1..].iter().all(|(_, length)| self.fits_any(length)) {
            let ((extent, outer), merged) = (from[0], lengths[0].whole());
            let repeats = self.int(into[0] / extent);
            return vec![
                merged.blaming(&outer).with_range(outer.range().map(|end| self.binary(BinaryOp::MUL, end, repeats))),
            ];
        }
        lengths.iter_mut().for_each(|length| *length = length.whole());
        let (zero, mut elements, mut prefix, mut outer) = (self.int(0), 1, self.int(1), lengths[0]);
        let mut longest = outer.size;
        for (extent, length) in from.iter().rev().filter(|(extent, _)| *extent > 1) {
            let row = self.int(elements);
            let rows_are_whole = self.compare(Comparison::Eq, prefix, row);
            let has_data = self.compare(Comparison::Gt, length.shortest(), zero);
            let whole_rows = self.binary(BinaryOp::MUL, length.shortest(), row);
            let first_row = self.select(has_data, prefix, zero);
            prefix = self.select(rows_are_whole, whole_rows, first_row);
            let may_have_data = self.compare(Comparison::Gt, length.longest(), zero);
            let is_present = self.binary(BinaryOp::Or, has_data, may_have_data);
            longest = self.select(is_present, longest, zero);
            (elements, outer) = (elements * extent, outer.blaming(length));
        }
        let row_bits = self.int((elements / into[0]).ilog2());
        lengths[0] = outer.with_range([self.binary(BinaryOp::Shr, prefix, row_bits), longest]).mixed_by(inst);
        lengths
    }

    /// The smaller of two lengths, neither of which is above `size`.
    pub(super) fn least(&mut self, a: Term, b: Term, size: Term) -> Term {
        match (a == size, b == size) {
            (true, _) => b,
            (_, true) => a,
            _ => self.binary(BinaryOp::Min, a.min(b), a.max(b)),
        }
    }

    fn most(&mut self, a: Term, b: Term, size: Term) -> Term {
        if a == size || b == size { size } else { self.binary(BinaryOp::Max, a.min(b), a.max(b)) }
    }
}
