//! The views that arrays have, for expressions. Where an array's would panic, the expression holds an error.

use std::array;
use std::ops::Bound;

use super::Expr;
use super::affine::{Affine, Linear};
use super::tree::{Extents, Op, Tree};
use crate::Element;
use crate::array::{LayoutError, OneAbove, Ranges, Rank, range_within};

#[doc(hidden)]
impl<'a> Tree<'a> {
    /// The view whose shape and map `describe` works out from this one's shape.
    #[track_caller]
    pub fn view(
        &self,
        name: &'static str,
        describe: impl FnOnce(&[usize]) -> Result<(Extents, Affine), String>,
    ) -> Tree<'a> {
        let node = self.node();
        Tree::derive(&[self], || describe(&node.shape).map(|(shape, map)| (Op::View(name, map), node.element, shape)))
    }

    /// The view whose axis `i` is axis `axes[i]` of this one, or a new one of extent 1. The rest are fixed at `index`.
    #[track_caller]
    pub fn arrange(&self, name: &'static str, axes: &[Option<usize>], index: usize) -> Tree<'a> {
        self.view(name, |from| {
            let shape: Extents = axes.iter().map(|axis| axis.map_or(1, |axis| from[axis])).collect();
            let row = |axis| match axes.iter().position(|&kept| kept == Some(axis)) {
                Some(position) => Ok(Linear::along(position, &shape)),
                None if index < from[axis] => Ok(Linear { offset: index as i64, ..Linear::default() }),
                None => Err(format!("the index {index} is outside axis {axis} of {from:?}")),
            };
            let map = (0..from.len()).map(row).collect::<Result<_, _>>()?;
            Ok((shape, map))
        })
    }

    /// Along each axis for which `keep` gives them, so many indices from a start on, a step apart.
    #[track_caller]
    pub fn narrow(
        &self,
        name: &'static str,
        keep: impl Fn(&[usize], usize) -> Result<Option<(usize, usize, i64)>, String>,
    ) -> Tree<'a> {
        self.view(name, |from| {
            let (mut shape, mut map) = (Extents::from(from), Linear::identity(from));
            for axis in 0..from.len() {
                if let Some((count, start, step)) = keep(from, axis)? {
                    shape[axis] = count;
                    map[axis] =
                        Linear { offset: start as i64, ..Linear::default() }.plus(step, &Linear::along(axis, &shape));
                }
            }
            Ok((shape, map))
        })
    }

    #[track_caller]
    pub fn slice(&self, bounds: &[(Bound<usize>, Bound<usize>)]) -> Tree<'a> {
        self.narrow("slice", |shape, axis| {
            range_within(shape, axis, bounds[axis]).map(|it| Some((it.len(), it.start, 1)))
        })
    }

    #[track_caller]
    pub fn broadcast(&self, to: &[usize]) -> Tree<'a> {
        self.view("broadcast", |from| {
            let mut pairs = from.iter().rev().zip(to.iter().rev());
            match from.len() <= to.len() && pairs.all(|(from, to)| from == to || *from == 1) {
                true => Ok((to.into(), Linear::broadcast(from, to))),
                false => Err(LayoutError::Broadcast { shape: from.to_vec(), to: to.to_vec() }.to_string()),
            }
        })
    }

    #[track_caller]
    pub fn reshape(&self, to: &[usize]) -> Tree<'a> {
        let node = self.node();
        let count = |shape: &[usize]| shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent));
        Tree::derive(&[self], || match (count(&node.shape), count(to)) {
            (has, needs) if has == needs => Ok((Op::Reshape, node.element, to.into())),
            (has, needs) => {
                Err(format!("`reshape` cannot turn {:?} into {to:?}: {has} elements are not {needs}", node.shape))
            }
        })
    }

    /// The same tree, or an error if it lacks the axis.
    #[track_caller]
    fn having(&self, axis: usize) -> Tree<'a> {
        match self.checked() {
            Ok(node) if axis >= node.shape.len() => {
                Tree::refusal(format!("there is no axis {axis} in {:?}", node.shape))
            }
            _ => self.clone(),
        }
    }
}

impl<'a, E: Element, const R: usize> Expr<'a, E, R> {
    /// The transpose: the axes in reverse order.
    #[track_caller]
    pub fn t(&self) -> Self {
        Expr::of(self.tree.arrange("transpose", &array::from_fn::<_, R, _>(|axis| Some(R - 1 - axis)), 0))
    }

    /// The expression whose axis `i` is axis `axes[i]` of this one.
    #[track_caller]
    pub fn permute(&self, axes: [usize; R]) -> Self {
        Expr::of(match self.tree.checked() {
            Ok(node) if !(0..R).all(|axis| axes.contains(&axis)) => {
                Tree::refusal(format!("{axes:?} must name each axis of {:?} once", node.shape))
            }
            _ => self.tree.arrange("permute", &axes.map(Some), 0),
        })
    }

    /// A range of each axis: `slice(1..3)` at rank 1, `slice((1..3, ..))` at rank 2.
    #[track_caller]
    pub fn slice(&self, ranges: impl Ranges<R>) -> Self {
        Expr::of(self.tree.slice(&ranges.bounds()))
    }

    /// Indices 0, `step`, `2 * step` and so on of `axis`.
    #[track_caller]
    pub fn step(&self, axis: usize, step: usize) -> Self {
        Expr::of(self.tree.having(axis).narrow("step", |shape, other| match step {
            0 => Err("a step must be 1 or more; `repeat` repeats elements".into()),
            _ => Ok((other == axis).then(|| (shape[axis].div_ceil(step), 0, step.min(shape[axis]) as i64))),
        }))
    }

    /// The expression in which `axis` runs backwards.
    #[track_caller]
    pub fn reverse(&self, axis: usize) -> Self {
        let backwards = |shape: &[usize]| (shape[axis], shape[axis].saturating_sub(1), -1);
        Expr::of(self.tree.having(axis).narrow("reverse", |shape, other| Ok((other == axis).then(|| backwards(shape)))))
    }

    /// Fixes the first axis at `index`, and drops it.
    #[track_caller]
    pub fn at<const S: usize>(&self, index: usize) -> Expr<'a, E, S>
    where
        Rank<R>: OneAbove<S>,
    {
        self.index_axis(0, index)
    }

    /// Fixes `axis` at `index`, and drops it.
    #[track_caller]
    pub fn index_axis<const S: usize>(&self, axis: usize, index: usize) -> Expr<'a, E, S>
    where
        Rank<R>: OneAbove<S>,
    {
        let kept: [_; S] = array::from_fn(|other| Some(other + usize::from(other >= axis)));
        Expr::of(self.tree.having(axis).arrange("index", &kept, index))
    }

    /// The same elements in the same row-major order, in a new shape.
    #[track_caller]
    pub fn reshape<const S: usize>(&self, shape: [usize; S]) -> Expr<'a, E, S> {
        const { assert!(S <= tile_ir::MAX_RANK, "an array has at most 6 axes") };
        Expr::of(self.tree.reshape(&shape))
    }

    /// Repeats axes of extent 1, and adds axes in front, to reach `shape`.
    #[track_caller]
    pub fn broadcast<const S: usize>(&self, shape: [usize; S]) -> Expr<'a, E, S> {
        const { assert!(R <= S && S <= tile_ir::MAX_RANK, "a broadcast drops no axis, and an array has at most 6") };
        Expr::of(self.tree.broadcast(&shape))
    }
}
