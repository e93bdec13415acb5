//! Datasets, and jobs that sort, join and stream them.
