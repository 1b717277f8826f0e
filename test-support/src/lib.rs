//! Real Redis servers and a fault proxy for the tests of counterstore.
