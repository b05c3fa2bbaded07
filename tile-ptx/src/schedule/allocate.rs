//! Places buffers in shared memory, so that two share bytes only if they are never in use together.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use tile_ir::Region;

use crate::hopper::{Ring, Rings};
use crate::plan::Schedule;
use crate::step::{Body, BufferId};

/// Swizzles assume that a buffer starts at the first bank.
const ALIGNMENT: u64 = 128;

/// Reusing a buffer at once costs a barrier, which one this small is not worth.
const SMALL_BYTES: u32 = 2048;

/// A swizzle of TMA repeats after so many bytes, counted from address 0.
const PINNED_ALIGNMENT: u64 = 1024;

/// Gives each buffer and each ring's barriers their offset, and returns the bytes that they take in all.
pub fn allocate(schedule: &mut Schedule, rings: &mut Rings) -> u64 {
    let mut total = 0u64;
    for buffer in schedule.buffers.values_mut().filter(|buffer| buffer.is_pinned) {
        let start = total.next_multiple_of(PINNED_ALIGNMENT);
        (buffer.offset, total) = (u32::try_from(start).ok(), start + u64::from(buffer.bytes()));
    }
    for ring in rings.values_mut() {
        ring.barriers = total as u32;
        total += u64::from(2 * ring.slots * Ring::BARRIER_BYTES);
    }
    let first_free = total.next_multiple_of(ALIGNMENT);
    let mut lives = Lives::default();
    lives.visit(&schedule.body, schedule.body.root());
    let mut placed: Vec<(usize, Range<u64>)> = Vec::new();
    lives.order.retain(|&id| !schedule.buffers[id].is_pinned);
    for (position, &id) in lives.order.iter().enumerate() {
        let (buffer, life) = (&mut schedule.buffers[id], lives.spans[id].clone());
        let successor = lives.order.get(position + 1).filter(|_| buffer.bytes() <= SMALL_BYTES);
        let end = life.end.max(successor.map_or(0, |&next| lives.spans[next].start + 1));
        placed.retain(|other| other.0 > life.start);
        let (mut start, bytes, mut before) = (first_free, u64::from(buffer.bytes()), 0);
        while let Some((_, taken)) = placed.get(before).filter(|other| other.1.start < start + bytes) {
            (start, before) = (taken.end.next_multiple_of(ALIGNMENT), before + 1);
        }
        placed.insert(before, (end, start..start + bytes));
        buffer.offset = u32::try_from(start).ok();
        total = total.max(start + bytes);
    }
    total
}

/// When each buffer is in use, counted in instructions.
#[derive(Default)]
struct Lives {
    now: usize,
    spans: SecondaryMap<BufferId, Range<usize>>,
    /// By first use.
    order: Vec<BufferId>,
    /// Every use so far, in order.
    uses: Vec<BufferId>,
}

impl Lives {
    fn visit(&mut self, body: &Body, region: Region) {
        for &inst in &body[region].insts {
            self.now += 1;
            for &buffer in body[inst].op.buffers() {
                if self.spans[buffer].is_empty() {
                    self.spans[buffer].start = self.now;
                    self.order.push(buffer);
                }
                self.spans[buffer].end = self.now + 1;
                self.uses.push(buffer);
            }
            let (entered, earlier_uses) = (self.now, self.uses.len());
            body[inst].regions.iter().for_each(|&inner| self.visit(body, inner));
            if body[inst].op.is_loop() {
                // What a loop reads from before it began, its next pass reads again.
                for &buffer in &self.uses[earlier_uses..] {
                    if self.spans[buffer].start < entered {
                        self.spans[buffer].end = self.now + 1;
                    }
                }
            }
        }
    }
}
