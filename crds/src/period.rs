//! Durations as manifests spell them: `720h`, `1h30m`, `Never`.

use std::{fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// About 292 years, the longest duration that Go, and so the rest of Kubernetes, can hold.
const MAX_SECONDS: u64 = i64::MAX as u64 / 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration in whole hours, minutes and seconds, such as 720h or 1m30s")]
pub struct InvalidPeriod(String);

/// A duration in whole hours, minutes and seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = "^([0-9]+(s|m|h))+$"))]
pub struct Period {
    seconds: u64,
}

impl Period {
    /// Saturates at about 292 years, so adding a period to the present never overflows.
    pub const fn from_secs(seconds: u64) -> Self {
        Self { seconds: if seconds > MAX_SECONDS { MAX_SECONDS } else { seconds } }
    }

    pub const fn duration(self) -> Duration {
        Duration::from_secs(self.seconds)
    }
}

impl FromStr for Period {
    type Err = InvalidPeriod;

    fn from_str(text: &str) -> Result<Self, InvalidPeriod> {
        let mut parts = text.split_inclusive(['h', 'm', 's']).map(seconds_in);
        match parts.try_fold(0, |total: u64, part| Some(total.saturating_add(part?))) {
            Some(seconds) if !text.is_empty() => Ok(Self::from_secs(seconds)),
            _ => Err(InvalidPeriod(text.to_owned())),
        }
    }
}

/// Reads one number and its unit.
fn seconds_in(part: &str) -> Option<u64> {
    let (digits, scale) = [('h', 3600), ('m', 60), ('s', 1)]
        .into_iter()
        .find_map(|(unit, scale)| Some((part.strip_suffix(unit)?, scale)))?;
    let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| digits.parse().unwrap_or(u64::MAX).saturating_mul(scale))
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.seconds == 0 {
            return f.write_str("0s");
        }
        [(self.seconds / 3600, 'h'), (self.seconds / 60 % 60, 'm'), (self.seconds % 60, 's')]
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl TryFrom<String> for Period {
    type Error = InvalidPeriod;

    fn try_from(text: String) -> Result<Self, InvalidPeriod> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

/// A duration in whole hours, minutes and seconds, or `Never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(extend("pattern" = "^(([0-9]+(s|m|h))+|Never)$"))]
pub enum PeriodOrNever {
    After(Period),
    Never,
}

impl PeriodOrNever {
    /// `None` for `Never`.
    pub const fn duration(self) -> Option<Duration> {
        match self {
            Self::After(period) => Some(period.duration()),
            Self::Never => None,
        }
    }
}

impl FromStr for PeriodOrNever {
    type Err = InvalidPeriod;

    fn from_str(text: &str) -> Result<Self, InvalidPeriod> {
        if text == "Never" { Ok(Self::Never) } else { text.parse().map(Self::After) }
    }
}

impl fmt::Display for PeriodOrNever {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(period) => period.fmt(f),
            Self::Never => f.write_str("Never"),
        }
    }
}

impl TryFrom<String> for PeriodOrNever {
    type Error = InvalidPeriod;

    fn try_from(text: String) -> Result<Self, InvalidPeriod> {
        text.parse()
    }
}

impl From<PeriodOrNever> for String {
    fn from(period: PeriodOrNever) -> Self {
        period.to_string()
    }
}
