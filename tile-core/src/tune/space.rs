//! The candidates of a search: the macro that spells them out, and the walk over them.
//!
//! Each candidate borrows the same outputs, so only one can exist at a time. The macro therefore makes a closure that
//! builds whichever one a [`Picker`] leads it to.

use std::fmt::Debug;
use std::hash::{BuildHasher, Hash};
use std::panic::Location;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::Choice;
use crate::{Error, Launch};

/// Leaves some of a launch's choices to a search, and gives a [`Tuning`](crate::tune::Tuning).
///
/// ```
/// # extern crate tile_core as tile_dsl;
/// use tile_dsl::prelude::*;
///
/// #[kernel]
/// fn double<const M: i32, const N: i32>(x: &mut Tensor_2<i32, M, N>) {
///     x.store(x.load() * 2);
/// }
///
/// let mut x = Device::cpu().upload([1, 3], &[1, 2, 3])?;
/// let tuning = tune!(const (M, N) in [(1, 256), (16, 16)], warps in [2, 4] => {
///     double(x.partition::<M, N>()).warps(warps)
/// });
/// tuning.unsaved().launch()?;
/// assert_eq!(x.to_vec()?, [2, 4, 6]);
/// # Ok::<(), Error>(())
/// ```
///
/// | List | Declares |
/// |---|---|
/// | `const B in [64, 128]` | An `i32` constant |
/// | `const SPLIT: bool in [false, true]` | A constant of another type |
/// | `const (M, N) in [(64, 64), (128, 32)]` | `i32` constants that change together |
/// | `stages in 2..=4` | A variable, from any iterable whose items are `Debug` and `Hash`. It may use earlier names |
///
/// The candidates are all the combinations. rustc compiles the launch once for each combination of the constants. It is
/// evaluated many times, so it should only borrow its arguments and make views of them; it may use `?`.
#[macro_export]
macro_rules! tune {
    ($($lists_and_launch:tt)*) => {
        $crate::tune::Tuning::new(|picker, visit| $crate::__candidates!(picker visit { $($lists_and_launch)* }))
    };
}

/// Takes the first list off the rest, which stays one token tree so that each arm can repeat it.
#[doc(hidden)]
#[macro_export]
macro_rules! __candidates {
    ($picker:ident $visit:ident { $(,)? => $launch:expr $(,)? }) => { $visit($launch) };
    ($picker:ident $visit:ident { $(,)? const $name:ident in $values:tt $($rest:tt)* }) => {
        $crate::__candidates!($picker $visit { const $name: i32 in $values $($rest)* })
    };
    ($picker:ident $visit:ident { $(,)? const $name:ident: $type:ident in [$($value:expr),+ $(,)?] $($rest:tt)* }) => {
        $crate::__candidates!(@arms $picker $visit $type ($name) [$(($value)),+] { $($rest)* })
    };
    ($picker:ident $visit:ident { $(,)? const ($($name:ident),+) in [$($values:tt),+ $(,)?] $($rest:tt)* }) => {
        $crate::__candidates!(@arms $picker $visit i32 ($($name),+) [$($values),+] { $($rest)* })
    };
    ($picker:ident $visit:ident { $(,)? $name:ident in $values:expr => $($rest:tt)* }) => {
        $crate::__candidates!($picker $visit { $name in $values, => $($rest)* })
    };
    ($picker:ident $visit:ident { $(,)? $name:ident in $values:expr, $($rest:tt)* }) => {
        match $picker.value(stringify!($name), $values) {
            ::core::option::Option::Some($name) => $crate::__candidates!($picker $visit { $($rest)* }),
            ::core::option::Option::None => ::core::result::Result::Ok(()),
        }
    };
    ($picker:ident $visit:ident { $($other:tt)* }) => {
        ::core::compile_error!("write `tune!(const B in [64, 128], warps in [4, 8] => kernel(..).warps(warps))`")
    };
    (@arms $picker:ident $visit:ident $type:ident $names:tt [$($values:tt),+] $rest:tt) => {{
        let mut is_chosen = $picker.arms([$(stringify!($values)),+].len());
        $(if is_chosen() {
            $crate::__candidates!(@arm $picker $visit $type $names $values $rest)
        } else)+ {
            ::core::result::Result::Ok(())
        }
    }};
    (@arm $picker:ident $visit:ident $type:ident ($($name:ident),+) ($($value:expr),+) $rest:tt) => {{
        $(const $name: $type = $value;
        $picker.name(stringify!($name), &$name);)+
        $crate::__candidates!($picker $visit $rest)
    }};
}

/// The most candidates in one search.
const MAX_CANDIDATES: usize = 4096;

