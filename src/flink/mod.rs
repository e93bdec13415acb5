//! What real Flink makes of a config and a job.
