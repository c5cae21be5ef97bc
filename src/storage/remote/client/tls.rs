//! Decides which servers are trusted. The certificates are loaded at the first handshake.

use std::path::PathBuf;
use std::sync::Arc;

use once_cell::race::OnceBox;
use rustls::CertificateError::{Other, UnknownIssuer};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::error::{Error, Kind, Result};

/// Returns the TLS configuration for all connections, without reading any certificate yet.
pub(crate) fn configuration() -> Result<ClientConfig> {
    #[expect(deprecated, reason = "the other provider's post-quantum keys take minutes to build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let verifier = Arc::new(Verifier { provider, trust: OnceBox::new() });
    let builder = builder.map_err(|error| explain(&error))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// Turns a TLS error into the library's error, with a remedy if the issuer is unknown.
pub(crate) fn explain(error: &rustls::Error) -> Error {
    let explained = Error::new(Kind::Io, format!("TLS: {error}"));
    match error {
        rustls::Error::InvalidCertificate(UnknownIssuer | Other(_)) => explained.with_remedy(
            "name the server's authority in CURL_CA_BUNDLE, SSL_CERT_FILE or SSL_CERT_DIR",
        ),
        rustls::Error::General(reason) => Error::new(Kind::Io, format!("TLS: {reason}")),
        _ => explained,
    }
}

#[derive(Debug)]
struct TrustedRoots {
    certificates: Vec<CertificateDer<'static>>,
    verifier: Arc<WebPkiServerVerifier>,
}

impl TrustedRoots {
    fn load(provider: &Arc<CryptoProvider>) -> Result<Self, rustls::Error> {
        let bundle = std::env::var_os("CURL_CA_BUNDLE").filter(|path| !path.is_empty());
        // `load_native_certs` honours SSL_CERT_FILE and SSL_CERT_DIR.
        let loaded = match bundle.map(PathBuf::from) {
            Some(path) => rustls_native_certs::load_certs_from_paths(Some(&path), None),
            None => rustls_native_certs::load_native_certs(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(loaded.certs.iter().cloned());
        let built =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let verifier = built.map_err(|_| {
            let reason =
                loaded.errors.first().map(|error| format!(": {error}")).unwrap_or_default();
            rustls::Error::General(format!("no trusted certificate was found{reason}"))
        })?;
        Ok(Self { certificates: loaded.certs, verifier })
    }
}

/// A wrapper that builds rustls's own verifier on first use.
#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    trust: OnceBox<TrustedRoots>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let trust =
            self.trust.get_or_try_init(|| TrustedRoots::load(&self.provider).map(Box::new))?;
        match trust.verifier.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            // A self-signed certificate that is itself trusted. Its dates are checked before this error.
            Err(rustls::Error::InvalidCertificate(Other(other)))
                if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && trust.certificates.iter().any(|trusted| trusted == leaf) =>
            {
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signed, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
