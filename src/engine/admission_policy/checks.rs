//! A policy's CEL. It works out the distinct rights that an object needs, and then asks for each in a validation of its
//! own: an expression may cost 1,000,000 and a policy 10,000,000, and one question to the authorizer costs 350,000. So
//! the cost grows with the kinds in one object, and hardly with its items or with the allowed kinds.

use std::collections::BTreeMap;

use muster_dialects::DelegatedRights;
use serde_json::{Value, json};

use super::subject::Subject;
use super::user;

/// This many checks leave 1,600,000 for an API's own requirements, for the user and for the variables, which are worked out a second
/// time for the messages.
const MAX_RIGHTS: usize = 24;

/// What a template of one kind needs beside the right to create it: the kind, the rights, and a condition on its
/// `spec`.
const TEMPLATE_RIGHTS: [(&str, &[&str], &str); 3] = [
    // OpenShift asks this of whoever creates a Route with a host or a certificate.
    (
        "Route.route.openshift.io",
        &["create routes/custom-host.route.openshift.io"],
        "!(spec.?host.orValue(null) in [dyn(null), dyn('')]) || spec.?tls.orValue(null) != null \
         && ['certificate', 'key', 'caCertificate', 'destinationCACertificate', 'externalCertificate']\
         .exists(key, !(spec.tls[?key].orValue(null) in [dyn(null), dyn('')]))",
    ),
    // KubeRay's own submitter is known only by its Job's name, so Muster takes over the pods of any Job of that name.
    (
        "RayJob.ray.io",
        &["patch pods", "delete pods"],
        "spec.?submitterPodTemplate.orValue(null) == null \
         && spec.?submissionMode.orValue(null) in [dyn(null), dyn('K8sJobMode')]",
    ),
    // Its pods are known only by the name of their JobSet.
    (
        "TrainJob.trainer.kubeflow.org",
        &["patch pods", "delete pods"],
        "true",
    ),
];

/// False for an update that changes only metadata, such as the garbage collector's, or only free fields, and
/// that names no new user.
pub fn applies(subject: &Subject) -> String {
    let unless = subject
        .unchecked_update
        .map(|update| format!(" && !({update})"))
        .unwrap_or_default();
    format!(
        "oldObject == null || [dyn(object), dyn(oldObject)].exists(one, has(one.spec) && one.spec.exists(field, \
         !(field in {}) && dyn(object).?spec[?field] != dyn(oldObject).?spec[?field])){unless} \
         || !({} in ['', {}])",
        json!(subject.delegated_rights.unchecked_fields),
        user::given(),
        user::stored()
    )
}

fn kind_of(template: &str) -> String {
    format!(
        "{template}.kind + ({template}.apiVersion.contains('/') ? '.' + {template}.apiVersion.split('/')[0] : '')"
    )
}

