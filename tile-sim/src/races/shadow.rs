//! The history of a memory: for each 16-byte line, the accesses that a later one could still conflict with.

use std::ops::BitOr;

use smallvec::SmallVec;

use super::{Channel, Order};

const LINE_BYTES: usize = 16;
/// In kernels whose blocks synchronise with each other, a line forgets its oldest foreign access past this many.
const MAX_RECORDS: usize = 256;

/// Flags that describe an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Kind(u8);

impl Kind {
    pub const READ: Kind = Kind(0);
    pub const WRITE: Kind = Kind(1);
    /// Its agent is not the thread itself.
    pub const ASYNC: Kind = Kind(2);
    /// It goes through the async proxy: TMA, bulk copies and `wgmma`.
    pub const PROXY: Kind = Kind(4);
    /// Atomic, relaxed or volatile, within the cluster.
    pub const STRONG: Kind = Kind(8);
    /// Strong across the whole GPU.
    pub const GPU_WIDE: Kind = Kind(16);
    /// More than one lane touched each byte.
    pub const SEVERAL_LANES: Kind = Kind(32);
    /// `ld.global.nc`, which must not meet data written in the same launch.
    pub const NON_COHERENT: Kind = Kind(64);

    #[inline(always)]
    pub fn has(self, flag: Kind) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline(always)]
    fn is_like(self, other: Kind) -> bool {
        (self.0 ^ other.0) & (Kind::WRITE | Kind::STRONG | Kind::GPU_WIDE).0 == 0
    }
}

impl BitOr for Kind {
    type Output = Kind;

    #[inline(always)]
    fn bitor(self, other: Kind) -> Kind {
        Kind(self.0 | other.0)
    }
}

/// Which lane touches which byte of a run: byte `i` belongs to lane `first + (i >> shift)`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Owner {
    first: u8,
    shift: u8,
}

impl Owner {
    const ONE_LANE: u8 = 31;

    pub fn lane(lane: usize) -> Owner {
        Owner { first: lane as u8, shift: Owner::ONE_LANE }
    }

    /// Consecutive lanes with `bytes` each, a power of two to which the run is aligned.
    pub fn lanes(first: usize, bytes: usize) -> Owner {
        Owner { first: first as u8, shift: bytes.trailing_zeros() as u8 }
    }

    /// The same lanes, counted from `distance` bytes further on.
    #[inline(always)]
    pub fn shifted(self, distance: isize) -> Owner {
        let lanes = if self.shift == Owner::ONE_LANE { 0 } else { distance >> self.shift };
        Owner { first: self.first.wrapping_add(lanes as u8), ..self }
    }

    #[inline(always)]
    pub fn at(self, byte: u32) -> u8 {
        self.first.wrapping_add((byte >> self.shift) as u8) % 32
    }
}

/// One instruction's access to one line.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Record {
    pub time: u32,
    pub cluster: u32,
    pub pc: u32,
    /// The agent's entry in a clock.
    pub agent: u16,
    pub bytes: u16,
    pub owner: Owner,
    /// The issuing warp's number in its cluster.
    pub warp: u8,
    pub kind: Kind,
}

impl Record {
    /// What a fault calls it.
    pub fn verb(&self) -> &'static str {
        if self.kind.has(Kind::WRITE) { "write" } else { "read" }
    }

    pub fn lanes_at(&self, byte: u32) -> u32 {
        if self.kind.has(Kind::SEVERAL_LANES) { !0 } else { 1 << self.owner.at(byte) }
    }

    #[inline(always)]
    pub(super) fn same_lanes(&self, other: &Record, bytes: u16) -> bool {
        let ends = [bytes.trailing_zeros(), 15 - bytes.leading_zeros()];
        !(self.kind | other.kind).has(Kind::SEVERAL_LANES)
            && ends.iter().all(|&at| self.owner.at(at) == other.owner.at(at))
    }
}

/// An earlier access that the present one must not meet.
pub(crate) struct Conflict {
    pub earlier: Record,
    /// The first byte that they share.
    pub offset: usize,
    /// The two are ordered, but that is not enough: a proxy fence is missing, or the read is non-coherent.
    pub ordered: bool,
}

/// What a launch asks of the checks.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub strict: bool,
    pub clusters_synchronise: bool,
}

type Line = SmallVec<[Record; 1]>;

#[derive(Default)]
pub(crate) struct Shadow {
    lines: Vec<Line>,
}

impl Shadow {
    /// Forgets every access, but keeps the storage.
    pub fn reset(&mut self, bytes: usize) {
        self.lines.iter_mut().for_each(Line::clear);
        self.lines.resize_with(bytes.div_ceil(LINE_BYTES), Line::new);
    }

    /// Checks and records an access to `len` bytes. A store gives the old and the new data, since writes of equal
    /// values are allowed to race.
    #[inline(always)]
    pub fn touch(
        &mut self,
        offset: usize,
        len: usize,
        access: &Record,
        store: Option<(&[u8], &[u8])>,
        (order, rules): (&Order, Rules),
    ) -> Result<(), Conflict> {
        let end = offset + len;
        for index in offset / LINE_BYTES..end.div_ceil(LINE_BYTES) {
            let start = index * LINE_BYTES;
            let (from, to) = (offset.saturating_sub(start), (end - start).min(LINE_BYTES));
            let bytes = ((1u32 << to) - (1 << from)) as u16;
            let record = Record { bytes, owner: access.owner.shifted(start as isize - offset as isize), ..*access };
            let unchanged = |shared: u16| {
                let mut places = (from..to).filter(|byte| shared >> byte & 1 == 1).map(|byte| start + byte - offset);
                store.is_some_and(|(old, new)| places.all(|at| old[at] == new[at]))
            };
            let line = &mut self.lines[index];
            if !read_again(line, &record, order) && !overwrite(line, &record, order) {
                touch_line(line, record, unchanged, order, rules)
                    .map_err(|conflict| Conflict { offset: start + conflict.offset, ..conflict })?;
            }
        }
        Ok(())
    }
}

