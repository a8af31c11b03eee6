//! A small blocking client for the API server, on untyped JSON.

use std::path::Path;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::wait::PATIENCE;

/// The API server, as one user. `get`, `create`, `patch`, `delete` and `apply` insist on success.
#[derive(Clone)]
pub struct Api {
    client: Client,
    pub server: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// A string where the body is not JSON.
    pub body: Value,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The reason that the server gives for a failure.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn succeeds(self) -> Value {
        assert!(
            self.is_success(),
            "the API server answered {}: {}",
            self.status,
            self.body
        );
        self.body
    }
}

impl Api {
    pub fn new(server: String, ca_file: &Path, token: String) -> Self {
        let roots =
            reqwest::Certificate::from_pem_bundle(&std::fs::read(ca_file).unwrap()).unwrap();
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only(roots)
            .http1_only()
            .timeout(None);
        Self {
            client: client.build().unwrap(),
            server,
            token,
        }
    }

    /// The same server as another user.
    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: token.to_owned(),
            ..self.clone()
        }
    }

    /// A request with no credentials and no deadline.
    pub fn bare_request(&self, method: &str, path: &str) -> RequestBuilder {
        self.client.request(
            Method::from_bytes(method.as_bytes()).unwrap(),
            format!("{}{path}", self.server),
        )
    }

    /// Any request, whatever its outcome. A PATCH is a JSON merge patch, and a strategic one on
    /// `/status`, where that merges conditions by type. `Value::Null` sends no body.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        let content_type = match method {
            "PATCH" if path.split('?').next().unwrap().ends_with("/status") => {
                "application/strategic-merge-patch+json"
            }
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        self.send_as(method, path, content_type, body)
    }

    #[track_caller]
    pub fn send_as(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let mut request = self
            .bare_request(method, path)
            .bearer_auth(&self.token)
            .timeout(PATIENCE);
        if !body.is_null() {
            request = request
                .header("content-type", content_type)
                .body(body.to_string());
        }
        let response = request.send().expect("reach the API server");
        let status = response.status().as_u16();
        let text = response.text().expect("read the API server's reply");
        Reply {
            status,
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send("GET", path, &Value::Null).succeeds()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path)["items"]).to_vec()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.send("PATCH", path, &patch).succeeds()
    }

    /// Deletes at once, since no kubelet would finish a graceful deletion. Already gone is fine.
    #[track_caller]
    pub fn delete(&self, path: &str) {
        let reply = self.send(
            "DELETE",
            &format!("{path}?gracePeriodSeconds=0"),
            &Value::Null,
        );
        if reply.status != 404 {
            reply.succeeds();
        }
    }

    /// As `delete`, for a `Drop`: the server may be stopped, and a second panic would abort.
    pub(super) fn discard(&self, path: &str) {
        let request = self.bare_request("DELETE", &format!("{path}?gracePeriodSeconds=0"));
        let _ = request.bearer_auth(&self.token).timeout(PATIENCE).send();
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.send("POST", &self.collection_of(object), object)
            .succeeds()
    }

    /// Creates or updates any object, and returns its path for `get`, `patch` and `delete`.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> String {
        let path = format!(
            "{}/{}",
            self.collection_of(object),
            text(&object["metadata"]["name"])
        );
        let target = format!("{path}?fieldManager=tests&force=true");
        self.send_as("PATCH", &target, "application/apply-patch+yaml", object)
            .succeeds();
        path
    }

    /// The path that objects of this kind and namespace are created at.
    #[track_caller]
    pub fn collection_of(&self, object: &Value) -> String {
        let version = text(&object["apiVersion"]);
        let root = if version == "v1" {
            "/api/v1".to_owned()
        } else {
            format!("/apis/{version}")
        };
        let discovery = self.get(&root);
        let resource = items(&discovery["resources"])
            .iter()
            .find(|resource| {
                resource["kind"] == object["kind"] && !text(&resource["name"]).contains('/')
            })
            .unwrap_or_else(|| panic!("{version} has no kind {}", object["kind"]));
        let plural = text(&resource["name"]);
        if resource["namespaced"] == true {
            let namespace = object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default");
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        }
    }
}

/// A JSON string, or "" where it is absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array, or nothing where it is absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Merges `patch` into `target`: objects key by key, anything else whole.
pub fn merge(target: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if target.is_object() => {
            for (key, value) in fields {
                merge(&mut target[key], value);
            }
        }
        other => *target = other,
    }
}
