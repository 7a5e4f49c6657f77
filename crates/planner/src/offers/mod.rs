//! Every node that the pools could launch, in one numbered list that bitsets select from.

mod offer;
mod overlays;
mod set;
mod sets;
mod unexpected;
mod variants;

pub use self::offer::{Offer, OfferId, Offers};
pub use self::overlays::{NodePrices, conflicting_overlays};
pub use self::set::OfferSet;
pub use self::sets::{OfferSetId, OfferSets};
pub use self::unexpected::UnexpectedOffers;
pub use self::variants::{fixed_labels, provider_requirements};
