//! What the region sells, and for how much.

mod inventory;
mod prices;

use std::sync::Arc;
use std::time::Duration;

use tenon_provider::Error;

use crate::account::Account;
use crate::cache::Cached;
use crate::catalog::table::Table;
use crate::catalog::{Inventory, Prices};
use crate::error::{chain, unavailable};
use prices::{OnDemandPrices, SpotPrices};

const HALF_A_DAY: Duration = Duration::from_secs(12 * 3600);
const SPOT_LIFETIME: Duration = Duration::from_secs(3600);
/// How often the two price lists are put together, and so how soon a missing one is tried again.
const PRICES_LIFETIME: Duration = Duration::from_secs(300);

pub struct Market {
    account: Account,
    has_price_list: bool,
    inventory: Cached<Inventory>,
    on_demand: Cached<OnDemandPrices>,
    spot: Cached<SpotPrices>,
    prices: Cached<Prices>,
}

impl Market {
    pub fn new(account: Account, isolated: bool) -> Self {
        Self {
            has_price_list: !isolated && !account.region.starts_with("us-gov-"),
            account,
            inventory: Cached::new(HALF_A_DAY),
            on_demand: Cached::new(HALF_A_DAY),
            spot: Cached::new(SPOT_LIFETIME),
            prices: Cached::new(PRICES_LIFETIME),
        }
    }

    pub async fn inventory(&self) -> Result<Arc<Inventory>, Error> {
        self.inventory.get(Box::pin(async { inventory::fetch(&self.account.ec2, &table()?).await })).await
    }

    /// Built-in prices stand in for a list that cannot be had.
    pub async fn prices(&self) -> Result<Arc<Prices>, Error> {
        self.prices.get(Box::pin(self.combine_prices())).await
    }

    async fn combine_prices(&self) -> Result<Prices, Error> {
        let listed = async {
            if !self.has_price_list {
                return None;
            }
            or_warn(self.on_demand.get(prices::on_demand(&self.account)).await)
        };
        let (listed, spot) = tokio::join!(listed, self.spot.get(prices::spot(&self.account.ec2)));

        let mut on_demand = table()?.prices;
        if let Some(listed) = listed {
            // Next to prices in yuan, those in dollars would look like bargains.
            if self.account.region.starts_with("cn-") {
                on_demand.clear();
            }
            on_demand.extend(Arc::unwrap_or_clone(listed));
        }
        Ok(Prices { on_demand, spot: or_warn(spot).map(Arc::unwrap_or_clone) })
    }
}

fn table() -> Result<Table, Error> {
    Table::load().map_err(|error| unavailable("reading built-in prices", error.to_string()))
}

fn or_warn<T>(prices: Result<T, Error>) -> Option<T> {
    prices
        .inspect_err(|error| tracing::warn!(error = chain(error), "estimating prices that AWS did not give"))
        .ok()
}
