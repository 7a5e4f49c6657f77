//! The two ways in which a `Describe` call selects: by filters, and by naming resources.

use std::borrow::Cow;
use std::collections::HashSet;

use wildmatch::WildMatch;

use crate::cloud::error::{ApiError, ApiResult};
use crate::cloud::params::Params;
use crate::cloud::tags::Tags;

const MAX_FILTER_VALUES: usize = 200;
const WILDCARDS: [char; 2] = ['*', '?'];

/// A filter's name, and how to read the value that it tests.
pub(super) type Field<T> = (&'static str, fn(&T) -> Cow<'_, str>);

/// The same for a resource that has several values, of which any may match.
pub(super) type ListField<T> = (&'static str, fn(&T) -> Vec<&'static str>);

/// A call's filters. A resource has to pass them all, each with any one of its values.
pub(super) struct Filters<T> {
    filters: Vec<(Subject<T>, Vec<Pattern>)>,
    tags: Option<fn(&T) -> &Tags>,
}

enum Subject<T> {
    Field(fn(&T) -> Cow<'_, str>),
    List(fn(&T) -> Vec<&'static str>),
    Tag(String),
    AnyTagKey,
}

/// Ids are listed by the hundred and tested against thousands of instances, so plain text has a fast path.
enum Pattern {
    Exact(String),
    Wildcard(WildMatch),
}

impl<T> Filters<T> {
    /// `tags` is given for resources that can have them.
    pub fn parse(input: &Params, fields: &[Field<T>], tags: Option<fn(&T) -> &Tags>) -> ApiResult<Self> {
        Self::parse_with_lists(input, fields, &[], tags)
    }

    pub fn parse_with_lists(
        input: &Params,
        fields: &[Field<T>],
        lists: &[ListField<T>],
        tags: Option<fn(&T) -> &Tags>,
    ) -> ApiResult<Self> {
        let mut filters = Vec::new();
        for filter in input.at("Filter").items() {
            let name = filter.required("Name")?;
            let field =
                fields.iter().find(|(known, _)| *known == name).map(|(_, read)| Subject::Field(*read));
            let list = lists.iter().find(|(known, _)| *known == name).map(|(_, read)| Subject::List(*read));
            let subject = match (field.or(list), name.strip_prefix("tag:")) {
                (Some(subject), _) => subject,
                (None, Some(key)) if tags.is_some() => Subject::Tag(key.to_owned()),
                (None, None) if tags.is_some() && name == "tag-key" => Subject::AnyTagKey,
                _ => {
                    return Err(ApiError::new(
                        "InvalidParameterValue",
                        format!("The filter '{name}' is invalid."),
                    ));
                }
            };
            filters.push((subject, filter.texts("Value").into_iter().map(Pattern::new).collect::<Vec<_>>()));
        }
        if filters.iter().map(|(_, patterns)| patterns.len()).sum::<usize>() > MAX_FILTER_VALUES {
            let message = format!("A call can have at most {MAX_FILTER_VALUES} filter values.");
            return Err(ApiError::new("FilterLimitExceeded", message));
        }
        Ok(Self { filters, tags })
    }

    pub fn pass(&self, resource: &T) -> bool {
        let tags = self.tags.map(|read| read(resource));
        self.filters.iter().all(|(subject, patterns)| {
            let wanted = |text: &str| patterns.iter().any(|pattern| pattern.matches(text));
            match subject {
                Subject::Field(read) => wanted(&read(resource)),
                Subject::List(read) => read(resource).into_iter().any(wanted),
                Subject::Tag(key) => tags.and_then(|tags| tags.get(key)).is_some_and(|value| wanted(value)),
                Subject::AnyTagKey => tags.is_some_and(|tags| tags.keys().any(|key| wanted(key))),
            }
        })
    }
}

/// The values of the call's filter of this name, if it has one without wildcards.
pub(super) fn exact_values<'a>(input: &'a Params, name: &str) -> Option<Vec<&'a str>> {
    let values = input.at("Filter").items().find(|filter| filter.text("Name") == Some(name))?.texts("Value");
    (!values.iter().any(|value| value.contains(WILDCARDS))).then_some(values)
}

impl Pattern {
    fn new(text: &str) -> Self {
        if text.contains(WILDCARDS) {
            Self::Wildcard(WildMatch::new(text))
        } else {
            Self::Exact(text.to_owned())
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == text,
            Self::Wildcard(wildcard) => wildcard.matches(text),
        }
    }
}

/// The resources that a call names. Unlike a filter, one unknown name fails the whole call.
pub(super) struct Named<'a>(HashSet<&'a str>);

impl<'a> Named<'a> {
    pub fn parse(
        input: &'a Params,
        parameter: &str,
        not_found: &'static str,
        exists: impl Fn(&str) -> bool,
    ) -> ApiResult<Self> {
        let names = input.texts(parameter);
        if !names.is_empty() && input.text("MaxResults").is_some() {
            let message = format!("The parameter {parameter} cannot be used with the parameter MaxResults.");
            return Err(ApiError::invalid_combination(message));
        }
        let unknown: Vec<_> = names.iter().copied().filter(|name| !exists(name)).collect();
        if !unknown.is_empty() {
            return Err(ApiError::not_found(not_found, &unknown.join(", ")));
        }
        Ok(Self(names.into_iter().collect()))
    }

    /// A call that names nothing asks for everything.
    pub fn includes(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.contains(name)
    }
}
