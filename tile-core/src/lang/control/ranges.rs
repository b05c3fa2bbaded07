//! `a..b`, and what a `for` runs over.

use std::iter::StepBy;
use std::ops::{Range, RangeInclusive};

use super::carry::Leaves;
use super::compare::{assert, check};
use super::drivers::{Loop, repeat};
use super::modes::{Host, Mode, Stage, Traced, unknown_mode};
use super::run::Run;
use crate::Integer;
use crate::lang::ops::{AtLeast, AtMost, Cast, LessThan, Min, select, val};
use crate::lang::tracer::{Input, apply};
use crate::lang::{Tile, Val};

/// `a..b` or `a..=b` with a traced bound, of any integer type. A `for` over it stays a loop in the kernel.
///
/// ```
/// use tile_dsl::prelude::*;
///
/// #[kernel]
/// fn digits(out: &mut Tensor_1<i32, 1>, start: Val<i32>, end: Val<i32>, step: Val<i32>) {
///     let mut number = val(0);
///     for digit in (start..end).step_by(step).rev() {
///         number = number * 10 + digit;
///     }
///     out.store(number);
/// }
///
/// let mut out = Device::cpu().zeros([1])?;
/// for (start, end, step, expected) in [(1, 9, 3, 741), (9, 1, -3, 369), (1, 9, -3, 0), (1, 9, 0, 0)] {
///     digits(out.partition(), start, end, step).launch()?;
///     assert_eq!(out.to_vec()?, [expected]);
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TracedRange<E: Integer = i32> {
    start: Val<E>,
    end: Val<E>,
    is_inclusive: bool,
    /// Its indices, once it is stepped or reversed. Those of another type than `i32` count from `start`.
    run: Option<Run>,
}

impl<E: Integer> TracedRange<E> {
    const IS_I32: bool = matches!(E::ELEMENT, tile_ir::Element::I32);

    /// The same indices, last first.
    #[track_caller]
    pub fn rev(self) -> Self {
        TracedRange { run: Some(self.run(1).rev()), ..self }
    }

    /// Every `step`th index. With a negative step, `a..b` counts down from `a` while it is above `b`; a range that has
    /// already been reversed or stepped is then empty. A step of 0 gives no indices.
    #[track_caller]
    pub fn step_by(self, step: impl Step) -> Self {
        TracedRange { run: Some(self.run(step).step_by(step)), ..self }
    }

    /// The bounds of a slice by this range.
    #[track_caller]
    pub(crate) fn of_slice(self) -> Range<Val<i32>> {
        if self.run.is_some() {
            crate::lang::tracer::record(|tracer| {
                let problem =
                    "a slice cannot step or run backwards; step or reverse the view on the host, or gather".into();
                tracer.fail(tile_ir::BuildError::View { location: tracer.location, problem }.into())
            })
        }
        let [start, end] = Run::new(saturated(self.start), saturated(self.end), self.is_inclusive).counter();
        start..end
    }

    /// Its indices so far, if it is to run in the direction of `step`.
    #[track_caller]
    fn run(self, step: impl Step) -> Run {
        match self.run {
            Some(run) => run,
            None if Self::IS_I32 => Run::new(self.start.cast(), self.end.cast(), self.is_inclusive),
            None => Run::new(val(0), self.distance(step.traced()), self.is_inclusive),
        }
    }

    /// `end - start`, which need only fit if `step` leads that way.
    #[track_caller]
    fn distance(self, step: Val<i32>) -> Val<i32> {
        const MOST: u64 = i32::MAX as u64 - 1;
        let (rises, difference) = (self.start.lt(self.end), self.end.cast::<u64>() - self.start.cast::<u64>());
        let size = select(rises, difference, -difference);
        if size_of::<E>() >= 4 {
            let fits = size.le(MOST) | select(rises, step.le(0), step.ge(0));
            let message = "the bounds of a traced loop must be less than 2^31 - 1 apart; nest two loops";
            check(Input::Traced(fits.handle), message.into());
        }
        let size = size.min(MOST).cast::<i32>();
        select(rises, size, -size)
    }
}

#[track_caller]
fn saturated<E: Integer>(bound: Val<E>) -> Val<i32> {
    Tile::from_handle(apply(&[Input::Traced(bound.handle)], &|kernel, bound| kernel.index(bound[0])))
}

/// The step of a traced range: a `usize`, an `i32` or a `Val<i32>`.
#[diagnostic::on_unimplemented(
    message = "a traced range steps by a `usize`, an `i32` or a `Val<i32>`, but this is `{Self}`",
    label = "not a step"
)]
pub trait Step: Copy {
    #[doc(hidden)]
    #[track_caller]
    fn traced(self) -> Val<i32>;

    #[doc(hidden)]
    fn known(&self) -> Option<i32>;
}

impl Step for Val<i32> {
    fn traced(self) -> Val<i32> {
        self
    }

    fn known(&self) -> Option<i32> {
        None
    }
}

impl Step for i32 {
    fn traced(self) -> Val<i32> {
        val(self)
    }

    fn known(&self) -> Option<i32> {
        Some(*self)
    }
}

impl Step for usize {
    fn traced(self) -> Val<i32> {
        assert(self.known().is_some(), "step <= i32::MAX", None);
        val(self.known().unwrap_or(0))
    }

    fn known(&self) -> Option<i32> {
        i32::try_from(*self).ok()
    }
}

/// A range that can take steps of the type `S`. A traced step makes a host range traced.
#[diagnostic::on_unimplemented(
    message = "this range cannot step by `{S}`",
    label = "not a step for this range",
    note = "a host range steps by a `usize` or a `Val<i32>`, and a traced one also by an `i32`"
)]
pub trait Steps<S> {
    type Stepped;

