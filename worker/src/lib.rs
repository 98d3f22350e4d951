//! Ensue.
