//! Metrics with one series per slot, owner, pool or job, of which there may be too many.

use std::{cmp::Reverse, sync::Arc};

use metrics::{Label, counter, describe_counter, describe_gauge, gauge};

/// The labels of one series.
#[derive(Clone, Default)]
pub struct Labels(Vec<Label>);

impl Labels {
    /// Adds a label whose value may be any text.
    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        // The exporter takes two backslashes for one that is escaped already, which would merge two names.
        self.0.push(Label::new(name, Arc::<str>::from(value.replace('\\', r"\\"))));
        self
    }
}

/// Things that share their metrics. Past a cap, the smallest are summed, so that totals stay right.
pub struct Family<T> {
    shown: Vec<(Labels, T)>,
    rest: Vec<T>,
    rest_labels: Labels,
}

impl<T> Family<T> {
    /// One thing, with no labels.
    pub fn single(item: T) -> Self {
        Self::labelled([(Labels::default(), item)])
    }

    /// Things whose number is fixed.
    pub fn labelled(items: impl IntoIterator<Item = (Labels, T)>) -> Self {
        Self { shown: items.into_iter().collect(), rest: Vec::new(), rest_labels: Labels::default() }
    }

    /// The `cap` largest of `items`, labelled with `names` and each item's `values`.
    pub fn capped<const N: usize>(
        items: impl IntoIterator<Item = T>,
        cap: usize,
        size: impl Fn(&T) -> u64,
        names: [&'static str; N],
        values: impl Fn(&T) -> [&str; N],
    ) -> Self {
        let label = |values: [&str; N]| {
            names
                .into_iter()
                .zip(values)
                .fold(Labels::default(), |labels, (name, value)| labels.with(name, value))
        };
        let mut items: Vec<T> = items.into_iter().collect();
        // Stable, so that equals do not swap places from one scrape to the next.
        items.sort_by_key(|item| Reverse(size(item)));
        let rest = items.split_off(cap.min(items.len()));
        Self {
            shown: items.into_iter().map(|item| (label(values(&item)), item)).collect(),
            rest,
            // The extra label keeps the sum apart from anything that is really named so.
            rest_labels: label(["(other)"; N]).with("overflow", "true"),
        }
    }

    pub fn gauge(&self, name: &'static str, help: &'static str, value: impl Fn(&T) -> u64) -> &Self {
        self.real_gauge(name, help, |item| value(item) as f64)
    }

    pub fn real_gauge(&self, name: &'static str, help: &'static str, value: impl Fn(&T) -> f64) -> &Self {
        describe_gauge!(name, help);
        for (labels, item) in &self.shown {
            gauge!(name, labels.0.clone()).set(value(item));
        }
        if !self.rest.is_empty() {
            gauge!(name, self.rest_labels.0.clone()).set(self.rest.iter().map(value).sum::<f64>());
        }
        self
    }

    /// The rest get no series: their sum would fall as they come and go, and read as a restart.
    pub fn counter(&self, name: &'static str, help: &'static str, value: impl Fn(&T) -> u64) -> &Self {
        describe_counter!(name, help);
        for (labels, item) in &self.shown {
            counter!(name, labels.0.clone()).absolute(value(item));
        }
        self
    }
}
