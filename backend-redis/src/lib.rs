//! A CounterStore driver for Redis and Valkey.
