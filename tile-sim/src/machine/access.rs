//! Every access to memory passes through here: bounds, history, and the data itself.

use super::address::Place;
use super::grid::Usage;
use super::{Context, Outcome, each_lane, stop};
use crate::FaultKind;
use crate::memory::{Allocation, Bytes, SHARED_RANK_SHIFT, SHARED_START, Staging, generic_base};
use crate::program::Space;
use crate::races::{Channel, Conflict, Kind, Order, Owner, Record, Rules, Shadow};

/// From an element's offset in staging, its value and whether that is uninitialised, to the new value and the same flag.
type Change<'m> = &'m mut dyn FnMut(&Staging, usize, u128, bool) -> (u128, bool);

/// What happens to the data. The other end is the worker's [`Staging`].
pub(crate) enum Move<'m> {
    Load,
    Store,
    /// Changes each element of this many bytes in place.
    Update(usize, Change<'m>),
    Nothing,
}

/// One access, apart from the memory that it goes to.
struct Transfer<'t, 'm> {
    record: &'t Record,
    data: &'t mut Move<'m>,
    staging: &'t mut Staging,
    order: &'t Order,
    rules: Rules,
}

impl Transfer<'_, '_> {
    #[inline(always)]
    fn apply(
        &mut self,
        bytes: &mut Bytes,
        shadow: Option<&mut Shadow>,
        offset: usize,
        run: Run,
    ) -> Result<(), Conflict> {
        if let Some(shadow) = shadow {
            let store =
                matches!(self.data, Move::Store).then(|| (&bytes.data()[offset..], &self.staging.data[run.at..]));
            shadow.touch(
                offset,
                run.len,
                &Record { owner: run.owner, ..*self.record },
                store,
                (self.order, self.rules),
            )?;
        }
        self.data.apply(bytes, offset, run.len, self.staging, run.at);
        Ok(())
    }
}

impl Move<'_> {
    #[inline(always)]
    fn apply(&mut self, bytes: &mut Bytes, offset: usize, len: usize, staging: &mut Staging, at: usize) {
        match self {
            // A constant length spares the commonest sizes a call to `memcpy`.
            Move::Load if len == 16 => bytes.load(offset, 16, staging, at),
            Move::Load if len == 4 => bytes.load(offset, 4, staging, at),
            Move::Load => bytes.load(offset, len, staging, at),
            Move::Store if len == 16 => bytes.store(offset, 16, staging, at),
            Move::Store => bytes.store(offset, len, staging, at),
            Move::Update(size, change) => update(bytes, offset..offset + len, *size, &mut |done, old, undefined| {
                change(staging, at + done, old, undefined)
            }),
            Move::Nothing => {}
        }
    }
}

fn update(
    bytes: &mut Bytes,
    range: std::ops::Range<usize>,
    size: usize,
    change: &mut dyn FnMut(usize, u128, bool) -> (u128, bool),
) {
    for offset in range.clone().step_by(size) {
        let mut old = [0; 16];
        old[..size].copy_from_slice(&bytes.data()[offset..][..size]);
        let (new, undefined) = change(offset - range.start, u128::from_le_bytes(old), bytes.is_undefined(offset, size));
        bytes.write(offset, &new.to_le_bytes()[..size]);
        (offset..offset + size).filter(|_| undefined).for_each(|byte| bytes.forget(byte));
    }
}

/// Contiguous bytes of an access, and their offset in staging.
#[derive(Clone, Copy, Default)]
struct Run {
    address: u64,
    len: usize,
    at: usize,
    owner: Owner,
}

impl Run {
    /// Its offset in a memory whose addresses run from `start` for `size` bytes.
    #[inline(always)]
    fn within(self, space: Space, start: u64, size: usize, record: &Record) -> Outcome<usize> {
        let offset = self.address.wrapping_sub(start);
        if offset <= size as u64 && self.len <= size - offset as usize {
            return Ok(offset as usize);
        }
        self.stray(space, offset as i64, size, record)
    }

    #[cold]
    fn stray(self, space: Space, offset: i64, size: usize, record: &Record) -> Outcome<usize> {
        let inside = if offset < 0 { 0 } else { (size as i64 - offset).max(0) };
        let (verb, lane, offset) = (record.verb(), self.owner.at(inside as u32), offset + inside);
        let whose = if record.kind.has(Kind::SEVERAL_LANES) { "the warp's".into() } else { format!("lane {lane}'s") };
        stop(
            FaultKind::OutOfBounds,
            format!("{whose} {verb} reaches offset {offset} of {size} bytes of {space} memory"),
        )
    }
}

