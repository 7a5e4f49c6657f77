//! Conditions on labels, with the meaning that kube-scheduler gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::Labels;

/// How a label is compared with the values. `Gt`, `Lt`, `Gte` and `Lte` take one integer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl FromStr for Operator {
    type Err = RequirementError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.into_deserializer())
            .map_err(|_: serde::de::value::Error| RequirementError::UnknownOperator(text.to_owned()))
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RequirementError {
    #[error("{0:?} is not one of In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte and Lte")]
    UnknownOperator(String),
    #[error("{0} takes exactly one integer")]
    NotOneInteger(Operator),
}

/// A requirement as a manifest writes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Expression {
    pub key: String,
    pub operator: Operator,
    pub values: Vec<String>,
    pub min_values: Option<u32>,
}

/// What one label may be. Closed under intersection, so any list of expressions on a key is one of these.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirement {
    may_be_absent: bool,
    /// `None` admits every value that the other fields do.
    only: Option<BTreeSet<String>>,
    except: BTreeSet<String>,
    /// Inclusive. A bound rules out all that is not an integer.
    at_least: Option<i64>,
    at_most: Option<i64>,
    /// How many distinct values a claim must leave open.
    pub min_values: Option<u32>,
}

impl Requirement {
    const ANYTHING: Self = Self {
        may_be_absent: true,
        only: None,
        except: BTreeSet::new(),
        at_least: None,
        at_most: None,
        min_values: None,
    };

    pub fn new(operator: Operator, values: &[String]) -> Result<Self, RequirementError> {
        let integer = || match values {
            [value] => value.parse::<i64>().map_err(|_| RequirementError::NotOneInteger(operator)),
            _ => Err(RequirementError::NotOneInteger(operator)),
        };
        let present = Self { may_be_absent: false, ..Self::ANYTHING };
        Ok(match operator {
            Operator::In => Self::one_of(values),
            Operator::NotIn => Self { except: values.iter().cloned().collect(), ..Self::ANYTHING },
            Operator::Exists => present,
            Operator::DoesNotExist => Self { only: Some(BTreeSet::new()), ..Self::ANYTHING },
            Operator::Gt => Self { at_least: Some(integer()?.saturating_add(1)), ..present },
            Operator::Gte => Self { at_least: Some(integer()?), ..present },
            Operator::Lt => Self { at_most: Some(integer()?.saturating_sub(1)), ..present },
            Operator::Lte => Self { at_most: Some(integer()?), ..present },
        })
    }

    pub fn one_of(values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let only = Some(values.into_iter().map(Into::into).collect());
        Self { may_be_absent: false, only, ..Self::ANYTHING }
    }

    /// Whether a label with this value, or its absence, meets the requirement.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let Some(value) = value else { return self.may_be_absent };
        self.only.as_ref().is_none_or(|only| has(only, value))
            && !has(&self.except, value)
            && self.is_within_bounds(value)
    }

    fn is_within_bounds(&self, value: &str) -> bool {
        if self.at_least.is_none() && self.at_most.is_none() {
            return true;
        }
        let bounds = self.at_least.unwrap_or(i64::MIN)..=self.at_most.unwrap_or(i64::MAX);
        value.parse().is_ok_and(|number| bounds.contains(&number))
    }

    /// The allowed values, if they are a list.
    pub fn listed_values(&self) -> Option<&BTreeSet<String>> {
        self.only.as_ref()
    }

    /// Some allowed value: the first listed, or else the lowest integer from zero or from the bound.
    pub fn example(&self) -> Option<String> {
        if let Some(only) = &self.only {
            return only.first().cloned();
        }
        let integers = self.at_least.unwrap_or(0)..=self.at_most.unwrap_or(i64::MAX);
        integers.map(|number| number.to_string()).find(|value| !self.except.contains(value))
    }

    /// Keeps only what `other` allows as well.
    pub fn narrow(&mut self, other: &Self) {
        self.may_be_absent &= other.may_be_absent;
        self.except.extend(other.except.iter().cloned());
        self.at_least = self.at_least.max(other.at_least);
        self.at_most = self.at_most.into_iter().chain(other.at_most).min();
        self.min_values = self.min_values.max(other.min_values);
        if let Some(mut only) = self.only.take().or_else(|| other.only.clone()) {
            only.retain(|value| self.allows(Some(value)) && other.allows(Some(value)));
            let Self { may_be_absent, min_values, .. } = *self;
            *self = Self { may_be_absent, only: Some(only), min_values, ..Self::ANYTHING };
        }
    }

    /// Operators and values that together say the same.
    fn clauses(&self) -> Vec<(Operator, Vec<String>)> {
        if let Some(only) = &self.only {
            let is_absent = only.is_empty() && self.may_be_absent;
            let operator = if is_absent { Operator::DoesNotExist } else { Operator::In };
            return vec![(operator, only.iter().cloned().collect())];
        }
        let mut clauses = Vec::new();
        clauses.extend(self.at_least.map(|bound| (Operator::Gte, vec![bound.to_string()])));
        clauses.extend(self.at_most.map(|bound| (Operator::Lte, vec![bound.to_string()])));
        if clauses.is_empty() && !self.may_be_absent {
            clauses.push((Operator::Exists, vec![]));
        }
        if !self.except.is_empty() {
            clauses.push((Operator::NotIn, self.except.iter().cloned().collect()));
        }
        clauses
    }
}

