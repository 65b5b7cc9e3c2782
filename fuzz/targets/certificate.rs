//! Client certificates, in DER. No change to the signed part of a good one is accepted.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use keelgate_cluster::tls::Roots;
use rustls::pki_types::{CertificateDer, UnixTime};

/// With name constraints.
const ROOT: &[u8] = include_bytes!("../seeds/root.der");
const CLIENT: &[u8] = include_bytes!("../seeds/client.der");
/// Within the validity of both.
const NOW: Duration = Duration::from_secs(1_900_000_000);

static ROOTS: LazyLock<Roots> = LazyLock::new(|| Roots::all(vec![ROOT.into()]).expect("the root parses"));

libfuzzer_sys::fuzz_target!(|der: &[u8]| {
    let (certificate, now) = (CertificateDer::from(der), UnixTime::since_unix_epoch(NOW));
    let is_accepted = ROOTS.identify(&certificate, &[], now).is_ok();
    let contains = |part| der.windows(<[u8]>::len(part)).any(|it| it == part);
    assert!(!is_accepted || contains(signed_part(CLIENT)) || contains(signed_part(ROOT)));
    assert!(is_accepted || der != CLIENT);
    // A root's own signature is not checked, so as a root a changed certificate gets as far as its constraints.
    if let Ok(roots) = Roots::all(vec![certificate.into_owned()]) {
        drop(roots.identify(&CLIENT.into(), &[], now));
    }
});

/// The first element of the outer sequence. Both have a length of two bytes.
fn signed_part(der: &[u8]) -> &[u8] {
    &der[4..8 + usize::from(u16::from_be_bytes([der[6], der[7]]))]
}
