use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenon_model::Shape;

/// Below this size a sweep frees too little to be worth it.
const FIRST_SWEEP: usize = 1024;

/// Hands out one `Arc` for all shapes that are equal, and forgets those that nobody holds any more.
#[derive(Debug, Clone, Default)]
pub struct Shapes(Interner<Shape>);

impl Shapes {
    pub fn intern(&mut self, shape: Shape) -> Arc<Shape> {
        self.0.intern(shape)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Interner<T> {
    known: FxHashSet<Arc<T>>,
    size_after_sweep: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { known: FxHashSet::default(), size_after_sweep: 0 }
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn intern(&mut self, value: T) -> Arc<T> {
        if let Some(known) = self.known.get(&value) {
            return known.clone();
        }
        // Sweeping only when the set has doubled keeps the cost per value constant.
        if self.known.len() >= FIRST_SWEEP.max(2 * self.size_after_sweep) {
            self.known.retain(|value| Arc::strong_count(value) > 1);
            self.size_after_sweep = self.known.len();
        }
        let value = Arc::new(value);
        self.known.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_in_use_are_shared_and_the_rest_are_forgotten() {
        let mut shapes = Shapes::default();
        let held = shapes.intern(Shape::default());
        for priority in 1..10_000 {
            shapes.intern(Shape { priority, ..Shape::default() });
        }
        assert!(Arc::ptr_eq(&held, &shapes.intern(Shape::default())));
        assert!(shapes.0.known.len() <= FIRST_SWEEP);
    }
}
