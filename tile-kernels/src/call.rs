//! What all the functions share: overrides, the choice of tiles, and errors that name the caller's line.

use std::panic::Location;

use tile_core::{Error, Launch, LaunchOptions};

/// A library function and its arguments, which it borrows until [`launch`](Self::launch).
#[must_use = "a function does not run until `.launch()`"]
pub struct Call<Op> {
    pub(crate) operation: Op,
    context: Context,
}

/// The work of a [`Call`]: checking the arguments, choosing tiles and queueing kernels.
pub trait Operation {
    /// Does that work.
    fn run(self, context: &Context) -> Result<(), Error>;
}

impl<F: FnOnce(&Context) -> Result<(), Error>> Operation for F {
    fn run(self, context: &Context) -> Result<(), Error> {
        self(context)
    }
}

/// Who called a function, and what they overrode.
pub struct Context {
    function: &'static str,
    location: &'static Location<'static>,
    tiles: Option<Vec<usize>>,
    options: LaunchOptions,
    recompile: bool,
}

impl<Op> Call<Op> {
    /// The public function must be `#[track_caller]` too.
    #[track_caller]
    pub(crate) fn new(function: &'static str, operation: Op) -> Self {
        let (tiles, options, recompile) = Default::default();
        let context = Context { function, location: Location::caller(), tiles, options, recompile };
        Call { operation, context }
    }

    pub(crate) fn map<Other>(self, change: impl FnOnce(Op) -> Other) -> Call<Other> {
        Call { operation: change(self.operation), context: self.context }
    }

    /// Overrides the choice of tiles. They are powers of two, and each function says what they mean.
    pub fn tiles(mut self, tiles: impl Into<Vec<usize>>) -> Self {
        self.context.tiles = Some(tiles.into());
        self
    }

    /// Overrides the launch options of the function's main kernel.
    pub fn options(mut self, options: LaunchOptions) -> Self {
        self.context.options = options;
        self
    }

    /// Traces and compiles the function's main kernel afresh.
    pub fn recompile(mut self) -> Self {
        self.context.recompile = true;
        self
    }
}

impl<Op: Operation> Call<Op> {
    /// Checks the arguments and queues the kernels. It never waits for the device.
    pub fn launch(self) -> Result<(), Error> {
        self.operation.run(&self.context)
    }
}

impl Context {
    /// An error at the caller's line.
    pub(crate) fn refusal(&self, message: String) -> Error {
        Error::Arguments { function: self.function, message, location: self.location }
    }

    /// Refuses two arguments, with both their shapes, unless `holds`. `rule` says what they must have in common.
    pub(crate) fn agree(
        &self,
        holds: bool,
        (first, first_shape): (&str, &[usize]),
        (second, second_shape): (&str, &[usize]),
        rule: &str,
    ) -> Result<(), Error> {
        if holds {
            return Ok(());
        }
        Err(self
            .refusal(format!("`{first}` has the shape {first_shape:?} and `{second}` {second_shape:?}, but {rule}")))
    }

    /// Refuses two arguments whose shapes differ.
    pub(crate) fn same_shape(&self, first: (&str, &[usize]), second: (&str, &[usize])) -> Result<(), Error> {
        self.agree(first.1 == second.1, first, second, "they must be the same")
    }

    /// The caller's tiles, or else the function's own.
    pub(crate) fn tiles_or<const N: usize>(&self, own: [usize; N]) -> Result<[usize; N], Error> {
        let Some(tiles) = &self.tiles else { return Ok(own) };
        let are_sound = |tiles: &[usize; N]| tiles.iter().all(|&size| size.is_power_of_two() && size <= 65536);
        let message = || format!("`tiles` takes {N} powers of two up to 65536, like {own:?}, not {tiles:?}");
        let tiles = tiles[..].try_into().ok().filter(are_sound).ok_or_else(|| self.refusal(message()))?;
        if (0..N).any(|first| tiles[..first].iter().any(|second| tiles[first] * second > 65536)) {
            return Err(self.refusal(format!("`tiles` of {tiles:?} make a tile of over 65536 elements; try {own:?}")));
        }
        Ok(tiles)
    }

    /// The caller's number of blocks to share each sum among, or else the function's own.
    pub(crate) fn splits(&self, chosen: Option<usize>, own: usize) -> Result<usize, Error> {
        match chosen.unwrap_or(own) {
            splits @ 1..=1024 => Ok(splits),
            splits => Err(self.refusal(format!("`splits` must be from 1 to 1024, not {splits}"))),
        }
    }

    pub(crate) fn has_tiles(&self) -> bool {
        self.tiles.is_some()
    }

    /// Queues the function's main kernel. The caller's options go over any that `launch` already has.
    pub(crate) fn launch(&self, launch: Launch<'_>) -> Result<(), Error> {
        if self.recompile { launch.recompile() } else { launch }.options(&self.options).launch()
    }
}
