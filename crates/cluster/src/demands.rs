use std::sync::Arc;

use rustc_hash::FxHashMap;
use tenon_model::{Demand, Shape};

/// Folds the shapes of single pods into one demand for each that differs, in the order of their first pods.
pub fn demands(pods: impl IntoIterator<Item = Arc<Shape>>) -> Vec<Demand> {
    let mut places = FxHashMap::default();
    let mut demands = Vec::new();
    for shape in pods {
        let place = *places.entry(shape).or_insert_with_key(|shape: &Arc<Shape>| {
            demands.push(Demand { shape: shape.clone(), count: 0, is_buffer: false });
            demands.len() - 1
        });
        demands[place].count += 1;
    }
    demands
}
