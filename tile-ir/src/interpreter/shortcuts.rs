//! The work that a block can leave out: filling a whole tile with one number, and an unlikely arm that nothing takes.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::{Graph, Inst, Op, Region, UnaryOp, Value};

#[derive(Debug, Default)]
pub(super) struct Shortcuts {
    /// The tiles of one repeated number that only ops of several operands read. Those wrap round a short operand.
    repeats: EntitySet<Value>,
    /// For an op whose result is needed only where an earlier [`UnaryOp::Unlikely`] holds, that mask.
    masks: SecondaryMap<Inst, Option<Value>>,
}

/// What the ops seen so far, from the end, need of a value.
#[derive(Clone, Copy, Default, PartialEq)]
enum Need {
    #[default]
    Nothing,
    Where(Value),
    Always,
}

#[derive(Default)]
struct Users {
    needs: SecondaryMap<Value, Need>,
    read_whole: EntitySet<Value>,
    /// The masks that have been met as operands, but not yet as results.
    open_masks: Vec<Value>,
}

impl Shortcuts {
    pub(super) fn new(graph: &Graph) -> Shortcuts {
        let mut shortcuts = Shortcuts::default();
        shortcuts.visit(graph, graph.root(), &mut Users::default());
        shortcuts
    }

    pub(super) fn is_repeated(&self, value: Value) -> bool {
        self.repeats.contains(value)
    }

    pub(super) fn mask_of(&self, inst: Inst) -> Option<Value> {
        self.masks[inst]
    }

    fn visit(&mut self, graph: &Graph, region: Region, users: &mut Users) {
        for &value in &graph[region].exit.values {
            users.needs[value] = Need::Always;
            users.read_whole.insert(value);
        }
        for &id in graph[region].insts.iter().rev() {
            let inst = &graph[id];
            inst.regions.iter().for_each(|&inner| self.visit(graph, inner, users));
            let is_repeat = match inst.op {
                Op::Constant(_) => true,
                Op::Broadcast(_) => graph.type_of(inst.operands[0]).is_scalar(),
                _ => false,
            };
            let mut need = Need::Always;
            if let &[result] = &inst.results[..] {
                users.open_masks.retain(|&mask| mask != result);
                if is_repeat && !users.read_whole.contains(result) {
                    self.repeats.insert(result);
                }
                if let Need::Where(mask) = users.needs[result]
                    && users.open_masks.contains(&mask)
                    && (is_repeat || inst.op.is_element_wise())
                {
                    (need, self.masks[id]) = (Need::Where(mask), Some(mask));
                }
            }
            let is_unlikely = |mask| graph.producer(mask).is_some_and(|it| it.op == Op::Unary(UnaryOp::Unlikely));
            let rare_mask = inst.operands.first().copied().filter(|&mask| inst.op == Op::Select && is_unlikely(mask));
            users.open_masks.extend(rare_mask);
            for (position, &operand) in inst.operands.iter().enumerate() {
                let need = rare_mask.filter(|_| position == 1).map_or(need, Need::Where);
                let before = users.needs[operand];
                users.needs[operand] = if before == Need::Nothing || before == need { need } else { Need::Always };
                if !matches!(inst.op, Op::Binary(_) | Op::MulAdd(_) | Op::Compare(_) | Op::Select) {
                    users.read_whole.insert(operand);
                }
            }
        }
    }
}
