//! Lists of tensors of different sizes, which one launch covers.
//!
//! A kernel sees a list as one tensor that spans all of its items, and a table that says where in that each one starts.
//! So an access to an item is an ordinary access, and is as wide as the items' alignment allows.

use std::marker::PhantomData;

use tile_ir::{LIST_PAGE_BITS, Location, TensorArgument};

use super::argument::{Arg, Passed};
use super::cuts::{Cut, CutBy};
use crate::device::{Buffer, Use};
use crate::lang::parameter::Slot;
use crate::lang::*;
use crate::{Array, ArrayView, ArrayViewMut, Element, Error};

/// Contiguous arrays that a launch reads, each as a flat run of elements. See [`Item`].
///
/// Making one uploads a small table, so keep it for as long as its borrows allow.
#[derive(Debug)]
pub struct TensorList<'a, E> {
    table: Table,
    element: PhantomData<&'a E>,
}

/// Contiguous arrays that a launch reads and writes, as for [`TensorList`].
#[derive(Debug)]
pub struct TensorListMut<'a, E> {
    table: Table,
    element: PhantomData<&'a mut E>,
}

#[derive(Debug)]
struct Table {
    span: TensorArgument,
    /// For each item and then for the end: the elements before it, and its place in `span`.
    rows: Array<i64, 2>,
    buffers: Vec<Buffer>,
    sizes: Vec<u32>,
    elements: u64,
}

impl<'a, E: Element> TensorList<'a, E> {
    /// Borrows arrays or views of one device. There must be at least one. To mix ranks, `reshape` each to rank 1.
    #[track_caller]
    pub fn new<const R: usize>(items: impl IntoIterator<Item: Into<ArrayView<'a, E, R>>>) -> Result<Self, Error> {
        let items =
            items.into_iter().map(Into::into).map(|it| (it.buffer(), it.argument(), it.len(), it.is_contiguous()));
        Ok(TensorList { table: Table::new(&items.collect::<Vec<_>>(), size_of::<E>() as u64)?, element: PhantomData })
    }
}

impl<'a, E: Element> TensorListMut<'a, E> {
    /// Borrows arrays or views for writing, as [`TensorList::new`] does for reading.
    #[track_caller]
    pub fn new<const R: usize>(items: impl IntoIterator<Item: Into<ArrayViewMut<'a, E, R>>>) -> Result<Self, Error> {
        let items =
            items.into_iter().map(Into::into).map(|it| (it.buffer(), it.argument(), it.len(), it.is_contiguous()));
        Ok(TensorListMut {
            table: Table::new(&items.collect::<Vec<_>>(), size_of::<E>() as u64)?,
            element: PhantomData,
        })
    }
}

impl Table {
    /// Each item comes with its size, and whether it is contiguous.
    #[track_caller]
    fn new(items: &[(&Buffer, TensorArgument, usize, bool)], element_bytes: u64) -> Result<Table, Error> {
        let location = Location::caller();
        let refusal = |message| Err(Error::Pieces { message, location });
        let Some(&(first, ..)) = items.first() else { return refusal("a list needs at least one array".into()) };
        for (position, &(buffer, _, size, is_contiguous)) in items.iter().enumerate() {
            let problem = match () {
                () if buffer.device() != first.device() => "is on another device than the first; make them all on one",
                () if !is_contiguous => "is not contiguous; copy it into a new array, or launch on it by itself",
                () if i32::try_from(size).is_err() => "has 2^31 elements or more; launch on it by itself",
                () => continue,
            };
            return refusal(format!("item {position} of this list {problem}"));
        }
        let addresses = || items.iter().filter(|item| item.2 > 0).map(|item| item.1.address);
        let base = addresses().min().unwrap_or(first.address());
        let step = 1 << addresses().fold(TensorArgument::ALIGNMENT, |bits, address| bits | address).trailing_zeros();
        let (mut rows, mut elements) = (Vec::new(), 0);
        for &(_, tensor, size, _) in items {
            rows.extend([elements, if size > 0 { (tensor.address - base) / step } else { 0 }].map(u64::cast_signed));
            elements += size as u64;
        }
        rows.extend([elements.cast_signed(), 0]);
        let sizes: Vec<u32> = items.iter().map(|item| item.2 as u32).collect();
        let (last, stride) = ((addresses().max().unwrap_or(base) - base) / step, (step / element_bytes).cast_signed());
        let mut span = TensorArgument { address: base, ..TensorArgument::default() };
        let longest = sizes.iter().copied().max().unwrap_or(0);
        span.extents[..3].copy_from_slice(&[(last >> LIST_PAGE_BITS) as u32 + 1, 1 << LIST_PAGE_BITS, longest]);
        span.strides[..3].copy_from_slice(&[stride << LIST_PAGE_BITS, stride, 1]);
        let buffers = items.iter().map(|item| item.0.share()).collect();
        Ok(Table { span, rows: first.device().upload([items.len() + 1, 2], &rows)?, buffers, sizes, elements })
    }

    fn pass<'a>(&'a self, slot: &'static Slot, piece: &'static [i32], to: &mut Passed<'a>) {
        to.cut(CutBy::Sizes(&self.sizes));
        to.ask_for_grid(Cut { first: self.elements, segments: Some(self.sizes.len()), piece });
        to.tensor(slot, &self.span, &self.buffers[0]);
        self.buffers[1..].iter().for_each(|buffer| to.uses(Use::of(buffer, slot.is_written())));
        to.tensor(Slot::LIST_TABLE, &self.rows.view().argument(), self.rows.view().buffer());
    }
}

macro_rules! arguments {
    ($($List:ty => $Item:ty, $writable:literal;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, E: Element, const B: i32> Arg<'a, fn($Item)> for $List {
            fn pass<'s>(self, to: &mut Passed<'s>) where 'a: 's {
                let () = Shape_1::<B>::OF_PIECE;
                self.table.pass(const { &Slot::Item { element: E::ELEMENT, size: B, writable: $writable } }, &[B], to);
            }
        }
    )*};
}

arguments! {
    &'a TensorList<'_, E> => &'static Item<Tensor_1<E, B>>, false;
    &'a TensorListMut<'_, E> => &'static Item<Tensor_1<E, B>>, false;
    &'a mut TensorListMut<'_, E> => &'static mut Item<Tensor_1<E, B>>, true;
}
