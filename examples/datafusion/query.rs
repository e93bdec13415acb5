//! Runs a DataFusion query that sorts more than fits in its slot, again and again, with the dashboard on.
//!
//!     cargo run --release --manifest-path examples/datafusion/Cargo.toml --example query [-- ROUNDS]

use std::{env, error::Error, sync::Arc};

use axum::Router;
use datafusion::{
    arrow::{array::AsArray, datatypes::Int64Type},
    execution::runtime_env::RuntimeEnvBuilder,
    physical_plan::{ExecutionPlan, execute_stream},
    prelude::{SessionConfig, SessionContext},
};
use futures_util::TryStreamExt;
use segmentry::{Config, SlotRequest, TaskManager, datafusion::SlotPool, server::Dashboard};
use tokio::net::TcpListener;

/// A prime, so that multiplying modulo it shuffles the numbers below it.
const ROWS: i64 = 10_000_019;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let rounds = env::args().nth(1).map_or(Ok(usize::MAX), |rounds| rounds.parse())?;
    let config = Config { managed_memory: 64 << 20, network_memory: 0, slots: 1, ..Config::default() };
    let task_manager = TaskManager::new(config)?;
    let slot =
        task_manager.allocate_slot(SlotRequest { id: Some("datafusion"), ..SlotRequest::default() })?;

    let app = Router::new().nest("/memory", Dashboard::new(task_manager).into_router());
    let listener = TcpListener::bind("127.0.0.1:4000").await?;
    println!("Watch at http://{}/memory", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());

    let pool = Arc::new(SlotPool::new(slot.memory().clone()));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
    let session = SessionContext::new_with_config_rt(SessionConfig::new().with_target_partitions(2), runtime);
    for _ in 0..rounds {
        let spills = sort_and_verify(&session).await?;
        assert!(spills > 0, "the sort should not have fitted");
        assert!(slot.memory().is_empty(), "{:?}", slot.memory().usage());
        let peak_mib = slot.memory().usage().peak_bytes >> 20;
        println!("{ROWS} rows in order, {spills} spills, peak {peak_mib} MiB, and the slot is empty again");
    }
    Ok(())
}

/// Says how often the query spilled.
async fn sort_and_verify(session: &SessionContext) -> Result<usize, Box<dyn Error>> {
    let query = format!("SELECT value * 7919 % {ROWS} AS key, value FROM range({ROWS}) ORDER BY key");
    let plan = session.sql(&query).await?.create_physical_plan().await?;
    let mut batches = execute_stream(plan.clone(), session.task_ctx())?;
    let mut rows = 0;
    while let Some(batch) = batches.try_next().await? {
        let [keys, values] = [0, 1].map(|column| batch.column(column).as_primitive::<Int64Type>().values());
        for (&key, &value) in keys.iter().zip(values) {
            assert_eq!((key, value * 7919 % ROWS), (rows, rows));
            rows += 1;
        }
    }
    assert_eq!(rows, ROWS);
    Ok(spills(&plan))
}

fn spills(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.spill_count()).unwrap_or(0);
    own + plan.children().into_iter().map(spills).sum::<usize>()
}
