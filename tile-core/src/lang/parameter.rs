//! The types that a kernel's signature may have.

use tile_ir::PieceSources;

use super::chosen::in_trace;
use super::rules;
use super::shape::*;
use super::tensor::*;
use super::tile::*;
use super::tracer::{Handle, Lens, LensId, Tracer, record};
use crate::Element;

/// One parameter's type, as a value. A launch compares these with the trace's, since its safety rests on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    Scalar(tile_ir::Element),
    Whole(tile_ir::Element, &'static [i32]),
    Piece(tile_ir::Element, &'static [i32]),
    Shared(tile_ir::Element, &'static [i32]),
    /// A piece that data cuts. [`Slot::WITNESS`] follows it for each source.
    Cut(tile_ir::Element, &'static [i32], PieceSources),
    /// A piece of an item of a list. [`Slot::LIST_TABLE`] follows it.
    Item {
        element: tile_ir::Element,
        size: i32,
        writable: bool,
    },
}

impl Slot {
    pub const WITNESS: &Slot = &Slot::Whole(tile_ir::Element::I32, &[-1]);
    pub const LIST_TABLE: &Slot = &Slot::Whole(tile_ir::Element::I64, &[-1, 2]);

    /// The slot of a whole tensor whose element and rank are known only at run time.
    pub fn of_any_tensor(element: tile_ir::Element, rank: usize, is_written: bool) -> &'static Slot {
        use tile_ir::{Element, MAX_RANK};
        static SLOTS: [[[Slot; 2]; MAX_RANK + 1]; Element::ALL.len()] = {
            let (mut slots, mut index) = ([[[Slot::Scalar(Element::Bool); 2]; MAX_RANK + 1]; Element::ALL.len()], 0);
            while index < slots.len() * (MAX_RANK + 1) {
                let (element, rank) = (Element::ALL[index / (MAX_RANK + 1)], index % (MAX_RANK + 1));
                let extents = [-1; MAX_RANK].as_slice().split_at(rank).0;
                slots[element as usize][rank] = [Slot::Whole(element, extents), Slot::Shared(element, extents)];
                index += 1;
            }
            slots
        };
        &SLOTS[element as usize][rank][usize::from(is_written)]
    }

    /// Whether a kernel may write the tensor.
    #[inline(always)]
    pub fn is_written(&self) -> bool {
        !matches!(self, Slot::Scalar(_) | Slot::Whole(..) | Slot::Item { writable: false, .. })
    }

    /// The rank of the tensor, unless it is a scalar.
    #[inline(always)]
    pub fn rank(&self) -> Option<usize> {
        match self {
            Slot::Scalar(_) => None,
            Slot::Whole(_, shape) | Slot::Piece(_, shape) | Slot::Shared(_, shape) | Slot::Cut(_, shape, _) => {
                Some(shape.len())
            }
            Slot::Item { .. } => Some(3),
        }
    }
}

/// A type that a kernel's parameter may have: a tensor, a scalar, a short vector or a [`Known`] value, or any array,
/// `Vec`, tuple or `Option` of parameters. A struct gets it from `#[derive(Parameter)]`.
///
/// A kernel is traced once for each length of a `Vec` and for each choice of `Some` or `None`.
///
/// ```
/// use tile_dsl::prelude::*;
///
/// #[derive(Parameter)]
/// struct Term<'a> {
///     x: &'a Tensor_1<f32, -1>,
///     weight: Option<Val<f32>>,
/// }
///
/// #[kernel]
/// fn blend(out: &mut Tensor_1<f32, 4>, terms: Vec<Term<'_>>) {
///     let mut sum = full(shape![4], 0.0);
///     for term in terms {
///         sum += load_tile_like(term.x, out) * term.weight.unwrap_or(val(1.0));
///     }
///     out.store(sum);
/// }
///
/// let device = Device::cpu();
/// let (x, mut out) = (device.upload([2], &[1.0f32, 2.0])?, device.zeros([2])?);
/// let terms = vec![TermArgs { x: x.view(), weight: Some(10.0) }, TermArgs { x: x.reverse(0), weight: None }];
/// blend(out.partition(), terms).launch()?;
/// assert_eq!(out.to_vec()?, [12.0, 21.0]);
/// # Ok::<(), Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    label = "not a kernel's parameter",
    note = "a kernel takes `&Tensor_N`, `&mut Tensor_N`, `Val<E>` and `Tile_1<E, N>`, whose elements are numbers, and \
            arrays, `Vec`s, tuples, options and `#[derive(Parameter)]` structs of those",
    note = "make a value that shapes the code a const generic or a `Known<T>`"
)]
pub trait Parameter {
    #[doc(hidden)]
    #[track_caller]
    fn declare(name: &str) -> Self;
}

