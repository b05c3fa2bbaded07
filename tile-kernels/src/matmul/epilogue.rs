//! What a user may do to a tile of sums before it is stored.

use tile_dsl::prelude::*;

use super::{M, N};

/// A tile of a product. Its extents are [`chosen`] for each launch.
pub type Sums = Tile_2<f32, M, N>;

/// Work that is fused into a product. The type is a kernel parameter, which holds whatever the work reads.
pub trait Epilogue: Parameter + Sized + 'static {
    /// Turns a tile of finished sums into results. The output's element is cast from them.
    fn apply(self, sums: Sums, place: Place) -> Sums;

    /// What a product calls. Work that needs the output's old tile overrides this, and loads it with `old`.
    fn update(self, sums: Sums, place: Place, old: &dyn Fn() -> Sums) -> Sums {
        _ = old;
        self.apply(sums, place)
    }
}

impl Epilogue for () {
    fn apply(self, sums: Sums, _: Place) -> Sums {
        sums
    }
}

/// Where a tile of sums lies in the result.
#[derive(Clone, Copy)]
pub struct Place {
    /// Which matrix of a batch it is in, or which group.
    pub batch: Val<i32>,
    pub(super) index: (Val<i32>, Val<i32>),
    /// The first row of its group, and the end.
    pub(super) group: Option<(Val<i32>, Val<i32>)>,
    /// The rows and columns of the whole result.
    pub(super) size: (Val<i32>, Val<i32>),
}

impl Place {
    /// Which tile it is, down and across. In a group, they count from its first row.
    pub fn tile_index(self) -> (Val<i32>, Val<i32>) {
        self.index
    }

    /// The number of each of its rows.
    pub fn rows(self) -> Tile_1<i32, M> {
        iota(shape![M]) + self.index.0 * resolved(M) + self.group.map_or(val(0), |(start, _)| start)
    }

    /// The number of each of its columns.
    pub fn columns(self) -> Tile_1<i32, N> {
        iota(shape![N]) + self.index.1 * resolved(N)
    }

    /// The same tile of a matrix as large as the result, such as a residual.
    #[device]
    #[track_caller]
    pub fn tile<E: Element>(self, matrix: &Tensor_2<E, -1, -1>) -> Sums {
        assert!(
            matrix.extent(0) == self.size.0 && matrix.extent(1) == self.size.1,
            "an epilogue's matrix must have the rows and columns of the result"
        );
        self.own_rows(matrix).tiles(shape![M, N]).load(self.index).cast()
    }

    /// Down each column, its element of a vector, such as a bias.
    #[device]
    #[track_caller]
    pub fn for_columns<E: Element>(self, vector: &Tensor_1<E, -1>) -> Sums {
        assert!(vector.extent(0) == self.size.1, "an epilogue's vector must have an element for each column");
        vector.tiles(shape![N]).load(self.index.1).cast::<f32>().spread(Axis::<0>)
    }

    /// Along each row, its element of a vector.
    #[device]
    #[track_caller]
    pub fn for_rows<E: Element>(self, vector: &Tensor_1<E, -1>) -> Sums {
        assert!(vector.extent(0) == self.size.0, "an epilogue's vector must have an element for each row");
        let vector = self.group.map_or(vector, |(start, end)| vector.slice(start..end));
        vector.tiles(shape![M]).load(self.index.0).cast::<f32>().spread(Axis::<1>)
    }

    /// The rows of `matrix` that the tile's index counts in.
    pub(super) fn own_rows<E: Element>(self, matrix: &Tensor_2<E, -1, -1>) -> &Tensor_2<E, -1, -1> {
        self.group.map_or(matrix, |(start, end)| matrix.slice((start..end, ..)))
    }

    /// Its matrix of a batch. A batch of one serves all.
    pub(super) fn matrix<E: Element>(self, batch: &Tensor_3<E, -1, -1, -1>) -> &Tensor_2<E, -1, -1> {
        batch.at(self.batch.min(batch.extent(0) - 1))
    }
}
