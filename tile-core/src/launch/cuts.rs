//! The arguments for pieces that data cuts out, and the grids that they call for.

use tile_ir::{Grid, PieceSources, TensorArgument};

use super::argument::{Arg, Partition, Passed};
use super::grid::pieces;
use super::request::Note;
use super::{Segments, UniqueIds};
use crate::Element;
use crate::lang::chosen::{self, Chosen};
use crate::lang::parameter::Slot;
use crate::lang::*;

/// A [`Partition`] whose first axis goes by row ids, by segments, or by both.
#[must_use = "a partition does nothing until it is passed to a kernel"]
pub struct DataPartition<'a, E, S, const ROWS: bool, const SEGMENTS: bool> {
    partition: Partition<'a, E, S>,
    ids: Option<&'a UniqueIds>,
    segments: Option<&'a Segments>,
}

impl<'a, E, S> Partition<'a, E, S> {
    /// Cuts just the rows that `ids` name, in their order, for a `&mut` [`Rows`].
    pub fn rows(self, ids: &'a UniqueIds) -> DataPartition<'a, E, S, true, false> {
        DataPartition { partition: self, ids: Some(ids), segments: None }
    }

    /// Cuts each segment of the first axis by itself, for a `&mut` [`Segment`]. Rows in no segment are left alone.
    pub fn segments(self, segments: &'a Segments) -> DataPartition<'a, E, S, false, true> {
        DataPartition { partition: self, ids: None, segments: Some(segments) }
    }
}

impl<'a, E, S> DataPartition<'a, E, S, true, false> {
    /// Cuts each segment of the ids by itself, for a `&mut Segment<Rows<..>>`.
    pub fn segments(self, segments: &'a Segments) -> DataPartition<'a, E, S, true, true> {
        DataPartition { partition: self.partition, ids: self.ids, segments: Some(segments) }
    }
}

impl<'a, E: Element, S: Shape, const ROWS: bool, const SEGMENTS: bool> DataPartition<'a, E, S, ROWS, SEGMENTS> {
    fn pass_all<'s>(self, to: &mut Passed<'s>)
    where
        'a: 's,
    {
        let tensor = self.partition.tensor;
        let rows = tensor.extents[0] as usize;
        if let Some(ids) = self.ids.filter(|ids| ids.rows > rows) {
            to.refuse(
                None,
                format!("has {rows} rows, but its ids were checked against {}; check them against {rows}", ids.rows),
            );
        }
        self.segments.into_iter().for_each(|segments| to.cut(CutBy::Offsets(segments)));
        let extent = self.ids.map_or(rows, |ids| ids.ids.len());
        let segments = self.segments.map(Segments::count);
        to.ask_for_grid(Cut { first: extent as u64, segments, piece: S::EXTENTS });
        let slot = const { &Slot::Cut(E::ELEMENT, S::EXTENTS, PieceSources { row_ids: ROWS, offsets: SEGMENTS }) };
        to.tensor(slot, &tensor, self.partition.buffer);
        for source in self.ids.map(UniqueIds::ids).into_iter().chain(self.segments.map(Segments::offsets)) {
            to.tensor(Slot::WITNESS, &source.argument(), source.buffer());
        }
    }
}

/// What a grid is made from, once the launch has chosen its extents.
pub(super) struct Cut {
    /// The length of the first axis, and into how many segments or items it is cut.
    pub first: u64,
    pub segments: Option<usize>,
    pub piece: &'static [i32],
}

impl Cut {
    /// See `KernelBuilder::piece_parameter_from`.
    pub fn grid(&self, tensor: &TensorArgument, extents: &Chosen) -> Grid {
        let size = chosen::resolve(self.piece[0], extents).expect("the trace has resolved the piece's extents");
        let blocks = match (u64::try_from(size), self.segments) {
            (Err(_), segments) => segments.unwrap_or(1) as u64,
            (Ok(size), None) => self.first.div_ceil(size),
            (Ok(_), Some(0)) => 0,
            (Ok(size), Some(segments)) => self.first / size + segments as u64,
        };
        let mut grid = pieces(tensor, self.piece, extents);
        // A size that saturates is past the limit on blocks either way.
        grid.0[0] = blocks.try_into().unwrap_or(u32::MAX);
        grid
    }
}

/// What shares out the first axis of the grid.
#[derive(Clone, Copy)]
pub(super) enum CutBy<'a> {
    Offsets(&'a Segments),
    Sizes(&'a [u32]),
}

/// What the arguments so far that data cuts have asked for. Tensors are named by their positions.
#[derive(Default)]
pub(super) struct Cuts {
    pub grids: Vec<(usize, Cut)>,
    /// The tensors that cannot be passed, and why.
    pub refusal: Option<(Vec<usize>, String)>,
}

impl Cuts {
    #[inline]
    pub fn clear(&mut self) {
        if !self.grids.is_empty() {
            self.grids.clear();
            self.refusal = None;
        }
    }
}

/// These speak of the tensor that is passed next.
impl<'a> Passed<'a> {
    pub(super) fn ask_for_grid(&mut self, cut: Cut) {
        // The rest of it follows from the arguments' types and extents.
        self.request.note(Note::GridSize, cut.first);
        let tensor = self.request.tensors().count();
        self.request.cuts.grids.push((tensor, cut));
    }

    /// A block finds its segment or item once, so that must be the same in every argument.
    pub(super) fn cut(&mut self, by: CutBy<'a>) {
        let (first, first_by) = *self.first_cut.get_or_insert((self.request.tensors().count(), by));
        let problem = match (first_by, by) {
            (CutBy::Offsets(first), CutBy::Offsets(second)) if std::ptr::eq(first, second) => return,
            (CutBy::Offsets(_), CutBy::Offsets(_)) => "are cut by different `Segments`; pass both the same one".into(),
            (CutBy::Sizes(a), CutBy::Sizes(b)) if a.len() != b.len() => {
                format!("must be lists of one length, but have {} and {} items", a.len(), b.len())
            }
            (CutBy::Sizes(a), CutBy::Sizes(b)) => {
                let Some(item) = a.iter().zip(b).position(|(a, b)| a != b) else { return };
                format!("must have items of the same sizes, but item {item} has {} and {} elements", a[item], b[item])
            }
            _ => "are a list and a tensor in segments, which no one grid can cover; use two kernels".into(),
        };
        self.refuse(Some(first), problem);
    }

    fn refuse(&mut self, other: Option<usize>, problem: String) {
        let tensors = other.into_iter().chain([self.request.tensors().count()]).collect();
        self.request.cuts.refusal.get_or_insert((tensors, problem));
        self.request.note(Note::Refused, 0);
    }
}

macro_rules! arguments {
    ($([$($Parameter:tt)*] => $rows:literal, $segments:literal;)*) => {
        tile_macro::variadic! { @for N in 1..=6 {$(
            #[diagnostic::do_not_recommend]
            impl<'a, E: Element, @const D> Arg<'a, fn(&'static mut $($Parameter)*)>
                for DataPartition<'a, E, Shape_~N<@each D>, $rows, $segments>
            {
                fn pass<'s>(self, to: &mut Passed<'s>) where 'a: 's {
                    self.pass_all(to);
                }
            }
        )*}}
    };
}

arguments! {
    [Rows<Tensor_~N<E, @each D>>] => true, false;
    [Segment<Tensor_~N<E, @each D>>] => false, true;
    [Segment<Rows<Tensor_~N<E, @each D>>>] => true, true;
}