/// A parameter whose integer or `bool` the tracer sees, as it sees a const generic. Each value has its own trace.
///
/// ```
/// use tile_dsl::prelude::*;
///
/// #[kernel]
/// fn power(x: &mut Tensor_1<i32, 4>, Known(exponent): Known<usize>) {
///     x.store(vec![x.load(); exponent].into_iter().fold(full(shape![4], 1), |product, factor| product * factor));
/// }
///
/// let mut x = Device::cpu().upload([2], &[2, 3])?;
/// power(x.partition(), 3).launch()?;
/// assert_eq!(x.to_vec()?, [8, 27]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known<T>(pub T);

/// Adds the next parameter to the kernel being traced.
#[track_caller]
pub fn declare<P: Parameter>(name: &str) -> P {
    P::declare(name)
}

/// The next number that the launch's arguments made known.
#[track_caller]
pub(crate) fn known() -> u64 {
    record(|tracer| tracer.known.next()).expect("the launcher was not made by `#[kernel]`")
}

#[diagnostic::do_not_recommend]
impl<E: Element> Parameter for Val<E> {
    fn declare(_: &str) -> Self {
        Tile::from_handle(scalar(E::ELEMENT))
    }
}

tile_macro::variadic! {
    @for N in 0..=6 {
        #[diagnostic::do_not_recommend]
        impl<E: Element, @const D> Parameter for &Tensor_~N<E, @each D> {
            fn declare(name: &str) -> Self {
                const { rules::tensor_extents(&[@each D]) };
                Tensor_~N::named(add_tensor(name, Slot::Whole(E::ELEMENT, Shape_~N::<@each D>::EXTENTS)))
            }
        }

        #[diagnostic::do_not_recommend]
        impl<E: Element, @const D> Parameter for &mut Tensor_~N<E, @each D> {
            fn declare(name: &str) -> Self {
                Tensor_~N::named(add_tensor(name, Slot::Piece(E::ELEMENT, Shape_~N::<@each D>::EXTENTS)))
            }
        }
    }
}

#[track_caller]
pub(super) fn scalar(element: tile_ir::Element) -> Handle {
    record(|tracer| {
        tracer.signature.push(Slot::Scalar(element));
        let value = tracer.kernel.scalar_parameter(element);
        tracer.handle(value)
    })
}

#[track_caller]
pub(super) fn add_tensor(name: &str, slot: Slot) -> LensId {
    record(|tracer| {
        let Tracer { kernel, signature, .. } = tracer;
        let extents = |shape: &[i32]| shape.iter().map(|&extent| in_trace(extent).try_into().ok()).collect::<Vec<_>>();
        signature.push(slot);
        let lens = match slot {
            Slot::Whole(element, shape) => Lens::of(kernel.tensor_parameter(name, element, &extents(shape)), false),
            Slot::Shared(element, shape) => Lens::of(kernel.atomic_parameter(name, element, &extents(shape)), false),
            Slot::Piece(element, shape) => Lens::of(kernel.piece_parameter(name, element, &extents(shape)), true),
            Slot::Cut(element, shape, sources) => {
                signature.extend(
                    [sources.row_ids, sources.offsets].into_iter().filter_map(|has| has.then_some(Slot::WITNESS)),
                );
                Lens::of(kernel.piece_parameter_from(name, element, &extents(shape), sources), true)
            }
            Slot::Item { element, size, writable } => {
                signature.push(*Slot::LIST_TABLE);
                Lens::of(kernel.item_parameter(name, element, size.try_into().ok(), writable), true)
            }
            Slot::Scalar(_) => unreachable!("a scalar is not a tensor"),
        };
        tracer.add_lens(lens)
    })
}
