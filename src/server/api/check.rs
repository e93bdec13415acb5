//! Routes of the check resource.

use utoipa_axum::router::OpenApiRouter;

use crate::server::App;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::default()
}
