//! Checks the scheduled IR between passes, in builds with debug assertions. A failure is a fault in the compiler.
//!
//! - Every body: scopes, regions and exits, and the types of its tile ops.
//! - A finished schedule: no op is left that a step should have replaced; every layout is a layout of its tile in
//!   this block; each step's operands lie where it needs them; every buffer has a layout and lies within bounds.
//! - A kernel with roles: the registers dealt out are no more than the block has, and each ring expects what lands.
//! - Forms: every access has its cast; a pointer is to a contiguous tensor; a tensor map is of a view and a box that
//!   TMA takes; and a form that the launch forces is the only one.

use cranelift_entity::SecondaryMap;
use tile_ir::{Instruction, Kernel, Op, Value, verify_structure, verify_types};

use crate::facts::{MAX_VECTOR_BYTES, Oracle, Property};
use crate::hopper::{BulkTransfer, RegisterBudget, RingId, WARPGROUP_THREADS};
use crate::layout::{Layout, MmaUnit, union};
use crate::plan::{Cast, Plan, Schedule};
use crate::rewrite::{Carried, exit_targets, for_each_region};
use crate::step::{Body, Step};
use crate::{Form, MAX_MAP_RANK, Options};

pub fn verify_body(kernel: &Kernel, body: &Body) {
    if !cfg!(debug_assertions) {
        return;
    }
    let problems = verify_structure(body, |step| if let Step::Tile(op) = step { op.control() } else { None });
    assert!(problems.is_empty(), "{problems:?} in\n{body}");
    body.walk(body.root(), &mut |id, inst| {
        let types = |values: &[Value]| values.iter().map(|&value| body.type_of(value)).collect::<Vec<_>>();
        if let Step::Tile(op) = &inst.op
            && let Err(problem) = verify_types(kernel, op, &types(&inst.operands), &types(&inst.results))
        {
            panic!("{id}: {problem} in\n{body}");
        }
    });
}

pub fn verify_plan(kernel: &Kernel, plan: &Plan) {
    if !cfg!(debug_assertions) {
        return;
    }
    verify_schedule(kernel, &plan.schedule, plan.shared_bytes);
    let body = &plan.schedule.body;
    let Some(producer) = &plan.producer else {
        assert!(plan.order.pair.is_none() && !plan.order.persistent, "only a kernel with roles has {:?}", plan.order);
        return body
            .walk(body.root(), &mut |id, inst| assert!(!inst.op.needs_hopper(), "{id} has no producer in\n{body}"));
    };
    verify_schedule(kernel, &producer.schedule, plan.shared_bytes);
    let (consumers, registers) = (plan.threads() - WARPGROUP_THREADS, producer.registers);
    if let Some((few, many)) = registers.shares {
        let start = RegisterBudget::at_start(plan.threads(), registers.blocks_per_multiprocessor);
        assert!(few * WARPGROUP_THREADS + many * consumers <= start * plan.threads(), "{registers:?} would hang");
    }
    let mut landing = SecondaryMap::<RingId, u32>::new();
    producer.schedule.body.walk(producer.schedule.body.root(), &mut |id, inst| {
        if let Step::BulkLoad(transfer, buffer, ring) = &inst.op {
            landing[*ring] += producer.schedule.buffers[*buffer].slot_bytes();
            assert!(
                !transfer.multicast || producer.rings[*ring].multicast && plan.order.pair.is_some(),
                "{id} has no partner"
            );
            assert!(!kernel.tensors[transfer.access.tensor].writable, "{id} runs ahead of stores");
        }
    });
    assert!(
        producer.rings.iter().all(|(id, ring)| ring.bytes == landing[id]),
        "{:?} expect other bytes",
        producer.rings
    );
}

pub fn verify_casts(kernel: &Kernel, plan: &Plan, oracle: &Oracle<'_>, options: &Options) {
    if !cfg!(debug_assertions) {
        return;
    }
    for cast in &plan.casts {
        let (tensor, form, is_possible) = match *cast {
            Cast::Pointer(tensor) => (tensor, Form::Pointer, oracle.peek(tensor, Property::Contiguous)),
            Cast::Descriptor(tensor) => (tensor, Form::Descriptor, true),
            Cast::Map(ref map) => {
                let view = oracle.form(map.tensor);
                let takes_view = oracle.peek(map.tensor, Property::Mappable)
                    && view.unit_axis == Some(map.axes[0])
                    && u32::from(view.alignment) == MAX_VECTOR_BYTES
                    && map.axes.len() <= MAX_MAP_RANK;
                let takes_box = map.box_extents.iter().all(|&extent| extent <= BulkTransfer::MAX_BOX_ROWS)
                    && map.box_extents[0] * map.element_bytes == map.swizzle_bytes;
                (map.tensor, Form::TensorMap, takes_view && takes_box)
            }
        };
        assert!(is_possible, "this launch does not allow {cast:?}");
        let forced = options.form(tensor).filter(|&forced| forced != Form::TensorMap);
        assert!(forced.is_none_or(|forced| forced == form), "{cast:?} ignores the launch's {forced:?}");
    }
    for body in plan.producer.iter().map(|producer| &producer.schedule.body).chain([&plan.schedule.body]) {
        body.walk(body.root(), &mut |id, inst| {
            let casts = match &inst.op {
                Step::BulkLoad(transfer, ..) | Step::BulkStore(transfer, _) => vec![Cast::Map(transfer.map(kernel))],
                step if let Some(transfer) = step.transfer() => {
                    vec![Cast::Pointer(transfer.access.tensor), Cast::Descriptor(transfer.access.tensor)]
                }
                _ => return,
            };
            assert!(casts.iter().any(|cast| plan.casts.contains(cast)), "{id} has none of {casts:?} in\n{body}");
        });
    }
}

