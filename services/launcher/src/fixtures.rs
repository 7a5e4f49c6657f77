//! What the unit tests start from.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use tenon_model::Labels;

use crate::records::{Claim, Meta, Node};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A launched claim.
pub fn claim() -> Claim {
    Claim { meta: meta("claim"), provider_id: Some("instance".into()), ..Claim::default() }
}

/// The Node of [`claim`], with these labels set to `true`.
pub fn node(marks: &[&str]) -> Node {
    let labels: Labels = marks.iter().map(|&mark| (mark.to_owned(), "true".to_owned())).collect();
    Node { meta: meta("node"), provider_id: Some("instance".into()), labels, ready: true, ..Node::default() }
}

pub fn taint(key: &str) -> Taint {
    Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() }
}

fn meta(name: &str) -> Meta {
    Meta { name: name.into(), uid: format!("{name}-uid"), version: 1, ..Meta::default() }
}
