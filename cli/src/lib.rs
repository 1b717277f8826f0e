//! The counterstore command line.
