//! An ARN has one spelling, and so has its canonical form.

#![no_main]

use keelgate_iam::Arn;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(arn) = text.parse::<Arn>() else { return };
    assert_eq!(arn.to_string(), text);
    let canonical = arn.canonical();
    assert_eq!((&canonical.account, canonical.role()), (&arn.account, arn.role()));
    assert_eq!(canonical.to_string().parse::<Arn>().map(|it| it.canonical()), Ok(canonical));
});
