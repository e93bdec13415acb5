//! The versions of Flink whose rules we know.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The Flink whose rules apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema, strum::Display)]
#[schema(as = FlinkVersion)]
pub enum Version {
    /// Flink 1.20.
    #[serde(rename = "1.20")]
    #[strum(to_string = "1.20")]
    V1,
    /// Flink 2.x.
    #[default]
    #[serde(rename = "2")]
    #[strum(to_string = "2")]
    V2,
}

/// Takes `1.20` and `2`, and whole release numbers such as `2.3.0`.
impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('.').collect::<Vec<_>>()[..] {
            ["1", "20", ..] => Ok(Self::V1),
            ["2", ..] => Ok(Self::V2),
            _ => Err("the Flink version is 1.20 or 2"),
        }
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
