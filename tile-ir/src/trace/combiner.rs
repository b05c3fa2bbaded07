//! The user's own combiner: traced once on scalars, and then replayed on whole tiles, with selects for its branches.

use rustc_hash::FxHashMap;

use super::KernelBuilder;
use crate::{BinaryOp, Exit, ExitKind, Instruction, Location, Op, Region, Type, UnaryOp, Value, Values};

/// A function from two groups of scalars to a third.
#[derive(Clone, Copy, Debug)]
pub struct Combiner(Region);

struct Replay<'a> {
    builder: &'a mut KernelBuilder,
    /// What each value of the combiner has become. Those from outside it stay as they are.
    values: FxHashMap<Value, Value>,
    /// Each early return of the current function so far: where it is taken unless an earlier one is, and its values.
    returns: Vec<(Value, Values)>,
    /// The line that stands for all of its own, if any.
    blamed: Option<Location>,
}

impl KernelBuilder {
    /// Starts to record a combiner of the elements of `tiles`, and gives its earlier and its later operands.
    pub fn begin_combiner(&mut self, tiles: &[Value]) -> [Values; 2] {
        let types: Vec<Type> = tiles.iter().map(|&tile| Type::scalar(self.type_of(tile).element)).collect();
        let parameters = self.begin_aside(&types.repeat(2));
        [parameters[..tiles.len()].into(), parameters[tiles.len()..].into()]
    }

    /// Ends a combiner, which gives `results`.
    pub fn end_combiner(&mut self, results: &[Value]) -> Combiner {
        Combiner(self.end_aside(Exit::yielding(results)))
    }

    /// The combiner at each position of tiles of one shape.
    pub(super) fn combine(&mut self, Combiner(region): Combiner, earlier: &[Value], later: &[Value]) -> Values {
        let (results, shape) = (self.replay(region, &[earlier, later].concat(), None), self.type_of(earlier[0]).shape);
        results.unwrap_or(earlier.into()).into_iter().map(|result| self.broadcast(result, shape)).collect()
    }

    /// A function of scalars, at each position of `operands`, which are scalars or tiles of one shape. It is traced
    /// and replayed as a combiner is, at the current line, and gives a scalar if it uses none of the tiles.
    pub fn map(&mut self, operands: &[Value], function: impl FnOnce(&mut Self, &[Value]) -> Value) -> Value {
        let is_tile = |this: &Self, operand: Value| !this.type_of(operand).is_scalar();
        let tiles: Values = operands.iter().copied().filter(|&operand| is_tile(self, operand)).collect();
        let types: Vec<Type> = tiles.iter().map(|&tile| Type::scalar(self.type_of(tile).element)).collect();
        let (location, mut parameters) = (self.body.location, self.begin_aside(&types).into_iter());
        let stand_in =
            |&operand: &Value| is_tile(self, operand).then(|| parameters.next()).flatten().unwrap_or(operand);
        let scalars: Values = operands.iter().map(stand_in).collect();
        let result = function(self, &scalars);
        let (ty, region) = (self.type_of(result), self.end_aside(Exit::yielding(&[result])));
        self.set_location(location);
        self.replay(region, &tiles, Some(location)).map_or_else(|| self.constant(ty, 0), |results| results[0])
    }

    fn replay(&mut self, region: Region, operands: &[Value], blamed: Option<Location>) -> Option<Values> {
        let values = self.graph()[region].parameters.iter().copied().zip(operands.iter().copied()).collect();
        let (location, always) = (self.body.location, self.bool(true));
        let results = Replay { builder: self, values, returns: Vec::new(), blamed }.region(region, always);
        self.set_location(location);
        results
    }
}

impl Replay<'_> {
    fn get(&self, values: &[Value]) -> Values {
        values.iter().map(|value| *self.values.get(value).unwrap_or(value)).collect()
    }

    fn refuse(&mut self) -> Option<Values> {
        let problem = "a combiner or a mapped function runs on many elements at once, so it can only compute with \
                       scalars and branch; move loops, loads, stores, tiles and assertions out of it";
        self.builder.refuse(problem.into());
        None
    }

    /// What a region yields, if it does. `reach` says where its branches lead to it.
    fn region(&mut self, region: Region, reach: Value) -> Option<Values> {
        let data = self.builder.graph()[region].clone();
        for inst in data.insts {
            let inst = self.builder.graph()[inst].clone();
            self.builder.set_location(self.blamed.unwrap_or(inst.location));
            let results = self.instruction(&inst, reach)?;
            self.values.extend(inst.results.into_iter().zip(results));
        }
        match data.exit.kind {
            ExitKind::Yield => Some(self.get(&data.exit.values)),
            ExitKind::Break(0) => {
                self.returns.push((reach, self.get(&data.exit.values)));
                None
            }
            _ => self.refuse(),
        }
    }

    fn instruction(&mut self, inst: &Instruction, reach: Value) -> Option<Values> {
        let operands = self.get(&inst.operands);
        match (&inst.op, &inst.results[..]) {
            (Op::If, _) => {
                let otherwise = self.builder.unary(UnaryOp::Not, operands[0]);
                let reaches = [operands[0], otherwise].map(|taken| self.builder.binary(BinaryOp::And, reach, taken));
                match [0, 1].map(|arm| self.region(inst.regions[arm], reaches[arm])) {
                    [Some(first), Some(second)] => Some(self.select(operands[0], &first, &second)),
                    [first, second] => first.or(second),
                }
            }
            // A function with an early `return` is a loop whose first pass always breaks.
            (Op::Loop, _) => {
                let (body, always) = (inst.regions[0], self.builder.bool(true));
                self.values.extend(self.builder.graph()[body].parameters.iter().copied().zip(operands));
                let outer = std::mem::take(&mut self.returns);
                if self.region(body, always).is_some() {
                    self.builder.set_location(self.blamed.unwrap_or(inst.location));
                    return self.refuse();
                }
                let mut returns = std::mem::replace(&mut self.returns, outer).into_iter().rev();
                let last = returns.next()?.1;
                Some(returns.fold(last, |later, (taken, values)| self.select(taken, &values, &later)))
            }
            (op, &[result]) if self.builder.type_of(result).is_scalar() => {
                let ty = self.builder.type_of(result);
                if !(op.is_element_wise() || operands.is_empty() || matches!(op, Op::InlinePtx(_))) {
                    return self.refuse();
                }
                Some(Values::from_elem(self.builder.element_wise(op.clone(), &operands, ty.element), 1))
            }
            _ => self.refuse(),
        }
    }

    fn select(&mut self, mask: Value, if_true: &[Value], if_false: &[Value]) -> Values {
        if_true.iter().zip(if_false).map(|(&x, &y)| if x == y { x } else { self.builder.select(mask, x, y) }).collect()
    }
}
