//! The error of a call that consumes an array.

use std::fmt;

use crate::Error;

/// Why a call could not take a value, and that value, unchanged. `?` turns it into an [`Error`], and drops the value.
pub struct Refused<T>(Box<(Error, T)>);

impl<T> Refused<T> {
    pub(crate) fn new(error: impl Into<Error>, value: T) -> Self {
        Refused(Box::new((error.into(), value)))
    }

    /// The reason, and the value.
    pub fn into_parts(self) -> (Error, T) {
        *self.0
    }
}

impl<T> From<Refused<T>> for Error {
    fn from(refused: Refused<T>) -> Error {
        refused.into_parts().0
    }
}

impl<T> fmt::Display for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0.0, f)
    }
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<T> std::error::Error for Refused<T> {}
