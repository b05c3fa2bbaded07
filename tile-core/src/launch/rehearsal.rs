//! Runs a launch on copies of everything that it writes.

use tile_ir::{Element, LIST_PAGE_BITS, TensorArgument};

use super::Unpacked;
use super::ahead::Planned;
use crate::device::{Buffer, Memo, Use, copy, printing};
use crate::lang::parameter::Slot;
use crate::{Device, Error};

struct Duplicate {
    element: Element,
    rank: usize,
    copy: TensorArgument,
    original: TensorArgument,
}

pub(crate) struct Rehearsal<'a> {
    /// With its outputs replaced.
    launch: Planned,
    originals: &'a [Use<'a>],
    duplicates: Vec<Duplicate>,
    buffers: Vec<Buffer>,
}

impl<'a> Rehearsal<'a> {
    /// Makes room for the copies.
    pub fn new(Unpacked { planned, uses, signature, .. }: Unpacked<'a>) -> Result<Self, Error> {
        let kernel = planned.kernel.clone();
        let mut rehearsal = Rehearsal { launch: planned, originals: uses, duplicates: Vec::new(), buffers: Vec::new() };
        let slots = signature.iter().filter(|slot| slot.rank().is_some());
        for (position, (parameter, slot)) in kernel.ir().tensors.values().zip(slots).enumerate() {
            let (element, rank) = (parameter.element, parameter.extents.len());
            match slot {
                _ if !parameter.writable || rehearsal.launch.tensors[position].extents[..rank].contains(&0) => {}
                Slot::Item { .. } => rehearsal.replace_list(position, element)?,
                _ => rehearsal.replace_tensor(position, element, rank)?,
            }
        }
        Ok(rehearsal)
    }

    fn device(&self) -> &Device {
        &self.launch.device
    }

    fn keep(&mut self, buffer: Buffer) -> u64 {
        self.buffers.push_mut(buffer).address()
    }

    fn replace_tensor(&mut self, position: usize, element: Element, rank: usize) -> Result<(), Error> {
        let original = self.launch.tensors[position];
        let (start, size) = original.room_for_copy(rank, element.bytes());
        self.launch.tensors[position].address = self.keep(Buffer::zeroed(self.device(), size)?) + start as u64;
        self.duplicates.push(Duplicate { element, rank, copy: self.launch.tensors[position], original });
        Ok(())
    }

    /// A list spans all the memory between its items, so its copy is packed, and has a table of its own.
    fn replace_list(&mut self, position: usize, element: Element) -> Result<(), Error> {
        let (span, table) = (self.launch.tensors[position], self.launch.tensors[position + 1]);
        let mut rows = vec![[0u64; 2]; table.extents[0] as usize];
        let held = self.originals.iter().find(|used| used.buffer.address() == table.address);
        held.expect("a list's table is a whole buffer").buffer.read(&[0], bytemuck::cast_slice_mut(&mut rows))?;
        let bytes = element.bytes() as u64;
        let (step, mut end, mut items) = (span.strides[1].cast_unsigned() * bytes, 0u64, Vec::new());
        for item in 0..rows.len() - 1 {
            let (size, original) = (rows[item + 1][0] - rows[item][0], span.address + rows[item][1] * step);
            // A copy that is aligned like its original gets the same code.
            let start = end.next_multiple_of(TensorArgument::ALIGNMENT) + original % TensorArgument::ALIGNMENT;
            (rows[item][1], end) = (start / step, start + size * bytes);
            items.extend((size > 0).then_some((start, original, size as u32)));
        }
        let base = self.keep(Buffer::zeroed(self.device(), end as usize)?);
        for (start, original, size) in items {
            let run = |address| TensorArgument { address, extents: [size; _], strides: [1; _] };
            self.duplicates.push(Duplicate { element, rank: 1, copy: run(base + start), original: run(original) });
        }
        self.launch.tensors[position].address = base;
        self.launch.tensors[position].extents[0] = ((end / step) >> LIST_PAGE_BITS) as u32 + 1;
        self.launch.tensors[position + 1].address =
            self.keep(Buffer::holding(self.device(), bytemuck::cast_slice(&rows))?);
        Ok(())
    }

    fn uses(&self) -> Vec<Use<'_>> {
        let originals = self.originals.iter().map(|used| Use::of(used.buffer, false));
        originals.chain(self.buffers.iter().map(|buffer| Use::of(buffer, true))).collect()
    }

    /// Gives the copies their originals' values, as what a kernel does may depend on them.
    pub fn restore(&self) -> Result<(), Error> {
        let uses = self.uses();
        // SAFETY: each copy is in a buffer of this rehearsal's, and the launch borrows each original.
        self.duplicates
            .iter()
            .try_for_each(|it| unsafe { copy(self.device(), it.element, it.rank, &it.copy, &it.original, &uses) })
    }

    /// Queues the kernel, and drops whatever it prints.
    pub fn run(&self) -> Result<(), Error> {
        let (Planned { device, kernel, options, .. }, arguments) = (&self.launch, self.launch.arguments());
        // SAFETY: these are a whole launch's arguments, but for outputs of the same extents that nothing else has.
        let run = || unsafe { device.launch(kernel, &arguments, &self.uses(), options, &mut Memo::default()) };
        printing::capture(run).map(drop)
    }
}
