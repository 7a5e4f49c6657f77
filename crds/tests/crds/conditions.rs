use jiff::Timestamp;
use tenon_crds::{Conditions, conditions::*};

fn at(second: i64) -> Timestamp {
    Timestamp::constant(second, 0)
}

fn ready(conditions: &mut Conditions, generation: i64) -> String {
    conditions.roll_up(NODE_POOL_READINESS, Some(generation), at(0));
    conditions.get(READY).expect("Ready is set").status.clone()
}

#[test]
fn the_transition_time_moves_only_with_the_status() {
    let mut conditions = Conditions::default();
    assert!(conditions.set(Finding::no(LAUNCHED, "Throttled", "slow down"), Some(1), at(1)));
    assert!(!conditions.set(Finding::no(LAUNCHED, "Throttled", "slow down"), Some(1), at(2)));
    assert!(conditions.set(Finding::no(LAUNCHED, "SoldOut", "none left"), Some(2), at(3)));
    assert_eq!(conditions.get(LAUNCHED).unwrap().last_transition_time.0, at(1));

    assert!(conditions.set(Finding::yes(LAUNCHED), Some(2), at(4)));
    let launched = conditions.get(LAUNCHED).unwrap();
    assert_eq!((launched.last_transition_time.0, launched.reason.as_str()), (at(4), LAUNCHED));
}

#[test]
fn ready_needs_every_dependency_true_at_the_current_generation() {
    let mut conditions = Conditions::default();
    assert_eq!(ready(&mut conditions, 1), "Unknown");
    assert_eq!(conditions.get(NODE_CLASS_READY).unwrap().status, "Unknown");

    conditions.set(Finding::yes(VALIDATION_SUCCEEDED), Some(1), at(0));
    assert_eq!(ready(&mut conditions, 1), "Unknown");
    conditions.set(Finding::yes(NODE_CLASS_READY), Some(1), at(0));
    assert_eq!(ready(&mut conditions, 1), "True");
    assert!(!conditions.roll_up(NODE_POOL_READINESS, Some(1), at(9)));

    assert_eq!(ready(&mut conditions, 2), "Unknown");
    conditions.set(Finding::no(NODE_CLASS_READY, "NodeClassNotFound", ""), Some(2), at(0));
    assert_eq!(ready(&mut conditions, 2), "False");
}

#[test]
fn foreign_conditions_are_kept_and_do_not_count() {
    let mut conditions = Conditions::default();
    conditions.set(Finding::no("example.com/Audited", "Overdue", "since May"), None, at(5));
    let foreign = conditions.get("example.com/Audited").cloned();
    for type_ in NODE_POOL_READINESS {
        conditions.set(Finding::yes(type_), Some(1), at(6));
    }
    assert_eq!(ready(&mut conditions, 1), "True");
    assert_eq!(conditions.get("example.com/Audited").cloned(), foreign);
}

#[test]
fn a_long_message_is_cut_to_what_the_api_server_takes() {
    let mut conditions = Conditions::default();
    conditions.set(Finding::no(LAUNCHED, "Failed", "€".repeat(20_000)), None, at(0));
    assert_eq!(conditions.get(LAUNCHED).unwrap().message.len(), 32_766);
}
