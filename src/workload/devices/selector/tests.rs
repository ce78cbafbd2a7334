use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::{Selector, SelectorError};
use crate::devices::attributes::{AttributeValue, Attributes};

const DRIVER: &str = "gpu.example.com";

fn device(model: &str, index: i64, memory: &str) -> Attributes {
    let device = json!({
        "name": "gpu-0",
        "attributes": {
            "model": {"string": model},
            "index": {"int": index},
            "healthy": {"bool": true},
            "cuda": {"version": "12.4.1+build.7"},
            "resource.kubernetes.io/pcieRoot": {"string": "pci0"},
        },
        "capacity": {"memory": {"value": memory}},
    });
    serde_json::from_value(device).unwrap()
}

/// `$A` and `$C` stand for the attributes and capacity in the driver's domain.
fn compile(expression: &str) -> Result<Selector, SelectorError> {
    let expression = expression.replace("$A", "device.attributes['gpu.example.com']");
    Selector::compile(&expression.replace("$C", "device.capacity['gpu.example.com']"))
}

fn answer(expression: &str) -> Result<bool, SelectorError> {
    compile(expression)?
        .matches(DRIVER, &[&device("H100", 3, "80Gi")])
        .remove(0)
}

#[test]
fn selectors_read_a_device_as_kubernetes_does() {
    for expression in [
        "device.driver == 'gpu.example.com' && !device.allowMultipleAllocations",
        "$A.model == 'H100' && $A['index'] == 3 && $A.healthy",
        "device.attributes['resource.kubernetes.io'].pcieRoot == \"pci0\"",
        "$A.model != 3 && $A.index < 3.5 && $A.index % 2 == 1 && -$A.index == 1 - 4",
        "$A.model in ['A100', 'H100'] && 'model' in $A && !('pcieRoot' in $A)",
        "has($A.model) && !has($A.color) && !has(device.attributes['other'].model)",
        "size(device.attributes['other']) == 0 && !('other' in device.attributes) && size(device.attributes) == 2",
        "$A.?color.orValue('red') == 'red' && $A[?'model'].value() == 'H100' && !$A.?color.hasValue()",
        "device.attributes[?'other'].model.or($A.?model) == optional.of('H100')",
        "cel.bind(a, $A, a.healthy && cel.bind(a, a.index, a == 3))",
        "cel.bind(unused, $A.color, true)",
        "$C.memory.compareTo(quantity('40Gi')) > 0 && $C.memory == quantity('81920Mi')",
        "$C.memory.isGreaterThan(quantity('80G')) && $C.memory.sub(quantity('1.5Gi')).isLessThan(quantity('79Gi'))",
        "$C.memory.add(1).asInteger() == 85899345921 && !isQuantity('much')",
        "$A.cuda.isGreaterThan(semver('12.4.1-rc.1')) && $A.cuda == semver('12.4.1') && $A.cuda.major() == 12",
        "$A.cuda.compareTo(semver('v12.10', true)) == -1",
        "$A.model.lowerAscii().matches('^h\\\\d+$') && $A.model.find(r'\\d+') == '100' && $A.model.startsWith('H')",
        "int($A.model.substring(1)) == 100 && 'a-b'.split('-')[1] == 'b' && string($A.index) == '3'",
        "$A.color == 'red' || true",
        "!($A.color == 'red' && false)",
        "['color', 'model'].exists(name, $A[name] == 'H100')",
        "$A.exists_one(name, name.endsWith('y')) && [1, 2, 3].filter(n, n > 1).map(n, n * 2) == [4, 6]",
        "{'H100': 1, 'A100': 2}[$A.model] == 1 ? true : $A.color // it's a comment",
    ] {
        assert_eq!(answer(expression), Ok(true), "{expression}");
        assert_eq!(
            answer(&format!("!({expression}\n)")),
            Ok(false),
            "{expression}"
        );
    }
}

#[test]
fn what_fails_in_kubernetes_is_an_error_that_names_the_cause() {
    for (expression, cause) in [
        ("$A.color == 'red'", "no such key: color"),
        (
            "device.attributes['other'].model == 'H100'",
            "no such key: model",
        ),
        ("$A.color == 'red' || false", "no such key: color"),
        ("$A.model", "expected a bool, and got a string"),
        ("$A.model.length", "a string has no fields"),
        ("$A.model > 3", "> does not apply to a string and an int"),
        (
            "$A.cuda == '12.4.1'",
            "== does not apply to a version and a string",
        ),
        (
            "$A.cuda.isLessThan(semver('13'))",
            "13 is not a semantic version",
        ),
        ("$C.memory == quantity('much')", "much is not a quantity"),
        ("device.model == 'H100'", "a device has no field model"),
        ("gpu.driver == ''", "undeclared reference to gpu"),
        ("device.driver ==", "Syntax error"),
        ("device.driver == 'a", "no closing quote"),
        (&" ".repeat(10_241), "the limit is 10240"),
    ] {
        let error = answer(expression).unwrap_err();
        assert!(
            !error.is_unsupported() && error.to_string().contains(cause),
            "{expression}: {error:?}"
        );
    }
}

