//! The problems for the library's functions that stream through rows and whole arrays.

use serde::Serialize;

use crate::problems::Spec;

/// A function of `tile_dsl::kernels`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Function {
    Softmax,
    SoftmaxBackward,
    CrossEntropy,
    CrossEntropyBackward,
    CrossEntropyInPlace,
    LayerNorm,
    LayerNormBackward,
    RmsNorm,
    RmsNormBackward,
    AddRmsNorm,
    Rope,
    Swiglu,
    Embedding,
    Greedy,
    Sum,
    ArraySum,
    /// `locate_in_rows`. The result is each row's largest element.
    Argmax,
    ArrayArgmax,
    Scan,
    ArrayScan,
    Transpose,
    /// From a view that leaves out the first [`MARGIN`] elements of each row.
    Copy,
    /// With [`TOP_K`] and [`TOP_P`]. The result is each chosen token's logit.
    Sample,
    Sort,
    ArraySort,
    Fill,
    FillNormal,
    FillBits,
}

/// The size of a head in [`Function::Rope`].
pub const HEAD: usize = 128;
/// See [`Function::Copy`].
pub const MARGIN: usize = 64;
/// See [`Function::Sample`].
pub const TOP_K: usize = 50;
/// See [`Function::Sample`].
pub const TOP_P: f32 = 0.9;

/// A row's label, id or position, which the peers work out too.
pub fn index_for(row: usize, count: usize) -> usize {
    row * 7919 % count
}

/// A function on a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RowWork {
    /// What is called.
    pub function: Function,
    /// The rows and columns of its first input.
    pub size: [usize; 2],
}

impl RowWork {
    /// Those under `rows/` should run at the speed of memory, and those under `draws/` are bound by arithmetic.
    pub fn family(&self) -> String {
        use Function::*;
        let group = match self.function {
            Softmax | SoftmaxBackward | CrossEntropy | CrossEntropyBackward | CrossEntropyInPlace => "rows/exp",
            LayerNorm | LayerNormBackward | RmsNorm | RmsNormBackward | AddRmsNorm => "rows/norm",
            Rope | Swiglu | Embedding | Greedy => "rows/model",
            Sum | ArraySum | Argmax | ArrayArgmax | Scan | ArrayScan | Transpose | Copy => "rows/array",
            Sample | Sort | ArraySort | Fill | FillNormal | FillBits => "draws",
        };
        format!("{group}/{}", serde_json::json!(self.function).as_str().expect("a variant is a name"))
    }

    /// The inputs, and the output that is checked.
    pub fn arrays(&self) -> (Vec<Spec>, Spec) {
        use Function::*;
        let [rows, columns] = self.size;
        let spec = Spec::new;
        let (wide, narrow, gain) = (spec("f32", &self.size), spec("bf16", &self.size), spec("bf16", &[columns]));
        let (inputs, output) = match self.function {
            Softmax | CrossEntropyBackward | CrossEntropyInPlace | Rope | Embedding => (vec![&narrow], narrow.clone()),
            SoftmaxBackward | Swiglu => (vec![&narrow; 2], narrow.clone()),
            CrossEntropy | Greedy => (vec![&narrow], spec("f32", &[rows])),
            LayerNorm => (vec![&narrow, &gain, &gain], narrow.clone()),
            RmsNorm => (vec![&narrow, &gain], narrow.clone()),
            LayerNormBackward | RmsNormBackward | AddRmsNorm => (vec![&narrow, &gain, &narrow], narrow.clone()),
            Sum | ArraySum | Argmax | ArrayArgmax | Sample => (vec![&wide], spec("f32", &[rows])),
            Scan | ArrayScan | Sort | ArraySort | Fill | FillNormal | FillBits => (vec![&wide], wide.clone()),
            Transpose => (vec![&wide], spec("f32", &[columns, rows])),
            Copy => (vec![&wide], spec("f32", &[rows, columns - MARGIN])),
        };
        (inputs.into_iter().cloned().collect(), output)
    }

    /// What it must write besides the output that is checked.
    pub fn other_bytes(&self) -> usize {
        if self.function == Function::AddRmsNorm { size_of::<u16>() * self.size[0] * self.size[1] } else { 0 }
    }

    /// Each function at its sizes, or in a rehearsal at one small one. A whole array is one row.
    pub fn all(rehearsal: bool) -> impl Iterator<Item = RowWork> {
        use Function::*;
        let groups: [(&[Function], &[[usize; 2]]); _] = [
            (&[Softmax, SoftmaxBackward, Rope, Swiglu, Embedding], &[[32768, 4096], [93_001, 1536]]),
            (&[LayerNorm, LayerNormBackward, RmsNorm, RmsNormBackward, AddRmsNorm], &[[32768, 4096], [93_001, 1536]]),
            (&[CrossEntropy, CrossEntropyBackward, CrossEntropyInPlace, Greedy], &[[4096, 32768], [1100, 128_256]]),
            (&[Sum, Argmax, Scan], &[[16384, 4096]]),
            (&[ArraySum, ArrayArgmax, ArrayScan], &[[1, 1 << 26]]),
            (&[Transpose, Copy, Fill, FillNormal, FillBits], &[[16384, 4096], [9001, 8200]]),
            (&[Sort], &[[16384, 1024]]),
            (&[Sample], &[[64, 128_256], [1, 49152]]),
            (&[ArraySort, Softmax, RmsNorm, CrossEntropy, Sample], &[[1, 1 << 24]]),
        ];
        groups.into_iter().flat_map(move |(functions, sizes)| {
            let sizes = if rehearsal { vec![[sizes[0][0].min(2), 2 * HEAD]] } else { sizes.to_vec() };
            sizes.into_iter().flat_map(|size| functions.iter().map(move |&function| RowWork { function, size }))
        })
    }
}
