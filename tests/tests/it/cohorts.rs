//! Rounds of masks and Joye-Libert, through the SDK.

use futures::future::join_all;
use heli_admin::diagnose;
use heli_api::proto::Scope;
use heli_api::proto::Stage::{CheckSeeds, CheckShares, Gather, Reveal, Share, Upload};
use heli_sdk::{Error, Progress, Submission, Vector};

use crate::harness::console::{post, sign_in, visit};
use crate::harness::{Cohort, World, eventually, name, refusal};

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T, Error>) -> (String, String) {
    match outcome {
        Err(Error::Refused { reason, message, .. }) => (reason, message),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn clients_that_come_together_finish_rounds_with_no_decryptor_and_no_owner() {
    // The masks need two pieces.
    for (scheme, length) in [("masks", 140_000), ("joye-libert", 70)] {
        let mut cohort =
            Cohort::living_in(World::with_decryptors(&Cohort::task(scheme, length), 2).await, 4)
                .await;
        cohort.world.decryptor.stop().await;
        cohort.world.further[0].stop().await;
        for (round, expected) in [
            ("1", Submission::First),
            ("2", Submission::First),
            ("2", Submission::Repeat),
            ("1", Submission::Repeat),
        ] {
            let submit = async |device: usize| {
                let client = cohort.device(&format!("user-{device}"), device).await;
                client
                    .submit_vector("model", round, cohort.vector(device))
                    .await
                    .unwrap()
                    .submission
            };
            assert_eq!(join_all((0..4).map(submit)).await, [expected; 4]);
            assert_eq!(cohort.totals(round).await, (4, 0, 10));
            cohort.devices[0].prepare("model").await.unwrap();
        }
        eventually(async || (cohort.rows("cohort_pieces").await == 0).then_some(())).await;
        assert_eq!(cohort.rows("cohort_answers").await, if scheme == "masks" { 0 } else { 12 });
    }
}

#[tokio::test]
async fn masks_outlast_a_dropout_and_a_restart_at_every_stage() {
    let task = Cohort::task("masks", 3).replace("max_clients = 12", "max_clients = 16");
    let mut cohort = Cohort::living_in(World::with_task(&task).await, 16).await;
    for (&stage, devices) in cohort.stages().iter().zip((9..16).rev()) {
        cohort.advance("r", 0).await.unwrap();
        cohort.world.aggregator.restart().await;
        assert_eq!(cohort.stage("r").await, stage);
        cohort.answer("r", stage, 0..devices).await;
        match cohort.advance("r", devices).await {
            late if stage.is_before_upload() || stage == Upload => {
                assert_eq!(refused(late).0, "LEFT_OUT")
            }
            late => assert_eq!(late.unwrap(), Progress::Done),
        }
    }
    assert_eq!(cohort.totals("r").await, (12, 3, 78));
}

#[tokio::test]
async fn joye_libert_outlasts_the_same_and_then_shares_no_more() {
    let mut cohort = Cohort::new("joye-libert", 10).await;
    let forming =
        [(Gather, 9), (Share, 8), (Share, 8), (CheckShares, 7), (Share, 7), (CheckShares, 7)];
    for (stage, devices) in forming.into_iter().chain([(Upload, 6), (CheckSeeds, 5), (Reveal, 5)]) {
        cohort.advance("1", 0).await.unwrap();
        cohort.world.aggregator.restart().await;
        assert_eq!(cohort.stage("1").await, stage);
        cohort.answer("1", stage, 0..devices).await;
    }
    assert_eq!(cohort.totals("1").await, (6, 1, 21));

    for device in 2..7 {
        assert_eq!(cohort.advance("2", device).await.unwrap(), Progress::Waiting);
    }
    let step = cohort.devices[2].advance("model", Some("2"), None).await.unwrap();
    assert_eq!(step.progress, Progress::NeedsVector);
    assert_eq!(refused(cohort.advance("2", 8).await).0, "LEFT_OUT");
    cohort.answer("2", Upload, 2..7).await;
    cohort.answer("2", CheckSeeds, 2..7).await;
    cohort.answer("2", Reveal, 2..7).await;
    assert_eq!(cohort.totals("2").await, (5, 2, 25));

    // A newcomer has knocked.
    for device in 0..7 {
        cohort.advance("3", device).await.unwrap();
    }
    assert_eq!(cohort.stage("3").await, Gather);
}

#[tokio::test]
async fn past_the_limit_a_round_fails_with_its_reason_and_the_next_starts_afresh() {
    for (scheme, failing_stages) in [
        ("masks", [Gather, Share, Upload, Reveal]),
        ("joye-libert", [Gather, Share, CheckShares, CheckSeeds]),
    ] {
        let cohort = Cohort::new(scheme, 7).await;
        let stages = cohort.stages().iter().copied();
        for failing in failing_stages {
            let round = &failing.name();
            for stage in stages.clone().take_while(|stage| *stage != failing) {
                cohort.answer(round, stage, 0..7).await;
            }
            let makes_a_roster =
                failing == Gather || (failing.is_before_upload() && scheme == "joye-libert");
            let needed = if makes_a_roster { 4 } else { 5 };
            for device in 1..needed {
                cohort.advance(round, device).await.unwrap();
            }
            assert_eq!(cohort.world.status(round).await.needed, 1);
            assert_eq!(cohort.end_stage(round, failing).await, None);

            let cause = format!("the {round} stage needs {needed} answers, and had {}", needed - 1);
            assert_eq!(
                refused(cohort.advance(round, 1).await),
                ("ROUND_FAILED".into(), format!("the round has failed: {cause}"))
            );
            assert!(cohort.world.published(round).await.unwrap_err().to_string().ends_with(&cause));
        }
        eventually(async || (cohort.rows("cohorts").await == 0).then_some(())).await;
        assert_eq!(cohort.rows("vector_totals").await + cohort.rows("cohort_answers").await, 0);
    }
}

#[tokio::test]
async fn closing_ends_the_gathering_once_there_are_enough() {
    let cohort = Cohort::new("masks", 6).await;
    let close = async || cohort.world.admin.close_round(&name("model"), &name("r")).await;
    for device in 0..4 {
        cohort.advance("r", device).await.unwrap();
        if device < 3 {
            assert_eq!(refusal(close().await).needed, Some(3 - device as u64));
        }
    }
    let twin = cohort.device("user-0", 6).await;
    assert_eq!(refused(twin.advance("model", Some("r"), None).await).0, "DUPLICATE_REPORT");
    let short = cohort.devices[4].advance("model", Some("r"), Some(Vector::new([1]))).await;
    assert!(matches!(short, Err(Error::Values(_))));

    close().await.unwrap();
    close().await.unwrap();
    assert_eq!(cohort.end_stage("r", Gather).await, Some(Share));
    assert_eq!(cohort.world.status("r").await.roster, 4);
}

#[tokio::test]
async fn an_early_client_spoils_no_round_and_a_late_one_gets_into_the_next() {
    let cohort = Cohort::new("joye-libert", 4).await;
    cohort.answer("2", Gather, 0..1).await;
    assert_eq!((cohort.stage("2").await, cohort.world.status("2").await.participants), (Gather, 0));
    for round in ["1", "2"] {
        for &stage in cohort.stages() {
            cohort.answer(round, stage, 0..4).await;
        }
        assert_eq!(cohort.totals(round).await, (4, 0, 10));
    }
    let late = cohort.device("late", 4).await;
    assert_eq!(refused(late.advance("model", Some("2"), None).await).0, "ROUND_CLOSED");
    cohort.advance("3", 0).await.unwrap();

    // One who registers during the gathering is waited for.
    cohort.device("later", 5).await;
    late.advance("model", Some("3"), None).await.unwrap();
    for device in 1..4 {
        cohort.advance("3", device).await.unwrap();
    }
    assert_eq!(cohort.stage("3").await, Gather);
}

#[tokio::test]
async fn a_device_refuses_an_aggregator_that_runs_a_finished_round_again() {
    let cohort = Cohort::new("masks", 4).await;
    for round in ["1", "2"] {
        for &stage in cohort.stages() {
            cohort.answer(round, stage, 0..4).await;
        }
    }
    cohort.totals("2").await;
    let rename = sqlx::query("UPDATE rounds SET name = 'was-' || name");
    rename.execute(&cohort.world.aggregator.database().await).await.unwrap();

    assert_eq!(cohort.advance("1", 0).await.unwrap(), Progress::Done);
    cohort.answer("2", Gather, 0..4).await;
    let error = cohort.advance("2", 0).await.unwrap_err();
    assert!(
        matches!(&error, Error::Protocol(cause) if cause.contains("already been in that round")),
        "{error}"
    );
}

#[tokio::test]
async fn a_member_that_calls_a_standing_cohorts_next_rounds_early_spoils_none() {
    let cohort = Cohort::new("joye-libert", 5).await;
    for &stage in cohort.stages() {
        cohort.answer("1", stage, 0..5).await;
    }
    // It opens them out of order, and one so early that its deadline passes.
    cohort.answer("4", Gather, 4..5).await;
    for round in ["3", "2", "2"] {
        cohort.advance(round, 4).await.unwrap();
    }
    for round in ["2", "3", "4"] {
        for device in 0..4 {
            cohort.devices[device].advance("model", Some(round), None).await.unwrap();
        }
        assert_eq!(cohort.stage(round).await, Upload);
        for stage in [Upload, CheckSeeds, Reveal] {
            cohort.answer(round, stage, 0..5).await;
        }
        assert_eq!(cohort.totals(round).await, (5, 0, 15));
    }
}

#[tokio::test]
async fn a_full_standing_cohort_keeps_its_seats_only_while_its_members_come() {
    let cohort = Cohort::full_and_standing(&Cohort::task("joye-libert", 3), 8).await;
    // Neither outsiders, nor a member's other device, nor the owner's closing takes a seat away.
    let twin = cohort.device("user-0", 8).await;
    twin.advance("model", Some("2"), None).await.unwrap();
    let close = async || cohort.world.admin.close_round(&name("model"), &name("2")).await;
    for device in 6..8 {
        cohort.advance("2", device).await.unwrap();
    }
    assert_eq!(refusal(close().await).needed, Some(1));
    for device in (0..6).rev() {
        cohort.advance("2", device).await.unwrap();
        close().await.unwrap();
    }
    assert_eq!(refused(cohort.advance("2", 7).await).0, "LEFT_OUT");
    for stage in [Upload, CheckSeeds, Reveal] {
        cohort.answer("2", stage, 0..4).await;
    }
    assert_eq!(cohort.totals("2").await, (4, 0, 10));

    cohort.answer("3", Gather, 3..8).await;
    let status = cohort.world.status("3").await;
    assert_eq!((status.stage(), status.roster), (Share, 4));
}

#[tokio::test]
async fn an_early_member_cannot_make_the_deadline_fall_while_the_others_arrive() {
    let cohort = Cohort::new("masks", 5).await;
    let gathered = async |round| cohort.world.status(round).await.participants;
    for round in ["timed", "alone"] {
        cohort.advance(round, 4).await.unwrap();
    }
    cohort.world.advance_clock(3500);
    for device in 0..2 {
        cohort.advance("timed", device).await.unwrap();
    }
    cohort.world.advance_clock(200);
    eventually(async || (gathered("alone").await == 0).then_some(())).await;
    for device in 2..4 {
        cohort.advance("timed", device).await.unwrap();
    }
    assert_eq!(cohort.stage("timed").await, Share);
}

#[tokio::test]
async fn a_member_that_takes_its_seat_from_its_own_other_device_gains_no_time() {
    let cohort = Cohort::full_and_standing(&Cohort::task("joye-libert", 3), 4).await;
    cohort.totals("1").await;
    let twin = cohort.device("user-0", 4).await;
    twin.advance("model", Some("2"), None).await.unwrap();
    cohort.world.advance_clock(3500);
    cohort.advance("2", 0).await.unwrap();
    cohort.world.advance_clock(200);
    // A gathering that is too small at its deadline starts again, empty.
    eventually(async || (cohort.world.status("2").await.participants == 0).then_some(())).await;
}

#[tokio::test]
async fn the_owner_is_told_to_close_a_round_only_while_it_gathers() {
    let cohort = Cohort::new("masks", 5).await;
    let diagnosis = async || diagnose(&cohort.world.status("r").await, cohort.world.now()).unwrap();
    for device in 0..4 {
        cohort.advance("r", device).await.unwrap();
    }
    assert!(diagnosis().await.remedy.starts_with("Close it to form a cohort"));
    cohort.advance("r", 4).await.unwrap();
    for device in 0..3 {
        cohort.advance("r", device).await.unwrap();
    }
    assert_eq!(diagnosis().await.cause, "Its share stage needs 1 more answer.");
    cohort.advance("r", 3).await.unwrap();
    let diagnosis = diagnosis().await;
    assert_eq!(diagnosis.cause, "Its share stage has enough answers.");
    assert!(diagnosis.remedy.starts_with("Wait."));
}

#[tokio::test]
async fn the_console_offers_to_close_a_round_only_while_that_would_form_its_cohort() {
    const ROUNDS: &str = "/populations/app/tasks/model/rounds";
    let cohort = Cohort::new("masks", 5).await;
    let world = &cohort.world;
    let token = world.admin.create_token(&name("app"), Scope::Admin).await.unwrap();
    let cookie = sign_in(world, &token.secret).await;
    let close = format!("{ROUNDS}/r/close");
    let offers_to_close = async || {
        let page = visit(world, ROUNDS, &cookie).await.text().await.unwrap();
        assert!(page.contains("Round r"), "{page}");
        page.contains(&close)
    };
    for device in 0..4 {
        cohort.advance("r", device).await.unwrap();
        assert_eq!(offers_to_close().await, device == 3);
    }

    post(world, &close, String::new()).header("cookie", &cookie).send().await.unwrap();
    assert_eq!(cohort.stage("r").await, Share);
    assert!(!offers_to_close().await);
}
