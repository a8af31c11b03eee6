//! Objects that install a Helm chart: Flux's HelmRelease and Argo CD's Application.

use super::values;
use crate::gate::yaml::Node;

/// The values that one object gives to one chart.
pub struct Release<'a> {
    /// A map, or a string that holds one.
    pub values: &'a Node,
    /// No other file or object adds to them.
    pub complete: bool,
    /// The chart is called nodegate.
    pub is_ours: bool,
}

pub fn in_object(object: &Node) -> Vec<Release<'_>> {
    let group = object.text_at(&["apiVersion"]).split('/').next();
    match (group.unwrap_or_default(), object.text_at(&["kind"])) {
        ("helm.toolkit.fluxcd.io", "HelmRelease") => Vec::from_iter(flux(object)),
        ("argoproj.io", "Application") => {
            let sources = object.items_at(&["spec", "sources"]).iter();
            let sources = sources.chain(object.find(&["spec", "source"]));
            sources.filter_map(argo).collect()
        }
        _ => Vec::new(),
    }
}

/// Our values in `tree`, which was given to a chart that may be ours, an umbrella or neither.
pub fn our_values(tree: &Node, is_ours: bool) -> Vec<&Node> {
    let nested = values::of_subcharts(tree);
    if nested.is_empty() && (is_ours || values::has_gates(tree)) {
        vec![tree]
    } else {
        nested
    }
}

fn flux(object: &Node) -> Option<Release<'_>> {
    let spec = object.get("spec")?;
    let names = [&["chart", "spec", "chart"][..], &["chartRef", "name"]];
    Some(Release {
        values: spec.get("values")?,
        complete: spec.items_at(&["valuesFrom"]).is_empty()
            && spec.items_at(&["chart", "spec", "valuesFiles"]).is_empty(),
        is_ours: names.iter().any(|path| names_our_chart(spec.text_at(path))),
    })
}

fn argo(source: &Node) -> Option<Release<'_>> {
    let helm = source.get("helm")?;
    let others = ["valueFiles", "parameters", "fileParameters"];
    let names = ["chart", "path", "repoURL"];
    Some(Release {
        // Argo CD ignores `values` where there is a `valuesObject`.
        values: helm.get("valuesObject").or(helm.get("values"))?,
        complete: others.iter().all(|key| helm.items_at(&[key]).is_empty()),
        is_ours: names
            .iter()
            .any(|key| names_our_chart(source.text_at(&[key]))),
    })
}

/// A chart's name, or a path or URL that ends in it.
fn names_our_chart(text: &str) -> bool {
    let name = text.trim_end_matches('/').rsplit('/').next();
    matches!(name, Some("nodegate" | "nodegate.git"))
}
