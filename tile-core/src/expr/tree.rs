//! The nodes of an expression, with no element or rank in their types.

use std::any::Any;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::rc::Rc;

use smallvec::SmallVec;
use tile_ir::{Element, Location, MAX_RANK, Reduction};

use super::affine::{Affine, Linear};
use super::function::Function;
use crate::array::{AnyView, row_major};
use crate::device::Buffer;
use crate::{Device, Error};

pub type Extents = SmallVec<[usize; MAX_RANK]>;

/// Some axes, as one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AxisSet(pub u8);

impl AxisSet {
    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..MAX_RANK).filter(move |&axis| self.has(axis))
    }

    pub fn and(self, other: AxisSet) -> AxisSet {
        AxisSet(self.0 & other.0)
    }

    pub fn or(self, other: AxisSet) -> AxisSet {
        AxisSet(self.0 | other.0)
    }

    pub fn without(self, other: AxisSet) -> AxisSet {
        AxisSet(self.0 & !other.0)
    }
}

impl FromIterator<usize> for AxisSet {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> AxisSet {
        AxisSet(axes.into_iter().fold(0, |bits, axis| bits | 1 << axis))
    }
}

/// What a reduction gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// `[x]`, which holds its own accumulator: the combined values.
    Value(Reduction),
    /// `[x, positions]`: the least of the positions at which `x` is a NaN, or else its `Min` or `Max`.
    Position(Reduction),
}

/// What a node does. Operands are listed in brackets.
pub enum Op {
    /// The first mistake in building the expression. Its node has no shape or element to speak of.
    Invalid(Box<Error>),
    /// The elements at these offsets of the node's [buffer](Node::buffer).
    Array(Linear),
    /// A number from the host, everywhere. It is passed at each launch.
    Scalar(u64),
    /// As `Scalar`, for a number that comes from a shape. Equal ones are the same node.
    Size(u64),
    /// A number that is part of the code.
    Constant(u64),
    /// Each element's own row-major position.
    Position,
    /// `[operands..]`, broadcast to the node's shape.
    Apply(Function),
    /// `[x]`, read where the map says. The name is for printing.
    View(&'static str, Affine),
    /// `[x]`, in the same row-major order.
    Reshape,
    /// `[parts..]`, one after another along an axis.
    Concatenate(usize),
    /// `[x, indices]`: `x` at `indices` along an axis. Both are broadcast along the others.
    Take(usize),
    /// The operands, broadcast to the first one's shape and combined along some axes, which get the extent 1.
    Reduce(Fold, AxisSet),
    /// A function of the kernel library, which only `tile-array` knows.
    Library(&'static str, &'static dyn Any),
}

/// A node holds pointers and no references, so dropping an expression is no use of the arrays that it borrows.
pub struct Node {
    pub op: Op,
    pub element: Element,
    pub shape: Extents,
    pub location: Location,
    operands: SmallVec<[Rc<Node>; 2]>,
    buffer: Option<NonNull<Buffer>>,
    device: Option<NonNull<Device>>,
}

impl Node {
    pub fn operands(&self) -> impl DoubleEndedIterator<Item = &Node> + ExactSizeIterator + Clone {
        self.operands.iter().map(|operand| &**operand)
    }

    /// The memory of an [`Op::Array`].
    pub fn buffer(&self) -> Option<&Buffer> {
        // SAFETY: a node is only lent out by a borrowed `Tree`, whose lifetime the buffer's borrow outlasts.
        self.buffer.map(|buffer| unsafe { buffer.as_ref() })
    }
}

/// A loop, since a deep expression would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.operands);
        while let Some(operand) = orphans.pop() {
            if let Some(mut node) = Rc::into_inner(operand) {
                orphans.append(&mut node.operands);
            }
        }
    }
}

/// The root of an expression, whose arrays and device are borrowed for `'a`.
#[derive(Clone)]
pub struct Tree<'a>(Rc<Node>, PhantomData<&'a Buffer>);

impl<'a> Tree<'a> {
    pub fn node(&self) -> &Node {
        &self.0
    }

    pub fn checked(&self) -> Result<&Node, Error> {
        match &self.0.op {
            Op::Invalid(error) => Err(Error::clone(error)),
            _ => Ok(&self.0),
        }
    }

