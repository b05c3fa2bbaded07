//! What the host passes for each type of parameter.

use std::marker::PhantomData;

use tile_ir::TensorArgument;

use super::request::{Note, Recycled};
use crate::device::{Buffer, Use};
use crate::lang::parameter::Slot;
use crate::lang::*;
use crate::{Array, ArrayView, ArrayViewMut, Device, Element};

/// A launch's arguments, with whatever held them taken apart.
#[doc(hidden)]
#[derive(Default)]
pub struct Passed<'a> {
    pub(super) request: Recycled,
    /// That of the first tensor.
    pub(super) device: Option<&'a Device>,
    /// The first tensor whose pieces lie in segments or items, by its place among the tensors.
    pub(super) first_cut: Option<(usize, super::cuts::CutBy<'a>)>,
}

impl<'a> Passed<'a> {
    #[inline(always)]
    pub(super) fn tensor(&mut self, slot: &'static Slot, tensor: &TensorArgument, buffer: &'a Buffer) {
        let device = buffer.device();
        if *self.device.get_or_insert(device) != device {
            self.meet_stranger(device);
        }
        self.request.tensor(slot, tensor);
        self.uses(Use::of(buffer, slot.is_written()));
    }

    /// Adds a buffer of the launch's device.
    #[inline(always)]
    pub(super) fn uses(&mut self, used: Use<'a>) {
        // SAFETY: only the lifetime changes. The request is emptied with `self`, and lends them for no longer.
        self.request.uses.push(unsafe { std::mem::transmute::<Use<'a>, Use<'static>>(used) });
    }

    /// Every buffer that the launch touches.
    #[inline]
    pub(super) fn used(&self) -> &[Use<'a>] {
        &self.request.uses
    }

    #[cold]
    fn meet_stranger(&mut self, device: &'a Device) {
        let place = self.request.tensors().count();
        self.request.stranger.get_or_insert((place, device.clone()));
        self.request.note(Note::Refused, 0);
    }

    /// Adds a number to the trace's key. The parameter reads it back with [`known`](crate::lang::parameter::known).
    #[inline]
    pub fn known(&mut self, number: u64) {
        self.request.known.push(number);
        self.request.note(Note::Known, number);
    }
}

/// What a launcher accepts for a kernel's parameter of type `T`, where `Parameter` is `fn(T)`.
///
/// | Parameter | Argument |
/// |---|---|
/// | `&Tensor_N<E, ..>` | `&Array<E, N>` or a view |
/// | `&mut Tensor_N<E, D0, ..>` | `array.partition::<D0, ..>()` |
/// | `&Atomic_N<E, ..>` | `array.atomic()` |
/// | `&mut` [`Rows`], `&mut` [`Segment`] | A partition's `.rows(&ids)`, `.segments(&segments)` |
/// | `&` or `&mut` [`Item`] | A [`&TensorList`](super::TensorList) or a [`&mut TensorListMut`](super::TensorListMut) |
/// | `Val<E>` | `E` |
/// | `Tile_1<E, N>` | `[E; N]` |
/// | [`Known<T>`] | `T` |
/// | An array, `Vec`, tuple or `Option` of parameters | The same, of their arguments |
/// | A struct `Name` with `#[derive(Parameter)]` | `NameArgs`, with an argument for each field |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the tensor or scalar that the kernel takes here",
    label = "the kind, the element, the rank or the tile's shape differs",
    note = "pass `&array` or a view for a `&Tensor`, `array.partition::<..>()` for a `&mut Tensor`, and a number for a `Val`",
    note = "pass `array.atomic()` for an `&Atomic`, and a partition's `.rows(&ids)` or `.segments(&segments)` for `Rows` or a `Segment`"
)]
pub trait Arg<'a, Parameter> {
    #[doc(hidden)]
    fn pass<'s>(self, to: &mut Passed<'s>)
    where
        'a: 's;
}

