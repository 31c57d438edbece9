//! Collectives, each blocking and as a request.

mod movement;
mod reduction;
