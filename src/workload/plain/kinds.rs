//! The kinds that a label can queue, apart from bare pods. The engine and the admission policy both follow this list.

use muster_api::GroupKind;

#[derive(Debug)]
pub struct PlainKind {
    pub group: &'static str,
    pub kind: &'static str,
    /// The JSON pointer to its `suspend` flag. A kind without one is held only by the gate on its pods.
    pub suspend: Option<&'static str>,
    /// The JSON pointers to its pod templates, any of which may be absent. The step `[]` stands for every element of a
    /// list, and `{}` for every value of a map.
    pub templates: &'static [&'static str],
}

/// A bare pod is not among `KINDS`, but takes the gate in the same way. It is its own template.
pub static POD: PlainKind = PlainKind {
    group: "",
    kind: "Pod",
    suspend: None,
    templates: &[""],
};
pub const REPLICA_SET: GroupKind = GroupKind::fixed("apps", "ReplicaSet");
const SUSPEND: Option<&str> = Some("/spec/suspend");

const fn training(kind: &'static str, templates: &'static [&'static str]) -> PlainKind {
    PlainKind {
        group: "kubeflow.org",
        kind,
        suspend: Some("/spec/runPolicy/suspend"),
        templates,
    }
}

pub static KINDS: &[PlainKind] = &[
    PlainKind {
        group: "batch",
        kind: "Job",
        suspend: SUSPEND,
        templates: &["/spec/template"],
    },
    PlainKind {
        group: "apps",
        kind: "Deployment",
        suspend: None,
        templates: &["/spec/template"],
    },
    PlainKind {
        group: "apps",
        kind: "StatefulSet",
        suspend: None,
        templates: &["/spec/template"],
    },
    PlainKind {
        group: "jobset.x-k8s.io",
        kind: "JobSet",
        suspend: SUSPEND,
        templates: &["/spec/replicatedJobs/[]/template/spec/template"],
    },
    PlainKind {
        group: "leaderworkerset.x-k8s.io",
        kind: "LeaderWorkerSet",
        suspend: None,
        templates: &[
            "/spec/leaderWorkerTemplate/leaderTemplate",
            "/spec/leaderWorkerTemplate/workerTemplate",
        ],
    },
    PlainKind {
        group: "ray.io",
        kind: "RayCluster",
        suspend: SUSPEND,
        templates: &[
            "/spec/headGroupSpec/template",
            "/spec/workerGroupSpecs/[]/template",
        ],
    },
    PlainKind {
        group: "ray.io",
        kind: "RayJob",
        suspend: SUSPEND,
        templates: &[
            "/spec/rayClusterSpec/headGroupSpec/template",
            "/spec/rayClusterSpec/workerGroupSpecs/[]/template",
            "/spec/submitterPodTemplate",
        ],
    },
    training("PyTorchJob", &["/spec/pytorchReplicaSpecs/{}/template"]),
    training("TFJob", &["/spec/tfReplicaSpecs/{}/template"]),
    training("MPIJob", &["/spec/mpiReplicaSpecs/{}/template"]),
    training("XGBoostJob", &["/spec/xgbReplicaSpecs/{}/template"]),
    training("PaddleJob", &["/spec/paddleReplicaSpecs/{}/template"]),
    training("JAXJob", &["/spec/jaxReplicaSpecs/{}/template"]),
    training("MXJob", &["/spec/mxReplicaSpecs/{}/template"]),
    // Its operator builds a JobSet from a separate runtime object, also while it is suspended.
    PlainKind {
        group: "trainer.kubeflow.org",
        kind: "TrainJob",
        suspend: SUSPEND,
        templates: &[],
    },
];

impl PlainKind {
    pub const fn group_kind(&self) -> GroupKind {
        GroupKind::fixed(self.group, self.kind)
    }

    /// For a kind without pod templates: the kind of its child that has them.
    pub fn template_holder(&self) -> Option<&'static Self> {
        let mut kinds = KINDS.iter().filter(|_| self.kind == "TrainJob");
        kinds.find(|known| known.kind == "JobSet")
    }
}

pub fn kind_of(kind: &GroupKind) -> Option<&'static PlainKind> {
    KINDS
        .iter()
        .find(|known| (known.group, known.kind) == kind.names())
}

/// Whether pods are traced to their top object through objects of this kind. All such objects are watched.
pub fn is_traced(kind: &GroupKind) -> bool {
    kind_of(kind).is_some() || *kind == REPLICA_SET
}
