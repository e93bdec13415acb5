//! The flags of `serve` that name a Flink cluster.

use segmentry::server::cluster::Cluster;

#[derive(clap::Args)]
pub struct ClusterFlags {}

impl ClusterFlags {
    pub fn cluster(&self) -> anyhow::Result<Option<Cluster>> {
        Ok(None)
    }
}
