//! Node selectors and label selectors.

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use tenon_model::labels::{NODE_NAME, canonical_key};
use tenon_model::{Operator, Requirement, Requirements};

use crate::FieldError;
use crate::error::read_each;

pub(super) fn requirement(operator: &str, values: &[String]) -> Result<Requirement, FieldError> {
    let operator = operator.parse().map_err(|cause| FieldError::new("operator", cause))?;
    if operator == Operator::In && values.is_empty() {
        return Err(FieldError::new("values", "In takes at least one value"));
    }
    Requirement::new(operator, values).map_err(|cause| FieldError::new("values", cause))
}

/// The alternatives that `required` allows, each with `always` folded in. None means any node.
pub(crate) fn node_terms(
    always: Requirements,
    required: Option<&NodeSelector>,
) -> Result<Vec<Requirements>, FieldError> {
    let Some(required) = required else {
        return Ok(if always.is_empty() { Vec::new() } else { vec![always] });
    };
    let mut terms = read_each("nodeSelectorTerms", [&required.node_selector_terms], node_term)?;
    // To kube-scheduler an empty term matches no node.
    terms.retain(|term| !term.is_empty());
    if terms.is_empty() {
        return Err(FieldError::new("nodeSelectorTerms", "has no term that a node could match"));
    }
    Ok(terms.iter().map(|term| term.and(&always)).collect())
}

pub(super) fn node_term(term: &NodeSelectorTerm) -> Result<Requirements, FieldError> {
    let read = |each: &NodeSelectorRequirement| {
        requirement(&each.operator, each.values.as_deref().unwrap_or_default())
    };
    let labels =
        read_each("matchExpressions", &term.match_expressions, |e| Ok((canonical_key(&e.key), read(e)?)))?;
    let fields = read_each("matchFields", &term.match_fields, |each| match each.key.as_str() {
        NODE_NAME => Ok((NODE_NAME, read(each)?)),
        _ => Err(FieldError::new("key", format_args!("the only field that can be matched is {NODE_NAME}"))),
    })?;
    Ok(labels.into_iter().chain(fields).collect())
}

pub fn label_selector(selector: &LabelSelector) -> Result<Requirements, FieldError> {
    let expressions = read_each("matchExpressions", &selector.match_expressions, |each| {
        Ok((each.key.as_str(), requirement(&each.operator, each.values.as_deref().unwrap_or_default())?))
    })?;
    let labels = selector.match_labels.iter().flatten();
    Ok(labels.map(|(key, value)| (key.as_str(), Requirement::one_of([value]))).chain(expressions).collect())
}
