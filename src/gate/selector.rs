//! Label selectors: kubectl's `-l` syntax, a plain map, or `matchLabels` and `matchExpressions`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kube::core::{Expression, SelectorExt};
use serde_json::{Value, json};

use super::fields::Field;
use super::problem::quoted;
use super::table::{Table, table};
use super::types::{Choice, Custom, KEY, List, map, reference, scalar};
use super::{Problem, names};

/// Every expression must match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(Vec<Expression>);

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.first_unmet(labels).is_none()
    }

    pub fn first_unmet(&self, labels: &BTreeMap<String, String>) -> Option<&Expression> {
        self.0.iter().find(|expression| !expression.matches(labels))
    }

    /// The labels that a matching object must have, each with its value where only one will do.
    pub fn required_labels(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0.iter().filter_map(|expression| match expression {
            Expression::Equal(key, value) => Some((&**key, Some(&**value))),
            Expression::In(key, values) => {
                let only = values.first().filter(|_| values.len() == 1);
                Some((&**key, only.map(String::as_str)))
            }
            Expression::Exists(key) => Some((&**key, None)),
            Expression::NotEqual(..) | Expression::NotIn(..) | Expression::DoesNotExist(_) => None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The label that `expression` is about.
pub fn key_of(expression: &Expression) -> &str {
    match expression {
        Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<String> = self.0.iter().map(Expression::to_string).collect();
        f.write_str(&terms.join(","))
    }
}

/// A selector that names at least one label.
pub const FILLED_SELECTOR: Custom<Selector> = Custom {
    read: |field| field.filled_selector(),
    schema: || reference("selector"),
};
const LABELS: Custom<Vec<Expression>> = Custom {
    read: equalities,
    schema: || json!({"type": "object", "additionalProperties": scalar()}),
};
const LABEL_VALUE: Custom<String> = Custom {
    read: label_value,
    schema: scalar,
};
const OPERATOR: Choice<&str> = Choice(&[
    ("In", "In"),
    ("NotIn", "NotIn"),
    ("Exists", "Exists"),
    ("DoesNotExist", "DoesNotExist"),
]);

table! {
    #[derive(PartialEq)]
    struct LabelSelector {
        /// Labels and their values.
        labels: Vec<Expression> = or_default("matchLabels", LABELS),
        /// All must match.
        requirements: Vec<Requirement> = or_default("matchExpressions", List(map::<Requirement>())),
    }
}

table! {
    #[derive(PartialEq)]
    struct Requirement {
        /// The label.
        key: String = required("key", KEY),
        /// `In` and `NotIn` need `values`.
        operator: &'static str = required("operator", OPERATOR),
        /// The label's values.
        values: Vec<String> = or_default("values", List(LABEL_VALUE)),
    }
    derived {
        expression: Expression = |fields| {
            expression(&key, operator, &values).map_err(|message| fields.owner.problem(message))
        },
    }
}

pub(super) fn schema() -> Value {
    json!({
        "type": ["string", "object"],
        "if": {"type": "object", "anyOf": [{"required": ["matchLabels"]}, {"required": ["matchExpressions"]}]},
        "then": LabelSelector::schema(),
        "else": {"additionalProperties": scalar()},
    })
}

impl Field<'_> {
    pub fn selector(self) -> Result<Selector, Problem> {
        if self.node.as_text().is_some() {
            return self
                .parse(|text| terms(text).map(term).collect())
                .map(Selector);
        }
        if self
            .node
            .get("matchLabels")
            .or(self.node.get("matchExpressions"))
            .is_none()
        {
            return equalities(self).map(Selector);
        }
        let LabelSelector {
            mut labels,
            requirements,
        } = LabelSelector::read(self)?;
        labels.extend(requirements.into_iter().map(|each| each.expression));
        Ok(Selector(labels))
    }

    /// For a check, where a selector that matches everything would prove nothing.
    pub fn filled_selector(self) -> Result<Selector, Problem> {
        let selector = self.selector()?;
        if selector.is_empty() {
            Err(self.problem("is empty; name at least one label"))
        } else {
            Ok(selector)
        }
    }
}

fn equalities(map: Field<'_>) -> Result<Vec<Expression>, Problem> {
    let equality = |entry: &super::yaml::Entry| {
        let key = names::key(&entry.key).map_err(|message| entry.at.problem(message))?;
        let value = label_value(Field::new(&key, &entry.value))?;
        Ok(Expression::Equal(key, value))
    };
    map.entries()?.iter().map(equality).collect()
}

fn label_value(field: Field<'_>) -> Result<String, Problem> {
    names::value(field.raw()?).map_err(|message| field.problem(message))
}

fn expression(key: &str, operator: &str, values: &[String]) -> Result<Expression, String> {
    let (key, values) = (key.to_owned(), BTreeSet::from_iter(values.iter().cloned()));
    match (operator, values.is_empty()) {
        ("In", false) => Ok(Expression::In(key, values)),
        ("NotIn", false) => Ok(Expression::NotIn(key, values)),
        ("Exists", true) => Ok(Expression::Exists(key)),
        ("DoesNotExist", true) => Ok(Expression::DoesNotExist(key)),
        (_, true) => Err(format!("`{operator}` needs `values`")),
        (_, false) => Err(format!("`{operator}` takes no `values`")),
    }
}

/// Splits at the commas that are outside parentheses.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    text.split(move |c| {
        inside = c == '(' || (inside && c != ')');
        c == ',' && !inside
    })
}

fn term(text: &str) -> Result<Expression, String> {
    let key = |text: &str| names::key(text.trim());
    let value = |text: &str| names::value(text.trim());
    if let Some((head, tail)) = text.split_once('(') {
        let words: Vec<&str> = head.split_whitespace().collect();
        let values = |list: &str| list.split(',').map(value).collect::<Result<_, _>>();
        return match (words.as_slice(), tail.trim_end().strip_suffix(')')) {
            ([name, "in"], Some(list)) => Ok(Expression::In(key(name)?, values(list)?)),
            ([name, "notin"], Some(list)) => Ok(Expression::NotIn(key(name)?, values(list)?)),
            _ => Err(format!(
                "{} is not a selector; write `key in (a,b)` or `key notin (a,b)`",
                quoted(text)
            )),
        };
    }
    if let Some((name, wanted)) = text.split_once("!=") {
        Ok(Expression::NotEqual(key(name)?, value(wanted)?))
    } else if let Some((name, wanted)) = text.split_once("==").or(text.split_once('=')) {
        Ok(Expression::Equal(key(name)?, value(wanted)?))
    } else if let Some(name) = text.trim().strip_prefix('!') {
        Ok(Expression::DoesNotExist(key(name)?))
    } else {
        Ok(Expression::Exists(key(text)?))
    }
}