/// An argument whose borrows last for `'a`, in a launch whose other arguments may borrow for less.
///
/// Only generic code needs it: a bound `A: Arg<'a, P>` says nothing of shorter lifetimes, such as that of a temporary.
pub struct Outliving<'a, A>(A, PhantomData<&'a ()>);

impl<A> Outliving<'_, A> {
    /// Wraps the argument.
    pub fn new(argument: A) -> Self {
        Outliving(argument, PhantomData)
    }
}

#[diagnostic::do_not_recommend]
impl<'a: 'b, 'b, P, A: Arg<'a, P>> Arg<'b, P> for Outliving<'a, A> {
    fn pass<'s>(self, to: &mut Passed<'s>)
    where
        'b: 's,
    {
        self.0.pass(to);
    }
}

/// An output cut into pieces of the shape `S`, one for each block.
#[must_use = "a partition does nothing until it is passed to a kernel"]
pub struct Partition<'a, E, S> {
    pub(super) tensor: TensorArgument,
    pub(super) buffer: &'a Buffer,
    types: PhantomData<(&'a mut E, S)>,
}

impl<'a, E: Element, S> Partition<'a, E, S> {
    fn of<const R: usize>(view: ArrayViewMut<'a, E, R>) -> Self {
        Partition { tensor: view.argument(), buffer: view.buffer(), types: PhantomData }
    }
}

#[diagnostic::do_not_recommend]
impl<'a, E: Element> Arg<'a, fn(Val<E>)> for E {
    #[inline(always)]
    fn pass<'s>(self, to: &mut Passed<'s>)
    where
        'a: 's,
    {
        to.request.scalar(const { &Slot::Scalar(E::ELEMENT) }, self.to_raw());
    }
}

tile_macro::variadic! {
    @for N in 0..=6 {
        impl<E: Element> Array<E, ~N> {
            /// Cuts the array into pieces with these extents, one for each block. -1 takes a whole axis.
            pub fn partition<@const D>(&mut self) -> Partition<'_, E, Shape_~N<@each D>> {
                let () = Shape_~N::<@each D>::OF_PIECE;
                Partition::of(self.view_mut())
            }
        }

        impl<'a, E: Element> ArrayViewMut<'a, E, ~N> {
            /// Cuts the view into pieces with these extents, one for each block. -1 takes a whole axis.
            pub fn partition<@const D>(self) -> Partition<'a, E, Shape_~N<@each D>> {
                let () = Shape_~N::<@each D>::OF_PIECE;
                Partition::of(self)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<'a, E: Element, @const D> Arg<'a, fn(&'static mut Tensor_~N<E, @each D>)>
            for Partition<'a, E, Shape_~N<@each D>>
        {
            #[inline(always)]
            fn pass<'s>(self, to: &mut Passed<'s>) where 'a: 's {
                let slot = const { &Slot::Piece(E::ELEMENT, Shape_~N::<@each D>::EXTENTS) };
                to.tensor(slot, &self.tensor, self.buffer);
            }
        }
    }
}

macro_rules! inputs {
    ($([$($Input:tt)*] => |$input:ident| $view:expr;)*) => {
        tile_macro::variadic! { @for N in 0..=6 {$(
            #[diagnostic::do_not_recommend]
            impl<'a, E: Element, @const D> Arg<'a, fn(&'static Tensor_~N<E, @each D>)> for $($Input)* {
                #[inline(always)]
                fn pass<'s>(self, to: &mut Passed<'s>) where 'a: 's {
                    let $input = self;
                    let (slot, view) = (const { &Slot::Whole(E::ELEMENT, Shape_~N::<@each D>::EXTENTS) }, $view);
                    to.tensor(slot, &view.argument(), view.buffer());
                }
            }
        )*}}
    };
}

inputs! {
    [&'a Array<E, ~N>] => |array| array.view();
    [&'a mut Array<E, ~N>] => |array| array.view();
    [ArrayView<'a, E, ~N>] => |view| view;
    [&ArrayView<'a, E, ~N>] => |view| *view;
    [&'a ArrayViewMut<'_, E, ~N>] => |view| view.view();
}
