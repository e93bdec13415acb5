//! The dashboard's pages and static files.

use axum::Router;

use super::App;

pub fn routes() -> Router<App> {
    Router::new()
}
