//! Cohorts with an `epsilon`: their results, and the rounds and the budget that each member counts.

use heli_admin::NewPopulation;
use heli_api::proto::{Roster, Stage, Turn};
use heli_api::{Admission, Reason};
use heli_sdk::{Error, Vector};
use heli_task::{Cost, Floor};

use crate::harness::{Cohort, DAILY, DAY, HandMember, World, eventually, name, refusal};

const LENGTH: usize = 4000;

fn noisy_task(epsilon: u32, rounds: u32) -> String {
    format!(
        "name = 'model'\nschedule = 'manual'\nmax_clients = 12\ntrust_clients = true\n\
         privacy = {{ min_participants = 4, max_dropout = 0.9, epsilon = {epsilon}, delta = 1e-6, rounds = {rounds} }}\n\
         [vector]\nlength = {LENGTH}\nnorm = 1\nscheme = 'masks'\nstage_timeout = '1h'\nlifetime_colluders = 8"
    )
}

/// A world whose population has the default budget, and retires silent devices.
async fn with_budget(task: &str) -> World {
    let mut world = World::new().await;
    let issuer = world.issuer.name.clone();
    world
        .use_population(task, |new| {
            let floor = Floor { max_epsilon: None, ..new.floor };
            let (budget, max_silence) = (new.budget, new.max_silence);
            *new = NewPopulation::new(&name("noisy"), issuer, floor);
            new.budget = budget;
            new.max_silence = max_silence;
        })
        .await;
    assert!(world.config.population.budget.is_some());
    world
}

async fn run_round(cohort: &Cohort, round: &str, vector: &Vector) {
    for _ in cohort.stages() {
        for device in &cohort.devices {
            device.advance("model", Some(round), Some(vector.clone())).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_result_has_the_noise_that_it_states_and_the_task_ends_after_its_rounds() {
    let cohort = Cohort::living_in(World::with_task(&noisy_task(30, 1)).await, 8).await;
    let mut values = vec![0.0; LENGTH];
    values[0] = -3.0;
    run_round(&cohort, "1", &Vector::new(values)).await;
    let vector = cohort.world.published("1").await.unwrap().vector.unwrap();
    let stated = vector.noise_stddev.unwrap();
    let squares: f64 = vector.mean[1..].iter().map(|value| value * value).sum();
    assert!(((squares / LENGTH as f64).sqrt() / stated - 1.0).abs() < 0.07, "{stated}");
    assert!(stated < 0.1 && (vector.mean[0] + 1.0).abs() < 6.0 * stated, "{stated}");

    let reason = |outcome| match outcome {
        Err(Error::Refused { reason, .. }) => reason,
        other => panic!("{other:?}"),
    };
    let newcomer = cohort.device("newcomer", 8).await;
    assert_eq!(reason(newcomer.advance("model", Some("2"), None).await), "TASK_ENDED");
    assert_eq!(reason(cohort.devices[0].advance("model", Some("2"), None).await), "NO_ROUNDS_LEFT");
}

/// Takes the first of `members` as far as its upload, in a round that the aggregator has made up.
fn upload_in_made_up_round(members: &mut [HandMember], number: u64) -> Result<(), Error> {
    let lines = Vec::from_iter(members.iter().map(HandMember::line));
    let roster = Roster { nonce: vec![number as u8], members: lines, population: 4 };
    let round = number.to_string();
    let vector = Vector::new(vec![0; LENGTH]);
    let turn = |stage: Stage| Turn { stage: stage.into(), number, ..Turn::default() };
    let mut envelopes = Vec::new();
    for member in &mut *members {
        let share = Turn { roster: Some(roster.clone()), ..turn(Stage::Share) };
        let sealed = member.messages(&round, &share, &vector)?.remove(0);
        member.altered_answer(&sealed, |answer| {
            envelopes.push(answer.envelopes[..answer.envelopes.len() / 4].to_vec());
        });
    }
    members[0].messages(&round, &Turn { envelopes, ..turn(Stage::CheckShares) }, &vector)?;
    let upload = Turn { sharers: vec![true; 4], ..turn(Stage::Upload) };
    members[0].messages(&round, &upload, &vector).map(drop)
}

async fn four_members(world: &World) -> Vec<HandMember<'_>> {
    let mut members = Vec::new();
    for number in 0..4 {
        members.push(HandMember::joined(world, &format!("member-{number}")).await);
    }
    members
}

#[tokio::test]
async fn a_member_is_in_no_more_rounds_than_the_epsilon_covers_however_many_it_is_offered() {
    let world = World::with_task(&noisy_task(1, 3)).await;
    let mut members = four_members(&world).await;
    for number in 1..=20 {
        match upload_in_made_up_round(&mut members, number) {
            Ok(()) => assert!(number <= 3),
            Err(Error::Refused { reason, .. }) => assert!(number > 3 && reason == "NO_ROUNDS_LEFT"),
            Err(other) => panic!("{other}"),
        }
    }
}

#[tokio::test]
async fn a_member_uploads_only_what_its_budget_holds_whatever_its_clock_says() {
    let world = with_budget(&noisy_task(10, 20)).await;
    let mut members = four_members(&world).await;
    let budget = world.config.population.budget.unwrap();
    let cost = Cost::of(world.task().definition().policy());
    let fitting = (1..).take_while(|rounds| budget.allows(cost.times(*rounds))).count() as u64;
    assert!((1..10).contains(&fitting), "{fitting}");
    for number in 1..=20 {
        // A clock that is put back a month each time would find the budget unused.
        if number > 10 {
            members[0].clock = Some(world.now() - 30 * DAY * number);
        }
        let outcome = upload_in_made_up_round(&mut members, number);
        assert_eq!(matches!(outcome, Err(Error::OverBudget)), number > fitting, "{outcome:?}");
    }
}

#[tokio::test]
async fn the_sdk_spends_its_budget_and_its_members_stay_on_the_roster() {
    let cohort = Cohort::living_in(with_budget(&noisy_task(5, 2)).await, 4).await;
    let vector = Vector::new(vec![0; LENGTH]);
    run_round(&cohort, "1", &vector).await;
    assert_eq!(cohort.world.published("1").await.unwrap().participants, 4);
    assert!(cohort.devices[0].spent().await.unwrap().unwrap().epsilon > 3.0);
    let again = cohort.devices[0].advance("model", Some("2"), None).await;
    assert!(matches!(again, Err(Error::OverBudget)), "{again:?}");
    assert_eq!(cohort.rows("past_participants").await, 1);
}

#[tokio::test]
async fn a_member_that_has_been_silent_returns_to_the_roster() {
    let cohort = Cohort::living_in(with_budget(&noisy_task(1, 2)).await, 1).await;
    cohort.world.advance_clock(40 * DAY);
    eventually(async || (cohort.rows("slots").await == 0).then_some(())).await;
    cohort.devices[0].advance("model", Some("1"), None).await.unwrap();
    assert_eq!(cohort.world.status("1").await.participants, 1);
}

#[tokio::test]
async fn a_population_whose_owner_can_invent_members_takes_no_cohort() {
    let world = World::open(DAILY).await;
    assert_eq!(world.config.population.admission, Admission::Open);
    let refused = refusal(world.add_task(&noisy_task(1, 2)).await);
    assert_eq!(refused.reason, Reason::InvalidTask);
    assert!(refused.message.contains("needs independent admission"));
}
