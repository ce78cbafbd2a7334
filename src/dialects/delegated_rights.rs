//! What an object has Muster do with Muster's own rights, said in CEL, so that the admission policy can ask for the same
//! rights of whoever submits it. In each expression `spec` is the object's spec.

/// A right as `verb plural.group`, and the condition under which an object needs it.
pub type Right = (&'static str, &'static str);

pub struct DelegatedRights {
    /// The objects that it holds as templates: a list of maps with `apiVersion` and `kind`, and with `metadata` and
    /// `spec` where the template has them. `[]` if it holds none.
    pub templates: &'static str,
    /// What it needs apart from creating those: the kinds that it expands to, what it reads, the pods that it takes over.
    pub rights: Vec<Right>,
    /// The fields of its spec that shape no object. An update that changes no other is not checked.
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
