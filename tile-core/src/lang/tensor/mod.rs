//! Tensors, and the views through which kernels reach them.
//!
//! All are unsized and take no room: a reference's length names what the tracer knows of it. So no code can own,
//! copy or swap one, and `&` and `&mut` alone decide who may store.
//!
//! A tensor's methods stay in its module, since rustc's errors would name any other that held them.

/// Defines `named`, which makes the reference that stands for a lens.
macro_rules! named_by_lens {
    () => {
        pub(in crate::lang) fn named<'a>(lens: LensId) -> &'a mut Self {
            let name = std::ptr::slice_from_raw_parts_mut(std::ptr::NonNull::<()>::dangling().as_ptr(), lens.0);
            // SAFETY: `Self` is a transparent `[()]`, which has no bytes at any length, so any aligned pointer is valid.
            unsafe { &mut *(name as *mut Self) }
        }
    };
}

mod atomic;
mod entries;
mod indices;
mod inline;
mod pieces;
mod record;
mod tiles;
mod updates;

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

pub use atomic::*;
pub use entries::Entries;
pub use indices::{AxisRange, Indices, SliceRanges};
pub use inline::{PtxInputs, inline_ptx};
pub use pieces::{Item, Rows, Segment};
use tile_ir::KernelBuilder;
pub use tiles::Tiles;
pub use updates::{AtomicElement, AtomicEntries, AtomicTiles};

use super::shape::sealed::Sealed;
use super::shape::*;
use super::tile::*;
use super::tracer::{Input, LensId};
use crate::Element;

/// A tensor of any rank, or a reference to one.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tensor", label = "not a tensor")]
pub trait Tensor: Sealed {
    /// What it holds.
    type Element: Element;
    /// Its extents, with -1 for each that is known only at launch.
    type Shape: Shape;

    #[doc(hidden)]
    fn lens(&self) -> LensId;
}

macro_rules! through_references {
    ($($reference:ty),*) => {$(
        impl<T: Tensor + ?Sized> Sealed for $reference {}

        #[diagnostic::do_not_recommend]
        impl<T: Tensor + ?Sized> Tensor for $reference {
            type Element = T::Element;
            type Shape = T::Shape;

            fn lens(&self) -> LensId {
                T::lens(self)
            }
        }
    )*};
}

through_references!(&T, &mut T);

/// The tile of `source` that lies where this block's piece `like` does.
///
/// Its element comes from `source`, and its shape from `like`. The launch is refused unless the two tensors have
/// equal extents.
///
/// ```
/// # use tile_dsl::prelude::*;
/// #[kernel]
/// fn accumulate(total: &mut Tensor_1<f32, 2>, x: &Tensor_1<i32, -1>) {
///     total.store(total.load() + load_tile_like(x, total).cast::<f32>());
/// }
///
/// let device = Device::cpu();
/// let mut total = device.upload([3], &[0.5f32; 3])?;
/// accumulate(total.partition(), &device.upload([3], &[1, 2, 3])?).launch()?;
/// assert_eq!(total.to_vec()?, [1.5, 2.5, 3.5]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn load_tile_like<X, P>(source: &X, like: &P) -> TileOf<X::Element, P::Shape>
where
    X: Tensor + ?Sized,
    P: Tensor<Shape: SameRank<X::Shape>> + ?Sized,
{
    let () = P::Shape::OF_TILE;
    Tile::from_handle(record::read_like(source.lens(), like.lens()))
}

