//! Benchmarks of counterstore.
