//! Cuts a thread's part of a box into the vectors that single instructions move.
//!
//! Data may end inside a vector. Every whole vector still moves as one. The few threads that hold a split vector then
//! branch off, and move its data in halving pieces: seven elements as four, two and one.

use tile_ir::Comparison;

use super::global::Place;
use super::words::Address;
use super::{Emitter, Tile};
use crate::layout::{axis_bits, coordinate, subsets, union};
use crate::ptx::{Class, Nesting, Opcode, Operand, Operands};

/// What one instruction moves.
pub(super) struct Vector<'a> {
    /// Of its first element in the tile, unless it is a piece of a split vector.
    pub index: u32,
    pub address: Address,
    pub guard: Operand,
    pub elements: &'a [Operand],
}

/// An access to global memory, as far as it does not depend on how the tile is cut.
pub(super) struct Movement<'a, 'e> {
    pub place: &'a Place<'a>,
    /// Whether this thread takes part.
    pub guard: Operand,
    /// What is written, or what a load gives outside the box.
    pub tile: &'a Tile,
    /// What the result holds outside the box, if there is a result.
    pub outside: Option<Operand>,
    /// Emits one instruction, and gives its part of the result.
    pub instruction: &'a dyn Fn(&mut Emitter<'e>, Vector<'_>) -> Vec<Operand>,
}

impl Movement<'_, '_> {
    fn vector_bits(&self) -> u32 {
        union(&self.place.transfer.vector_bits())
    }

    fn elements(&self, first: u32) -> Operands {
        subsets(self.vector_bits()).map(|within| self.tile.at(first | within)).collect()
    }
}

impl<'e> Emitter<'e> {
    /// Makes an access, and gives the registers of its result.
    pub(super) fn in_vectors(&mut self, movement: &Movement<'_, 'e>) -> Vec<Operand> {
        let (mut whole, vector_bits) = (movement.place.clone(), movement.vector_bits());
        let split = movement.place.split_axis();
        if let Some((axis, length)) = split {
            whole.ends[axis] = self.code.and(whole.ends[axis], Operand::word(!(length - 1)));
        }
        let vectors = whole.vectors(vector_bits).map(|index| {
            let (address, inside) = (self.address(&whole, index), self.is_inside(&whole, index));
            let guard = self.code.and(inside, movement.guard);
            (index, (movement.instruction)(self, Vector { index, address, guard, elements: &movement.elements(index) }))
        });
        let mut results: Vec<(u32, Vec<Operand>)> = vectors.collect();
        if let Some((axis, length)) = split {
            self.split_vectors(movement, axis, length, &mut results);
        }
        let Some(outside) = movement.outside else { return Vec::new() };
        let layout = &whole.transfer.layout;
        let mut registers = vec![outside; layout.register_count()];
        for (first, elements) in results {
            subsets(vector_bits)
                .zip(elements)
                .for_each(|(within, x)| registers[layout.register_of(first | within)] = x);
        }
        registers
    }

