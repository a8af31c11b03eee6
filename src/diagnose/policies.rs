//! Admission policies that an install needs and does not have.

use std::collections::BTreeSet;

use super::install::{Origin, Release};
use super::{Cluster, Findings};
use crate::gate::Variables;

#[derive(Default)]
pub struct Policies {
    pub validating: InForce,
    pub mutating: InForce,
}

/// The policies of one kind.
#[derive(Default, PartialEq)]
pub enum InForce {
    #[default]
    Unknown,
    NoApi,
    /// Those that have a binding of their own name, as the chart's do.
    Named(BTreeSet<String>),
}

impl InForce {
    /// Whether the policy is missing or, for values with this `enabled`, would be.
    fn lacks(&self, release: &Release, suffix: &str, enabled: Option<bool>) -> bool {
        match (self, release.installed()) {
            (Self::NoApi, _) => true,
            (_, None) => enabled == Some(false),
            (Self::Named(names), Some(installed)) => {
                !names.contains(&format!("{}{suffix}", installed.name))
            }
            (Self::Unknown, Some(_)) => false,
        }
    }
}

pub(super) fn find(cluster: &Cluster, findings: &mut Findings) {
    let Policies {
        validating,
        mutating,
    } = &cluster.policies;
    for release in cluster.releases() {
        let (admission_policy, mutating_policy, tolerates) = match &release.origin {
            Origin::Planned(values) => (
                values.admission_policy,
                values.mutating_policy,
                !values.tolerate.is_empty(),
            ),
            Origin::Installed(_) => (None, None, false),
        };
        let turn_on = |kind: &InForce, value: &str, without_api: &str| match kind {
            InForce::NoApi => without_api.to_owned(),
            _ => format!("set the chart's {value}.enabled to true, and run `helm upgrade`"),
        };
        let lacks_mutating =
            release.dry_run || mutating.lacks(release, "-auto-taint", mutating_policy);
        if tolerates && lacks_mutating {
            findings.add(
                "missing-policy",
                release.object(),
                "`tolerate` needs a MutatingAdmissionPolicy, which the chart would not render, so Helm will refuse these values",
                "remove `tolerate`, and patch the DaemonSets. It works without dryRun, on Kubernetes 1.36 or later",
            );
        }
        // Such an agent has no right to write.
        if release.dry_run {
            continue;
        }
        if ["", "-events"]
            .iter()
            .any(|suffix| validating.lacks(release, suffix, admission_policy))
        {
            findings.add(
                "missing-policy",
                release.object(),
                "no ValidatingAdmissionPolicy limits the agents, so the token of any one can change every Node",
                turn_on(validating, "admissionPolicy", "upgrade to Kubernetes 1.30 or later, and run `helm upgrade`"),
            );
        }
        let gates = release.gates().into_iter().flat_map(|file| &file.gates);
        for gate in gates.filter_map(|gate| gate.gate(&Variables::placeholders()).ok()) {
            if gate.auto_taint && lacks_mutating {
                findings.add(
                    "missing-policy",
                    format!("gate/{}", gate.name),
                    "no MutatingAdmissionPolicy adds the taint for autoTaint, so a node that is Ready before its agent starts takes pods at once",
                    turn_on(mutating, "mutatingPolicy", "add the taint to the node pool, or upgrade to Kubernetes 1.36 or later and run `helm upgrade`"),
                );
            }
        }
    }
}
