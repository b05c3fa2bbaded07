//! The library's call for each of [`RowWork`]'s problems, and its right answer.

use anyhow::Result;
use bench::problems::EPSILON;
use bench::row_problems::{Function, HEAD, MARGIN, RowWork, TOP_K, TOP_P, index_for};
use tile_dsl::kernels::{self, Extreme, Pairs, Reduction, Sampling};
use tile_dsl::prelude::*;
use workloads::reference;

use crate::arrays;
use crate::sweep::Contest;

/// Powers of two, so that every side has the same angles.
fn frequency(pair: usize) -> f32 {
    0.5f32.powi(pair as i32 / 4)
}

/// An element of the output, and how far from it a result may be. `input` gives an element of an input.
pub fn element(
    RowWork { function, size: [rows, width] }: RowWork,
    position: usize,
    input: &dyn Fn(usize, usize) -> f64,
) -> (f64, f64) {
    use Function::*;
    let (row, column) = match function {
        CrossEntropy | Greedy | Sum | ArraySum | Argmax | ArrayArgmax | Sample => (position, 0),
        _ => (position / width, position % width),
    };
    let row_of = |which, row: usize| (0..width).map(|column| input(which, row * width + column)).collect::<Vec<_>>();
    let (x, gain, label, epsilon) =
        (|| row_of(0, row), || row_of(1, 0), [index_for(row, width) as i64], EPSILON.into());
    let ranked = |rank: usize| *x().select_nth_unstable_by(rank, f64::total_cmp).1;
    // A few roundings to bf16, in terms as large as `scale`.
    let near = |value: f64, scale: f64| (value, (value.abs() + scale) / 64.0);
    match function {
        Softmax => near(reference::softmax(&x(), width)[column], 0.0),
        SoftmaxBackward => {
            let (dy, y) = (x(), row_of(1, row));
            near(reference::softmax_backward(&dy, &y, width)[column], (width as f64).sqrt())
        }
        CrossEntropy => (reference::cross_entropy(&x(), width, &label)[0], 1e-3),
        CrossEntropyBackward | CrossEntropyInPlace => {
            near(reference::cross_entropy_backward(&[1.0], &x(), width, &label)[column], 0.0)
        }
        LayerNorm => near(reference::layer_norm(&x(), &gain(), &row_of(2, 0), epsilon)[column], 1.0),
        RmsNorm => near(reference::rmsnorm(&x(), &gain(), epsilon)[column], 0.0),
        AddRmsNorm => {
            let sums: Vec<_> = x().iter().zip(row_of(2, row)).map(|(x, residual)| x + residual).collect();
            near(reference::rmsnorm(&sums, &gain(), epsilon)[column], 0.0)
        }
        LayerNormBackward | RmsNormBackward => {
            let is_centred = function == LayerNormBackward;
            near(reference::norm_backward(&row_of(2, row), &x(), &gain(), epsilon, is_centred)[0][column], 0.1)
        }
        Rope => {
            let (sin, cos) = f64::from(index_for(row, width) as f32 * frequency(column % (HEAD / 2))).sin_cos();
            let sign = if column % HEAD < HEAD / 2 { -1.0 } else { 1.0 };
            near(input(0, position) * cos + sign * input(0, position ^ (HEAD / 2)) * sin, 0.1)
        }
        Swiglu => near(input(0, position) / (1.0 + (-input(0, position)).exp()) * input(1, position), 0.0),
        Embedding => (input(0, index_for(row, rows) * width + column), 0.0),
        Greedy | Argmax | ArrayArgmax => (ranked(width - 1), 0.0),
        Sample => {
            let (low, high) = (ranked(width - TOP_K), ranked(width - 1));
            ((low + high) / 2.0, (high - low) / 2.0 + 1e-6)
        }
        Sum | ArraySum => (x().iter().sum(), 1e-4 * (width as f64).sqrt()),
        Scan | ArrayScan => (x()[..=column].iter().sum(), 1e-3 * (width as f64).sqrt()),
        Transpose => (input(0, position % rows * width + position / rows), 0.0),
        Copy => (input(0, position + (position / (width - MARGIN) + 1) * MARGIN), 0.0),
        Sort | ArraySort => (ranked(column), 0.0),
        // Each side has its own generator.
        Fill => (0.5, 0.5),
        FillNormal => (0.0, 7.0),
        FillBits => (2f64.powi(31), 2f64.powi(31) - 1.0),
    }
}

