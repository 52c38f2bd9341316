//! Makes the examples of the page on testing doctests, here since they need trybuild.
#![cfg_attr(doctest, doc = include_str!("../docs/testing.md"))]
