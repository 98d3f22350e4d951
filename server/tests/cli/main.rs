//! The real binaries, driven as a user drives them.