#[kernel]
fn chosen_logits<E: Float, O: Float>(
    out: &mut Tensor_2<O, 1, 1>,
    logits: &Tensor_2<E, -1, -1>,
    tokens: &Tensor_1<i32, -1>,
) {
    let (_, row) = out.tile_index();
    out.store(logits.get((row, tokens.get(row))).cast::<O>());
}

#[kernel]
fn as_floats(y: &mut Tensor_2<f32, 1, 1024>, bits: &Tensor_2<u32, -1, -1>) {
    y.store(load_tile_like(bits, y).cast());
}

/// What a call needs besides its inputs and the output that is checked.
struct Extras<E> {
    indices: Array<i32, 1>,
    frequencies: Array<f32, 1>,
    ones: Array<f32, 1>,
    tokens: Array<i32, 1>,
    losses: Array<f32, 1>,
    gradients: [Array<E, 1>; 2],
    residual: Array<E, 2>,
    bits: Array<u32, 2>,
}

impl<E: Float> Extras<E> {
    fn new(device: &Device, RowWork { function, size: [rows, width] }: RowWork) -> Result<Self, Error> {
        let count = if function == Function::Embedding { rows } else { width };
        Ok(Extras {
            indices: device.upload([rows], &Vec::from_iter((0..rows).map(|row| index_for(row, count) as i32)))?,
            frequencies: device.upload([HEAD / 2], &Vec::from_iter((0..HEAD / 2).map(frequency)))?,
            ones: device.upload([rows], &vec![1.0; rows])?,
            tokens: device.zeros([rows])?,
            losses: device.zeros([rows])?,
            gradients: [device.zeros([width])?, device.zeros([width])?],
            residual: device.zeros([if function == Function::AddRmsNorm { rows } else { 0 }, width])?,
            bits: device.zeros([if function == Function::FillBits { rows } else { 0 }, width])?,
        })
    }
}

/// Queues a function. If `is_checked`, it also sets up what is changed in place, and turns tokens into their logits.
type Caller<E, O> = fn(Function, &mut Array<O, 2>, &[Array<E, 2>], &mut Extras<E>, bool) -> Result<(), Error>;

fn narrow(
    function: Function,
    y: &mut Array<bf16, 2>,
    x: &[Array<bf16, 2>],
    it: &mut Extras<bf16>,
    is_checked: bool,
) -> Result<(), Error> {
    use Function::*;
    match function {
        CrossEntropyInPlace | Rope if is_checked => y.copy_from(&x[0])?,
        AddRmsNorm if is_checked => it.residual.copy_from(&x[2])?,
        _ => {}
    }
    let ([rows, width], [dgain, dbias], vector) = (y.shape(), &mut it.gradients, |which: usize| x[which].at::<1>(0));
    match function {
        Softmax => kernels::softmax(y, &x[0]).launch(),
        SoftmaxBackward => kernels::softmax_backward(y, &x[0], &x[1]).launch(),
        CrossEntropyBackward => kernels::cross_entropy_backward(y, &it.ones, &x[0], &it.indices).launch(),
        CrossEntropyInPlace => kernels::cross_entropy_in_place(&mut it.losses, y, &it.indices, 1.0).launch(),
        LayerNorm => kernels::layer_norm(y, &x[0], vector(1), vector(2), EPSILON).launch(),
        LayerNormBackward => kernels::layer_norm_backward(y, dgain, dbias, &x[2], &x[0], vector(1), EPSILON).launch(),
        RmsNorm => kernels::rms_norm(y, &x[0], vector(1), EPSILON).launch(),
        RmsNormBackward => kernels::rms_norm_backward(y, dgain, &x[2], &x[0], vector(1), EPSILON).launch(),
        AddRmsNorm => kernels::add_rms_norm(y, &mut it.residual, &x[0], vector(1), EPSILON).launch(),
        Rope => kernels::rope(
            y.view_mut().reshape([rows, width / HEAD, HEAD])?,
            &it.indices,
            &it.frequencies,
            Pairs::Halves,
        )
        .launch(),
        Swiglu => kernels::swiglu(y, &x[0], &x[1]).launch(),
        Embedding => kernels::embedding(y, &x[0], &it.indices).launch(),
        _ => unreachable!("{function:?} gives `f32`"),
    }
}

