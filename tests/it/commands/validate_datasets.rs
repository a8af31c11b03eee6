//! What `nodegate validate` says of a dataset's recipe.

use super::validate::{finds, validate};

fn gate(fields: &str) -> String {
    format!("checks: [dataset: {{path: /mnt/a, {fields}}}]")
}

#[test]
fn a_recipe_that_proves_little_is_a_warning_that_names_a_better_one() {
    for (fields, saying) in [
        ("marker: _SUCCESS", "a marker alone"),
        ("minSize: 1Gi", "a count or a size alone"),
        ("minFiles: 3", "give a `manifest`"),
    ] {
        finds(&gate(fields), "warning", "dataset", saying);
    }
    for fields in ["marker: m, minFiles: 3", "manifest: list.json"] {
        let output = validate(&gate(fields)).succeeds();
        assert!(!output.stdout.contains("warning"), "{output:?}");
    }
}
