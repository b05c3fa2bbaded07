//! The parts of a tensor, and which part a piece is.

use super::*;

type Index = Val<i32>;

tile_macro::variadic! {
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