/// Names and expressions. `items` are the APIs whose objects expand further when they are templates.
pub fn variables(subject: &Subject, items: &[Subject]) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut define = |name: &str, expression: String| variables.push((name.to_owned(), expression));
    let DelegatedRights { templates, .. } = subject.delegated_rights;
    let spec = "dyn(object).?spec.orValue({})";
    define(
        "own",
        format!("'{}' in variables.waived ? [] : [{spec}]", subject.kind()),
    );
    define(
        "templates",
        format!("dyn([{spec}].map(spec, {templates})[0])"),
    );
    define(
        "kinds",
        format!("variables.templates.map(t, string({}))", kind_of("t")),
    );
    let mut sources = vec![("own".to_owned(), subject)];
    for (index, item) in items.iter().enumerate().filter(|_| templates != "[]") {
        let (name, kind) = (format!("inner{index}"), item.kind());
        let specs = format!(
            "variables.templates.filter(t, {} == '{kind}').map(t, t.?spec.orValue({{}}))",
            kind_of("t")
        );
        define(
            &name,
            format!(
                "'{kind}' in variables.waived || !('{kind}' in variables.kinds) ? [] : {specs}"
            ),
        );
        sources.push((name, item));
    }
    let mut conditions = BTreeMap::<_, Vec<_>>::new();
    for (specs, source) in &sources {
        for (right, condition) in &source.delegated_rights.rights {
            conditions
                .entry(right)
                .or_default()
                .push(format!("variables.{specs}.exists(spec, {condition})"));
        }
    }
    for (kind, rights, condition) in TEMPLATE_RIGHTS.iter().filter(|_| templates != "[]") {
        let any = format!(
            "'{kind}' in variables.kinds && variables.templates.exists(t, {} == '{kind}' \
             && [dyn(t.?spec.orValue({{}}))].exists(spec, {condition}))",
            kind_of("t")
        );
        rights
            .iter()
            .for_each(|right| conditions.entry(right).or_default().push(any.clone()));
    }
    let further = conditions
        .iter()
        .map(|(right, any)| format!("({} ? ['{right}'] : [])", any.join(" || ")));
    define(
        "further",
        further
            .reduce(|all, one| format!("{all} + {one}"))
            .unwrap_or("[]".into()),
    );
    define(
        "creates",
        "variables.allowed.filter(a, a[0] in variables.kinds).map(a, 'create ' + a[1])".into(),
    );
    define(
        "rights",
        "variables.creates + variables.further.filter(r, !(r in variables.creates))".into(),
    );
    define(
        "asks",
        "variables.rights.map(r, r.split(' ')).map(r, [r[0]] + (r[1] + (r[1].contains('.') ? '' : '.')).split('.', 2))"
            .into(),
    );
    define("listed", "variables.allowed.map(a, a[0])".into());
    define(
        "unlisted",
        "variables.kinds.filter(kind, !(kind in variables.listed))".into(),
    );
    define(
        "elsewhere",
        "variables.templates.map(t, t.?metadata[?'namespace'].orValue(dyn(null)))\
         .filter(n, n != null && n != '' && n != request.namespace)"
            .into(),
    );
    variables
}

pub fn validations(subject: &Subject) -> Vec<Value> {
    let validation = |expression: &str, message: &str| json!({"expression": expression, "messageExpression": message, "reason": "Forbidden"});
    let mut validations = vec![
        validation(
            "size(variables.unlisted) == 0",
            "'kind ' + variables.unlisted[0] + ' is not allowed as an item; the allowed kinds are ' \
             + variables.listed.join(', ')",
        ),
        validation(
            "size(variables.elsewhere) == 0",
            "'an item names the namespace ' + string(variables.elsewhere[0]) \
             + ', but items are created only in their own, ' + request.namespace",
        ),
        validation(
            &format!("size(variables.rights) <= {MAX_RIGHTS}"),
            &format!(
                "'it needs ' + string(size(variables.rights)) + ' different rights, and at most {MAX_RIGHTS} can be \
                 checked; use fewer kinds in one object'"
            ),
        ),
    ];
    let (holds, refusal) = user::check(&user::given(), &user::stored());
    validations.push(validation(&holds, &refusal));
    let own = subject.requirements.iter();
    validations.extend(
        own.map(|(expression, refusal)| validation(expression, &json!(refusal).to_string())),
    );
    validations.extend((0..MAX_RIGHTS).map(|n| {
        let ask = format!("variables.asks[{n}]");
        validation(
            &format!(
                "size(variables.asks) <= {n} || \
                 authorizer.group({ask}[2]).resource({ask}[1].split('/')[0])\
                 .subresource(({ask}[1] + '/').split('/')[1]).namespace(request.namespace).check({ask}[0]).allowed()"
            ),
            &format!(
                "request.userInfo.username + ' may not ' + variables.rights[{n}] + ' in namespace ' \
                 + request.namespace + ', so Muster will not do it for them'"
            ),
        )
    }));
    validations
}
