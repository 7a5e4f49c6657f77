use serde_json::json;
use tenon_crds::{NodePool, from_manifest};

use crate::pool;

#[test]
fn a_problem_names_its_field_and_its_cause() {
    let pool = pool("{weight: 101, limits: {cpu: lots}, template: {spec: {requirements: []}}}");
    assert_eq!(
        pool.validate().unwrap_err().to_string(),
        "spec.limits[\"cpu\"]: \"lots\" is not a quantity, such as 100, 500m or 64Gi; \
         spec.weight: is 101, and the most allowed is 100"
    );
}

#[test]
fn a_long_list_of_problems_is_cut_short() {
    let requirements = ["{key: a, operator: In}"; 8].join(", ");
    let invalid =
        pool(&format!("template: {{spec: {{requirements: [{requirements}]}}}}")).validate().unwrap_err();
    assert_eq!(invalid.problems.len(), 8);
    assert!(invalid.to_string().ends_with("requirements[4]: In needs at least one value; and 3 more"));
}

#[test]
fn an_unreadable_field_is_named() {
    let manifest =
        json!({"metadata": {}, "spec": {"template": {"spec": {"requirements": [], "expireAfter": "30d"}}}});
    let invalid = from_manifest::<NodePool>(manifest).unwrap_err();
    assert!(invalid.to_string().starts_with("spec.template.spec.expireAfter: \"30d\" is not a duration"));
}

#[test]
fn null_and_unknown_fields_count_as_left_out() {
    assert_eq!(
        pool(
            "{limits: null, disruption: null, newer: 1, template: {spec: {requirements: [], taints: null}}}"
        ),
        pool("{template: {spec: {requirements: []}}}")
    );
}

fn scheduled(schedule: &str) -> NodePool {
    pool(&format!(
        "template: {{spec: {{requirements: []}}}}\n\
         disruption: {{budgets: [{{nodes: '1'}}, {{schedule: '{schedule}', duration: 1h}}]}}"
    ))
}

#[test]
fn schedules_are_those_of_cron_jobs() {
    for schedule in
        ["@midnight", "@annually", "0 9 * * mon-fri", "0/15 * ? JAN,dec SUN-SAT", "0 0 * * sat,sun"]
    {
        assert_eq!(scheduled(schedule).validate_schedules(), Ok(()), "{schedule}");
    }
}

#[test]
fn a_bad_schedule_names_its_budget_and_does_not_stop_launches() {
    for schedule in ["0 0 * * sat-sun", "60 * * * *", "0 0 0 * * *", "a b c d e", "*/0 * * * *", "é * * é é"]
    {
        let pool = scheduled(schedule);
        assert_eq!(
            pool.validate_schedules().unwrap_err().problems[0].field,
            "spec.disruption.budgets[1].schedule"
        );
        assert_eq!(pool.validate(), Ok(()), "{schedule}");
    }
}
