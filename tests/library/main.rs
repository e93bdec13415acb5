//! The memory layer through its public API.

mod traces;
