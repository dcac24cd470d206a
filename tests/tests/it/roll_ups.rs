//! Scheduled rounds, rolled up by the calendar.

use heli_admin::{CalendarUnit, RoundChoice};
use heli_api::proto::RoundState;

use crate::harness::{DAY, START, TASK, World, eventually, name};

/// The round that `START` begins, on Monday, 19 May 1997.
const MONDAY: u64 = START / DAY;

#[tokio::test]
async fn a_round_counts_in_the_week_the_month_and_the_days_in_which_it_starts() {
    let world = World::with_task(&TASK.replace("'manual'", "'1d'\ngrace = '10m'")).await;
    let clients = world.join_many(3).await;
    let task = name("survey");
    // Friday 23 May, Sunday 25, Monday 26, and Sunday 1 June.
    for day in [4, 6, 7, 13] {
        let round = (MONDAY + day).to_string();
        world.set_clock(START + day * DAY + 700);
        world.submit_all(&clients, &round, 1).await;
        world.set_clock(START + (day + 1) * DAY + 700);
        let status = async || world.admin.round(&task, &name(&round)).await.ok();
        eventually(async || status().await.filter(|round| round.state() == RoundState::Published))
            .await;
    }

    let summary = async |choice, by| {
        let results = world.admin.roll_ups(&task, choice, by).await.unwrap();
        let line = |result: heli_stats::RoundResult| {
            format!("{} {} {}", result.round, result.starts_at.unwrap(), result.participants)
        };
        Vec::from_iter(results.into_iter().map(line))
    };
    let all = RoundChoice::default();
    assert_eq!(
        summary(all, Some(CalendarUnit::Week)).await,
        ["1997-W21 1997-05-19T00:00:00Z 6", "1997-W22 1997-05-26T00:00:00Z 6"]
    );
    assert_eq!(
        summary(all, Some(CalendarUnit::Month)).await,
        ["1997-05 1997-05-01T00:00:00Z 9", "1997-06 1997-06-01T00:00:00Z 3"]
    );
    let days =
        RoundChoice { from: "1997-05-25".parse().ok(), to: "1997-05-26".parse().ok(), ..all };
    assert_eq!(summary(days, None).await, ["total 1997-05-25T00:00:00Z 6"]);
    let newest = RoundChoice { last: 1.try_into().ok(), ..days };
    assert_eq!(
        summary(newest, Some(CalendarUnit::Day)).await,
        ["1997-05-26 1997-05-26T00:00:00Z 3"]
    );

    let weeks = ["1997-05-19..1997-05-25", "1997-05-26"];
    let compared = world.admin.compare_periods(&task, weeks).await.unwrap();
    assert_eq!((compared.rounds, compared.differences[0].difference), (3, Some(0.0)));

    let total = world.admin.roll_ups(&task, all, None).await.unwrap().remove(0);
    let notes = total.rolled_up.unwrap().notes;
    assert_eq!(notes[1], "There is no result for 6 of the 10 rounds from the first to the last.");
}
