//! Bad input, made from a seed, for all that reads what users write. `docs/development/fuzzing.md` has the commands.
//!
//! A target answers an input with `Ok` or a refusal, and panics if what it has accepted breaks a property. The build
//! checks arithmetic, so an overflow is a panic too.

mod dialects;
mod files;
mod fit;
mod import;
mod objects;
mod plain;
mod scalars;
mod text;
mod tree;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// With the stack of a main thread, where the program reads its input. A test's own is too small for the deepest YAML.
fn run(
    cases: u64,
    make: impl Fn(&mut Rng) -> String + Send,
    target: impl Fn(&str) -> Result<(), String> + Send,
) {
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    let ended = std::thread::scope(|scope| {
        thread
            .spawn_scoped(scope, || try_all(cases, make, target))
            .unwrap()
            .join()
    });
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Tries so many inputs, times `MUSTER_FUZZ`. Fails with the shortest input for each kind of panic, or if nearly all
/// were accepted or refused, since such a run shows little.
fn try_all(
    cases: u64,
    make: impl Fn(&mut Rng) -> String,
    target: impl Fn(&str) -> Result<(), String>,
) {
    let (cases, mut rng) = (
        cases * setting("MUSTER_FUZZ", 1),
        Rng::with_seed(setting("MUSTER_SEED", 0)),
    );
    let (mut accepted, mut failures) = (0, BTreeMap::<String, String>::new());
    for _ in 0..cases {
        let input = make(&mut rng);
        let answer = || {
            target(&input)
                .inspect_err(|refusal| assert!(!refusal.trim().is_empty(), "an empty refusal"))
        };
        match catch_unwind(AssertUnwindSafe(answer)) {
            Ok(answer) => accepted += u64::from(answer.is_ok()),
            Err(panic) => {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                let shortest = failures
                    .entry(format!("{:.60}", text.unwrap_or_default()))
                    .or_insert(input.clone());
                if input.len() < shortest.len() {
                    *shortest = input;
                }
            }
        }
    }
    println!("{accepted} of {cases} accepted");
    let report = String::from_iter(
        failures
            .iter()
            .map(|(panic, input)| format!("\n{panic}\n{input:.6000}\n")),
    );
    assert!(failures.is_empty(), "{report}");
    assert!(
        (cases / 20..=cases - cases / 20).contains(&accepted),
        "{accepted} of {cases} were accepted"
    );
}

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[test]
#[should_panic(expected = "attempt to add with overflow\n255")]
fn an_overflow_is_reported_with_its_input() {
    let add_one = |text: &str| {
        text.parse::<u8>()
            .map(|number| assert!(number + 1 > 0))
            .map_err(|e| e.to_string())
    };
    run(200, |rng| rng.u32(250..260).to_string(), add_one);
}
