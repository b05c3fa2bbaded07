//! Array expressions as trees. Building one checks its shapes and runs nothing.
//!
//! This module has the type, its operators and its views. The rest of the operations, and evaluation, are traits in
//! `tile_dsl::lazy`.

#[doc(hidden)]
mod affine;
#[doc(hidden)]
mod function;
mod operands;
mod operators;
mod print;
#[doc(hidden)]
mod tree;
mod views;

use std::array;
use std::marker::PhantomData;

pub use operands::{Broadcast, Holds, IntoExpr, Joined, Plain, Ranked};

use self::tree::Tree;
use crate::{Device, Element, Error};

/// What `tile-array` builds and reads. It is no part of the stable interface.
#[doc(hidden)]
pub mod untyped {
    pub use super::affine::{Affine, Linear};
    pub use super::function::Function;
    pub use super::print::describe_number;
    pub use super::tree::{AxisSet, Extents, Fold, Node, Op, Tree, broadcast_shape};
}

/// A computation on arrays that has not run yet, whose result holds `E` along `R` axes. It borrows its arrays.
///
/// A clone shares the tree, and what is shared is computed once. If extents did not agree where it was built, it
/// holds that error, and so does every expression made from it.
///
/// `{}` prints the tree, and `{:?}` the element, shape and device.
#[must_use = "an expression does not run until `.eval()` or `assign`"]
pub struct Expr<'a, E, const R: usize> {
    tree: Tree<'a>,
    element: PhantomData<E>,
}

impl<E, const R: usize> Clone for Expr<'_, E, R> {
    fn clone(&self) -> Self {
        Expr { tree: self.tree.clone(), element: PhantomData }
    }
}

impl<'a, E: Element, const R: usize> Expr<'a, E, R> {
    /// The extent of each axis of the result, or the error that evaluating it would give.
    pub fn shape(&self) -> Result<[usize; R], Error> {
        self.tree.checked().map(|node| array::from_fn(|axis| node.shape[axis]))
    }

    /// The device that it runs on. An expression of host scalars alone has none, and nor has one that holds an error.
    pub fn device(&self) -> Option<&'a Device> {
        self.tree.device()
    }

    /// # Panics
    /// If the tree has another element or rank.
    #[doc(hidden)]
    pub fn of(tree: Tree<'a>) -> Self {
        assert!(!tree.checked().is_ok_and(|node| (node.element, node.shape.len()) != (E::ELEMENT, R)));
        Expr { tree, element: PhantomData }
    }
}
