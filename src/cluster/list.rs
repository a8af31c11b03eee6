//! Lists objects, a page at a time.

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::api::{Api, Call};
use crate::model::{ApiError, Object};

/// kubectl's page size.
const PAGE: &str = "500";

/// Which objects are meant. An empty selector is left out.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub fields: String,
    pub labels: String,
}

impl Selection {
    pub fn named(name: &str) -> Self {
        Self {
            fields: format!("metadata.name={name}"),
            ..Self::default()
        }
    }

    pub fn on_node(name: &str) -> Self {
        Self {
            fields: format!("spec.nodeName={name}"),
            ..Self::default()
        }
    }

    pub(super) fn call(&self, verb: &'static str, path: &str, more: &[(&str, &str)]) -> Call {
        let selectors = [
            ("fieldSelector", self.fields.as_str()),
            ("labelSelector", self.labels.as_str()),
        ];
        let given = selectors
            .iter()
            .chain(more)
            .filter(|(_, value)| !value.is_empty());
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        Call {
            verb,
            method: Method::GET,
            path: format!("{path}?{query}"),
            body: None,
        }
    }
}

pub struct Listing<T> {
    pub items: Vec<T>,
    /// Where a watch goes on from.
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Api {
    /// A consistent read: never older than the moment of asking.
    pub async fn list<T: Object>(&self, selection: &Selection) -> Result<Listing<T>, ApiError> {
        self.list_at(T::PATH, selection).await
    }

    pub async fn list_at<T: DeserializeOwned>(
        &self,
        path: &str,
        selection: &Selection,
    ) -> Result<Listing<T>, ApiError> {
        let mut items = Vec::new();
        let mut next = String::new();
        loop {
            let page: Page<T> = self
                .call(selection.call("list", path, &[("limit", PAGE), ("continue", &next)]))
                .await?;
            items.extend(page.items.unwrap_or_default());
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(Listing {
                    items,
                    resource_version: page.metadata.resource_version,
                });
            }
        }
    }
}
