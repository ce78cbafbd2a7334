//! What Muster does for an object with its own rights, in CEL. The admission policy demands the same rights of whoever
//! submits the object, who could otherwise gain them through Muster. In each expression, `spec` is the object's spec.

/// A right as `verb plural.group`, and the condition under which an object needs it.
pub type Right = (&'static str, &'static str);

/// Whether the request comes from the controller or an administrator.
pub const MAY_WRITE_STATUS: &str = "authorizer.group('muster.dev').resource('wrappers').subresource('status')\
    .namespace(request.namespace).check('update').allowed()";

/// Whether a request is the controller's. The field manager keeps an administrator, who has the right too, from passing
/// for it by accident.
pub fn is_muster() -> String {
    format!("dyn(request).?options.?fieldManager.orValue('') == 'muster' && {MAY_WRITE_STATUS}")
}

pub struct DelegatedRights {
    /// The objects that it holds as templates: a list of maps with `apiVersion` and `kind`, and with `metadata` and
    /// `spec` where the template has them. `[]` if it holds none.
    pub templates: &'static str,
    /// The rights needed apart from creating the templates: for the kinds that the object expands to, what it reads,
    /// and the pods that it selects.
    pub rights: Vec<Right>,
    /// The spec's fields that affect no created object. An update that changes only these is not checked.
    pub unchecked_fields: &'static [&'static str],
}

/// What every Spark application expands to. A claim is made only of a driver's volume that names a class.
pub const SPARK: [Right; 4] = [
    ("create pods", "true"),
    ("create services", "true"),
    ("create configmaps", "true"),
    (
        "create persistentvolumeclaims",
        "spec.?sparkConf.orValue(null) != null \
         && spec.sparkConf.exists(key, key.contains('storageClass') && key.contains('driver'))",
    ),
];

/// Pods that a selector matches get Muster's labels, and are deleted when the attempt ends.
pub const fn selecting_pods(condition: &'static str) -> [Right; 2] {
    [("patch pods", condition), ("delete pods", condition)]
}
