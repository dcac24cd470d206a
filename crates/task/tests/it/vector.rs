use heli_crypto::Digest;
use heli_task::{Budget, Definition, Floor, Modulus, Task};

fn file(top: &str, vector: &str) -> String {
    format!(
        "name = 'v'\nschedule = 'manual'\ntrust_clients = true\n{top}\n[privacy]\nmin_participants = 2\nmax_dropout = 0.5\nexact = true\n[vector]\n{vector}"
    )
}

const CLIENTS: &str = "max_clients = 1000";
const VECTOR: &str = "length = 10\nclip = 1\nbits = 16\nscheme = 'lattice'";

#[test]
fn what_a_vector_task_cannot_have_is_named() {
    let top = |more| file(&format!("{CLIENTS}\n{more}"), VECTOR);
    let changed = |from, to| file(CLIENTS, &VECTOR.replace(from, to));
    let with_modulus =
        |hex: &str| changed("lattice", "joye-libert") + &format!("\nmodulus = '{hex}'");
    for (text, problem) in [
        (top("audit = true"), "cannot have `audit`"),
        (top("max_weight = 5"), "put max_weight under [vector]"),
        (top("rules = ['a < 1']"), "cannot have `rules`"),
        (top("metrics = [{ name = 'a', type = 'count' }]"), "cannot have [[metrics]]"),
        (top("").replace("exact = true", "epsilon = 1"), "an `epsilon` needs a `norm`"),
        (changed("bits = 16", ""), "it needs a `norm`"),
        (changed("clip = 1", "norm = 1"), "a `norm` takes the place of"),
        (top("").replace("exact = true", ""), "needs `exact = true`"),
        (top("").replace("trust_clients = true", ""), "needs `trust_clients = true`"),
        (changed("10", "0"), "length must be from 1"),
        (changed("10", "16_777_217"), "length must be from 1"),
        (changed("16", "1"), "bits must be from 2 to 32"),
        (changed("16", "33"), "bits must be from 2 to 32"),
        (changed("clip = 1", "clip = nan"), "clip must be"),
        (changed("clip = 1", "clip = -1"), "clip must be"),
        (changed("clip", "clamp"), "unknown field `clamp`"),
        (changed("lattice", "other"), "expected one of `lattice`, `masks`, `joye-libert`"),
        (changed("'lattice'", "'lattice'\ncolluders = 0"), "only for masks and joye-libert"),
        (changed("'lattice'", "'joye-libert'\nlifetime_colluders = 9"), "only for masks"),
        (changed("'lattice'", "'masks'\ncolluders = 1"), "at most min_participants - 2"),
        (changed("'lattice'", "'masks'\nlifetime_colluders = 1025"), "from 1 to 1024"),
        (changed("'lattice'", "'masks'\nstage_timeout = '0s'"), "at least 1s"),
        (changed("'lattice'", "'joye-libert'").replace("= 2\n", "= 257\n"), "at most 256 members"),
        (changed("'lattice'", "'joye-libert'").replace("= 10\n", "= 131073\n"), "at most 131072"),
        (with_modulus(&Modulus::rsa_2048().to_string()), "a task cannot choose its `modulus`"),
        (
            changed("16", "32\nmax_weight = 2"),
            "could overflow: these bits and this max_weight allow a max_clients of at most 9",
        ),
        (file("max_clients = 1_000_001", VECTOR), "at most 1000000"),
    ] {
        let error = Definition::from_toml(&text).unwrap_err().to_string();
        assert!(error.contains(problem), "{text}\n{error}");
    }
}

#[test]
fn every_key_is_in_the_digest_and_outlasts_saving() {
    let digest =
        |text: &str| Task::new(&Digest([0; 32]), Definition::from_toml(text).unwrap()).digest();
    let changes = [
        ("", ""),
        ("10", "11"),
        ("clip = 1", "clip = 1.5"),
        ("clip = 1", ""),
        ("16", "17"),
        ("lattice", "masks"),
        ("lattice", "joye-libert"),
        ("'lattice'", "'masks'\nlifetime_colluders = 9"),
        ("'lattice'", "'masks'\nstage_timeout = '9s'"),
        ("16", "16\nmax_weight = 1"),
    ];
    let files = changes.map(|(from, to)| file(CLIENTS, &VECTOR.replace(from, to)));
    for (index, file) in files.iter().enumerate() {
        assert_eq!(digest(file), digest(&Definition::from_toml(file).unwrap().to_toml()));
        assert!(files[..index].iter().all(|other| digest(other) != digest(file)));
    }
}