pub(super) type Candidates<'a> =
    dyn FnMut(&mut Picker, &mut dyn FnMut(Launch<'_>) -> Result<(), Error>) -> Result<(), Error> + 'a;

/// A candidate's position in each list. Those that are left out are 0.
pub(super) type Point = SmallVec<[u16; 8]>;

/// Leads the macro's closure to one candidate.
#[doc(hidden)]
#[derive(Default)]
pub struct Picker {
    point: Point,
    /// The length of each list that has been met.
    lengths: Point,
    /// Stands for the variables' lists, which may change from call to call.
    hash: u64,
    /// The values so far, if they are wanted.
    choice: Option<Choice>,
}

impl Picker {
    fn position(&mut self, length: usize) -> usize {
        self.lengths.push(length as u16);
        self.point.get(self.lengths.len() - 1).map_or(0, |&position| position.into())
    }

    /// A test to make before each of `count` arms, which holds for the chosen one.
    pub fn arms(&mut self, count: usize) -> impl FnMut() -> bool + use<> {
        let (chosen, mut arms) = (self.position(count), 0..);
        move || arms.next() == Some(chosen)
    }

    /// Notes the value that a name has in this candidate.
    pub fn name(&mut self, name: &str, value: &dyn Debug) {
        if let Some(choice) = &mut self.choice {
            choice.0.push((name.into(), format!("{value:?}").replace(' ', "")));
        }
    }

    /// This candidate's item of `values`, if there is one.
    pub fn value<T: Debug + Hash>(&mut self, name: &str, values: impl IntoIterator<Item = T>) -> Option<T> {
        let mut values: SmallVec<[T; 16]> = values.into_iter().take(MAX_CANDIDATES + 1).collect();
        self.hash = FxBuildHasher.hash_one((self.hash, &values));
        let position = self.position(values.len());
        (position < values.len()).then(|| values.swap_remove(position)).inspect(|value| self.name(name, value))
    }

    /// The point after this one, with the last list changing fastest.
    fn next_point(&self) -> Option<Point> {
        let mut point = self.point.clone();
        point.resize(self.lengths.len(), 0);
        let list = (0..point.len()).rfind(|&list| point[list] + 1 < self.lengths[list])?;
        point.truncate(list + 1);
        point[list] += 1;
        Some(point)
    }

    fn follow<T>(
        &mut self,
        candidates: &mut Candidates<'_>,
        mut work: impl FnMut(Launch<'_>) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let mut result = None;
        candidates(self, &mut |launch| work(launch).map(|value| result = Some(value)))?;
        Ok(result)
    }
}

/// Builds the candidate at `point` for `work`. There is none if a variable's list is too short.
pub(super) fn visit<T>(
    candidates: &mut Candidates<'_>,
    point: &Point,
    work: impl FnMut(Launch<'_>) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    Picker { point: point.clone(), ..Picker::default() }.follow(candidates, work)
}

/// Builds the first candidate for `work`, and returns a hash of the variables' lists on the way to it.
pub(super) fn visit_first(
    candidates: &mut Candidates<'_>,
    site: &Location<'_>,
    mut work: impl FnMut(&Launch<'_>) -> Result<(), Error>,
) -> Result<u64, Error> {
    let mut picker = Picker::default();
    while picker.follow(candidates, |launch| work(&launch))?.is_none() {
        let point = picker.next_point().ok_or_else(|| refusal(site, "a list is empty, so there is no candidate"))?;
        picker = Picker { point, ..Picker::default() };
    }
    Ok(picker.hash)
}

/// Every candidate that `pin` keeps.
pub(super) fn list(
    candidates: &mut Candidates<'_>,
    site: &Location<'_>,
    pin: &str,
) -> Result<Vec<(Point, Choice)>, Error> {
    let (mut all, mut next) = (Vec::new(), Some(Point::new()));
    while let Some(point) = next {
        let mut picker = Picker { point, choice: Some(Choice::default()), ..Picker::default() };
        // One that cannot be built is a candidate all the same, so that its trial gives the reason.
        let exists = !matches!(picker.follow(candidates, |_| Ok(())), Ok(None));
        next = picker.next_point();
        all.extend(picker.choice.filter(|_| exists).map(|choice| (picker.point, choice)));
        if all.len() > MAX_CANDIDATES {
            return Err(refusal(site, format!("there are over {MAX_CANDIDATES} candidates; shorten the lists")));
        }
    }
    let example = all.first().map(|first| first.1.to_string()).unwrap_or_default();
    let spaced = pin.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    for pair in spaced.split_whitespace().map(|pair| pair.trim_end_matches(',')).filter(|pair| !pair.is_empty()) {
        let Some((name, value)) = pair.split_once('=').filter(|pair| all.iter().any(|it| it.1.get(pair.0).is_some()))
        else {
            return Err(refusal(site, format!("cannot pin `{pair}`; give names and values, as in `{example}`")));
        };
        let mut values: Vec<String> = Vec::new();
        for other in all.iter().filter_map(|candidate| candidate.1.get(name)) {
            values.extend((!values.iter().any(|seen| seen == other)).then(|| other.into()));
        }
        all.retain(|candidate| candidate.1.get(name) == Some(value));
        if all.is_empty() {
            return Err(refusal(site, format!("no candidate has `{pin}`; `{name}` may be {}", values.join(", "))));
        }
    }
    Ok(all)
}

pub(super) fn refusal(site: &Location<'_>, message: impl Into<String>) -> Error {
    Error::Tuning { message: message.into(), location: site.to_string() }
}