/// Most lists have one value or none, and a catalog's every offering is checked against them.
fn has(values: &BTreeSet<String>, value: &str) -> bool {
    match values.len() {
        0 => false,
        1 => values.first().is_some_and(|sole| sole == value),
        _ => values.contains(value),
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clause = |(operator, values): (Operator, Vec<String>)| match operator {
            Operator::Exists | Operator::DoesNotExist => operator.to_string(),
            Operator::In | Operator::NotIn => format!("{operator} [{}]", values.join(", ")),
            _ => format!("{operator} {}", values.concat()),
        };
        f.write_str(&self.clauses().into_iter().map(clause).collect::<Vec<_>>().join(" and "))
    }
}

/// Requirements that must all hold, by label key: a node selector term or a label selector.
///
/// Keys are kept as given. For node labels, pass them through [`crate::labels::canonical_key`] first.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Requirements(BTreeMap<String, Requirement>);

impl Requirements {
    /// Adds a requirement, narrowing any that the key already has.
    pub fn add(&mut self, key: &str, requirement: Requirement) {
        self.0.entry(key.to_owned()).and_modify(|known| known.narrow(&requirement)).or_insert(requirement);
    }

    /// What both allow.
    pub fn and(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).map(|(key, requirement)| (key, requirement.clone())).collect()
    }

    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Requirement)> {
        self.0.iter().map(|(key, requirement)| (key.as_str(), requirement))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it tells nodes apart by their names.
    pub fn names_nodes(&self) -> bool {
        self.0.keys().any(|key| crate::labels::names_node(key))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    /// Like [`Self::matches`], for labels that are not in one map.
    pub fn matches_with<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.iter().all(|(key, requirement)| requirement.allows(label(key)))
    }

    /// The form that a NodeClaim stores.
    pub fn to_expressions(&self) -> Vec<Expression> {
        let mut expressions = Vec::new();
        for (key, requirement) in self.iter() {
            for (operator, values) in requirement.clauses() {
                let min_values = requirement.min_values;
                expressions.push(Expression { key: key.to_owned(), operator, values, min_values });
            }
        }
        expressions
    }
}

impl<'a> FromIterator<(&'a str, Requirement)> for Requirements {
    fn from_iter<T: IntoIterator<Item = (&'a str, Requirement)>>(entries: T) -> Self {
        let mut requirements = Self::default();
        for (key, requirement) in entries {
            requirements.add(key, requirement);
        }
        requirements
    }
}

#[cfg(test)]
mod tests {
    use super::Operator::*;
    use super::*;

    fn requirement(operator: Operator, values: &[&str]) -> Requirement {
        Requirement::new(operator, &values.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap()
    }

    fn samples() -> Vec<Requirement> {
        let lists = [
            (In, &["1", "3", "a"][..]),
            (In, &["3"]),
            (NotIn, &["3", "a"]),
            (Exists, &[]),
            (DoesNotExist, &[]),
        ];
        let bounds = [(Gt, &["1"][..]), (Gte, &["3"]), (Lt, &["4"]), (Lte, &["1"])];
        lists.into_iter().chain(bounds).map(|(operator, values)| requirement(operator, values)).collect()
    }

    const VALUES: [Option<&str>; 7] =
        [None, Some("1"), Some("2"), Some("3"), Some("4"), Some("a"), Some("b")];

    #[test]
    fn narrowing_allows_exactly_what_both_allow_and_survives_being_written() {
        for first in samples() {
            for second in samples() {
                let mut both = first.clone();
                both.narrow(&second);
                let written: Vec<_> = both
                    .clauses()
                    .iter()
                    .map(|(op, values)| Requirement::new(*op, values).unwrap())
                    .collect();
                for value in VALUES {
                    let expected = first.allows(value) && second.allows(value);
                    assert_eq!(both.allows(value), expected, "{first} and {second} on {value:?}");
                    assert_eq!(
                        written.iter().all(|clause| clause.allows(value)),
                        expected,
                        "{both} on {value:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn only_negative_operators_accept_a_missing_label() {
        let accepting: Vec<_> =
            samples().iter().filter(|r| r.allows(None)).map(ToString::to_string).collect();
        assert_eq!(accepting, ["NotIn [3, a]", "DoesNotExist"]);
    }

    #[test]
    fn bounds_are_strict_or_not_as_named_and_exclude_text() {
        let allowed =
            |r: Requirement| VALUES.into_iter().flatten().filter(|v| r.allows(Some(v))).collect::<Vec<_>>();
        assert_eq!(allowed(requirement(Gt, &["3"])), ["4"]);
        assert_eq!(allowed(requirement(Gte, &["3"])), ["3", "4"]);
        assert_eq!(allowed(requirement(Lt, &["2"])), ["1"]);
        assert_eq!(allowed(requirement(Lte, &["2"])), ["1", "2"]);
    }
}