#[test]
fn what_only_muster_cannot_evaluate_is_unsupported() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let doubled = |first: &str, next: &str| {
        let binds = format!("cel.bind(a, {next}, ").repeat(12);
        format!("cel.bind(a, {first}, {binds}a == a{})", ")".repeat(12))
    };
    for expression in [
        "url('https://example.com').getHost() == 'example.com'",
        "type($A.model) == string",
        "!!true",
        "$A.model.matches($A.model)",
        "$A.model.matches('((a{999}){999}){999}')",
        "quantity('1e100').isGreaterThan(quantity('1n'))",
        "$A.color == 'red' || quantity('1n').isInteger()",
        &format!("{ten}.all(a, {ten}.all(b, {ten}.all(c, {ten}.all(d, {ten}.all(e, true)))))"),
        &doubled("'0123456789'", "a + a + a + a"),
        &doubled("'0123456789'", "a.replace('', a)"),
        &doubled("[1]", "[a, a, a, a]"),
        &format!("{}true{}", "(".repeat(5_000), ")".repeat(5_000)),
        &format!("1{} > 0", "+1".repeat(5_000)),
        &format!("device{}", ".a".repeat(5_000)),
        &format!("device{}", "[0]".repeat(3_000)),
        &format!("1{}", " in a".repeat(2_000)),
        &format!("{}true", "a?b:".repeat(2_500)),
        &format!(
            "{}1{}",
            "(".repeat(16),
            format!("{})", "+1".repeat(32)).repeat(16)
        ),
    ] {
        let answer = answer(expression);
        assert!(
            answer.as_ref().is_err_and(SelectorError::is_unsupported),
            "{expression:.80}: {answer:?}"
        );
    }
}

#[test]
fn a_long_list_of_alternatives_is_evaluated() {
    let alternatives: Vec<_> = (0..100)
        .rev()
        .map(|it| format!("$A.index == {it}"))
        .collect();
    assert_eq!(answer(&alternatives.join(" || ")), Ok(true));
}

#[test]
fn a_name_without_a_domain_belongs_to_the_driver() {
    let device = device("H100", 3, "80Gi");
    assert_eq!(device.get(DRIVER, "index"), Some(&AttributeValue::Int(3)));
    assert_eq!(
        device.get(DRIVER, "gpu.example.com/index"),
        Some(&AttributeValue::Int(3))
    );
    assert_eq!(device.get(DRIVER, "other/index"), None);
    assert_eq!(device.get(DRIVER, "pcieRoot"), None);
    assert!(
        device
            .get(DRIVER, "resource.kubernetes.io/pcieRoot")
            .is_some()
    );
}

fn token() -> impl Strategy<Value = &'static str> {
    let tokens = "$A $C device .model .index .memory .cuda .? [? ( ) [ ] { } , : ? && || ! - + / == < in 1 0 -1 1u 1.5 'a' \
        'é' b'a' r'\\' ''' \" \\ . .all(a, .map(a, cel.bind(a, a has( size( quantity( semver( int( .substring( .charAt( \
        .indexOf( .split( .join( .replace( .major( .orValue( null true é @ 9223372036854775807";
    prop::sample::select(tokens.split(' ').collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_makes_the_parser_or_the_evaluation_panic(tokens in prop::collection::vec(token(), 0..8)) {
        if let Err(error) = answer(&tokens.concat()) {
            prop_assert!(!error.to_string().contains("parser failed"), "{}", tokens.concat());
        }
    }

    #[test]
    fn a_device_gets_the_same_answer_in_a_slice_as_alone(
        devices in prop::collection::vec((0..2usize, 0..3i64, 0..2usize), 1..12),
        expression in prop::sample::select(vec![
            "$A.model == 'H100' ? $A.index > 0 : $C.memory == quantity('80Gi')",
            "$A.exists(name, name == 'index' && $A[name] == 1)",
            "$C == {'memory': quantity('40Gi')}",
            "1 / $A.index == 1",
        ]),
    ) {
        let devices: Vec<_> = (devices.into_iter())
            .map(|(model, index, memory)| device(["A100", "H100"][model], index, ["40Gi", "80Gi"][memory]))
            .collect();
        let selector = compile(expression).unwrap();
        let alone: Vec<_> = devices.iter().flat_map(|it| selector.matches(DRIVER, &[it])).collect();
        prop_assert_eq!(selector.matches(DRIVER, &devices.iter().collect::<Vec<_>>()), alone);
    }
}

#[test]
#[ignore = "a benchmark, for a release build"]
fn selector_benchmark() {
    let slice: Vec<_> = (0..8).map(|index| device("H100", index, "80Gi")).collect();
    let slice: Vec<_> = slice.iter().collect();
    for expression in [
        "$A.model == 'H100' && $C.memory.compareTo(quantity('40Gi')) >= 0",
        "$A.cuda.isGreaterThan(semver('12.0.0')) && $A.model.lowerAscii().matches('^h')",
        "$A.index >= 0 && $A.cuda.isGreaterThan(semver('12.0.0'))",
    ] {
        let (selector, began) = (compile(expression).unwrap(), std::time::Instant::now());
        let answers = (0..5_000).flat_map(|_| selector.matches(DRIVER, &slice));
        assert_eq!(answers.filter(|it| *it == Ok(true)).count(), 40_000);
        println!("{:?} for {expression}", began.elapsed());
    }
}