#[test]
fn a_threshold_is_the_least_that_the_policy_the_colluders_and_the_scheme_allow() {
    for (scheme, colluders, max_dropout, expected) in [
        ("masks", 0, 0.9, 46),
        ("masks", 11, 0.9, 51),
        ("masks", 0, 0.3, 63),
        ("joye-libert", 0, 0.9, 61),
        ("joye-libert", 38, 0.9, 65),
    ] {
        let text = file(
            CLIENTS,
            &format!("length = 1\nbits = 1\nscheme = '{scheme}'\ncolluders = {colluders}"),
        );
        let text = text.replace("= 2\n", "= 40\n").replace("0.5", &max_dropout.to_string());
        assert_eq!(
            Definition::from_toml(&text)
                .unwrap()
                .plan::<heli_task::CohortPlan>()
                .unwrap()
                .threshold(90, 90),
            expected
        );
    }
}

const NOISY: &str = "name = 'v'\nschedule = 'manual'\nmax_clients = 1000\n\
    privacy = { min_participants = 100, epsilon = 1, delta = 1e-6, rounds = 20 }\n\
    vector = { length = 5000, norm = 4.0 }";

fn noisy_with(from: &str, to: &str) -> Result<Definition, heli_task::TaskError> {
    assert!(NOISY.contains(from));
    Definition::from_toml(&NOISY.replace(from, to))
}

#[test]
fn what_is_wrong_with_a_norm_or_its_noise_is_named() {
    let noise = "epsilon = 1, delta = 1e-6, rounds = 20";
    for (from, to, problem) in [
        ("4.0", "0", "norm must be"),
        ("4.0", "nan", "norm must be"),
        ("4.0", "4.0, max_weight = 65537", "max_weight is at most 65536"),
        ("4.0", "4.0, scheme = 'masks'", "both an `epsilon` and `trust_clients = true`"),
        ("5000", "4194305", "length is at most 4194304"),
        (", rounds = 20", "", "also needs `delta` and `rounds`"),
        (", delta = 1e-6", "", "`rounds` goes with an `epsilon` and a `delta`"),
        ("rounds = 20", "rounds = 0", "`rounds` must be from 1 to 10000"),
        ("epsilon = 1,", "epsilon = 0.000001,", "raise epsilon, or lower rounds"),
        ("epsilon = 1,", "epsilon = 31,", "`epsilon` is at most 30"),
        ("1e-6", "5e-11", "at least 4e-12 times `rounds`"),
        (noise, "max_dropout = 0.5", "either `epsilon`"),
        ("name", "trust_clients = true\nname", "every report of this task is proved"),
        ("'manual'", "'1d'\nlate = '1d'", "`late` is for [[metrics]]"),
        (
            "vector = { length = 5000, norm = 4.0 }",
            "metrics = [{ name = 'a', type = 'count' }]",
            "`rounds` is only for",
        ),
    ] {
        let error = noisy_with(from, to).unwrap_err().to_string();
        assert!(error.contains(problem), "{to}: {error}");
    }
    assert!(Definition::from_stored(NOISY).unwrap_err().to_string().contains("edition 1"));
}

#[test]
fn every_key_of_a_norm_and_its_noise_is_in_the_digest() {
    let changes = [
        ("v", "v"),
        ("4.0", "4.5"),
        ("4.0", "4.0, max_weight = 1"),
        ("rounds = 20", "rounds = 21"),
        ("1e-6", "1e-7"),
        ("epsilon = 1,", "epsilon = 0.5,"),
    ];
    let digest = |task| Task::new(&Digest([0; 32]), task).digest();
    let digests = changes.map(|(from, to)| {
        let task = noisy_with(from, to).unwrap();
        assert_eq!(digest(Definition::from_stored(&task.to_toml()).unwrap()), digest(task.clone()));
        digest(task)
    });
    assert_eq!(std::collections::BTreeSet::from(digests).len(), changes.len());
}

#[test]
fn the_floor_and_the_budget_bind_a_whole_run() {
    let admit = |from, to| Floor::DEFAULT.admit(&noisy_with(from, to).unwrap());
    assert_eq!(admit("v", "v"), Ok(()));
    assert!(admit("epsilon = 1,", "epsilon = 1.5,").is_err() && admit("1e-6", "1e-4").is_err());
    assert!(
        admit("epsilon = 1, delta = 1e-6, rounds = 20", "max_dropout = 0.5, exact = true").is_err()
    );

    // An hourly task would have 168 rounds in a week, but it stops after its 20.
    let hourly = noisy_with("'manual'", "'1h'").unwrap();
    let epsilon = Budget::DEFAULT.epsilon_of(hourly.cost_in(&Budget::DEFAULT));
    assert!((0.9999..=1.0).contains(&epsilon), "{epsilon}");
    assert_eq!(hourly.schedule().late(), 0);
}
