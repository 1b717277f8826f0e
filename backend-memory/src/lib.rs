//! In-memory CounterStore drivers: moka and a sharded table.
