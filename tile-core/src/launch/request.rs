//! What a launch says, in a form that is quick to write and to compare.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

use tile_ir::{Grid, MAX_RANK, TensorArgument};

use super::cuts::Cuts;
use super::queueing::Queueing;
use crate::device::Use;
use crate::lang::chosen::Chosen;
use crate::lang::parameter::Slot;
use crate::{Device, Error, LaunchOptions};

thread_local! {
    /// The storage of the last launch to end, for the next to begin.
    static SPARE: Cell<Option<Box<Request>>> = const { Cell::new(None) };
}

/// Empties a thread's variable, so that a launch within a trace, a panic and a thread that is ending need no care.
#[inline]
pub(super) fn take<T: Default>(variable: &'static LocalKey<Cell<Option<Box<T>>>>) -> Box<T> {
    variable.try_with(Cell::take).ok().flatten().unwrap_or_else(|| {
        std::hint::cold_path();
        Box::default()
    })
}

pub(super) struct Argument {
    pub slot: &'static Slot,
    /// A tensor's address, or a scalar's bits.
    pub value: u64,
    /// Where a tensor's words start in the shape, after its slot's. It is 0 for a scalar.
    start: usize,
}

impl Argument {
    #[inline]
    pub fn is_tensor(&self) -> bool {
        self.start != 0
    }
}

/// What a number in the shape means. None of these is a [`slot_word`].
pub(super) enum Note {
    Known,
    GridSize,
    Warps,
    Stages,
    Band,
    Cluster,
    Persistent,
    Form,
    Overlap,
    Label,
    /// The launch will fail, and so is like none that succeeded.
    Refused,
}

#[derive(Default)]
pub(super) struct Request {
    pub arguments: Vec<Argument>,
    /// Everything but the arguments' values, as entries that each start with a [`slot_word`] or a [`Note`].
    /// Two launches of a kernel on one device with equal shapes are [alike](crate::device::Likeness::OtherScalars).
    pub shape: Vec<u64>,
    /// What a trace may depend on besides its types: lengths, which options are there, and `Known` values.
    pub known: Vec<u64>,
    pub extents: Chosen,
    pub grid: Option<Grid>,
    /// What the arguments that data cuts ask for.
    pub cuts: Cuts,
    pub options: LaunchOptions,
    /// Their lifetime is that of the [`Passed`](super::Passed) that holds this request.
    pub uses: Vec<Use<'static>>,
    pub queueing: Queueing,
    /// Why an option could not be set. The launch returns it.
    pub refusal: Option<Error>,
    /// The first tensor of another device than the first tensor's, by its place among the tensors.
    pub stranger: Option<(usize, Device)>,
    /// Whether it says more than its arguments do. Most launches do not, and so leave little to clear.
    pub is_noted: bool,
}

/// A slot lives for ever, so its address stands for it. The low bits are left for a tensor's alignment.
#[inline]
fn slot_word(slot: &'static Slot) -> u64 {
    (std::ptr::from_ref(slot).addr() as u64) << const { TensorArgument::ALIGNMENT.ilog2() }
}

impl Request {
    #[inline]
    pub fn note(&mut self, note: Note, number: u64) {
        self.is_noted = true;
        self.shape.extend_from_slice(&[note as u64, number]);
    }

    #[inline]
    pub fn scalar(&mut self, slot: &'static Slot, bits: u64) {
        self.arguments.push(Argument { slot, value: bits, start: 0 });
        self.shape.push(slot_word(slot));
    }

    #[inline(always)]
    pub fn tensor(&mut self, slot: &'static Slot, tensor: &TensorArgument) {
        self.arguments.push(Argument { slot, value: tensor.address, start: self.shape.len() + 1 });
        let (mut words, rank) = ([0; 1 + MAX_RANK + MAX_RANK / 2], slot.rank().unwrap_or(0));
        words[0] = slot_word(slot) | (tensor.address % TensorArgument::ALIGNMENT);
        for axis in 0..rank {
            words[1 + axis] = tensor.strides[axis].cast_unsigned();
            words[1 + rank + axis / 2] |= u64::from(tensor.extents[axis]) << (axis % 2 * 32);
        }
        self.shape.extend_from_slice(&words[..1 + rank + rank.div_ceil(2)]);
    }

    /// The tensors, each with its slot.
    pub fn tensors(&self) -> impl Iterator<Item = (&'static Slot, TensorArgument)> {
        self.arguments.iter().filter_map(|&Argument { slot, value, start }| {
            let mut tensor = TensorArgument { address: value, ..TensorArgument::default() };
            let (strides, extents) = self.shape[start..].split_at(slot.rank()?);
            for (axis, stride) in strides.iter().enumerate() {
                tensor.strides[axis] = stride.cast_signed();
                tensor.extents[axis] = (extents[axis / 2] >> (axis % 2 * 32)) as u32;
            }
            Some((slot, tensor))
        })
    }

    /// Replaces the contents of two lists with the tensors and the scalars, as a device takes them.
    pub fn unpack(&self, tensors: &mut Vec<TensorArgument>, scalars: &mut Vec<u64>) {
        tensors.clear();
        tensors.extend(self.tensors().map(|(_, tensor)| tensor));
        scalars.clear();
        scalars.extend(self.arguments.iter().filter(|it| it.slot.rank().is_none()).map(|it| it.value));
    }
}

/// A request in storage that is used again, so that a launch is cheap to move and allocates nothing.
pub(super) struct Recycled(ManuallyDrop<Box<Request>>);

impl Default for Recycled {
    #[inline]
    fn default() -> Recycled {
        Recycled(ManuallyDrop::new(take(&SPARE)))
    }
}

impl Deref for Recycled {
    type Target = Request;

    #[inline]
    fn deref(&self) -> &Request {
        &self.0
    }
}

impl DerefMut for Recycled {
    #[inline]
    fn deref_mut(&mut self) -> &mut Request {
        &mut self.0
    }
}

impl Drop for Recycled {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: nothing uses the field after this.
        let mut request = unsafe { ManuallyDrop::take(&mut self.0) };
        let Request {
            arguments,
            shape,
            known,
            extents,
            grid,
            cuts,
            options,
            uses,
            queueing,
            refusal,
            stranger,
            is_noted,
        } = &mut *request;
        arguments.clear();
        shape.clear();
        uses.clear();
        if *is_noted {
            known.clear();
            queueing.clear();
            cuts.clear();
            (*extents, *grid, *options, *is_noted) = Default::default();
            if refusal.is_some() || stranger.is_some() {
                (*refusal, *stranger) = (None, None);
            }
        }
        debug_assert!(*options == LaunchOptions::default() && *extents == Chosen::default() && known.is_empty());
        _ = SPARE.try_with(|spare| spare.set(Some(request)));
    }
}
