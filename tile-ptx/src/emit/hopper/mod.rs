//! The frame of a kernel that is cut into roles, and the rings between them.
//!
//! The consumers are the first warpgroups, so their threads are numbered as in any other kernel. The producer is the
//! first warp of the last one.

mod bulk;
mod wgmma;

use cranelift_entity::SecondaryMap;
use tile_ir::{Comparison, Instruction};

use super::Emitter;
use super::words::Address;
use crate::hopper::{Ring, RingId, WARPGROUP_BIT, WARPGROUP_THREADS};
use crate::layout::LANE_BITS;
use crate::plan::Producer;
use crate::ptx::{Class, Code, Hopper, IntegerOp, Opcode, Operand, Shuffle, Special};
use crate::step::{BodyExt, Step};

/// Named barriers: 0 is for all consumers, and each warpgroup has one for its turn and one for its stores.
const TURN_BARRIERS: u32 = 1;
const STORE_BARRIERS: u32 = 3;

/// What a role knows of itself.
#[derive(Default)]
pub(super) struct Role {
    /// The warp's number, by a way that `ptxas` can see is the same in all its lanes.
    warp: Option<Operand>,
    /// For each ring, the variables that hold the next slot and the parity to wait for there.
    cursors: SecondaryMap<RingId, Option<[Operand; 2]>>,
    /// What they held when the role last waited on that ring.
    places: SecondaryMap<RingId, Option<[Operand; 2]>>,
}

impl<'a> Emitter<'a> {
    pub(super) fn specialised(&mut self, producer: &'a Producer) {
        let consumer_warps = 1 << (self.schedule.thread_bits - LANE_BITS as u32);
        let thread = self.special(Special::Thread);
        let (own, warp) = (
            self.code.integer(IntegerOp::ShrUnsigned, thread, Operand::word(LANE_BITS as u32)),
            self.code.variable(Class::B32),
        );
        self.code.perform(Opcode::Shuffle(Shuffle::Index), &[warp], &[own, Operand::word(0)]);
        self.role.warp = Some(warp);
        self.start_barriers(producer, consumer_warps);
        let produces = self.code.compare(Comparison::Ge, warp, Operand::word(consumer_warps));
        Code::branch(self, produces, &[], |this, produces| {
            if let Some((few, many)) = producer.registers.shares {
                this.hopper(if produces { Hopper::ShrinkRegisters(few) } else { Hopper::GrowRegisters(many) }, &[]);
            }
            // The producer starts by waiting for a phase before the first, which is over at once.
            for (ring, _) in producer.rings.iter().filter(|(_, ring)| ring.leader.is_none()) {
                let cursor = [(); 2].map(|()| this.code.variable(Class::B32));
                this.code.assign(&cursor, &[Operand::word(0), Operand::word(produces)]);
                this.role.cursors[ring] = Some(cursor);
            }
            if produces {
                this.produce(producer, consumer_warps)
            } else {
                this.consume()
            }
            Some(Vec::new())
        });
    }

    fn start_barriers(&mut self, producer: &Producer, consumer_warps: u32) {
        let (thread, base) = (self.special(Special::Thread), self.special(Special::SharedBase));
        let is_first = self.code.compare(Comparison::Eq, thread, Operand::word(0));
        for ring in producer.rings.values() {
            for number in 0..2 * ring.slots {
                let arrivals = if number < ring.slots { 1 } else { consumer_warps << u32::from(ring.multicast) };
                let sources =
                    [base, Operand::word(ring.barriers + number * Ring::BARRIER_BYTES), Operand::word(arrivals)];
                self.code.guarded((is_first, true), Opcode::Hopper(Hopper::InitBarrier), &[], &sources);
            }
        }
        self.hopper(Hopper::FenceInit, &[]);
        if self.plan.order.pair.is_some() {
            self.hopper(Hopper::ClusterArrive, &[]);
            self.hopper(Hopper::ClusterWait, &[]);
        } else {
            self.code.perform(Opcode::Barrier, &[], &[Operand::word(0), Operand::word(self.plan.threads())]);
        }
    }

