//! Statements that are planned and launched together, and the options that they take.

use std::array;

use tile_core::array::{AnyView, Rank};
use tile_core::device::Buffer;
use tile_core::expr::untyped::{Linear, Tree};
use tile_core::expr::{Holds, IntoExpr};
use tile_core::{Array, ArrayCell, Device, Element, Error, Event, Expr, LaunchOptions, Number, Stream};
use tile_ir::{Location, MAX_TILE_ELEMENTS};

use crate::Explanation;
use crate::kernel::Appetite;
use crate::ops::{add, sub};
use crate::plan::memory::{Memories, Memory};
use crate::plan::{Plan, dependent_pair};
use crate::run::{Settings, run};

/// Several statements, which are fused across each other, with the options that a launch takes.
///
/// An array that one statement writes and another reads is passed as a [`cell`](Array::cell).
///
/// ```
/// # use tile_dsl::prelude::*;
/// let device = Device::cpu();
/// let (p, q) = (device.upload([2], &[1.0f64, 2.0])?, device.upload([2], &[1.0, 1.0])?);
/// let (mut x, mut r) = (device.zeros([2])?, device.upload([2], &[5.0, 6.0])?);
///
/// let (a, r) = (2.0, r.cell());
/// let squares = Evaluation::sequential().assign_add(&mut x, a * &p).assign_sub(r, a * &q).eval(r.dot(r))?;
/// assert_eq!((x.to_vec()?, squares.to_vec()?), (vec![2.0, 4.0], vec![25.0]));
/// # Ok::<(), Error>(())
/// ```
#[must_use = "an evaluation does not run until `.launch()` or `.eval(..)`"]
#[derive(Default)]
pub struct Evaluation<'a> {
    statements: Vec<Statement<'a>>,
    are_independent: bool,
    stream: Option<Stream>,
    after: Vec<Event>,
    settings: Settings,
    /// Why an option could not be set.
    refusal: Option<Error>,
}

struct Statement<'a> {
    /// With none, it makes a new array.
    to: Option<AnyView<'a>>,
    /// It has the shape of its destination.
    value: Tree<'a>,
    location: Location,
}

impl<'a> Evaluation<'a> {
    /// Starts statements that each see the results of those before.
    pub fn sequential() -> Self {
        Evaluation::default()
    }

    /// Starts statements of which none may touch what another writes. That is checked before any runs.
    pub fn independent() -> Self {
        Evaluation { are_independent: true, ..Evaluation::default() }
    }

