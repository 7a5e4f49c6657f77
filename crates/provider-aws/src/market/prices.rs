//! Linux prices per hour.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use aws_sdk_pricing::types::{Filter, FilterType};
use serde::Deserialize;
use tenon_provider::Error;

use crate::account::Account;
use crate::error::{SdkResult, unavailable};

const GET_PRODUCTS: &str = "GetProducts";
const VIRTUAL: &str = "Compute Instance";
const SPOT_HISTORY: &str = "DescribeSpotPriceHistory";
/// The first catalog waits for prices, and a VPC may have no route to the Price List API.
const PRICE_LIST_TIMEOUT: Duration = Duration::from_secs(30);

/// By type.
pub type OnDemandPrices = BTreeMap<String, f64>;
/// By type and zone.
pub type SpotPrices = BTreeMap<String, BTreeMap<String, f64>>;

pub async fn on_demand(account: &Account) -> Result<OnDemandPrices, Error> {
    price_list(account, &[("Shared", VIRTUAL), ("Dedicated", "Compute Instance (bare metal)")]).await
}

pub async fn dedicated(account: &Account) -> Result<OnDemandPrices, Error> {
    price_list(account, &[("Dedicated", VIRTUAL)]).await
}

/// `kinds` are pairs of a tenancy and a product family.
async fn price_list(account: &Account, kinds: &[(&str, &str)]) -> Result<OnDemandPrices, Error> {
    let mut lists = Vec::new();
    for (tenancy, family) in kinds {
        lists.push(products(account, tenancy, family));
    }
    let timed_out =
        |_| unavailable(GET_PRODUCTS, "it took too long; without a route to it, set --isolated-vpc");
    let lists = tokio::time::timeout(PRICE_LIST_TIMEOUT, futures::future::try_join_all(lists))
        .await
        .map_err(timed_out)??;
    Ok(lists.iter().flatten().filter_map(|document| read_product(document)).collect())
}

async fn products(account: &Account, tenancy: &str, product_family: &str) -> Result<Vec<String>, Error> {
    let terms = [
        ("regionCode", account.region.as_str()),
        ("serviceCode", "AmazonEC2"),
        ("operatingSystem", "Linux"),
        ("preInstalledSw", "NA"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
        ("tenancy", tenancy),
        ("productFamily", product_family),
    ];
    let mut request = account.pricing.get_products().service_code("AmazonEC2");
    for (field, value) in terms {
        let term = Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build();
        request = request.filters(term.map_err(|error| unavailable(GET_PRODUCTS, error.to_string()))?);
    }
    request.into_paginator().page_size(100).items().send().try_collect().await.during(GET_PRODUCTS)
}

#[derive(Deserialize)]
struct Document {
    product: Product,
    terms: Terms,
}

#[derive(Deserialize)]
struct Product {
    attributes: Attributes,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attributes {
    instance_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Terms {
    on_demand: BTreeMap<String, Term>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Term {
    price_dimensions: BTreeMap<String, Dimension>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dimension {
    /// In the region's one currency.
    price_per_unit: BTreeMap<String, String>,
}

/// The list also has products that are announced but not for sale, at a price of zero.
fn read_product(document: &str) -> Option<(String, f64)> {
    let Document { product, terms } = serde_json::from_str(document).ok()?;
    let dimensions = terms.on_demand.values().flat_map(|term| term.price_dimensions.values());
    let mut prices = dimensions.flat_map(|dimension| dimension.price_per_unit.values());
    let price = prices.find_map(|text| text.parse().ok().filter(|&price: &f64| price > 0.0))?;
    Some((product.attributes.instance_type, price))
}

pub async fn spot(ec2: &aws_sdk_ec2::Client) -> Result<SpotPrices, Error> {
    // A history that starts now holds just the prices in force.
    let request = ec2
        .describe_spot_price_history()
        .product_descriptions("Linux/UNIX")
        .product_descriptions("Linux/UNIX (Amazon VPC)")
        .start_time(SystemTime::now().into());
    let history = request.into_paginator().page_size(1000).items().send().try_collect().await;
    let mut history = history.during(SPOT_HISTORY)?;
    history.sort_by_key(|entry| entry.timestamp);

    let mut prices = SpotPrices::new();
    for entry in history {
        let price = entry.spot_price.and_then(|text| text.parse().ok());
        if let (Some(name), Some(zone), Some(price)) = (entry.instance_type, entry.availability_zone, price) {
            prices.entry(name.as_str().to_owned()).or_default().insert(zone, price);
        }
    }
    if prices.is_empty() {
        return Err(unavailable(SPOT_HISTORY, "the answer has no prices"));
    }
    Ok(prices)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_product_without_a_real_price_is_left_out() {
        let product = |price| {
            let term = json!({"priceDimensions": {"rate": {"pricePerUnit": {"CNY": price}}}});
            json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": {"OnDemand": {"t": term}}})
        };
        assert_eq!(read_product(&product("0.6780").to_string()), Some(("m5.large".to_owned(), 0.678)));
        assert_eq!(read_product(&product("0.0000").to_string()), None);
        assert_eq!(read_product("{}"), None);
    }
}
