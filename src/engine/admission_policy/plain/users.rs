//! The policies that record who submits plain work, and that refuse another user's name.
//!
//! Only queued work reaches them. So an annotation that an object had before it was queued counts as a new one.

use muster_api::GroupKind;

use super::expressions::{has_wrapper, is_passed_through, queueing_variables};
use super::kinds::{self, CRON_JOB};
use crate::admission_policy::bindings::Binding;
use crate::admission_policy::policy::{Effect, Named, Policy};
use crate::admission_policy::user;

const BINDINGS: [Binding; 4] = [
    Binding::Queue,
    Binding::Group,
    Binding::Kueue,
    Binding::Enforce,
];
/// The names of Kubernetes' own controllers, with one account for all and with an account for each.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const CONTROLLERS: &str = "system:serviceaccount:kube-system:";

/// A pod can be queued alone whatever its owner is, so only a wrapper's label exempts it.
fn is_part_of_other_work(object: &str) -> String {
    format!(
        "(request.kind.kind == 'Pod' ? {} : {})",
        has_wrapper(object),
        is_passed_through(object)
    )
}

fn stands_alone() -> Named {
    let test = format!(
        "![dyn(object)].exists(one, {})",
        is_part_of_other_work("one")
    );
    ("not-part-of-other-work", test)
}

fn variables(kueue: &str) -> Vec<Named> {
    let mut variables = queueing_variables(kueue, &[muster_api::labels::GROUP]);
    let is_new = format!(
        "!variables.wasQueued || {}",
        is_part_of_other_work("variables.old")
    );
    variables.push(("isNew", is_new));
    variables
}

/// A CronJob's user is in the template of its Jobs.
fn job_template(cron_job: &str) -> String {
    format!("dyn({cron_job}.?spec.?jobTemplate.orValue({{}}))")
}

pub fn recording(kueue: &str) -> Policy {
    let holder = |object| {
        let template = job_template(object);
        format!("request.kind.kind == 'CronJob' ? {template} : {object}")
    };
    let mut variables = variables(kueue);
    variables.extend([
        ("holder", holder("variables.new")),
        ("oldHolder", holder("variables.old")),
        (
            "checked",
            format!(
                "variables.isNew ? '' : {}",
                user::named_by("variables.oldHolder")
            ),
        ),
    ]);
    let pointer = "(request.kind.kind == 'CronJob' ? '/spec/jobTemplate' : '')";
    // Such a controller works for all namespaces, whose work must not count as one user's.
    let not_kubernetes = format!(
        "request.userInfo.username != '{CONTROLLER_MANAGER}' && !request.userInfo.username.startsWith('{CONTROLLERS}')"
    );
    Policy {
        name: "muster.record-user".into(),
        kinds: [kinds::group_kinds(), vec![GroupKind::POD]].concat(),
        operations: &["CREATE", "UPDATE"],
        bindings: BINDINGS.into(),
        conditions: vec![
            ("not-a-controller-of-kubernetes", not_kubernetes),
            stands_alone(),
        ],
        variables,
        effect: Effect::Mutate(user::patch(
            ("variables.holder", pointer),
            "variables.checked",
            "variables.isNew",
        )),
    }
}

pub fn of_work(kueue: &str) -> Policy {
    let checked = format!("(variables.isNew ? '' : {})", user::stored());
    let (holds, refusal) = user::check(&user::given(), &checked);
    let is_from_cron_job = format!(
        "variables.creates && request.kind.kind == 'Job' \
         && request.userInfo.username in ['{CONTROLLER_MANAGER}', '{CONTROLLERS}cronjob-controller']"
    );
    let mut kinds = [kinds::group_kinds(), vec![GroupKind::POD]].concat();
    kinds.retain(|kind| *kind != CRON_JOB.group_kind());
    Policy {
        name: "muster.plain-user".into(),
        kinds,
        operations: &["CREATE", "UPDATE"],
        bindings: BINDINGS.into(),
        conditions: vec![
            ("names-a-user", format!("{} != ''", user::given())),
            stands_alone(),
        ],
        variables: variables(kueue),
        effect: Effect::Validate(vec![(format!("{is_from_cron_job} || {holds}"), refusal)]),
    }
}

/// A CronJob needs no label of its own to make queued Jobs, so this policy sees them all.
pub fn of_cron_jobs() -> Policy {
    let [given, stored] =
        ["dyn(object)", "dyn(oldObject)"].map(|one| user::named_by(&job_template(one)));
    let checked = format!("(oldObject == null ? '' : {stored})");
    Policy {
        name: "muster.cron-user".into(),
        kinds: vec![CRON_JOB.group_kind()],
        operations: &["CREATE", "UPDATE"],
        bindings: vec![Binding::All],
        conditions: vec![("names-a-user", format!("{given} != ''"))],
        variables: Vec::new(),
        effect: Effect::Validate(vec![user::check(&given, &checked)]),
    }
}
