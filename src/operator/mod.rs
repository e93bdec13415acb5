//! Sort and joins over managed pages.
