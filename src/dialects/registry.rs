//! The list of dialects. A new one is added to `all`, from which the watches, CRDs, rights and flags follow.

use std::sync::Arc;

use muster_workload::item::AllowedKinds;

use crate::dialect::Dialect;
use crate::{
    apache, codeflare, kubeflow, mcad, native, spark, spark_cluster, spark_connect, yunikorn,
};

pub fn all(
    spark: &spark::Settings,
    kubeflow: kubeflow::Settings,
    codeflare: codeflare::Settings,
    allowed: &AllowedKinds,
) -> Vec<Arc<dyn Dialect>> {
    let v1beta1 = mcad::Mcad::Codeflare(codeflare.mcad_version);
    vec![
        Arc::new(native::Native),
        Arc::new(mcad::Mcad::Ibm),
        Arc::new(kubeflow::Kubeflow::new(kubeflow, spark.clone(), allowed)),
        Arc::new(apache::Apache(spark.clone())),
        Arc::new(yunikorn::YuniKorn),
        Arc::new(codeflare::Codeflare(codeflare)),
        Arc::new(v1beta1),
        Arc::new(spark_connect::Connect::new(spark.clone(), allowed)),
        Arc::new(spark_cluster::Cluster(spark.clone())),
    ]
}

/// Every dialect, with the default settings.
pub fn known() -> Vec<Arc<dyn Dialect>> {
    all(
        &Default::default(),
        Default::default(),
        Default::default(),
        &Default::default(),
    )
}