impl Context<'_, '_> {
    /// A record of an access that the running threads make now.
    #[inline(always)]
    pub fn record(&self, kind: Kind) -> Record {
        let order = &self.warp.order;
        let agent = Channel::Thread.of(order.warp);
        Record {
            time: order.now,
            cluster: order.cluster,
            pc: self.pc,
            agent,
            bytes: 0,
            owner: Owner::lane(0),
            warp: order.warp,
            kind,
        }
    }

    /// Moves `size` bytes for each of `lanes`, between its address and `lane * size` in staging.
    pub fn access_lanes(
        &mut self,
        space: Space,
        addresses: &[u64; 32],
        lanes: u32,
        size: usize,
        record: Record,
        data: &mut Move<'_>,
    ) -> Outcome<()> {
        if lanes == 0 {
            return Ok(());
        }
        if !self.worker.counts.is_empty() {
            self.count_lanes(space, addresses, lanes, size, record.kind);
        }
        let first = lanes.trailing_zeros() as usize;
        let (start, record) = (self.place(space, addresses[first])?, Record { owner: Owner::lane(first), ..record });
        let is_broadcast = lanes.count_ones() > 1 && each_lane(lanes).all(|lane| addresses[lane] == addresses[first]);
        if is_broadcast && matches!(data, Move::Load) && !matches!(start, Place::Local(_)) {
            self.access(
                start,
                size,
                first * size,
                &Record { kind: record.kind | Kind::SEVERAL_LANES, ..record },
                data,
            )?;
            each_lane(lanes).for_each(|lane| self.worker.staging.repeat(first * size, size, lane * size));
            return Ok(());
        }
        // Neighbouring lanes with neighbouring addresses move as one run, and runs in one memory as one batch.
        let (mut runs, mut batched) = ([Run::default(); 32], 0);
        let (mut memory, mut rest) = (start, lanes);
        while rest != 0 {
            let lane = rest.trailing_zeros() as usize % 32;
            let place = self.place(space, addresses[lane])?;
            let most = if matches!(place, Place::Local(_)) { 1 } else { (rest >> lane).trailing_ones() as usize };
            let mut count = 1;
            while count < most && addresses[(lane + count) % 32] == addresses[lane].wrapping_add((count * size) as u64)
            {
                count += 1;
            }
            if !place.is_beside(memory) {
                self.access_runs(memory, &runs[..batched], &record, data)?;
                (memory, batched) = (place, 0);
            }
            runs[batched] =
                Run { address: place.address(), len: count * size, at: lane * size, owner: Owner::lanes(lane, size) };
            batched += 1;
            rest &= !((u32::MAX >> (32 - count)) << lane);
        }
        self.access_runs(memory, &runs[..batched], &record, data)
    }

    /// Loads the 16-byte rows that the first `count` lanes point to, for the whole warp.
    pub fn load_rows(&mut self, space: Space, addresses: &[u64; 32], count: usize) -> Outcome<()> {
        if !self.worker.counts.is_empty() {
            self.count_lanes(space, addresses, u32::MAX >> (32 - count), 16, Kind::READ);
        }
        // Anything but the block's own shared memory ends up out of bounds.
        let own = ((self.warp.rank as u64) << SHARED_RANK_SHIFT)
            + if space == Space::Generic { generic_base(Space::Shared) } else { 0 };
        let rows = addresses[..count].iter().map(|address| address.wrapping_sub(own));
        self.access_pieces(self.warp.rank, rows, &self.record(Kind::SEVERAL_LANES), &mut Move::Load)
    }

    /// Moves `len` bytes between a place and `at` in staging.
    pub fn access(&mut self, place: Place, len: usize, at: usize, record: &Record, data: &mut Move<'_>) -> Outcome<()> {
        self.access_runs(place, &[Run { address: place.address(), len, at, owner: record.owner }], record, data)
    }

    /// Moves runs that all lie in the same memory as `place`.
    fn access_runs(&mut self, place: Place, runs: &[Run], record: &Record, data: &mut Move<'_>) -> Outcome<()> {
        match place {
            Place::Global(_) => self.access_global(runs, record, data),
            Place::Shared(rank, _) => self.access_shared(rank, runs.iter().copied(), record, data),
            Place::Local(_) => runs.iter().try_for_each(|run| {
                let local = &mut self.warp.local[usize::from(run.owner.at(0))];
                let offset = run.within(Space::Local, 0, local.data().len(), record)?;
                data.apply(local, offset, run.len, &mut self.worker.staging, run.at);
                Ok(())
            }),
            Place::Parameter(_) if record.kind.has(Kind::WRITE) => {
                stop(FaultKind::OutOfBounds, "a kernel's parameters cannot be written")
            }
            Place::Parameter(_) => runs.iter().try_for_each(|run| {
                let offset = run.within(Space::Param, 0, self.grid.parameters.data().len(), record)?;
                self.grid.parameters.load(offset, run.len, &mut self.worker.staging, run.at);
                Ok(())
            }),
        }
    }

