//! The problems of the library's matmul and attention.

use serde::Serialize;

use crate::problems::Spec;

/// How a function is called.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    /// `matmul` of a batch, with K-major weights.
    Matmul,
    /// The same of one matrix, with a bias and a ReLU.
    Fused,
    /// `grouped_matmul`, with groups of one length.
    Grouped,
    /// `matmul` of `e4m3`, with a scale for each row and column.
    Scaled,
    /// `int4_matmul`, in groups of [`INT4_GROUP`].
    Int4,
    /// Causal `attention`.
    Causal,
    /// The same, within a quarter of the positions.
    Window,
    /// The same as `Causal`, with the batch passed as segments.
    Packed,
    /// Causal `attention` and then `attention_backward`. The gradient of the queries is checked.
    Backward,
    /// `decode_attention`.
    Decode,
}

/// How many weights share a scale.
pub const INT4_GROUP: usize = 128;

/// How many heads of queries share one of keys.
pub const GROUP: usize = 4;

/// A function, at one size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct DenseWork {
    /// What is called.
    pub function: Function,
    /// The batch, m, n and k; or the batch, the positions, the heads of keys and their size.
    pub size: [usize; 4],
}

impl DenseWork {
    /// Every problem, at its full size or at one that a simulator runs quickly.
    pub fn all(rehearsal: bool) -> impl Iterator<Item = DenseWork> {
        use Function::*;
        let (square, skinny, vector) = ([1, 4096, 4096, 4096], [1, 16, 4096, 14336], [1, 1, 28672, 8192]);
        let table: [(_, _, &[_]); _] = [
            (Matmul, [2, 24, 32, 64], &[square, skinny, vector, [1, 4080, 4112, 4048], [64, 512, 512, 512]]),
            (Fused, [1, 24, 32, 64], &[square, skinny]),
            (Grouped, [2, 24, 32, 64], &[[8, 1024, 4096, 4096], [64, 96, 2048, 4096]]),
            (Scaled, [1, 16, 32, 128], &[square, skinny]),
            (Int4, [1, 2, 64, 256], &[skinny, vector]),
            (Causal, [1, 32, 1, 64], &[[2, 8192, 8, 128], [8, 2048, 8, 64], [4, 4096, 8, 96], [2, 4096, 4, 256]]),
            (Window, [1, 32, 1, 64], &[[2, 8192, 8, 128]]),
            (Packed, [2, 16, 1, 64], &[[16, 1000, 8, 128]]),
            (Backward, [1, 32, 1, 64], &[[2, 4096, 8, 128], [8, 2048, 8, 64]]),
            (Decode, [2, 32, 1, 64], &[[32, 4096, 8, 128], [1, 65536, 8, 128]]),
        ];
        let sizes = |(function, small, large): (_, _, &[_])| {
            let sizes = if rehearsal { vec![small] } else { large.to_vec() };
            sizes.into_iter().map(move |size| DenseWork { function, size })
        };
        table.map(sizes).into_iter().flatten()
    }

    /// Whether it is attention.
    pub fn attends(&self) -> bool {
        use Function::*;
        matches!(self.function, Causal | Window | Packed | Backward | Decode)
    }

    /// The start of its name. What memory bounds has a family of its own.
    pub fn family(&self) -> String {
        let streams = self.function == Function::Decode || self.function == Function::Matmul && self.size[1] == 1;
        let kind = if streams {
            "stream"
        } else if self.attends() {
            "attention"
        } else {
            "product"
        };
        format!("dense/{kind}/{:?}", self.function).to_lowercase()
    }

    /// The inputs and the output. Attention's are `[batch, position, head, column]`.
    pub fn arrays(&self) -> (Vec<Spec>, Spec) {
        let spec = Spec::new;
        if self.attends() {
            let [batch, positions, heads, columns] = self.size;
            let queries = if self.function == Function::Decode { 1 } else { positions };
            let (q, k) = (spec("bf16", &[batch, queries, GROUP * heads, columns]), spec("bf16", &self.size));
            let d_out = (self.function == Function::Backward).then(|| q.clone());
            return ([q.clone(), k.clone(), k].into_iter().chain(d_out).collect(), q);
        }
        let [batch, m, n, k] = self.size;
        let factors = |element| [m, n].map(|rows| spec(element, &[batch, rows, k])).to_vec();
        let inputs = match self.function {
            Function::Fused => [factors("bf16"), vec![spec("bf16", &[n])]].concat(),
            Function::Scaled => [factors("e4m3"), vec![spec("f32", &[m, 1]), spec("f32", &[1, n])]].concat(),
            // The bits of each `f32` are eight weights.
            Function::Int4 => {
                vec![spec("bf16", &[1, m, k]), spec("f32", &[n, k / 8]), spec("bf16", &[k / INT4_GROUP, n])]
            }
            _ => factors("bf16"),
        };
        (inputs, spec("bf16", &[batch, m, n]))
    }
}
