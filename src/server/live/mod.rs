//! The sampler, its history, and the stream that viewers read.

use utoipa_axum::router::OpenApiRouter;

use super::App;

#[derive(Default)]
pub struct Live {}

impl Live {
    pub fn start(_app: &App) {}
}

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::default()
}