    pub fn device(&self) -> Option<&'a Device> {
        // SAFETY: every way to make a tree takes its devices and its operands for `'a` or longer.
        self.0.device.map(|device| unsafe { device.as_ref() })
    }

    #[track_caller]
    pub fn array(view: AnyView<'a>) -> Tree<'a> {
        let op = Op::Array(Linear::new(view.offset(), view.strides(), view.shape()));
        let mut node = Tree::bare(op, view.element(), view.shape().into());
        (node.buffer, node.device) = (Some(view.buffer().into()), Some(view.buffer().device().into()));
        Tree(Rc::new(node), PhantomData)
    }

    /// A node with no operands.
    #[track_caller]
    pub fn source(op: Op, element: Element, shape: &[usize], device: Option<&'a Device>) -> Tree<'a> {
        let mut node = Tree::bare(op, element, shape.into());
        node.device = device.map(NonNull::from);
        Tree::within_limits(node)
    }

    /// The node that `describe` makes of these operands, or the first error of any of them.
    #[track_caller]
    pub fn derive(
        operands: &[&Tree<'a>],
        describe: impl FnOnce() -> Result<(Op, Element, Extents), String>,
    ) -> Tree<'a> {
        match operands.iter().find(|operand| matches!(operand.0.op, Op::Invalid(_))) {
            Some(&invalid) => invalid.clone(),
            None => Tree::over(operands, describe()),
        }
    }

    #[track_caller]
    fn over(operands: &[&Tree<'a>], description: Result<(Op, Element, Extents), String>) -> Tree<'a> {
        let mut devices = operands.iter().filter_map(|operand| operand.device());
        let device = devices.next();
        if let Some((device, other)) = device.zip(devices.find(|&other| Some(other) != device)) {
            return Tree::refusal(Tree::two_devices(device, other));
        }
        let mut node = match description {
            Ok((op, element, shape)) => Tree::bare(op, element, shape),
            Err(message) => return Tree::refusal(message),
        };
        match (&node.op, operands.first().map(|operand| &*operand.0)) {
            // A view of an array is an array, so that what an expression reads is plain from its leaves.
            (Op::View(_, map), Some(&Node { op: Op::Array(address), buffer, .. })) => {
                (node.op, node.buffer) = (Op::Array(address.after(map)), buffer);
            }
            _ => node.operands = operands.iter().map(|operand| operand.0.clone()).collect(),
        }
        node.device = device.map(NonNull::from);
        Tree::within_limits(node)
    }

    /// An element-wise function of operands that broadcast to one shape.
    #[track_caller]
    pub fn apply(function: Function, operands: &[&Tree<'a>]) -> Tree<'a> {
        Tree::derive(operands, || {
            let shapes = operands.iter().map(|operand| &operand.0.shape[..]);
            Ok((Op::Apply(function), function.result, broadcast_shape(function.name, shapes)?))
        })
    }

    pub fn two_devices(first: &Device, second: &Device) -> String {
        format!(
            "an expression runs on one device, but this joins arrays of {} and of another, {}; each open makes a new \
             device, so clone one, or copy with `to_device`",
            first.name(),
            second.name()
        )
    }

    /// An expression that holds an error at the caller's line.
    #[track_caller]
    pub fn refusal(message: String) -> Tree<'a> {
        let error = Error::Expression { message, location: Location::caller() };
        Tree(Rc::new(Tree::bare(Op::Invalid(Box::new(error)), Element::Bool, Extents::new())), PhantomData)
    }

    #[track_caller]
    fn bare(op: Op, element: Element, shape: Extents) -> Node {
        let (location, operands) = (Location::caller(), SmallVec::new());
        Node { op, element, shape, location, operands, buffer: None, device: None }
    }

    #[track_caller]
    fn within_limits(node: Node) -> Tree<'a> {
        match row_major(&node.shape) {
            Ok(_) => Tree(Rc::new(node), PhantomData),
            Err(error) => Tree::refusal(error.to_string()),
        }
    }
}

/// The shape that all of these broadcast to, by NumPy's rule.
pub fn broadcast_shape<'s>(name: &str, shapes: impl Iterator<Item = &'s [usize]> + Clone) -> Result<Extents, String> {
    let mut joint = Extents::from_elem(1, shapes.clone().map(<[usize]>::len).max().unwrap_or(0));
    for shape in shapes.clone() {
        for (joint, &extent) in joint.iter_mut().rev().zip(shape.iter().rev()).filter(|pair| *pair.1 != 1) {
            if *joint != 1 && *joint != extent {
                let shapes: Vec<_> = shapes.filter(|it| !it.is_empty()).map(|it| format!("{it:?}")).collect();
                return Err(format!(
                    "`{name}` cannot join the shapes {}: counting from the last axis, extents must be equal or 1",
                    shapes.join(" and ")
                ));
            }
            *joint = extent;
        }
    }
    Ok(joint)
}
