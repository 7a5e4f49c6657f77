use crate::{Requirements, Resources};

/// A NodeOverlay: the user's correction to the prices and capacity of the offerings that it matches.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Overlay {
    pub name: String,
    pub weight: i32,
    pub requirements: Requirements,
    pub price: Option<PriceChange>,
    /// Extended resources to add.
    pub capacity: Resources,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PriceChange {
    Set(f64),
    Add(f64),
    /// `-10.0` takes a tenth off.
    AddPercent(f64),
}

impl PriceChange {
    pub fn apply(self, price: f64) -> f64 {
        let changed = match self {
            Self::Set(fixed) => fixed,
            Self::Add(amount) => price + amount,
            Self::AddPercent(percent) => price * (1.0 + percent / 100.0),
        };
        changed.max(0.0)
    }
}
