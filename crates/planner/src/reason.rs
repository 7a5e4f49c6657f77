//! Why pods get no node.

use std::fmt;

/// What ruled out each pool. `Display` gives the text for events and reports.
#[derive(Debug, Clone, PartialEq)]
pub struct Reason {}

impl Reason {
    /// Whether only a change to the pools, their catalogs, overlays, DaemonSets or unavailable offerings can
    /// help. If not, nodes and pods that come and go can too.
    pub fn is_structural(&self) -> bool {
        true
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("")
    }
}
