//! What the schema must have, whichever fields are declared.

use serde_json::Value;

use crate::gate::schema;

fn visit(value: &Value, each: &mut impl FnMut(&Value)) {
    each(value);
    match value {
        Value::Array(items) => items.iter().for_each(|item| visit(item, each)),
        Value::Object(map) => map.values().for_each(|item| visit(item, each)),
        _ => {}
    }
}

#[test]
fn every_reference_leads_to_a_definition() {
    let (schema, mut references) = (schema::for_editors(), 0);
    visit(&schema, &mut |value| {
        if let Some(target) = value["$ref"].as_str() {
            assert!(schema.pointer(&target[1..]).is_some(), "{target}");
            references += 1;
        }
    });
    assert!(references > 0);
}

#[test]
fn every_map_with_fields_refuses_other_fields() {
    let mut maps = 0;
    visit(&schema::for_editors(), &mut |value| {
        if value.get("properties").is_some() {
            assert_eq!(value["additionalProperties"], false, "{value}");
            maps += 1;
        }
    });
    assert!(maps > 0);
}
