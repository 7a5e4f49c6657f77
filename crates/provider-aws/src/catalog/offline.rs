//! A catalog for planning without an account.

use tenon_crds::{Ami, AmiFamily, EC2NodeClass, EC2NodeClassSpec, Subnet};
use tenon_model::Catalog;

use super::table::{self, Table};
use super::{CatalogError, Inventory, NodeModel, Overheads, Prices};
use crate::family::Variant;

/// Names and ids. Every account pairs them in its own way.
const ZONES: [(&str, &str); 3] =
    [("us-east-1a", "use1-az1"), ("us-east-1b", "use1-az2"), ("us-east-1c", "use1-az4")];

/// The built-in table of instance types, read once for any number of classes.
#[derive(Debug)]
pub struct OfflineTable {
    inventory: Inventory,
    prices: Prices,
}

impl OfflineTable {
    pub fn load() -> Result<Self, CatalogError> {
        let Table { machines, prices } = Table::load()?;
        let everywhere = || ZONES.iter().map(|&(zone, _)| zone.to_owned()).collect();
        let inventory = Inventory {
            zones: machines.iter().map(|machine| (machine.name.clone(), everywhere())).collect(),
            machines: machines.into_iter().map(|machine| (machine.name.clone(), machine)).collect(),
        };
        Ok(Self { inventory, prices: Prices { on_demand: prices, spot: None } })
    }

    /// What the class could launch if it had subnets in us-east-1a, b and c. The table has no spot prices,
    /// so spot costs what on-demand does. Without a class, nodes have AL2023's defaults.
    pub fn catalog(&self, class: Option<&EC2NodeClass>) -> Result<Catalog, CatalogError> {
        let spec = match class {
            Some(class) => class.normalised().spec,
            None => EC2NodeClassSpec { ami_family: Some(AmiFamily::AL2023), ..EC2NodeClassSpec::default() },
        };
        let subnets = ZONES.map(|(zone, id)| Subnet {
            id: String::new(),
            zone: zone.to_owned(),
            zone_id: Some(id.to_owned()),
        });
        let model = NodeModel::new(&spec, table::REGION, Overheads::DEFAULT)?;
        Ok(model.catalog(&self.inventory, &self.prices, &subnets, &assumed_images(&spec)))
    }
}

/// [`OfflineTable::catalog`] in one step.
pub fn offline_catalog(class: Option<&EC2NodeClass>) -> Result<Catalog, CatalogError> {
    OfflineTable::load()?.catalog(class)
}

/// Only an alias says which images there are. Other terms are taken to find one for every type.
fn assumed_images(spec: &EC2NodeClassSpec) -> Vec<Ami> {
    let Some(alias) = spec.alias() else {
        return vec![Ami::default()];
    };
    let image =
        |variant: &Variant| Ami { requirements: variant.requirements(alias.family), ..Ami::default() };
    Variant::of(alias.family).iter().map(image).collect()
}
