//! The fused kernels of a decoding step. With one token, each weight is used once, so a step takes as long as reading
//! the weights does. Each kernel is therefore a matrix-vector product, with what comes before and after it folded in.

use tile_dsl::Launch;
use tile_dsl::prelude::*;

/// The rows of weights that a block reads together.
const R: i32 = chosen(0);
/// The columns that it reads at once.
const K: i32 = chosen(1);

/// The `bf16` weights in one 16-byte load by each thread of a warp.
const WARP_LOAD: usize = 256;
/// The running sums of a block. Four warps hold so many, at 32 registers a thread.
const MOST_SUMS: usize = 4096;

/// `weights * x + bias`, where `x` may first go through an RMS norm.
#[derive(Parameter)]
pub struct Product<'a, E: Float, W: Float> {
    pub x: &'a Tensor_1<E, -1>,
    /// The gain, and what is added to the mean square.
    pub norm: Option<(&'a Tensor_1<W, -1>, Val<f32>)>,
    pub weights: &'a Tensor_2<W, -1, -1>,
    pub bias: Option<&'a Tensor_1<f32, -1>>,
    /// The length of `x`. Knowing it unrolls the loop, so a block's loads can all be in flight at once.
    pub inputs: Known<usize>,
}

impl<E: Float, W: Float> Product<'_, E, W> {
    /// `R` outputs from each of `firsts`. A norm's scale is applied to the sums, so `x` is read only once.
    fn outputs<const N: usize>(&self, firsts: [Val<i32>; N]) -> [Tile_1<f32, R>; N] {
        let mut sums = [full(shape![R, K], 0.0f32); N];
        let mut squares = full(shape![K], 0.0f32);
        for column in (0..self.inputs.0 as i32).step_by(resolved(K) as usize) {
            let mut x = self.x.load_at(column, shape![K]).cast::<f32>();
            if let Some((gain, _)) = self.norm {
                squares = x.mul_add(x, squares);
                x *= gain.load_at(column, shape![K]).cast::<f32>();
            }
            let x: Tile_2<f32, R, K> = x.spread(Axis::<0>);
            for (sum, first) in sums.iter_mut().zip(firsts) {
                *sum = self.weights.load_at((first, column), shape![R, K]).cast::<f32>().mul_add(x, *sum);
            }
        }
        let scale = self
            .norm
            .map(|(_, epsilon)| (reduce_sum(squares, Axis::<0>) / self.inputs.0 as f32 + epsilon).sqrt().recip());
        std::array::from_fn(|index| {
            let sum = reduce_sum(sums[index], Axis::<1>);
            let sum = scale.map_or(sum, |scale| sum * scale);
            self.bias.map_or(sum, |bias| sum + bias.load_at(firsts[index], shape![R]))
        })
    }
}

/// Projects one token, turns its queries and keys by its position, and appends its keys and values to the cache.
///
/// `queries` is `[head, half, pair]`, and `cache` is `[position, head, half, pair]` with the heads of keys before those
/// of values. A block has some pairs of one head, of any of the three. No partition says that, so it stores through
/// atomics, which need no `unsafe`.
#[kernel]
pub fn project_rotate_append<E: Float, W: Float>(
    queries: &Atomic_3<E, -1, 2, -1>,
    cache: &Atomic_4<E, -1, -1, 2, -1>,
    product: Product<'_, E, W>,
    frequencies: &Tensor_1<f32, -1>,
    length: &Tensor_1<i32, 1>,
) {
    let (head, part, _) = get_tile_block_id();
    let (heads, pairs, position) = (queries.extent(0), queries.extent(2), length.get(0) - 1);
    let first = head * pairs * 2 + part * resolved(R);
    let [low, high] = product.outputs([first, first + pairs]);

    let is_value = head >= heads + cache.extent(1) / 2;
    let angle = frequencies.tiles(shape![R]).padded(0.0).load(part) * select(is_value, 0, position).cast::<f32>();
    let (sin, cos) = (angle.sin(), angle.cos());
    let halves = [low * cos - high * sin, high * cos + low * sin];
    for (half, tile) in (0..2).zip(halves) {
        if head < heads {
            queries.at(head).at(half).tiles(shape![R]).store(part, tile.cast::<E>());
        } else {
            cache.at(position).at(head - heads).at(half).tiles(shape![R]).store(part, tile.cast::<E>());
        }
    }
}

/// `residual += product`.
#[kernel]
pub fn project_add<E: Float, W: Float>(residual: &mut Tensor_1<E, R>, product: Product<'_, E, W>) {
    let [sum] = product.outputs([residual.tile_index() * resolved(R)]);
    residual.store((residual.load().cast::<f32>() + sum).cast());
}

/// `hidden = silu(gate) * up`, where the product gives all the gates and then all the ups.
#[kernel]
pub fn project_swiglu<E: Float, W: Float>(hidden: &mut Tensor_1<E, R>, product: Product<'_, E, W>) {
    let first = hidden.tile_index() * resolved(R);
    let [gate, up] = product.outputs([first, first + product.weights.extent(0) / 2]);
    hidden.store((gate / ((-gate).exp() + 1.0) * up).cast());
}

/// `logits = product`. They stay `f32`, since rounding them would tie tokens that differ.
#[kernel]
pub fn project_logits<E: Float, W: Float>(logits: &mut Tensor_1<f32, R>, product: Product<'_, E, W>) {
    let [sum] = product.outputs([logits.tile_index() * resolved(R)]);
    logits.store(sum);
}

/// Appends the token that was just chosen to the text.
#[kernel]
pub fn advance(text: &mut Tensor_1<i32, -1>, length: &mut Tensor_1<i32, 1>, token: &Tensor_1<i32, 1>) {
    text.store_at(length.get(0), token.load());
    length.store(length.load() + 1);
}

/// Adds a bias to each row of a prompt.
#[kernel]
pub fn add_bias<E: Float>(rows: &mut Tensor_2<E, 1, 1024>, bias: &Tensor_1<f32, -1>) {
    let bias = bias.tiles(shape![1024]).load(rows.tile_index().1);
    rows.store((rows.load().cast::<f32>() + bias.spread(Axis::<0>)).cast());
}

/// How the blocks of a launch share out a matrix.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub rows: usize,
    columns: usize,
    warps: usize,
}

impl Tiling {
    /// For a matrix of which each block reads this many `runs` of rows, each at most `longest`.
    pub fn new(device: &Device, [outputs, inputs]: [usize; 2], runs: usize, longest: usize) -> Tiling {
        let columns = (1 << inputs.trailing_zeros()).clamp(64, 512);
        let rows = match device.hardware() {
            // The interpreter pays for each op, so its tiles are large, but stay in the cache.
            None => 4096 / columns,
            // A GPU needs blocks for all its multiprocessors, and a whole load for each warp. Beyond that, more rows
            // share the work on `x`.
            Some(gpu) => {
                let shared_out = (outputs / runs / (4 * gpu.multiprocessors as usize)).max(1);
                (1 << shared_out.ilog2()).clamp(WARP_LOAD.div_ceil(columns), MOST_SUMS / runs / columns)
            }
        };
        let rows = rows.min(longest.next_power_of_two());
        Tiling { rows, columns, warps: (columns / WARP_LOAD).max((runs * rows * columns).div_ceil(MOST_SUMS / 4)) }
    }

    pub fn launch(self, kernel: Launch<'_>) -> Result<(), Error> {
        kernel.extents([self.rows, self.columns]).warps(self.warps as u32).launch()
    }
}