/// The commonest case by far: a whole-line read of well-ordered data, by several lanes or asynchronously.
#[inline(always)]
fn read_again(line: &mut Line, new: &Record, order: &Order) -> bool {
    if new.bytes != !0 || new.kind.has(Kind::WRITE | Kind::STRONG | Kind::NON_COHERENT) {
        return false;
    }
    let [write, reads @ ..] = &mut line[..] else { return false };
    let fenced = |write: &Record| {
        write.kind.has(Kind::PROXY) || write.time <= order.clock.time(write.agent + Channel::TO_FENCED as u16)
    };
    let is_clear = order.surely_follows(write) && (!new.kind.has(Kind::PROXY) || fenced(write));
    if !is_clear || !new.kind.has(Kind::SEVERAL_LANES) {
        return false;
    }
    let mut own = None;
    for read in reads {
        if read.kind.has(Kind::WRITE) {
            return false;
        } else if read.agent == new.agent && read.cluster == new.cluster {
            own = Some(read);
        }
    }
    match own {
        Some(own) => *own = Record { time: new.time.max(own.time), ..*new },
        None => line.push(*new),
    }
    true
}

/// The next commonest: a plain write of a whole line, well after everything in its history.
#[inline(always)]
fn overwrite(line: &mut Line, new: &Record, order: &Order) -> bool {
    let needs_fence = |old: &Record| new.kind.has(Kind::PROXY) && !old.kind.has(Kind::PROXY);
    let is_plain = new.bytes == !0 && new.kind.has(Kind::WRITE) && !new.kind.has(Kind::STRONG);
    if !is_plain || !line.iter().all(|old| order.surely_follows(old) && !needs_fence(old)) {
        return false;
    }
    line.truncate(0);
    line.push(*new);
    true
}

fn touch_line(
    line: &mut Line,
    mut new: Record,
    unchanged: impl Fn(u16) -> bool,
    order: &Order,
    rules: Rules,
) -> Result<(), Conflict> {
    let writes = new.kind.has(Kind::WRITE);
    let records = &mut line[..];
    let (mut kept, mut foreign, mut redundant) = (0, None, false);
    for index in 0..records.len() {
        let mut old = records[index];
        let shared = old.bytes & new.bytes;
        if shared != 0 {
            let old_writes = old.kind.has(Kind::WRITE);
            let is_local = old.cluster == new.cluster;
            let same_agent = is_local && old.agent == new.agent;
            let conflict = |ordered| Conflict { earlier: old, offset: shared.trailing_zeros() as usize, ordered };
            let may_conflict = writes || old_writes;
            if order.surely_follows(&old)
                || (may_conflict || same_agent || !is_local) && order.follows(&old, &new, shared)
            {
                if may_conflict && needs_more_than_order(&old, &new, order, rules) {
                    return Err(conflict(true));
                }
                // The new access stands in for the old one if it conflicts with all that the old one would.
                if (writes || !old_writes) && (!new.kind.has(Kind::STRONG) || old.kind.is_like(new.kind)) {
                    old.bytes &= !shared;
                }
            } else {
                let reach = if is_local { Kind::STRONG } else { Kind::GPU_WIDE };
                let both_strong = old.kind.has(reach) && new.kind.has(reach);
                if may_conflict && !both_strong && !(old_writes && unchanged(shared)) {
                    return Err(conflict(false));
                } else if old.kind.is_like(new.kind) && same_agent {
                    if !old.same_lanes(&new, shared) {
                        new.kind = new.kind | Kind::SEVERAL_LANES;
                    }
                    new.time = new.time.max(old.time);
                    old.bytes &= !shared;
                } else if old.kind.is_like(new.kind) && !is_local && shared == new.bytes {
                    // Whatever could conflict with this access must conflict with one of two other clusters'.
                    redundant |= *foreign.get_or_insert(old.cluster) != old.cluster;
                }
            }
        }
        records[kept] = old;
        kept += usize::from(old.bytes != 0);
    }
    line.truncate(kept);
    if kept >= MAX_RECORDS
        && let Some(oldest) = line.iter().position(|old| old.cluster != new.cluster && old.kind.is_like(new.kind))
    {
        line.remove(oldest);
    }
    if !redundant || rules.clusters_synchronise {
        line.push(new);
    }
    Ok(())
}

/// Whether `new` may not meet `old` although it follows it. At least one of them writes.
#[inline(always)]
fn needs_more_than_order(old: &Record, new: &Record, order: &Order, rules: Rules) -> bool {
    if !new.kind.has(Kind::PROXY) || old.kind.has(Kind::PROXY) || old.cluster != new.cluster {
        return new.kind.has(Kind::NON_COHERENT);
    }
    let tolerated = !rules.strict && (old.kind.has(Kind::ASYNC) || new.kind.has(Kind::WRITE));
    !tolerated && old.time > order.time(old.agent + Channel::TO_FENCED as u16, new.lanes_at(0))
}
