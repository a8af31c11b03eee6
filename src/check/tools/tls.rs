//! Whom an `https` check trusts.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme, WantsVerifier,
};

use crate::fs::Shortage;
use crate::model::Verdict;

/// Trusts the certificates in a `caFile`.
pub fn trusting(pem: &[u8]) -> Result<ClientConfig, Verdict> {
    let listed: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .filter_map(Result::ok)
        .collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(listed.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build();
    let chains = chains.map_err(|_| Verdict::fail("caFile holds no PEM certificate"))?;
    let verifier = Arc::new(ListedOrChained { listed, chains });
    Ok(builder()?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth())
}

/// Trusts the system's store, which is kept once it has been read. May block.
pub fn trusting_system() -> Result<ClientConfig, Verdict> {
    static ROOTS: OnceLock<Arc<RootCertStore>> = OnceLock::new();
    let roots = match ROOTS.get() {
        Some(roots) => roots,
        None => {
            let loaded = rustls_native_certs::load_native_certs();
            if let Some(shortage) = loaded.errors.iter().find_map(|error| Shortage::of(error)) {
                return Err(shortage.into());
            }
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(loaded.certs);
            ROOTS.get_or_init(|| Arc::new(roots))
        }
    };
    if roots.is_empty() {
        return Err(Verdict::unusable(
            "there is no CA store here; give the check `caFile` or `insecureSkipVerify`",
        ));
    }
    Ok(builder()?
        .with_root_certificates(roots.clone())
        .with_no_client_auth())
}

/// Whether a request failed because no trusted CA has signed the server's certificate.
pub fn is_untrusted(error: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error's `source` skips the error that it wraps.
    let mut causes = std::iter::successors(Some(error), |&error| {
        match error.downcast_ref::<std::io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
            None => error.source(),
        }
    });
    let refusal = causes.find_map(|cause| cause.downcast_ref::<Error>());
    refusal.is_some_and(|refusal| {
        *refusal == Error::InvalidCertificate(CertificateError::UnknownIssuer) || is_a_ca(refusal)
    })
}

/// Whether the server presented a CA's certificate as its own, as a self-signed one often is.
fn is_a_ca(error: &Error) -> bool {
    matches!(
        error,
        Error::InvalidCertificate(CertificateError::Other(other))
            if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
    )
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Verdict> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    builder.map_err(|error| Verdict::unusable(format!("cannot set up TLS: {error}")))
}

/// Also accepts a self-signed certificate that is given as its own CA, as curl and Go do.
#[derive(Debug)]
struct ListedOrChained {
    listed: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for ListedOrChained {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self
            .chains
            .verify_server_cert(presented, intermediates, name, ocsp, now)
        {
            // webpki judges the dates before it gets to this error, which leaves only the name.
            Err(error) if is_a_ca(&error) && self.listed.contains(presented) => {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
