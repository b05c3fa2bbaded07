//! The problems that are timed on a GPU.

use serde::Serialize;

use crate::dense_problems::DenseWork;
use crate::expression_problems::ExpressionWork;
use crate::row_problems::RowWork;

/// What is computed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Work {
    /// A `bf16` product.
    Matmul {
        /// m, n and k.
        size: [usize; 3],
        /// Whether each factor is stored as its transpose.
        transposed: [bool; 2],
    },
    /// A product of K-major `e4m3` factors, as `bf16`.
    Fp8Matmul {
        /// m, n and k.
        size: [usize; 3],
        /// Whether the sums stay in the tensor cores, and are not moved to `f32` every 128 of k.
        fast: bool,
    },
    /// A `bf16` product with K-major weights, and what follows it.
    Linear {
        /// m, n and k.
        size: [usize; 3],
        /// What follows.
        epilogue: Epilogue,
    },
    /// Attention forward, in `bf16`.
    Attention {
        /// Heads, positions and the size of a head.
        size: [usize; 3],
        /// Whether a position sees none after it.
        causal: bool,
    },
    /// The sum of two `f32` vectors.
    Add {
        /// Their length.
        count: usize,
    },
    /// An `f32` transpose.
    Transpose {
        /// The input's rows and columns.
        size: [usize; 2],
    },
    /// The softmax of each `f32` row.
    Softmax {
        /// Rows and columns.
        size: [usize; 2],
    },
    /// Each `bf16` row over its root mean square, times a gain.
    Rmsnorm {
        /// Rows and columns.
        size: [usize; 2],
        /// What is added to the mean square.
        epsilon: f32,
    },
    /// A library function that streams through a matrix.
    Rows(RowWork),
    /// The library's matmul or attention.
    Dense(DenseWork),
    /// An array expression.
    Expression(ExpressionWork),
    /// An `Add` of one tile, of which only the host's time counts.
    Launch,
}

/// What is fused with a product.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Epilogue {
    /// A bias is added.
    Bias,
    /// A bias, and then GELU in its tanh form.
    Gelu,
    /// The SiLU of the product, times a second product.
    Swiglu,
}

/// A row-major array.
#[derive(Clone, Debug, Serialize)]
pub struct Spec {
    /// Its extents.
    pub shape: Vec<usize>,
    /// `f32`, `bf16` or `e4m3`.
    pub element: &'static str,
    /// An input's values are spread evenly between this and its negative.
    pub bound: f32,
    /// Whether the kernel takes its transpose.
    pub transposed: bool,
}

impl Spec {
    /// One that is taken as it lies. As an input, its values have a variance of 1.
    pub fn new(element: &'static str, shape: &[usize]) -> Spec {
        Spec { shape: shape.into(), element, bound: 3f32.sqrt(), transposed: false }
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    fn bytes(&self) -> usize {
        let width = match self.element {
            "f32" => 4,
            "bf16" => 2,
            _ => 1,
        };
        width * self.count()
    }
}

/// Some work, with its arrays.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    /// A path that starts with its family, such as `matmul/nt/512x512x512`.
    pub name: String,
    /// What is computed.
    pub work: Work,
    /// What is read.
    pub inputs: Vec<Spec>,
    /// What is written.
    pub output: Spec,
    /// The bytes of all of them.
    pub bytes: usize,
}

/// The elements of [`Work::Launch`].
pub const LAUNCH_COUNT: usize = 1024;

/// What [`Work::Rmsnorm`] adds to the mean square.
pub const EPSILON: f32 = 1e-5;

impl Problem {
    /// Names the work and lays out its arrays. The inputs have a variance of 1, and so does a fused product.
    pub fn new(work: Work) -> Problem {
        let spec = Spec::new;
        let factor = |element, [rows, columns]: [usize; 2], transposed| Spec {
            transposed,
            ..spec(element, &if transposed { [columns, rows] } else { [rows, columns] })
        };
        let vectors = |count| (vec![spec("f32", &[count]); 2], spec("f32", &[count]));
        let (family, size, (inputs, output)): (String, &[usize], _) = match &work {
            Work::Matmul { size: size @ [m, n, k], transposed } => {
                let [a, b] = transposed.map(|transposed| if transposed { 't' } else { 'n' });
                let inputs = vec![factor("bf16", [*m, *k], transposed[0]), factor("bf16", [*k, *n], transposed[1])];
                (format!("matmul/{a}{b}"), size, (inputs, spec("bf16", &[*m, *n])))
            }
            Work::Fp8Matmul { size: size @ [m, n, k], fast } => {
                let inputs = vec![factor("e4m3", [*m, *k], false), factor("e4m3", [*k, *n], true)];
                let family = if *fast { "matmul/fp8/fast" } else { "matmul/fp8/promoted" };
                (family.into(), size, (inputs, spec("bf16", &[*m, *n])))
            }
            Work::Linear { size: size @ [m, n, k], epilogue } => {
                let weight = Spec { bound: (3.0 / *k as f32).sqrt(), ..factor("bf16", [*k, *n], true) };
                let last = if *epilogue == Epilogue::Swiglu { weight.clone() } else { spec("bf16", &[*n]) };
                let inputs = vec![spec("bf16", &[*m, *k]), weight, last];
                (format!("fused/{epilogue:?}").to_lowercase(), size, (inputs, spec("bf16", &[*m, *n])))
            }
            Work::Attention { size, causal } => {
                let family = format!("attention/{}/{}", size[2], if *causal { "causal" } else { "full" });
                (family, size, (vec![spec("bf16", size); 3], spec("bf16", size)))
            }
            Work::Add { count } => ("memory/add".into(), std::slice::from_ref(count), vectors(*count)),
            Work::Transpose { size } => {
                ("memory/transpose".into(), size, (vec![spec("f32", size)], spec("f32", &[size[1], size[0]])))
            }
            Work::Softmax { size } => ("memory/softmax".into(), size, (vec![spec("f32", size)], spec("f32", size))),
            Work::Rmsnorm { size, .. } => (
                "memory/rmsnorm".into(),
                size,
                (vec![spec("bf16", size), spec("bf16", &size[1..])], spec("bf16", size)),
            ),
            Work::Rows(rows) => (rows.family(), &rows.size, rows.arrays()),
            Work::Dense(dense) => (dense.family(), &dense.size, dense.arrays()),
            Work::Expression(work) => (work.family(), &work.size, work.arrays()),
            Work::Launch => ("launch/add".into(), &[LAUNCH_COUNT], vectors(LAUNCH_COUNT)),
        };
        let size: Vec<String> = size.iter().map(usize::to_string).collect();
        let bytes = inputs.iter().chain([&output]).map(Spec::bytes).sum::<usize>();
        let bytes = bytes + if let Work::Rows(rows) = work { rows.other_bytes() } else { 0 };
        Problem { name: format!("{family}/{}", size.join("x")), work, inputs, output, bytes }
    }

