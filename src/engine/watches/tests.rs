use super::*;
use crate::testing::settings;

const NOT_FOUND: fn() -> Event = || Event::Failed {
    code: Some(404),
    message: String::new(),
};

/// Answers every new watch of devices with this event, and all else with an empty list. Returns how many were of devices.
fn answer(watches: &mut Watches, for_devices: fn() -> Event, now: Time) -> usize {
    let mut of_devices = 0;
    for output in watches.take_outputs(now) {
        match output {
            Output::Watch(id, _) if is_of_devices(&id.source) => {
                of_devices += 1;
                watches.handle(&id, for_devices(), now);
            }
            Output::Watch(id, _) => drop(watches.handle(&id, Event::Listed, now)),
            Output::Discover(kind) => drop(watches.discovered(kind, Ok(None), now)),
            _ => {}
        }
    }
    of_devices
}

fn started() -> Watches {
    Watches::start(Arc::new(settings(&[])), Arc::default())
}

#[test]
fn nothing_is_decided_while_devices_cannot_be_listed() {
    let (mut watches, now) = (started(), Time::default());
    answer(
        &mut watches,
        || Event::Failed {
            code: Some(403),
            message: "forbidden".into(),
        },
        now,
    );
    assert!(!watches.is_synced());
    let cause = watches.check_ready(false, now).unwrap_err().to_string();
    assert_eq!(cause, "cannot watch deviceclasses: forbidden");
}

#[test]
fn a_cluster_without_the_api_of_devices_is_served_and_is_asked_again_until_it_has_it() {
    let (mut watches, start) = (started(), Time::default());
    answer(&mut watches, NOT_FOUND, start);
    assert!(watches.is_synced() && watches.check_ready(true, start).is_ok());
    assert_eq!(answer(&mut watches, NOT_FOUND, start), 0);

    let second_try = watches.next_retry().unwrap();
    assert_eq!(answer(&mut watches, NOT_FOUND, second_try), 1);
    assert!(watches.is_synced());

    let third_try = watches.next_retry().unwrap();
    assert_eq!(answer(&mut watches, || Event::Listed, third_try), 1);
    assert!(!watches.is_synced(), "the other kinds are not listed yet");
    assert_eq!(answer(&mut watches, || Event::Listed, third_try), 3);
    assert!(watches.is_synced() && watches.next_retry().is_none());
}
