//! Timing, by the same method as on Flink's side.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

pub type Case = (&'static str, fn() -> Value);

pub const PAGE: usize = 32 << 10;

/// Nanoseconds per unit of `work`, which repeats its round as often as it is told.
pub fn latency(unit: &str, units_per_round: usize, mut work: impl FnMut(usize)) -> Value {
    let mut time = |rounds| {
        let start = Instant::now();
        work(rounds);
        start.elapsed()
    };
    let (warm_up, mut rounds) = (Instant::now(), 2);
    while warm_up.elapsed() < Duration::from_millis(1500) {
        if time(rounds) < Duration::from_millis(20) {
            rounds *= 2;
        }
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 5 || start.elapsed() < Duration::from_secs(1) {
        samples.push(time(rounds).as_nanos() as f64 / (rounds * units_per_round) as f64);
    }
    summary(unit, samples)
}

pub fn summary(unit: &str, mut samples: Vec<f64>) -> Value {
    samples.sort_by(f64::total_cmp);
    let count = samples.len();
    let median = samples[(count - 1) / 2].midpoint(samples[count / 2]);
    json!({"unit": unit, "median": median, "min": samples[0], "max": samples[count - 1]})
}

/// Runs two loops side by side.
pub fn together(mut first: impl FnMut(usize), mut second: impl FnMut(usize) + Send) -> impl FnMut(usize) {
    move |rounds| {
        thread::scope(|scope| {
            scope.spawn(|| second(rounds));
            first(rounds);
        })
    }
}