    /// Moves 16-byte pieces, each between an address in one block's shared memory and the next 16 bytes of staging.
    #[inline(always)]
    pub fn access_pieces(
        &mut self,
        rank: usize,
        addresses: impl Iterator<Item = u64>,
        record: &Record,
        data: &mut Move<'_>,
    ) -> Outcome<()> {
        let runs =
            addresses.enumerate().map(|(index, address)| Run { address, len: 16, at: 16 * index, owner: record.owner });
        self.access_shared(rank, runs, record, data)
    }

    #[inline(always)]
    fn access_shared(
        &mut self,
        rank: usize,
        runs: impl Iterator<Item = Run>,
        record: &Record,
        data: &mut Move<'_>,
    ) -> Outcome<()> {
        if rank != self.warp.rank {
            if self.cluster.blocks[rank].live_warps == 0 {
                return stop(
                    FaultKind::EarlyExit,
                    format!("block {rank} of the cluster has exited, and its shared memory is gone"),
                );
            }
            self.note_visit(rank, record);
        }
        let (block, checked) = (&mut self.cluster.blocks[rank], self.grid.options.race_checks);
        let (staging, order) = (&mut self.worker.staging, &self.warp.order);
        let mut transfer = Transfer { record, data, staging, order, rules: self.grid.rules };
        for run in runs {
            let offset = run.within(Space::Shared, SHARED_START.into(), block.shared.data().len(), record)?;
            if let Err(conflict) = transfer.apply(&mut block.shared, checked.then_some(&mut block.shadow), offset, run)
            {
                let place = format!("shared address {:#x}", conflict.offset + SHARED_START as usize);
                return Err(self.explain(&conflict, record, &place));
            }
        }
        Ok(())
    }

    /// Notes an access that must be known to be over before the block of this rank may exit.
    pub fn note_visit(&mut self, rank: usize, record: &Record) {
        if self.grid.options.race_checks {
            let visits = &mut self.cluster.blocks[rank].visits;
            visits.retain(|visit| visit.agent != record.agent);
            visits.push(*record);
        }
    }

    pub fn is_allocated(&mut self, address: u64) -> bool {
        let buffer = self.worker.buffer(self.grid, address);
        buffer.is_some_and(|buffer| buffer.allocation.offset_of(address, 1).is_some())
    }

    fn access_global(&mut self, runs: &[Run], record: &Record, data: &mut Move<'_>) -> Outcome<()> {
        let (writes, address) = (record.kind.has(Kind::WRITE), runs[0].address);
        let Some(buffer) = self.worker.buffer(self.grid, address) else {
            let message = format!("a {} at {address:#x}, which is in or near no live allocation", record.verb());
            return stop(FaultKind::OutOfBounds, message);
        };
        let (allocation, usage) = (buffer.allocation, Usage::of(record.kind));
        buffer.usage = buffer.usage.with(usage);
        buffer.is_watched |= writes && self.grid.options.race_checks;
        let (is_watched, earlier_usage) = (buffer.is_watched, buffer.earlier_usage);
        for run in runs {
            run.within(Space::Global, allocation.address, allocation.len as usize, record)?;
        }
        if writes && allocation.is_constant {
            return stop(FaultKind::OutOfBounds, "constant memory cannot be written");
        } else if earlier_usage.conflicts_with(usage) {
            self.check_dependent_launch(record)?;
        }
        let place = |offset: usize| {
            format!("offset {offset} of the {}-byte allocation at {:#x}", allocation.len, allocation.address)
        };
        let mut pages = allocation.cursor(is_watched);
        let (staging, order) = (&mut self.worker.staging, &self.warp.order);
        let mut transfer = Transfer { record, data, staging, order, rules: self.grid.rules };
        for run in runs {
            let offset = (run.address - allocation.address) as usize;
            for (page, start, part) in Allocation::pieces(offset as u64, run.len) {
                let (bytes, shadow) = pages.seek(page);
                let owner = run.owner.shifted(part.start as isize);
                let piece = Run { len: part.len(), at: run.at + part.start, owner, ..*run };
                if let Err(conflict) = transfer.apply(bytes, shadow, start, piece) {
                    return Err(self.explain(&conflict, record, &place(offset + part.start - start + conflict.offset)));
                } else if writes && bytes.is_undefined(start, piece.len) {
                    let byte = (0..piece.len).position(|byte| bytes.is_undefined(start + byte, 1)).unwrap_or(0);
                    let (lane, place) = (owner.at(byte as u32), place(offset + part.start + byte));
                    return stop(FaultKind::Uninitialised, format!("lane {lane} writes uninitialised data to {place}"));
                }
            }
        }
        Ok(())
    }
}
