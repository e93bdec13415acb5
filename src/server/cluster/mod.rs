//! Watching a running Flink cluster.

use super::App;

/// A Flink cluster to watch.
pub struct Cluster {}

impl Cluster {
    /// Starts polling, if the app has a cluster.
    pub(super) fn start(_app: &App) {}

    /// Sets the cluster's gauges, in the recorder of the scrape that calls it.
    pub(super) fn record_metrics(&self) {}
}