fn to_wide<E: Float>(
    function: Function,
    y: &mut Array<f32, 2>,
    x: &[Array<E, 2>],
    it: &mut Extras<E>,
    is_checked: bool,
) -> Result<(), Error> {
    let (tokens, warm) =
        (it.tokens.view_mut(), Sampling { temperature: 1.0, top_k: Some(TOP_K), top_p: TOP_P, seed: 1 });
    match function {
        Function::CrossEntropy => return kernels::cross_entropy(y.view_mut().at(0), &x[0], &it.indices).launch(),
        Function::Argmax => kernels::locate_in_rows(tokens, &x[0], Extreme::Max).launch(),
        Function::ArrayArgmax => kernels::locate_in_array(tokens.at(0), &x[0], Extreme::Max).launch(),
        Function::Greedy => kernels::sample(tokens, &x[0], &it.indices, Sampling::default()).launch(),
        _ => kernels::sample(tokens, &x[0], &it.indices, warm).launch(),
    }?;
    if is_checked { chosen_logits(y.partition(), &x[0], &it.tokens).launch() } else { Ok(()) }
}

fn wide(
    function: Function,
    y: &mut Array<f32, 2>,
    x: &[Array<f32, 2>],
    it: &mut Extras<f32>,
    is_checked: bool,
) -> Result<(), Error> {
    match function {
        Function::Sum => kernels::reduce_rows(y.view_mut().at(0), &x[0], Reduction::Sum).launch(),
        Function::Scan => kernels::scan_rows(y, &x[0], Reduction::Sum, Direction::Forward).launch(),
        Function::Transpose => kernels::transpose_array(y, &x[0]).launch(),
        Function::Copy => kernels::copy(y, x[0].slice((.., MARGIN..))).launch(),
        Function::Sort => kernels::sort_rows(y, None, &x[0], Order::Ascending).launch(),
        Function::ArraySum => kernels::reduce_array(y.view_mut().reshape([])?, &x[0], Reduction::Sum).launch(),
        Function::ArrayScan => {
            kernels::scan_array(y.view_mut().at(0), &x[0], Reduction::Sum, Direction::Forward).launch()
        }
        Function::ArraySort => kernels::sort_array(y.view_mut().at(0), None, &x[0], Order::Ascending).launch(),
        Function::Fill => kernels::fill_uniform(y, 1).launch(),
        Function::FillNormal => kernels::fill_normal(y, 0.0, 1.0, 1).launch(),
        Function::FillBits => {
            kernels::fill_bits(&mut it.bits, 1).launch()?;
            if is_checked { as_floats(y.partition(), &it.bits).launch() } else { Ok(()) }
        }
        _ => to_wide(function, y, x, it, is_checked),
    }
}

/// Checks and times a function, with the tiles that it picks.
pub fn compete(contest: Contest<'_>, work: RowWork) -> Result<()> {
    match (contest.problem.inputs[0].element, contest.problem.output.element) {
        ("f32", _) => time(contest, work, wide),
        (_, "f32") => time(contest, work, to_wide::<bf16>),
        _ => time(contest, work, narrow),
    }
}

fn time<E: Float, O: Element>(contest: Contest<'_>, work: RowWork, call: Caller<E, O>) -> Result<()> {
    let (device, problem) = (&contest.bench.device, contest.problem);
    let (inputs, mut extras) = (arrays::inputs::<E, 2>(device, problem)?, Extras::new(device, work)?);
    let inputs: Vec<_> = inputs.chunks(problem.inputs.len()).collect();
    contest.call(|output, copy, is_checked| call(work.function, output, inputs[copy], &mut extras, is_checked))
}
