//! Each cloud's workload identity, against a token endpoint and a store on loopback.

use std::process::Command;

use super::fixture::*;
use super::server::{Fault, Reply, Server};
use crate::support::*;

/// What the kubelet mounts, and what the cloud gives for it.
const PROJECTED: &str = "projected-hunter2";
const GRANTED: &str = "granted-hunter2";
const EXPIRY: &str = "2100-01-01T00:00:00Z";

/// Downloads one object with what `grant` gives, and then sees how a refusal by each server reads.
fn signs_in(
    from: &str,
    identity: &str,
    grant: fn(&Request) -> Option<String>,
    set_up: impl Fn(&mut Command, &HttpServer, &str),
) {
    let home = To::new();
    home.write("token", PROJECTED.as_bytes());
    let tokens = HttpServer::with(move |request| match grant(request) {
        Some(body) => Answer::new(200, body),
        None => 400.into(),
    });
    let store =
        Server::start(
            |request| match request.headers.iter().any(|it| it.1.ends_with(GRANTED)) {
                true => Reply::file(request, b"data", "\"v\""),
                false => Reply::new(403, GRANTED),
            },
        );
    let download = |to: &To| {
        let mut command = to.download(from);
        for endpoint in [
            "AWS_ENDPOINT_URL",
            "AZURE_STORAGE_ENDPOINT",
            "GOOGLE_BASE_URL",
        ] {
            command.env(endpoint, store.url(""));
        }
        set_up(&mut command, &tokens, home.path("token").to_str().unwrap());
        command.run()
    };
    let to = To::new();
    download(&to).succeeds();
    to.is_whole(&Files::from([("f".into(), "data".into())]));

    store.spoil(|_| Some(Fault::Instead(Reply::new(403, GRANTED))));
    let forbidden = download(&To::new()).exits(1).says("no permission");
    tokens.answer(Answer::new(403, PROJECTED));
    let unknown = download(&To::new()).exits(1).says("cannot get credentials");
    for output in [forbidden, unknown] {
        let output = output.says(&format!("tried {identity}"));
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}

fn aws_credentials() -> String {
    json!({"AccessKeyId": "a", "SecretAccessKey": "b", "Token": GRANTED, "Expiration": EXPIRY})
        .to_string()
}

fn bearer() -> String {
    json!({"access_token": GRANTED, "expires_in": 3600}).to_string()
}

#[test]
fn aws_roles_for_service_accounts() {
    let grant = |request: &Request| {
        request.query.contains(PROJECTED).then(|| {
            format!(
                "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>a</AccessKeyId>\
                 <SecretAccessKey>b</SecretAccessKey><SessionToken>{GRANTED}</SessionToken>\
                 <Expiration>{EXPIRY}</Expiration></Credentials></AssumeRoleWithWebIdentityResult></R>"
            )
        })
    };
    signs_in("s3://b/f", "the role arn:r", grant, |it, tokens, file| {
        it.env("AWS_ENDPOINT_URL_STS", tokens.url("/"));
        it.env("AWS_WEB_IDENTITY_TOKEN_FILE", file);
        it.env("AWS_ROLE_ARN", "arn:r");
    });
}

#[test]
fn aws_pod_identity() {
    let grant =
        |it: &Request| (it.header("authorization") == Some(PROJECTED)).then(aws_credentials);
    signs_in(
        "s3://b/f",
        "the pod's identity",
        grant,
        |it, tokens, file| {
            it.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", tokens.url("/"));
            it.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", file);
        },
    );
}

#[test]
fn a_busy_token_service_is_asked_more_often_than_one_that_cannot_be_reached() {
    let tokens = Server::start(|_| Reply::new(200, aws_credentials()));
    tokens.spoil_first(6, Fault::Instead(Reply::new(429, "")));
    let store = Server::start(|request| Reply::file(request, b"data", "\"v\""));
    let (home, to) = (To::new(), To::new());
    home.write("token", PROJECTED.as_bytes());
    let mut download = to.download("s3://b/f");
    download.env("AWS_ENDPOINT_URL", store.url(""));
    download.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", tokens.url("/"));
    download.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", home.path("token"));
    assert_eq!(summary(&mut download)["files"], 1);
    assert_eq!(tokens.requests().len(), 7);
}

#[test]
fn aws_role_of_the_node() {
    let grant = |request: &Request| match request.path.ends_with("/word") {
        true => Some(aws_credentials()),
        false => Some("word".into()),
    };
    signs_in("s3://b/f", "the node's role", grant, |it, tokens, _| {
        it.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", tokens.url(""));
        it.env_remove("AWS_EC2_METADATA_DISABLED");
    });
}

#[test]
fn azure_workload_identity() {
    let grant = |request: &Request| request.body.contains(PROJECTED).then(bearer);
    let identity = "the workload identity client-1";
    signs_in("az://c/f", identity, grant, |it, tokens, file| {
        it.env("AZURE_AUTHORITY_HOST", tokens.url(""));
        it.env("AZURE_FEDERATED_TOKEN_FILE", file);
        it.env("AZURE_STORAGE_ACCOUNT", "dummy");
        it.envs([("AZURE_CLIENT_ID", "client-1"), ("AZURE_TENANT_ID", "t")]);
    });
}

#[test]
fn google_workload_identity() {
    let grant = |it: &Request| (it.header("metadata-flavor") == Some("Google")).then(bearer);
    let identity = "gcloud's default credentials or Workload Identity";
    signs_in("gs://b/f", identity, grant, |it, tokens, _| {
        it.env("GCE_METADATA_HOST", tokens.address().to_string());
    });
}
