//! A durable, embedded CounterStore driver on sled.