    #[track_caller]
    fn stepped(self, step: S) -> Self::Stepped;
}

macro_rules! steps {
    ($([$($generics:tt)*] $Range:ty, $Step:ty => $Stepped:ty, |$range:ident| $source:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Steps<$Step> for $Range {
            type Stepped = $Stepped;

            fn stepped(self, step: $Step) -> $Stepped {
                let $range = self;
                $source.step_by(step)
            }
        }
    )*};
}

steps! {
    [I: Iterator] I, usize => StepBy<I>, |range| range;
    [E: Integer, S: Step] TracedRange<E>, S => TracedRange<E>, |range| range;
    [] Range<i32>, Val<i32> => TracedRange, |range| val(range.start).to(range.end);
    [] RangeInclusive<i32>, Val<i32> => TracedRange, |range| val(*range.start()).through(*range.end());
}

/// `(start..end).step_by(step)`.
#[track_caller]
pub fn step_by<R: Steps<S, Stepped = T>, S, T>(range: R, step: S) -> T {
    range.stepped(step)
}

/// The start of a range that ends with an `End`.
#[diagnostic::on_unimplemented(
    message = "a range cannot run from `{Self}` to `{End}`",
    label = "not two bounds of one type",
    note = "the bounds of a traced range are `Val`s or plain numbers, of one integer type; use `cast`"
)]
pub trait RangeTo<End> {
    type Exclusive;
    type Inclusive;

    #[track_caller]
    fn to(self, end: End) -> Self::Exclusive;

    #[track_caller]
    fn through(self, last: End) -> Self::Inclusive;
}

#[diagnostic::do_not_recommend]
impl<T: PartialOrd> RangeTo<T> for T {
    type Exclusive = Range<T>;
    type Inclusive = RangeInclusive<T>;

    fn to(self, end: T) -> Range<T> {
        self..end
    }

    fn through(self, last: T) -> RangeInclusive<T> {
        self..=last
    }
}

macro_rules! traced_ranges {
    ($($Start:ty, $End:ty => $start:path, $end:path;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<E: Integer> RangeTo<$End> for $Start {
            type Exclusive = TracedRange<E>;
            type Inclusive = TracedRange<E>;

            fn to(self, end: $End) -> TracedRange<E> {
                TracedRange { start: $start(self), end: $end(end), is_inclusive: false, run: None }
            }

            fn through(self, last: $End) -> TracedRange<E> {
                TracedRange { is_inclusive: true, ..self.to(last) }
            }
        }
    )*};
}

traced_ranges! {
    E, Val<E> => val, std::convert::identity;
    Val<E>, E => std::convert::identity, val;
    Val<E>, Val<E> => std::convert::identity, std::convert::identity;
}

/// `start..end`.
#[track_caller]
pub fn range<Start: RangeTo<End, Exclusive = R>, End, R>(start: Start, end: End) -> R {
    start.to(end)
}

/// `start..=last`.
#[track_caller]
pub fn range_inclusive<Start: RangeTo<End, Inclusive = R>, End, R>(start: Start, last: End) -> R {
    start.through(last)
}

/// What a `for` accepts.
#[diagnostic::on_unimplemented(
    message = "a `for` cannot run over `{Self}`",
    label = "neither a range nor a host iterator",
    note = "a tile is worked on as a whole; to visit a tensor's tiles, write `for i in 0..tiles.count(0)`"
)]
pub trait Source {
    type Stage: Stage;
    type Items: Items;

    #[track_caller]
    fn items(self) -> Self::Items;
}

/// A `for` in progress.
pub trait Items {
    type Item;

    #[track_caller]
    fn advance(&mut self, driver: &mut Loop, carried: Leaves<'_>) -> Option<Self::Item>;
}

#[diagnostic::do_not_recommend]
impl<T: IntoIterator<IntoIter = I>, I: Iterator<Item = X>, X> Source for T {
    type Stage = Host;
    type Items = Iterating<I, X>;

    fn items(self) -> Iterating<I, X> {
        Iterating(self.into_iter(), I::next)
    }
}

/// A host `for` in progress. With no bound of its own, it keeps rustc from refusing a bad source a second time.
pub struct Iterating<I, X>(I, fn(&mut I) -> Option<X>);

impl<I, X> Items for Iterating<I, X> {
    type Item = X;

    fn advance(&mut self, _: &mut Loop, _: Leaves<'_>) -> Option<X> {
        self.1(&mut self.0)
    }
}

#[diagnostic::do_not_recommend]
impl<E: Integer> Source for TracedRange<E> {
    type Stage = Traced;
    type Items = Counting<E>;

    fn items(self) -> Counting<E> {
        let run = self.run(1);
        Counting { counter: run.counter(), run, origin: (!Self::IS_I32).then_some(self.start) }
    }
}

/// A traced `for` in progress.
pub struct Counting<E> {
    counter: [Val<i32>; 2],
    run: Run,
    origin: Option<Val<E>>,
}

impl<E: Integer> Items for Counting<E> {
    type Item = Val<E>;

    fn advance(&mut self, driver: &mut Loop, carried: Leaves<'_>) -> Option<Val<E>> {
        let bounds = self.counter.map(|bound| Input::Traced(bound.handle));
        let index = self.run.at(Tile::from_handle(driver.count(bounds, carried)?)).cast::<E>();
        Some(match self.origin {
            Some(origin) => origin + index,
            None => index,
        })
    }
}

/// Starts a `for`.
#[track_caller]
pub fn for_loop<T: Source<Stage = S, Items = I>, S: Stage, I>(source: T) -> (Mode<S>, Loop, I) {
    let mode = unknown_mode();
    (mode, repeat(mode), source.items())
}
