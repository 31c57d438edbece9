//! Error handlers. The interface that the program called is the one that runs them.

use std::any::Any;

pub enum Errhandler {
    /// `MPI_ERRORS_ARE_FATAL`.
    Fatal,
    /// `MPI_ERRORS_ABORT`.
    Abort,
    /// `MPI_ERRORS_RETURN`.
    Return,
    /// The program's function, in a form that only its interface knows.
    User(Box<dyn Any>),
}