    fn produce(&mut self, producer: &'a Producer, consumer_warps: u32) {
        let is_idle = self.code.compare(Comparison::Ne, self.warp(), Operand::word(consumer_warps));
        self.code.guarded((is_idle, true), Opcode::Return, &[], &[]);
        let consumers = std::mem::replace(&mut self.schedule, &producer.schedule);
        self.prefetch_maps();
        self.each_tile();
        // The other block's consumers arrive on this block's barriers, so it must stay until they have.
        let multicast = producer.rings.values().filter(|ring| ring.multicast);
        for slot in 0..multicast.map(|ring| ring.slots).max().unwrap_or(0) {
            producer.rings.iter().filter(|(_, ring)| slot < ring.slots).for_each(|(id, _)| _ = self.advance(id, true));
        }
        self.schedule = consumers;
    }

    fn consume(&mut self) {
        let body = &self.schedule.body;
        let takes_turns = body.holds(body.root(), |inst| inst.op == Step::TakeTurn);
        let (warpgroup, first_turn) =
            (self.warpgroup(), [Operand::word(TURN_BARRIERS), Operand::word(2 * WARPGROUP_THREADS)]);
        let is_first = self.code.compare(Comparison::Eq, warpgroup, Operand::word(0));
        self.prefetch_maps();
        // The second warpgroup hands the first its first turn, and the first takes one last, so that none is left over.
        if takes_turns {
            self.code.guarded((is_first, false), Opcode::Arrive, &[], &first_turn);
        }
        self.each_tile();
        if takes_turns {
            self.code.guarded((is_first, true), Opcode::Barrier, &[], &first_turn);
        }
        self.hopper(Hopper::WaitStores(0), &[]);
    }

    /// Emits a step that only sm_90a has, and gives the registers of its result, if it has one.
    pub(super) fn hopper_step(&mut self, inst: &Instruction<Step>) -> Vec<Operand> {
        match &inst.op {
            &Step::Acquire(ring) => {
                let (slot, elected) = (self.advance(ring, true), self.elect());
                let [base, offset] = self.mbarrier(ring, slot, false);
                let sources = [base, offset, Operand::word(self.ring(ring).bytes)];
                self.code.guarded((elected, true), Opcode::Hopper(Hopper::ArriveExpecting), &[], &sources);
                return vec![slot];
            }
            &Step::Await(ring) => return vec![self.advance(ring, false)],
            Step::WarpgroupMma(product) => return self.warpgroup_mma(product, inst),
            &Step::Release(ring) => self.release(ring, inst),
            Step::BulkLoad(transfer, buffer, ring) => self.bulk_load(transfer, *buffer, *ring, &inst.operands),
            Step::BulkStore(transfer, buffer) => self.bulk_store(transfer, *buffer, &inst.operands),
            &Step::Retire(pending) => self.hopper(Hopper::WgmmaWait(pending), &[]),
            step => {
                let (takes, warpgroup) = (*step == Step::TakeTurn, self.warpgroup());
                let whose = self.code.integer(IntegerOp::Xor, warpgroup, Operand::word(!takes));
                let sources =
                    [self.code.add(whose, Operand::word(TURN_BARRIERS)), Operand::word(2 * WARPGROUP_THREADS)];
                self.code.perform(if takes { Opcode::Barrier } else { Opcode::Arrive }, &[], &sources);
            }
        }
        Vec::new()
    }

    /// Waits until the ring's next slot is empty, or else full; moves on; and gives that slot.
    fn advance(&mut self, ring: RingId, until_empty: bool) -> Operand {
        let leader = self.ring(ring).leader;
        let [slot, parity] =
            leader.and_then(|leader| self.role.places[leader]).unwrap_or_else(|| self.take_place(ring));
        let [base, offset] = self.mbarrier(ring, slot, until_empty);
        let (again, is_over) = (self.code.label(), self.code.variable(Class::Predicate));
        self.code.perform(Opcode::Label(again), &[], &[]);
        self.code.perform(Opcode::Hopper(Hopper::TryWait), &[is_over], &[base, offset, parity]);
        self.code.guarded((is_over, false), Opcode::Branch(again), &[], &[]);
        slot
    }