    /// Moves the data of the vectors in which `axis` ends, and puts what that gives among the `results` of all vectors.
    fn split_vectors(
        &mut self,
        movement: &Movement<'_, 'e>,
        axis: usize,
        length: u32,
        results: &mut [(u32, Vec<Operand>)],
    ) {
        let (place, layout, shape) = (movement.place, &movement.place.transfer.layout, movement.tile.shape);
        let along = layout.register_bits() & axis_bits(shape, axis) & !movement.vector_bits();
        let count = self.code.and(place.ends[axis], Operand::word(length - 1));
        let start = self.code.and(place.ends[axis], Operand::word(!(length - 1)));
        let distance = self.distance_to(start, layout, shape, axis);
        let stray = self.code.and(distance, Operand::word(!coordinate(shape, axis, along)));
        let conditions = [
            (Comparison::Ne, count, Operand::word(0)),
            (Comparison::Ge, start, place.starts[axis]),
            (Comparison::Eq, stray, Operand::word(0)),
        ];
        let holds_one = conditions.into_iter().fold(movement.guard, |all, (comparison, x, y)| {
            let condition = self.code.compare(comparison, x, y);
            self.code.and(all, condition)
        });
        let merged: Vec<Operands> = results.iter().map(|(_, elements)| self.copy_of(elements)).collect();

        let done = self.code.label();
        self.code.guarded((holds_one, false), Opcode::Diverge(done), &[], &[]);
        self.code.open(Nesting::Arm);
        let mut split = place.clone();
        (split.starts[axis], split.ends[axis]) = (Operand::word(0), Operand::word(shape.extent(axis)));
        split.first = self.code.add_scaled(split.first, distance, place.transfer.tile.element.bytes() as i32);
        let is_split = |this: &mut Self, index: u32| match along {
            0 => Operand::TRUE,
            _ => this.code.compare(Comparison::Eq, distance, Operand::word(coordinate(shape, axis, index))),
        };
        // Each of the thread's lines along the axis has one.
        let lines = split.vectors(along | movement.vector_bits()).map(|index| {
            let elements = subsets(along).fold(movement.elements(index), |chosen, offset| {
                let is_split = is_split(self, offset);
                self.select_vector(is_split, &movement.elements(index | offset), &chosen)
            });
            let (address, guard) = (self.address(&split, index), self.is_inside(&split, index));
            (index, self.in_pieces(movement, Vector { index, address, guard, elements: &elements }, count))
        });
        let lines: Vec<(u32, Operands)> = lines.collect();
        if movement.outside.is_some() {
            for ((first, _), variables) in results.iter().zip(&merged) {
                let line = lines.partition_point(|line| line.0 < first & !along);
                let (is_split, words) = (is_split(self, *first), self.in_words(&lines[line].1));
                for (&variable, word) in variables.iter().zip(words) {
                    self.code.guarded((is_split, true), Opcode::Move, &[variable], &[word]);
                }
            }
        }
        self.code.close();
        self.code.perform(Opcode::Label(done), &[], &[]);
        for ((_, elements), words) in results.iter_mut().zip(&merged).filter(|(_, words)| !words.is_empty()) {
            *elements = self.out_of_words(words, elements).into_vec();
        }
    }

    /// Moves as many of a vector's first elements as `count` leaves over after the larger pieces.
    fn in_pieces(&mut self, movement: &Movement<'_, 'e>, vector: Vector<'_>, count: Operand) -> Operands {
        let (low, high) = vector.elements.split_at(vector.elements.len() / 2);
        if low.is_empty() {
            return movement.outside.into_iter().collect();
        }
        let size = low.len() as u32;
        let larger = (1 << movement.vector_bits().count_ones()) - 2 * size;
        let [bit, passed] = [size, larger].map(|sizes| self.code.and(count, Operand::word(sizes)));
        let is_whole = self.code.compare(Comparison::Ne, bit, Operand::word(0));
        let address =
            [self.code.add_scaled(vector.address[0], passed, low[0].class().bytes() as i32), vector.address[1]];
        let guard = self.code.and(vector.guard, is_whole);
        let piece = (movement.instruction)(self, Vector { address, guard, elements: low, ..vector });
        let elements = &self.select_vector(is_whole, high, low);
        let rest = self.in_pieces(movement, Vector { elements, ..vector }, count);
        let Some(outside) = movement.outside else { return Operands::new() };
        let halves = [(&piece[..], &rest[..]), (&rest[..], &vec![outside; low.len()][..])];
        halves.into_iter().flat_map(|(whole, short)| self.select_vector(is_whole, whole, short)).collect()
    }

    fn select_vector(&mut self, condition: Operand, x: &[Operand], y: &[Operand]) -> Operands {
        if x == y {
            return x.into();
        }
        let pairs = self.in_words(x).into_iter().zip(self.in_words(y));
        let words: Operands = pairs.map(|(x, y)| self.code.select(condition, x, y)).collect();
        self.out_of_words(&words, x)
    }

    /// Variables that hold the elements [in words](Self::in_words).
    fn copy_of(&mut self, elements: &[Operand]) -> Operands {
        let words = self.in_words(elements);
        let variables: Operands = words.iter().map(|word| self.code.variable(word.class())).collect();
        self.code.assign(&variables, &words);
        variables
    }

    /// Narrow numbers stay packed, as they come from memory and go back to it.
    fn in_words(&mut self, elements: &[Operand]) -> Operands {
        if is_packed(elements) { self.pack_all(elements) } else { elements.into() }
    }

    fn out_of_words(&mut self, words: &[Operand], like: &[Operand]) -> Operands {
        if is_packed(like) { self.unpack_all(words, like[0].class(), like.len()).into() } else { words.into() }
    }
}

fn is_packed(elements: &[Operand]) -> bool {
    elements.len() > 1 && matches!(elements[0].class(), Class::B8 | Class::B16)
}
