//! No expression makes the parser, the checker or the evaluator panic or hang.

#![no_main]

use std::sync::LazyLock;

use keelgate_cel::{Environment, Type, Value};
use serde_json::json;

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let request = Type::object("Request", [("user", Type::String), ("groups", Type::list(Type::String))]);
    Environment::new([("request", request), ("claims", Type::map(Type::String, Type::Dyn))])
});

static VARIABLES: LazyLock<[serde_json::Value; 2]> = LazyLock::new(|| {
    [
        json!({"user": "zoë", "groups": ["devs", "ops"]}),
        json!({"sub": "a1", "exp": 60, "roles": ["r", "w"], "org": {"id": null}, "verified": true}),
    ]
});

libfuzzer_sys::fuzz_target!(|source: &str| {
    let outcome = ENVIRONMENT.compile(source).map_err(|error| error.to_string()).and_then(|program| {
        let value = program.evaluate(&VARIABLES.each_ref().map(Value::json)).map_err(|error| error.to_string())?;
        // Only `dyn` may carry another type past the checker.
        if *program.result_type() == Type::Bool && !source.contains("dyn") && !source.contains("claims") {
            assert!(value.as_bool().is_some(), "a bool turned out to be {}", value.type_name());
        }
        Ok(())
    });
    assert_ne!(outcome, Err(String::new()), "a refusal says why");
});