fn verify_schedule(kernel: &Kernel, schedule: &Schedule, shared_bytes: u32) {
    let body = &schedule.body;
    verify_body(kernel, body);
    body.walk(body.root(), &mut |id, inst| {
        assert!(inst.results.iter().all(|&result| fits(schedule, result)), "{id} has no proper layout in\n{body}");
        assert!(is_placed(schedule, inst), "{id} cannot use its operands where they lie in\n{body}");
        for buffer in inst.op.buffers().iter().map(|&buffer| &schedule.buffers[buffer]) {
            assert!(buffer.layout.is_some() && buffer.range().end <= shared_bytes, "{id} uses {buffer:?} in\n{body}");
        }
    });
    let targets = exit_targets(body);
    for_each_region(body, body.root(), 0, &mut |region, _| {
        let results = targets[region].expand().map_or(&[][..], |target| &body[target].results);
        assert!(all_alike(schedule, &body[region].exit.values, results), "{region} changes a layout in\n{body}");
    });
}

fn fits(schedule: &Schedule, value: Value) -> bool {
    let (layout, shape) = (schedule.layouts[value], schedule.body.type_of(value).shape);
    let (used, unused) = layout.threads.split_at(schedule.thread_bits as usize);
    let held = union(used);
    union(unused) == 0
        && held.count_ones() as usize == used.iter().filter(|&&bit| bit != 0).count()
        && (held | layout.register_bits()) as usize == shape.elements() - 1
}

fn all_alike(schedule: &Schedule, first: &[Value], second: &[Value]) -> bool {
    first.iter().zip(second).all(|(&a, &b)| schedule.layouts[a].is_placed_like(&schedule.layouts[b]))
}

fn is_placed(schedule: &Schedule, inst: &Instruction<Step>) -> bool {
    let (shape, layout) = (|value| schedule.body.type_of(value).shape, |value: Value| schedule.layouts[value]);
    let lies = |value, needed: &Layout| shape(value).elements() == 1 || layout(value).is_placed_like(needed);
    match (&inst.op, &inst.operands[..], &inst.results[..]) {
        (Step::Tile(Op::Load(_) | Op::Store(_) | Op::Mma | Op::FastMma | Op::Reduce(..) | Op::Edge(_)), ..) => false,
        (Step::Tile(Op::Atomic(..) | Op::InlinePtx(_) | Op::Pick(_)), ..) => false,
        (Step::Tile(Op::For | Op::Loop | Op::If), _, results) => {
            let carried = Carried::of(&schedule.body, inst);
            all_alike(schedule, carried.initial, results) && all_alike(schedule, carried.parameters, results)
        }
        (Step::Tile(Op::Broadcast(axes)), &[x], &[result]) => lies(x, &layout(result).pick(shape(result), axes)),
        (Step::Tile(Op::Permute(axes)), &[x], &[result]) => lies(result, &layout(x).pick(shape(x), axes)),
        (Step::Tile(_) | Step::InlinePtx(_), operands, &[result]) => {
            operands.iter().all(|&operand| lies(operand, &layout(result)))
        }
        (step, operands, results) if let Some(transfer) = step.transfer() => {
            operands.iter().chain(results).all(|&tile| lies(tile, &transfer.operand_layout(shape(tile).rank())))
        }
        (Step::WarpgroupMma(_), &[_, _, ref sums @ ..], &[result]) => {
            sums.iter().all(|&sum| lies(sum, &layout(result)))
        }
        (Step::FetchPart(..), &[x], &[result]) => lies(x, &layout(result)),
        (&Step::Shuffle(pick), &[x], &[result]) => layout(x).shuffles_through(pick, &layout(result)),
        (Step::TensorMma | Step::ScalarMma, &[a, b, acc], &[result]) => {
            let [left, right] = layout(result).mma_operands(shape(a), shape(b), MmaUnit::of(schedule.body.type_of(a)));
            lies(a, &left) && lies(b, &right) && lies(acc, &layout(result))
        }
        _ => true,
    }
}
