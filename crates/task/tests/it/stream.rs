use std::collections::BTreeSet;

use heli_crypto::Digest;
use heli_task::{Definition, StreamPlan, Task, ValueError, Values};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const HEAD: &str = "name = 's'\nmax_clients = 100\ntrust_clients = true\nprivacy = { min_participants = 2, max_dropout = 1, exact = true }\n";
const REGIONS: [&str; 3] = ["north", "Trinidad and Tobago", "south"];
const MODELS: [&str; 2] = ["a", "b"];

fn read(head: &str, stream: &str) -> Result<Definition, String> {
    Definition::from_toml(&format!("{head}\n{HEAD}[stream]\n{stream}"))
        .map_err(|error| error.to_string())
}

fn meters() -> Definition {
    read(
        "",
        &format!(
            "max = 9\nwindow = 4\nattributes = {{ region = {REGIONS:?}, model = {MODELS:?} }}"
        ),
    )
    .unwrap()
}

fn cell(plan: &StreamPlan, [region, model]: [&str; 2]) -> u32 {
    plan.points(&Values::new().set("region", region).set("model", model)).unwrap()[0]
}

#[test]
fn any_filter_selects_the_devices_that_a_plain_test_does() {
    let task = meters();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let plan = task.plan::<heli_task::StreamPlan>().unwrap();
    let names = [("region", &REGIONS[..]), ("model", &MODELS[..])];
    for _ in 0..300 {
        let clause = |rng: &mut ChaCha8Rng| {
            let which = rng.gen_range(0..2);
            let count = rng.gen_range(1..3);
            (
                which,
                rng.r#gen::<bool>(),
                Vec::from_iter(names[which].1.choose_multiple(rng, count).copied()),
            )
        };
        let all = |_| Vec::from_iter((0..rng.gen_range(1..3)).map(|_| clause(&mut rng)));
        let filter = Vec::from_iter((0..2).map(all));
        let write = |(which, is_in, values): &(usize, bool, Vec<&str>)| {
            format!(
                "{} {} '{}'",
                names[*which].0,
                if *is_in { "=" } else { "!=" },
                values.join(",").to_uppercase()
            )
        };
        let text = Vec::from_iter(
            filter.iter().map(|all| Vec::from_iter(all.iter().map(write)).join(" and ")),
        )
        .join(" OR ");

        let groups = plan.select(&text, &["Region".into()]).unwrap_or_default();
        for device in REGIONS.iter().flat_map(|region| MODELS.map(|model| [*region, model])) {
            let passes = filter.iter().any(|all| {
                all.iter().all(|(which, is_in, values)| values.contains(&device[*which]) == *is_in)
            });
            let found = groups.iter().filter(|group| group.cells.contains(&cell(plan, device)));
            assert_eq!(
                Vec::from_iter(found.map(|group| &group.values[0])),
                Vec::from_iter(passes.then_some(device[0])),
                "{text}"
            );
        }
    }
}

