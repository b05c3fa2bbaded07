//! Writes a design as tile IR.
//!
//! A step's tile has only the axes that the step varies along and that the kernel's tile is longer than 1 along. Every
//! load is padded, and the few steps that must skip the overhang are masked here, so no length is ever in doubt.

mod steps;
mod sweeps;

use smallvec::SmallVec;
use tile_core::expr::untyped::AxisSet;
use tile_ir::{Comparison, Element, KernelBuilder, MAX_RANK, Op, Shape, Type, Value, Values, View};

use super::Parameters;
use super::design::{Design, StepId, TensorId};

/// A tile of the library's product, and a way to load what its output holds.
pub struct Product<'a> {
    pub sums: Value,
    pub old: &'a dyn Fn(&mut KernelBuilder) -> Value,
}

pub struct Tracer<'a> {
    kernel: &'a mut KernelBuilder,
    design: &'a Design,
    parameters: &'a Parameters,
    product: Option<Product<'a>>,
    tile: SmallVec<[u32; MAX_RANK]>,
    /// Which tile is being worked on, along each axis.
    index: Values,
    extents: Values,
    /// Each step's tile, once it has been worked out for that index.
    tiles: Vec<Option<Value>>,
}

impl<'a> Tracer<'a> {
    /// Records a whole kernel.
    pub fn kernel(kernel: &'a mut KernelBuilder, parameters: &'a Parameters) {
        let design = parameters.design;
        let index = |axis| if design.reduced.has(axis) { kernel.int(0) } else { kernel.block_index(axis) };
        let (index, tiles) = ((0..design.tile.len()).map(index).collect(), vec![None; design.steps.len()]);
        let (tile, extents) = (design.tile.clone(), Values::new());
        let mut tracer = Tracer { kernel, design, parameters, product: None, tile, index, extents, tiles };
        tracer.extents = (0..design.tile.len()).map(|axis| tracer.extent(axis)).collect();
        tracer.sweep_all();
    }

    /// Records the work on the tile of a product at this index, and gives its results as `f32`s.
    pub fn epilogue(
        kernel: &'a mut KernelBuilder,
        parameters: &'a Parameters,
        product: Product<'a>,
        index: [Value; 3],
    ) -> Value {
        let (design, shape) = (parameters.design, kernel.type_of(product.sums).shape);
        let (tile, tiles) = ([1].into_iter().chain(shape.extents()).collect(), vec![None; design.steps.len()]);
        let (product, index, extents) = (Some(product), index[..].into(), Values::new());
        let mut tracer = Tracer { kernel, design, parameters, product, tile, index, extents, tiles };
        let results = tracer.spread(design.stores[0].1, design.tensors[0].axes);
        let results = tracer.kernel.reshape(results, shape);
        tracer.kernel.cast(results, Element::F32)
    }

    /// An axis's extent. Once the host has checked that tensors agree on it, the compiler treats theirs as one.
    fn extent(&mut self, axis: usize) -> Value {
        let spanning = self.design.tensors.iter().enumerate().filter(|(_, form)| form.spans.has(axis));
        let mut extents = spanning.map(|(tensor, form)| {
            let later = form.axes.iter().filter(|&other| other > axis).count();
            self.parameters.tensors[tensor].extent(form.rank - 1 - later)
        });
        let extent = extents.next().or(self.scalar(self.design.extents[axis])).expect("an axis has one or the other");
        for other in extents {
            let agrees = self.kernel.compare(Comparison::Eq, other, extent);
            self.kernel.assert(agrees, "the tensors of a fused kernel have equal extents");
        }
        extent
    }

    fn view(&self, tensor: TensorId) -> &'a View {
        &self.parameters.tensors[tensor - self.design.library_tensors]
    }

    fn scalar(&self, scalar: Option<u16>) -> Option<Value> {
        scalar.map(|scalar| self.parameters.scalars[usize::from(scalar)])
    }

    /// Those of some axes that a tile has.
    fn long(&self, axes: AxisSet) -> AxisSet {
        axes.iter().filter(|&axis| self.tile[axis] > 1).collect()
    }

    fn shape_along(&self, axes: impl Iterator<Item = usize>) -> Shape {
        let extents: SmallVec<[u32; MAX_RANK]> = axes.map(|axis| self.tile[axis]).collect();
        Shape::new(&extents).expect("the kernel's tile is one")
    }

    fn shape(&self, axes: AxisSet) -> Shape {
        self.shape_along(self.long(axes).iter())
    }

    /// Where an axis lies in a tile along `axes`.
    fn place(&self, axis: usize, axes: AxisSet) -> usize {
        self.long(axes).iter().filter(|&other| other < axis).count()
    }

    /// A tile along `from`, repeated along the rest of `to`.
    fn repeat(&mut self, tile: Value, from: AxisSet, to: AxisSet) -> Value {
        let (ty, shape) = (self.kernel.type_of(tile), self.shape(to));
        if ty.shape.rank() == shape.rank() || ty.is_scalar() {
            return self.kernel.broadcast(tile, shape);
        }
        let places = self.long(from).iter().map(|axis| self.place(axis, to) as u8).collect();
        self.kernel.value(Op::Broadcast(places), &[tile], ty.with_shape(shape))
    }

    /// As [`Tracer::repeat`], for an element-wise op, which takes a scalar as it is.
    fn align(&mut self, tile: Value, from: AxisSet, to: AxisSet) -> Value {
        if self.kernel.type_of(tile).is_scalar() { tile } else { self.repeat(tile, from, to) }
    }

    /// A step's tile, along these axes.
    fn spread(&mut self, step: StepId, axes: AxisSet) -> Value {
        let tile = self.step(step);
        self.repeat(tile, self.design.steps[step].axes, axes)
    }

    /// How many positions of the current tile lie below `limit` along an axis.
    fn length_below(&mut self, axis: usize, limit: Value) -> Value {
        let size = self.tile[axis];
        self.kernel.value(Op::Span { scale: size, size }, &[limit, self.index[axis]], Type::I32)
    }

    /// The mask of those positions, for an element-wise op along `axes`.
    fn is_below(&mut self, axis: usize, limit: Value, axes: AxisSet) -> Value {
        let (within, length) = (self.within_tile(axis), self.length_below(axis, limit));
        let mask = self.kernel.compare(Comparison::Lt, within, length);
        self.align(mask, AxisSet(1 << axis), axes)
    }

    /// The positions along an axis, counted from the tile's start.
    fn within_tile(&mut self, axis: usize) -> Value {
        if self.tile[axis] == 1 { self.kernel.int(0) } else { self.kernel.iota(self.shape_along([axis].into_iter())) }
    }

    fn store(&mut self, tensor: TensorId, tile: Value) {
        let form = self.design.tensors[tensor];
        let mut index: Values = form.axes.iter().map(|axis| self.index[axis]).collect();
        let mut sides: SmallVec<[u32; MAX_RANK]> = form.axes.iter().map(|axis| self.tile[axis]).collect();
        if form.rank > index.len() {
            index.insert(0, self.share().0);
            sides.insert(0, 1);
        }
        let tile = self.kernel.reshape(tile, Shape::new(&sides).expect("the kernel's tile is one"));
        self.kernel.store(self.view(tensor), &index, tile);
    }
}