    /// The plain matmul that does the same multiplications as a fused one.
    pub fn unfused(&self) -> Option<Problem> {
        let Work::Linear { size: [m, n, k], epilogue } = self.work else { return None };
        let n = if epilogue == Epilogue::Swiglu { 2 * n } else { n };
        Some(Problem::new(Work::Matmul { size: [m, n, k], transposed: [false, true] }))
    }
}

/// The sizes of each family, with those that tell the most first.
struct Sizes {
    matmul: &'static [[usize; 3]],
    /// A product whose pitches TMA cannot take, nor can any fp8 peer.
    unaligned: [usize; 3],
    /// These are among `matmul`.
    fused: &'static [[usize; 3]],
    positions: &'static [usize],
    /// Heads times positions times the size of a head.
    attention_elements: usize,
    /// `f32` rows and columns. A row of `bf16` is twice as long.
    memory: &'static [[usize; 2]],
}

const ON_A_GPU: Sizes = Sizes {
    matmul: &[
        [4096; 3],
        [8192; 3],
        [2048; 3],
        [1024; 3],
        [512; 3],
        [128, 8192, 4096],
        [16384, 256, 4096],
        [8192, 8192, 512],
        [4080, 4112, 4048],
    ],
    unaligned: [2049, 2047, 2051],
    fused: &[[4096; 3], [8192, 8192, 512]],
    positions: &[8192, 1024, 16384, 2048, 4096],
    attention_elements: 1 << 25,
    memory: &[[16384, 4096], [131072, 1024], [32771, 8192]],
};

const IN_REHEARSAL: Sizes = Sizes {
    matmul: &[[144, 288, 272]],
    unaligned: [33, 31, 35],
    fused: &[[144, 288, 272]],
    positions: &[256],
    attention_elements: 1 << 15,
    memory: &[[3, 1024]],
};

/// Every problem, at its full size or at one that a simulator runs quickly.
pub fn all(rehearsal: bool) -> Vec<Problem> {
    let sizes = if rehearsal { IN_REHEARSAL } else { ON_A_GPU };
    let mut works = vec![Work::Launch];
    for transposed in [[false, true], [false, false], [true, false], [true, true]] {
        works.extend(sizes.matmul.iter().chain([&sizes.unaligned]).map(|&size| Work::Matmul { size, transposed }));
    }
    for &size in sizes.matmul {
        works.extend([false, true].map(|fast| Work::Fp8Matmul { size, fast }));
    }
    for &[m, n, k] in sizes.fused {
        let epilogues = [(Epilogue::Bias, n), (Epilogue::Gelu, n), (Epilogue::Swiglu, n / 2)];
        works.extend(epilogues.map(|(epilogue, n)| Work::Linear { size: [m, n, k], epilogue }));
    }
    for &positions in sizes.positions {
        for (depth, causal) in [(128, true), (128, false), (64, true), (64, false)] {
            let heads = sizes.attention_elements / positions / depth;
            works.push(Work::Attention { size: [heads, positions, depth], causal });
        }
    }
    for &size @ [rows, columns] in sizes.memory {
        works.extend([Work::Add { count: rows * columns }, Work::Transpose { size }, Work::Softmax { size }]);
        works.push(Work::Rmsnorm { size: [rows, 2 * columns], epsilon: EPSILON });
    }
    works.extend(RowWork::all(rehearsal).map(Work::Rows));
    works.extend(DenseWork::all(rehearsal).map(Work::Dense));
    works.extend(ExpressionWork::all(rehearsal).map(Work::Expression));
    works.into_iter().map(Problem::new).collect()
}