    /// Adds `to = value`. The value is broadcast to the destination's shape, and sees the destination's old elements.
    #[track_caller]
    pub fn assign<E: Element, X: IntoExpr<'a, E>, const R: usize>(
        self,
        to: impl Into<ArrayCell<'a, E, R>>,
        value: X,
    ) -> Self
    where
        Rank<R>: Holds<X::Rank>,
    {
        let to = to.into().untyped();
        self.with(Some(to), fitted(&value.into_tree(), to))
    }

    /// Adds `to += value`.
    #[track_caller]
    pub fn assign_add<E: Number, X: IntoExpr<'a, E>, const R: usize>(
        self,
        to: impl Into<ArrayCell<'a, E, R>>,
        value: X,
    ) -> Self
    where
        Rank<R>: Holds<X::Rank>,
    {
        let to = to.into().untyped();
        self.with(Some(to), add::<E>(&Tree::array(to), &fitted(&value.into_tree(), to)))
    }

    /// Adds `to -= value`.
    #[track_caller]
    pub fn assign_sub<E: Number, X: IntoExpr<'a, E>, const R: usize>(
        self,
        to: impl Into<ArrayCell<'a, E, R>>,
        value: X,
    ) -> Self
    where
        Rank<R>: Holds<X::Rank>,
    {
        let to = to.into().untyped();
        self.with(Some(to), sub::<E>(&Tree::array(to), &fitted(&value.into_tree(), to)))
    }

    #[track_caller]
    fn with(mut self, to: Option<AnyView<'a>>, value: Tree<'a>) -> Self {
        self.statements.push(Statement { to, value, location: Location::caller() });
        self
    }

    /// Queues the kernels on this stream of their device, and not on the current one.
    pub fn on(mut self, stream: &Stream) -> Self {
        self.stream = Some(stream.clone());
        self
    }

    /// Makes their stream wait for an event of any device first.
    pub fn after(mut self, event: &Event) -> Self {
        self.after.push(event.clone());
        self
    }

    /// Adds a label to each kernel's name, as [`Launch::label`](tile_core::Launch::label) does.
    pub fn label(mut self, label: &'static str) -> Self {
        self.settings.options.label = Some(label);
        self
    }

    /// Traces and compiles each kernel afresh, and keeps the result for later.
    pub fn recompile(mut self) -> Self {
        self.settings.recompile = true;
        self
    }

    /// Pins the choices that `options` makes, for each kernel.
    pub fn options(mut self, options: LaunchOptions) -> Self {
        self.settings.options = LaunchOptions { label: options.label.or(self.settings.options.label), ..options };
        self
    }

    /// Pins how many elements a tile has at most, in each kernel that is no product or scan. It is a power of two.
    #[track_caller]
    pub fn tile_elements(mut self, elements: usize) -> Self {
        self.require_extents("tile_elements", &[elements]);
        self.settings.tile_elements = Some(elements);
        self
    }

    /// Pins the rows, columns and depth of the tiles of the library's products.
    #[track_caller]
    pub fn product_tiles(mut self, tiles: [usize; 3]) -> Self {
        self.require_extents("product_tiles", &tiles);
        self.settings.product_tiles = Some(tiles);
        self
    }

    #[track_caller]
    fn require_extents(&mut self, option: &str, extents: &[usize]) {
        if let Some(bad) = extents.iter().find(|&&it| !it.is_power_of_two() || it > MAX_TILE_ELEMENTS as usize) {
            let message = format!("`{option}` takes a power of two up to {MAX_TILE_ELEMENTS}, not {bad}");
            self.refusal.get_or_insert(Error::Expression { message, location: Location::caller() });
        }
    }

    /// Checks every statement, and queues their kernels. It does not wait for the device.
    pub fn launch(self) -> Result<(), Error> {
        if self.statements.is_empty() { Ok(()) } else { self.queue(false).map(drop) }
    }

    /// As [`launch`](Self::launch), and returns an event that follows the kernels on their stream.
    #[track_caller]
    pub fn launch_with_event(self) -> Result<Event, Error> {
        Ok(self.queue(true)?.1.expect("one was asked for"))
    }

    /// As [`launch`](Self::launch), with a last statement that puts `value` in a new array.
    #[track_caller]
    pub fn eval<E: Element, const R: usize>(self, value: impl Into<Expr<'a, E, R>>) -> Result<Array<E, R>, Error> {
        Ok(self.queue_with_result(value.into(), false)?.0)
    }

    /// As [`eval`](Self::eval), and returns an event that follows the kernels on their stream.
    #[track_caller]
    pub fn eval_with_event<E: Element, const R: usize>(
        self,
        value: impl Into<Expr<'a, E, R>>,
    ) -> Result<(Array<E, R>, Event), Error> {
        let (array, event) = self.queue_with_result(value.into(), true)?;
        Ok((array, event.expect("one was asked for")))
    }

    /// Describes the kernels that [`launch`](Self::launch) would queue.
    #[track_caller]
    pub fn explain(&self) -> Result<Explanation, Error> {
        Ok(Explanation::of(&self.plan(self.device()?)?))
    }

    #[track_caller]
    pub(crate) fn with_result(self, value: Tree<'a>) -> Self {
        self.with(None, value)
    }

    #[track_caller]
    fn queue_with_result<E: Element, const R: usize>(
        self,
        value: Expr<'a, E, R>,
        with_event: bool,
    ) -> Result<(Array<E, R>, Option<Event>), Error> {
        let value = value.into_tree();
        let (buffer, event) = self.with_result(value.clone()).queue(with_event)?;
        let shape = array::from_fn(|axis| value.node().shape[axis]);
        Ok((Array::filling(buffer.expect("the plan has a result"), shape)?, event))
    }

    #[track_caller]
    fn queue(&self, with_event: bool) -> Result<(Option<Buffer>, Option<Event>), Error> {
        let device = self.device()?;
        let plan = self.plan(device)?;
        if with_event && device.is_recording() {
            // That is refused, and so the kernels must not be recorded either.
            device.event()?;
        }
        let work = || {
            self.after.iter().try_for_each(|event| device.queue_after(event))?;
            // SAFETY: each destination came from a cell, which only this thread's expressions can reach.
            let result = unsafe { run(&plan, device, &self.settings) }?;
            Ok((result, with_event.then(|| device.event()).transpose()?))
        };
        match &self.stream {
            Some(stream) => stream.run(work),
            None => work(),
        }
    }

    /// The one device of the statements, once none of them is seen to hold an error.
    #[track_caller]
    fn device(&self) -> Result<&Device, Error> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let mut device = None;
        for Statement { to, value, location } in &self.statements {
            value.checked()?;
            for other in to.map(|to| to.buffer().device()).into_iter().chain(value.device()) {
                let first = *device.get_or_insert(other);
                if first != other {
                    return Err(Error::Expression { message: Tree::two_devices(first, other), location: *location });
                }
            }
        }
        match (device, self.stream.as_ref().map(Stream::device)) {
            (Some(device), Some(other)) if device != other => {
                Err(Error::other_device("the evaluation's stream", device, other))
            }
            (Some(device), _) | (_, Some(device)) => Ok(device),
            (None, None) => Err(Error::Expression {
                message: "this has no array, and so no device to run on; start from one, or from `device.full`".into(),
                location: Location::caller(),
            }),
        }
    }

    #[track_caller]
    fn plan(&self, device: &Device) -> Result<Plan<'_>, Error> {
        let mut memories = Memories::default();
        let statements = self.statements.iter().map(|Statement { to, value, .. }| {
            let region = match to {
                Some(to) => {
                    memories.region(to.buffer(), Linear::new(to.offset(), to.strides(), to.shape()), to.shape())
                }
                None => memories.add(Memory::Result, value.node().element, &value.node().shape),
            };
            (region, value.node())
        });
        let statements: Vec<_> = statements.collect();
        if let Some(pair) = self.are_independent.then(|| dependent_pair(&statements, &mut memories)).flatten() {
            let [earlier, location] = pair.map(|statement| self.statements[statement].location);
            let message = format!(
                "this statement is not independent of the one at {earlier}: one writes elements that the other uses; \
                 start from `Evaluation::sequential()`"
            );
            return Err(Error::Expression { message, location });
        }
        let plan = Plan::new(&statements, memories, Appetite::of(device, self.settings.tile_elements));
        let Some(kernel) = plan.kernels.iter().find(|kernel| !kernel.is_countable()) else { return Ok(plan) };
        let (extents, tile) = (&kernel.extents, &kernel.design.tile);
        let message = format!("a kernel has fewer than 2^31 tiles, but this needs {extents:?} in tiles of {tile:?}");
        Err(Error::Expression { message, location: Location::caller() })
    }
}

/// A value broadcast to the shape of its destination.
#[track_caller]
fn fitted<'a>(value: &Tree<'a>, to: AnyView<'a>) -> Tree<'a> {
    let (from, to) = (&value.node().shape, to.shape());
    match value.broadcast(to) {
        _ if value.checked().is_err() || from[..] == *to => value.clone(),
        fitted if fitted.checked().is_ok() => fitted,
        _ => Tree::refusal(format!(
            "cannot assign an expression of shape {from:?} to an array of shape {to:?}: counting from the last axis, \
             each of its extents must be the array's or 1"
        )),
    }
}
