//! The importer's tests, as one program.

mod cases;
mod damage;
mod interface;
mod references;
mod refusals;
