//! Label selectors: kubectl's `-l` syntax, a plain map, or `matchLabels` and `matchExpressions`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kube::core::{Expression, SelectorExt};

use super::fields::Field;
use super::problem::quoted;
use super::{Problem, names};

/// Every expression must hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(Vec<Expression>);

impl Selector {
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.first_unmet(labels).is_none()
    }

    pub fn first_unmet(&self, labels: &BTreeMap<String, String>) -> Option<&Expression> {
        self.0.iter().find(|expression| !expression.matches(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<String> = self.0.iter().map(Expression::to_string).collect();
        f.write_str(&terms.join(","))
    }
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
        let fields = self.fields(&["matchLabels", "matchExpressions"])?;
        let mut expressions = fields.or_default("matchLabels", equalities)?;
        expressions.extend(fields.or_default("matchExpressions", |list| list.list(requirement))?);
        Ok(Selector(expressions))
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
        let value = label_value(Field {
            name: &key,
            node: &entry.value,
        })?;
        Ok(Expression::Equal(key, value))
    };
    map.entries()?.iter().map(equality).collect()
}

fn label_value(field: Field<'_>) -> Result<String, Problem> {
    names::value(field.raw()?).map_err(|message| field.problem(message))
}

fn requirement(field: Field<'_>) -> Result<Expression, Problem> {
    let fields = field.fields(&["key", "operator", "values"])?;
    let key = fields.required("key", |key| key.parse(names::key))?;
    let operators = ["In", "NotIn", "Exists", "DoesNotExist"].map(|name| (name, name));
    let operator = fields.required("operator", |operator| operator.choice(&operators))?;
    let values =
        BTreeSet::from_iter(fields.or_default("values", |values| values.list(label_value))?);
    match (operator, values.is_empty()) {
        ("In", false) => Ok(Expression::In(key, values)),
        ("NotIn", false) => Ok(Expression::NotIn(key, values)),
        ("Exists", true) => Ok(Expression::Exists(key)),
        ("DoesNotExist", true) => Ok(Expression::DoesNotExist(key)),
        (_, true) => Err(field.problem(format!("`{operator}` needs `values`"))),
        (_, false) => Err(field.problem(format!("`{operator}` takes no `values`"))),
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