tile_macro::variadic! {
    @for N in 0..=6 {
        /// Memory of one rank, which holds `E`. An extent of -1 is known only at launch.
        ///
        /// A `&Tensor` parameter is the whole tensor, read only. A `&mut Tensor` is this block's own piece, and there
        /// -1 takes the whole axis. It gathers and scatters as [`Entries`] do. [`Tensor_2`] has the examples.
        #[allow(non_camel_case_types)]
        #[repr(transparent)]
        pub struct Tensor_~N<E, @const D> {
            element: PhantomData<E>,
            name: [()],
        }

        impl<E, @const D> Sealed for Tensor_~N<E, @each D> {}

        #[diagnostic::do_not_recommend]
        impl<E: Element, @const D> Tensor for Tensor_~N<E, @each D> {
            type Element = E;
            type Shape = Shape_~N<@each D>;

            fn lens(&self) -> LensId {
                LensId(self.name.len())
            }
        }

        impl<E: Element, @const D> Deref for Tensor_~N<E, @each D> {
            type Target = Entries<E, Shape_~N<@each D>>;

            fn deref(&self) -> &Self::Target {
                Entries::named(self.lens())
            }
        }

        impl<E: Element, @const D> DerefMut for Tensor_~N<E, @each D> {
            fn deref_mut(&mut self) -> &mut Self::Target {
                Entries::named(self.lens())
            }
        }

        impl<E: Element, @const D> Tensor_~N<E, @each D> {
            named_by_lens!();

            /// The extent of `axis`. For a piece, that is its length once clipped to the tensor.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 21, 22], |x| {
            /// assert!(x.extent(0) == 2 && x.extent(1) == 3);
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn extent(&self, axis: usize) -> Val<i32> {
                Tile::from_handle(record::extent(self.lens(), axis))
            }

            /// One element. An index outside the tensor is an error, not padding.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 21, 22], |x| {
            /// // `x` is [[10, 11, 12], [20, 21, 22]], here and in the other examples.
            /// assert_eq!(x.get((1, 2)), 22);
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn get(&self, index: impl Position<Shape_~N<@each D>>) -> Val<E> {
                Tile::from_handle(record::get(self.lens(), &index.inputs()))
            }

            /// The tensor cut into tiles of `shape`, to load.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 21, 22], |x| {
            /// let last = x.tiles(shape![2, 2]).load((0, 1));
            /// assert_eq!(last.reduce_min(Axis::<1>).reduce_sum(Axis::<0>), 12 + 22);
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn tiles<S: Shape + SameRank<Shape_~N<@each D>>>(&self, shape: S) -> &Tiles<E, S> {
                let (_, ()) = (shape, S::OF_TILE);
                Tiles::named(self.lens())
            }

            /// The tensor cut into tiles of `shape`, to load and store.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 0, 20, 21, 0], |x| {
            /// x.tiles_mut(shape![2, 2]).store((0, 1), 0); // [[10, 11, 0], [20, 21, 0]]
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn tiles_mut<S: Shape + SameRank<Shape_~N<@each D>>>(&mut self, shape: S) -> &mut Tiles<E, S> {
                let (_, ()) = (shape, S::OF_TILE);
                Tiles::named(self.lens())
            }

            /// The whole of a piece, or of any tensor whose extents are fixed, as one tile.
            @if N = 2 {
            ///
            /// ```
            /// # use tile_dsl::prelude::*;
            /// #[kernel]
            /// fn negate(x: &mut Tensor_2<i32, 1, 4>) {
            ///     x.store(-x.load());
            /// }
            ///
            /// let mut x = Device::cpu().upload([2, 1], &[1, 2])?;
            /// negate(x.partition()).launch()?;
            /// assert_eq!(x.to_vec()?, [-1, -2]);
            /// # Ok::<(), Error>(())
            /// ```
            }
            #[track_caller]
            pub fn load(&self) -> Tile_~N<E, @each D> {
                let () = Shape_~N::<@each D>::OF_TILE;
                let origin = [ZERO; ~N];
                Tile::from_handle(record::read(self.lens(), &[@each D], &origin, KernelBuilder::load))
            }

            /// See [`load_tile_like`].
            #[track_caller]
            pub fn load_tile_like<P>(&self, like: &P) -> TileOf<E, P::Shape>
            where
                P: Tensor<Shape: SameRank<Shape_~N<@each D>>> + ?Sized,
            {
                let () = P::Shape::OF_TILE;
                Tile::from_handle(record::read_like(self.lens(), like.lens()))
            }

            /// The tile of `shape` whose first element is at any signed `corner`, padded with zero.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 21, 22], |x| {
            /// let shifted = x.load_at((1, -1), shape![1, 2]); // [[0, 20]]
            /// assert_eq!(shifted.reduce_min(Axis::<1>).reduce_sum(Axis::<0>), 0);
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn load_at<S>(&self, corner: impl Position<Shape_~N<@each D>>, shape: S) -> TileOf<E, S>
            where
                S: Shape + SameRank<Shape_~N<@each D>>,
            {
                let (_, ()) = (shape, S::OF_TILE);
                Tile::from_handle(record::read(self.lens(), S::EXTENTS, &corner.inputs(), KernelBuilder::load_at))
            }

            /// Writes the whole piece, clipped to the tensor. A scalar fills it.
            @if N = 2 {
            ///
            /// ```
            /// # use tile_dsl::prelude::*;
            /// #[kernel]
            /// fn count(x: &mut Tensor_2<i32, 2, 4>) {
            ///     x.store(iota(shape![2, 4]));
            /// }
            ///
            /// let mut x = Device::cpu().zeros([2, 3])?;
            /// count(x.partition()).launch()?;
            /// assert_eq!(x.to_vec()?, [0, 1, 2, 4, 5, 6]);
            /// # Ok::<(), Error>(())
            /// ```
            }
            #[track_caller]
            pub fn store(&mut self, tile: impl Operand<E, Shape_~N<@each D>>) {
                let () = Shape_~N::<@each D>::OF_TILE;
                record::write_whole(self.lens(), &[@each D], tile.input());
            }

            /// Writes `tile` with its first element at `corner`, clipped to the piece. A corner outside it is an error.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 0, 1], |x| {
            /// x.store_at((1, 1), iota(shape![2, 4])); // [[10, 11, 12], [20, 0, 1]]
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn store_at<S>(&mut self, corner: impl Position<Shape_~N<@each D>>, tile: impl Stored<E, Shape = S>)
            where
                S: Shape + SameRank<Shape_~N<@each D>>,
            {
                record::write(self.lens(), S::EXTENTS, &corner.inputs(), tile.input(), KernelBuilder::store_at);
            }

            /// See [`Entries::scatter`]. Here its arguments may read the tensor.
            #[track_caller]
            pub fn scatter<S: Shape>(
                &mut self,
                indices: impl Indices<Shape_~N<@each D>, Shape = S>,
                values: impl Operand<E, S>,
            ) {
                Entries::scatter(self, indices, values);
            }
        }
    }

    @for N in 1..=6 {
        impl<E: Element, @const D> Tensor_~N<E, @each D> {
            /// The tensor at `index` along its first axis. An index out of range is an error.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 21, 22], |x| {
            /// assert_eq!(x.at(1).tiles(shape![4]).load(0).reduce_sum(Axis::<0>), 20 + 21 + 22);
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn at(&self, index: impl Coordinate) -> &Tensor_~(N - 1)<E, @for I in 1..N { D~I, }> {
                Tensor_~(N - 1)::named(record::at(self.lens(), index.coordinate()))
            }

            /// As [`at`](Self::at), to store to.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 7, 21, 22], |x| {
            /// x.at_mut(1).at_mut(0).store(7); // [[10, 11, 12], [7, 21, 22]]
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn at_mut(&mut self, index: impl Coordinate) -> &mut Tensor_~(N - 1)<E, @for I in 1..N { D~I, }> {
                Tensor_~(N - 1)::named(record::at(self.lens(), index.coordinate()))
            }

            /// A range of each axis, whose bounds may be traced: `slice(a..b)` at rank 1, `slice((a.., ..))` at rank 2.
            /// Tiles hang over its edges as over a tensor's. A range that runs backwards or past its axis is an error.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 21, 22], |x| {
            /// let left = x.slice((.., 0..val(2)));
            /// assert_eq!(left.at(0).tiles(shape![4]).load(0).reduce_max(Axis::<0>), 11);
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn slice<@const F>(
                &self,
                ranges: impl SliceRanges<Shape_~N<@each D>, Shape = Shape_~N<@each F>>,
            ) -> &Tensor_~N<E, @each F> {
                Tensor_~N::named(record::slice(self.lens(), &ranges.bounds()))
            }

            /// As [`slice`](Self::slice), to store to. Stores are clipped to it.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 0, 12, 20, 0, 22], |x| {
            /// x.slice_mut((.., 1..2)).tiles_mut(shape![2, 4]).store((0, 0), 0); // [[10, 0, 12], [20, 0, 22]]
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn slice_mut<@const F>(
                &mut self,
                ranges: impl SliceRanges<Shape_~N<@each D>, Shape = Shape_~N<@each F>>,
            ) -> &mut Tensor_~N<E, @each F> {
                Tensor_~N::named(record::slice(self.lens(), &ranges.bounds()))
            }
        }
    }

    @for N in 2..=6 {
        impl<E: Element, @const D> Tensor_~N<E, @each D> {
            /// Which piece this block has along each axis.
            @if N = 2 {
            ///
            /// ```
            /// # use tile_dsl::prelude::*;
            /// #[kernel]
            /// fn label(x: &mut Tensor_2<i32, 1, 2>) {
            ///     let (row, part) = x.tile_index();
            ///     x.store(10 * row + part);
            /// }
            ///
            /// let mut x = Device::cpu().zeros([2, 3])?;
            /// label(x.partition()).launch()?;
            /// assert_eq!(x.to_vec()?, [0, 0, 1, 10, 10, 11]);
            /// # Ok::<(), Error>(())
            /// ```
            }
            #[track_caller]
            pub fn tile_index(&self) -> (@for I in 0..N { Index, }) {
                (@for I in 0..N { record::tile_index(self.lens(), ~I), })
            }

            /// The tensor as a table of rows, to gather by indices for all its axes but the last. Of each row, that
            /// gives tile number `part` of `shape`, which may hang over.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [10, 11, 12, 20, 21, 22], |x| {
            /// let swapped = x.rows(shape![4], 0).gather(1 - iota(shape![2]));
            /// let gaps = swapped - x.tiles(shape![2, 4]).load((0, 0));
            /// assert_eq!(gaps.abs().reduce_min(Axis::<1>).reduce_sum(Axis::<0>), 10 + 10);
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn rows<const K: i32>(
                &self,
                shape: Shape_1<K>,
                part: impl Coordinate,
            ) -> &Entries<E, Shape_~(N - 1)<@for I in 0..N - 1 { D~I, }>, Shape_1<K>> {
                let _ = shape;
                Entries::named(record::placed(self.lens(), &[part.coordinate()]))
            }

            /// As [`rows`](Self::rows), to scatter to.
            @if N = 2 {
            ///
            /// ```
            /// # tile_dsl::__on_matrix! { [2, 3, 12, 0, 1, 22], |x| {
            /// x.rows_mut(shape![2], 0).scatter(1 - iota(shape![2]), iota(shape![2, 2])); // [[2, 3, 12], [0, 1, 22]]
            /// # }}
            /// ```
            }
            #[track_caller]
            pub fn rows_mut<const K: i32>(
                &mut self,
                shape: Shape_1<K>,
                part: impl Coordinate,
            ) -> &mut Entries<E, Shape_~(N - 1)<@for I in 0..N - 1 { D~I, }>, Shape_1<K>> {
                let _ = shape;
                Entries::named(record::placed(self.lens(), &[part.coordinate()]))
            }
        }
    }
}

impl<E: Element, const D0: i32> Tensor_1<E, D0> {
    /// Which piece this block has.
    #[track_caller]
    pub fn tile_index(&self) -> Val<i32> {
        record::tile_index(self.lens(), 0)
    }
}

/// A tile of `E` in any shape.
#[diagnostic::on_unimplemented(
    message = "this tensor stores tiles of `{E}`, but found `{Self}`",
    label = "not a tile of `{E}`",
    note = "tiles never convert by themselves: use `cast`"
)]
pub trait Stored<E>: Tile {}

#[diagnostic::do_not_recommend]
impl<T: Tile<Element = E>, E> Stored<E> for T {}

type Index = Val<i32>;

const ZERO: Input = Input::Constant(tile_ir::Element::I32, 0);
