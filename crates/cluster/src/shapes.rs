use std::sync::Arc;

use rustc_hash::FxHashSet;
use tenon_model::Shape;

/// Below this size a sweep frees too little to be worth it.
const FIRST_SWEEP: usize = 1024;

/// Hands out one `Arc` for all shapes that are equal, and forgets those that nobody holds any more.
#[derive(Debug, Default)]
pub struct Shapes {
    known: FxHashSet<Arc<Shape>>,
    size_after_sweep: usize,
}

impl Shapes {
    pub fn intern(&mut self, shape: Shape) -> Arc<Shape> {
        if let Some(known) = self.known.get(&shape) {
            return known.clone();
        }
        // Sweeping only when the set has doubled keeps the cost per shape constant.
        if self.known.len() >= FIRST_SWEEP.max(2 * self.size_after_sweep) {
            self.known.retain(|shape| Arc::strong_count(shape) > 1);
            self.size_after_sweep = self.known.len();
        }
        let shape = Arc::new(shape);
        self.known.insert(shape.clone());
        shape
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
        assert!(shapes.known.len() <= FIRST_SWEEP);
    }
}
