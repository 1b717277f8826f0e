//! The conformance suite for CounterStore drivers.
