//! How many buffers a result partition and an input gate take.
