//! Prints an expression's tree, in space that grows with its nodes and not with its paths.

use std::collections::VecDeque;
use std::{fmt, ptr};

use rustc_hash::FxHashMap;

use super::Expr;
use super::tree::{Fold, Node, Op};
use crate::Element;

/// A subtree that lies deeper than this is printed apart.
const DEPTH: usize = 24;

/// One line for each operation, with its operands indented below it. What is shared or lies very deep gets a number,
/// and is printed once, afterwards.
impl<E: Element, const R: usize> fmt::Display for Expr<'_, E, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let root = match self.tree.checked() {
            Ok(root) => root,
            Err(error) => return write!(f, "{error}"),
        };
        let (mut uses, mut unseen) = (FxHashMap::<*const Node, usize>::default(), vec![root]);
        while let Some(node) = unseen.pop() {
            unseen.extend(
                node.operands().filter(|&it| *uses.entry(it).and_modify(|count| *count += 1).or_insert(1) == 1),
            );
        }
        let (mut numbers, mut trees) = (FxHashMap::<*const Node, usize>::default(), VecDeque::from([root]));
        while let Some(top) = trees.pop_front() {
            if let Some(number) = numbers.get(&ptr::from_ref(top)) {
                write!(f, "\n#{number} = ")?;
            }
            let mut lines = vec![(top, 0)];
            while let Some((node, depth)) = lines.pop() {
                write!(f, "{}{:2$}", if depth > 0 { "\n" } else { "" }, "", 2 * depth)?;
                if depth > 0 && node.operands().len() > 0 && (depth > DEPTH || uses[&ptr::from_ref(node)] > 1) {
                    let next = numbers.len() + 1;
                    let number = *numbers.entry(node).or_insert(next);
                    trees.extend((number == next).then_some(node));
                    write!(f, "#{number}")?;
                } else {
                    write!(f, "{}: {}{:?}", node.op.describe(node.element), node.element, node.shape)?;
                    lines.extend(node.operands().rev().map(|operand| (operand, depth + 1)));
                }
            }
        }
        Ok(())
    }
}

impl<E: Element, const R: usize> fmt::Debug for Expr<'_, E, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.shape(), self.device()) {
            (Ok(shape), Some(device)) => write!(f, "Expr<{}>{shape:?} on {device:?}", E::ELEMENT),
            (Ok(shape), None) => write!(f, "Expr<{}>{shape:?}", E::ELEMENT),
            (Err(error), _) => write!(f, "Expr<{}> with an error: {error}", E::ELEMENT),
        }
    }
}

#[doc(hidden)]
pub fn describe_number(element: tile_ir::Element, bits: u64) -> String {
    match element {
        tile_ir::Element::Bool => (bits != 0).to_string(),
        tile_ir::Element::F64 => format!("{:?}", element.decode(bits)),
        _ if element.is_float() => format!("{:?}", element.decode(bits) as f32),
        _ => element.integer(bits).to_string(),
    }
}

impl Op {
    fn describe(&self, element: tile_ir::Element) -> String {
        match self {
            Op::Invalid(_) => "error".into(),
            Op::Array(_) => "array".into(),
            &(Op::Scalar(bits) | Op::Size(bits) | Op::Constant(bits)) => describe_number(element, bits),
            Op::Position => "position".into(),
            Op::Apply(function) => function.name.into(),
            Op::View(name, _) | Op::Library(name, _) => (*name).into(),
            Op::Reshape => "reshape".into(),
            Op::Concatenate(axis) => format!("concatenate along {axis}"),
            Op::Take(axis) => format!("take along {axis}"),
            Op::Reduce(fold, axes) => format!("{fold} along {:?}", axes.iter().collect::<Vec<_>>()),
        }
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, reduction) = match self {
            Fold::Value(reduction) => ("", reduction),
            Fold::Position(extreme) => ("arg", extreme),
        };
        write!(f, "{prefix}{}", format!("{reduction:?}").to_lowercase())
    }
}