    /// The slot and parity that a ring's cursor is at. The cursor moves on.
    fn take_place(&mut self, ring: RingId) -> [Operand; 2] {
        let (cursor, slots) =
            (self.role.cursors[ring].expect("a ring with no leader has a cursor"), self.ring(ring).slots);
        // The cursor changes, so all that is computed from it goes by a copy.
        let [slot, parity] = [(); 2].map(|()| self.code.variable(Class::B32));
        self.code.assign(&[slot, parity], &cursor);
        let slot = if slots == 1 { Operand::word(0) } else { slot };
        let following = self.code.add(slot, Operand::word(1));
        let wraps = self.code.compare(Comparison::Eq, following, Operand::word(slots));
        let flipped = self.code.integer(IntegerOp::Xor, parity, Operand::word(1));
        let next = [self.code.select(wraps, Operand::word(0), following), self.code.select(wraps, flipped, parity)];
        self.code.assign(&cursor, &next);
        *self.role.places[ring].insert([slot, parity])
    }

    /// One lane of each warp tells each block that fills the slot.
    fn release(&mut self, ring: RingId, inst: &Instruction<Step>) {
        let (slot, multicast) = (self.scalar(inst.operands[0]), self.ring(ring).multicast);
        let (thread, body) = (self.special(Special::Thread), &self.schedule.body);
        let lane = self.code.and(thread, Operand::word(31));
        let mut tells = self.code.compare(Comparison::Le, lane, Operand::word(multicast));
        if !body.producer(inst.operands[0]).is_some_and(|source| matches!(source.op, Step::Await(_))) {
            let exists = self.code.compare(Comparison::Ge, slot, Operand::word(0));
            tells = self.code.and(tells, exists);
        }
        // A wait for `wgmma` speaks for the whole warp. Threads' own reads need a fence, or TMA can overtake them.
        if self.ring(ring).is_fetched {
            self.hopper(Hopper::FenceAsync, &[]);
            self.code.perform(Opcode::WarpBarrier, &[], &[]);
        }
        let mut address = self.mbarrier(ring, slot, true);
        if multicast {
            let (base, rank) = (self.special(Special::SharedBase), self.code.and(thread, Operand::word(1)));
            let base = self.code.compute(Opcode::Hopper(Hopper::MapToBlock), &[base, rank], Class::B32);
            let offset = self.code.integer(IntegerOp::Mul, slot, Operand::word(Ring::BARRIER_BYTES));
            address[0] = self.code.add(base, offset);
        }
        let arrive = if multicast { Hopper::ArriveInCluster } else { Hopper::Arrive };
        self.code.guarded((tells, true), Opcode::Hopper(arrive), &[], &address);
    }

    fn mbarrier(&mut self, ring: RingId, slot: Operand, empty: bool) -> Address {
        let (ring, base) = (self.ring(ring), self.special(Special::SharedBase));
        let offset = self.code.integer(IntegerOp::Mul, slot, Operand::word(Ring::BARRIER_BYTES));
        [
            self.code.add(base, offset),
            Operand::word(ring.barriers + u32::from(empty) * ring.slots * Ring::BARRIER_BYTES),
        ]
    }

    fn ring(&self, ring: RingId) -> &'a Ring {
        &self.plan.producer.as_ref().expect("only a kernel with a producer has rings").rings[ring]
    }

    fn warp(&self) -> Operand {
        self.role.warp.expect("a role knows its warp")
    }

    /// The number of a consumer's warpgroup.
    fn warpgroup(&mut self) -> Operand {
        if self.schedule.thread_bits as usize == WARPGROUP_BIT {
            return Operand::word(0);
        }
        self.code.integer(IntegerOp::ShrUnsigned, self.warp(), Operand::word((WARPGROUP_BIT - LANE_BITS) as u32))
    }

    /// True in the same one lane each time. Under any other guard, `ptxas` wraps a TMA instruction in a loop.
    fn elect(&mut self) -> Operand {
        let elected = self.code.variable(Class::Predicate);
        self.code.perform(Opcode::Hopper(Hopper::Elect), &[elected], &[]);
        elected
    }

    fn hopper(&mut self, op: Hopper, sources: &[Operand]) {
        self.code.perform(Opcode::Hopper(op), &[], sources);
    }
}
