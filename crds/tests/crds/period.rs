use std::time::Duration;

use tenon_crds::{Period, PeriodOrNever};

#[test]
fn units_add_up_in_any_order_and_print_in_one_form() {
    for (text, seconds, printed) in [
        ("0s", 0, "0s"),
        ("90s", 90, "1m30s"),
        ("720h0m0s", 2_592_000, "720h"),
        ("5s1h1h", 7205, "2h5s"),
        ("007m", 420, "7m"),
    ] {
        let period: Period = text.parse().unwrap();
        assert_eq!((period.duration(), period.to_string().as_str()), (Duration::from_secs(seconds), printed));
    }
}

#[test]
fn anything_else_is_refused() {
    for text in ["", "5", "h", "1d", "1.5h", "-1s", "+1s", "100ms", "1h ", "1h5", "never", "1é"] {
        assert!(text.parse::<PeriodOrNever>().is_err(), "{text:?}");
    }
    assert!("Never".parse::<Period>().is_err());
    assert_eq!("Never".parse::<PeriodOrNever>().unwrap().duration(), None);
}

#[test]
fn a_huge_period_can_still_be_added_to_a_time() {
    let period: Period = "99999999999999999999999h1h".parse().unwrap();
    let end = "2030-01-01T00:00:00Z".parse::<jiff::Timestamp>().unwrap() + period.duration();
    assert!(end.to_string().starts_with("2322-"), "{end}");
}
