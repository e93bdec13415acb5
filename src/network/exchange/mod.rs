//! Records on their way between tasks: result subpartitions and input channels.
