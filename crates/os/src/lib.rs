//! Safe wrappers for the Linux calls that Rampion needs.