#[test]
fn a_wrong_filter_is_told_why() {
    for (filter, cause) in [
        ("colour=red", "it has model, region"),
        ("model=c", "model has no value \"c\""),
        ("model=a and", "expected name=value"),
        ("model='a", "never closed"),
        ("model=a and model=b", "no combination"),
        (&"model=a or ".repeat(400), "at most 4096 bytes"),
    ] {
        let error =
            meters().plan::<heli_task::StreamPlan>().unwrap().select(filter, &[]).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_wrong_stream_is_told_why() {
    let usual = "max = 9\nwindow = 4\n";
    let region = "attributes = { region = ['n'] }";
    let many = format!("{:?}", Vec::from_iter((0..300).map(|value| value.to_string())));
    for (head, stream, cause) in [
        ("", usual.to_owned(), "either `attributes`"),
        ("", format!("{usual}{region}\npolicy = 'set'\npurposes = ['a']"), "either `attributes`"),
        ("", format!("max = 9\nwindow = 0\n{region}"), "`window` is 1 to"),
        ("", format!("{usual}attributes = {{ Tick = ['n'] }}"), "name of a column"),
        ("", format!("{usual}attributes = {{ a = [] }}"), "needs a value"),
        ("", format!("{usual}attributes = {{ a = ['n', 'N'] }}"), "twice"),
        ("", format!("{usual}attributes = {{ a = {many}, b = {many} }}"), "65536 combinations"),
        ("", format!("{usual}policy = 'set'\npurposes = {many}"), "at most 16 purposes"),
        ("", format!("{usual}max_weight = 0\n{region}"), "`max_weight` must be from 1 to 65535"),
        ("", format!("{usual}max_weight = 65536\n{region}"), "`max_weight` must be from 1"),
        (
            "",
            format!("{usual}max_weight = 2\nattributes = {{ Weight = ['n'] }}"),
            "name of a column",
        ),
        ("max_weight = 2", format!("{usual}{region}"), "put max_weight under [stream]"),
        (
            "",
            format!("max = 4000000000\nwindow = 10000\nmax_weight = 65535\n{region}"),
            "could pass",
        ),
        ("schedule = '1d'", format!("{usual}{region}"), "give it a `tick`"),
        ("", format!("{usual}policy = 'equality'\npurposes = ['None']"), "cannot be a purpose"),
        ("audit = true", format!("{usual}{region}"), "`audit`"),
    ] {
        let error = read(head, &stream).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn values_that_do_not_fit_are_refused() {
    let task = meters();
    let model = Values::new().set("model", "a");
    let plan = task.plan::<heli_task::StreamPlan>().unwrap();
    assert_eq!(plan.points(&model), Err(ValueError::Missing("region".into())));
    assert_eq!(plan.points(&model.clone().set("x", 1)), Err(ValueError::Unknown("x".into())));
    assert!(matches!(
        plan.points(&model.set("region", "west")),
        Err(ValueError::NotAllowed { .. })
    ));
    assert_eq!(
        [(399_999, 9), (400_000, 9), (0, 10)]
            .map(|(tick, value)| plan.check_reading(tick, value).is_ok()),
        [true, false, false]
    );
    assert!(task.metrics().is_err());
}

fn policy_file(policy: &str, purposes: usize) -> String {
    let purposes = Vec::from_iter((0..purposes).map(|purpose| format!("p{purpose}")));
    let head = HEAD.replace("= 100", "= 250_000");
    format!("{head}[stream]\nmax = 9\nwindow = 4\npolicy = '{policy}'\npurposes = {purposes:?}")
}

#[test]
fn a_new_policy_has_small_checked_keys_and_room_for_more_streams_than_a_stored_one() {
    let sizes = (1..=16).map(|purposes| ("set", purposes));
    for (policy, purposes) in sizes.chain([1, 2, 100, 4096].map(|count| ("threshold", count))) {
        let file = policy_file(policy, purposes);
        let new = Definition::from_toml(&file).unwrap();
        let stored = Definition::from_stored(&file).unwrap();
        let [new, stored] = [&new, &stored].map(|task| task.plan::<StreamPlan>().unwrap());
        assert!(new.has_checked_keys() && new.function.key_len() < 500);
        assert!(!stored.has_checked_keys() && stored.function.key_len() > 32_000);
        assert!(new.max_streams > stored.max_streams, "{policy} {purposes}");
    }
}

#[test]
fn a_stored_policy_keeps_its_lower_limit_on_totals() {
    let file = policy_file("threshold", 1).replace("max = 9", "max = 4000000000");
    assert!(Definition::from_stored(&file).unwrap_err().to_string().contains("could pass"));
    assert!(Definition::from_toml(&file).is_ok());
}

#[test]
fn a_weight_is_in_the_digest_and_must_be_whole_and_in_range() {
    let task = |more: &str| {
        read("", &format!("max = 9\nwindow = 4\n{more}\nattributes = {{ a = ['n'] }}"))
    };
    let tasks = ["", "max_weight = 1", "max_weight = 30"].map(|more| task(more).unwrap());
    let digests = tasks.clone().map(|task| Task::new(&Digest([0; 32]), task).digest());
    assert_eq!(BTreeSet::from(digests).len(), 3);

    let plan = tasks[2].plan::<StreamPlan>().unwrap();
    let weight = |weight: f64| plan.weight(&Values::new().set("weight", weight)).ok();
    assert_eq!([1.0, 30.0].map(weight), [Some(1), Some(30)]);
    assert_eq!([0.0, 31.0, 1.5, -1.0, f64::NAN].map(weight), [None; 5]);
    assert_eq!(plan.weight(&Values::new()), Err(ValueError::Missing("weight".into())));
}

#[test]
fn the_name_of_any_cells_is_a_filter_that_selects_them() {
    let task = meters();
    let plan: &StreamPlan = task.plan().unwrap();
    for members in 1..63u32 {
        let cells = Vec::from_iter((0..6).filter(|cell| members >> cell & 1 == 1));
        let name = plan.name_of(&cells);
        assert_eq!(plan.select(&name, &[]).unwrap()[0].cells, cells, "{name}");
    }
    assert_eq!(plan.name_of(&[0, 1, 2, 3, 4, 5]), "all");
    assert_eq!(plan.name_of(&[0, 3]), "region=north");
}
