//! Terms, invitations and applications, with each guard tried by the party that it stops.

use futures::future::join_all;
use heli_admin::{Admin, NewPopulation};
use heli_api::Reason::*;
use heli_api::Role::{Aggregator, Decryptor};
use heli_api::proto::ApplicationState::{Accepted, Declined, Waiting};
use heli_api::proto::*;
use heli_api::{Admission, Descriptor, Invitation, Terms, call};
use heli_task::{Budget, Floor, Span};

use crate::harness::{DAY, World, name, reason, refusal};

/// A world whose decryptor has the default terms, with these changes.
async fn with_terms(change: impl FnOnce(&mut Terms)) -> World {
    let world = World::new().await;
    let endpoint = world.decryptor.access().endpoint().unwrap();
    let mut terms = Terms {
        address: Peer { url: endpoint.url, tls_roots: endpoint.tls_roots.unwrap() },
        admissions: vec![Admission::Open],
        issuers: Vec::new(),
        floor: Floor::DEFAULT,
        budget: Budget::DEFAULT,
        quotas: Terms::DEFAULT_QUOTAS,
        max_uninvited: 0,
    };
    change(&mut terms);
    world.admin.call(Decryptor, PublishTermsRequest { terms: Some(terms.into()) }).await.unwrap();
    world
}

async fn invite(world: &World) -> (i64, Invitation) {
    let request = CreateInvitationRequest { invitee: "Shop".into(), lifetime: DAY };
    let made = world.admin.call(Decryptor, request).await.unwrap();
    (made.id, made.invitation.parse().unwrap())
}

/// An owner, who has no token for the decryptor.
fn owner(world: &World, population: &str) -> Admin {
    let mut admin = world.admin.clone();
    admin.profile.decryptor.token = None;
    admin.profile.population = Some(name(population));
    admin
}

fn usual(_: &mut NewPopulation, _: &mut PopulationSettings) {}

async fn apply(
    world: &World,
    population: &str,
    invitation: &Invitation,
    change: impl FnOnce(&mut NewPopulation, &mut PopulationSettings),
) -> anyhow::Result<Decision> {
    let owner = owner(world, population);
    let offer = owner.offer(invitation.clone()).await?;
    let mut new = NewPopulation::open(&name(population), Floor::DEFAULT);
    let mut settings = PopulationSettings::default();
    change(&mut new, &mut settings);
    let descriptor = owner.describe_for(&offer, new).await?;
    owner.sign_up(&offer, &descriptor, settings, "a note".into()).await
}

async fn served(world: &World, role: heli_api::Role) -> usize {
    world.admin.populations(role, None).await.unwrap().len() - 1
}

async fn link_problem(world: &World, population: &str) -> heli_api::Reason {
    let request = CheckLinksRequest { population: population.into() };
    world.admin.call(Aggregator, request).await.unwrap().links[0].reason()
}

async fn newest_application(world: &World) -> i64 {
    world.admin.call(Decryptor, ListApplicationsRequest {}).await.unwrap().applications[0].id
}

async fn decide(
    world: &World,
    id: i64,
    approve: bool,
) -> anyhow::Result<DecideApplicationResponse> {
    world.admin.call(Decryptor, DecideApplicationRequest { id, approve, reply: "why".into() }).await
}

#[tokio::test]
async fn an_invitation_lets_in_one_population_however_many_race_for_it() {
    let world = with_terms(|_| {}).await;
    let (_, invitation) = invite(&world).await;
    let names = Vec::from_iter((0..8).map(|index| format!("shop-{index}")));
    let outcomes = join_all(names.iter().map(|name| apply(&world, name, &invitation, usual))).await;
    let winner = &names[outcomes.iter().position(Result::is_ok).unwrap()];
    let refused =
        outcomes.into_iter().filter(Result::is_err).map(|outcome| refusal(outcome).reason);
    assert_eq!(Vec::from_iter(refused), [InvalidInvitation; 7]);
    assert_eq!([served(&world, Aggregator).await, served(&world, Decryptor).await], [1, 1]);
    assert_eq!(link_problem(&world, winner).await, Unspecified);

    let again = apply(&world, winner, &invitation, usual).await.unwrap();
    assert_eq!((again.state(), again.quotas), (Accepted, Some(Terms::DEFAULT_QUOTAS)));

    // Applying again does not bring back a token that the operator has revoked.
    let population = again.served_as;
    let tokens =
        world.admin.call(Decryptor, ListTokensRequest { population: population.clone() }).await;
    let id = tokens.unwrap().tokens[0].id;
    world.admin.call(Decryptor, RevokeTokenRequest { population, id }).await.unwrap();
    apply(&world, winner, &invitation, usual).await.unwrap();
    assert_eq!(link_problem(&world, winner).await, InvalidToken);
}

#[tokio::test]
async fn no_one_joins_with_an_invitation_that_is_withdrawn_expired_missing_or_guessed() {
    let world = with_terms(|_| {}).await;
    let (id, withdrawn) = invite(&world).await;
    world.admin.call(Decryptor, RevokeInvitationRequest { id }).await.unwrap();
    assert_eq!(refusal(apply(&world, "shop", &withdrawn, usual).await).reason, InvalidInvitation);
    let (_, mut invitation) = invite(&world).await;
    world.advance_clock(DAY + 1);
    assert_eq!(refusal(apply(&world, "shop", &invitation, usual).await).reason, InvalidInvitation);
    invitation.code.clear();
    assert_eq!(refusal(apply(&world, "shop", &invitation, usual).await).reason, InvalidInvitation);

    let mut reasons = Vec::new();
    for guess in 0..25 {
        invitation.code = format!("{guess:032x}");
        reasons.push(refusal(apply(&world, "shop", &invitation, usual).await).reason);
    }
    assert_eq!((reasons[0], reasons[24]), (InvalidInvitation, RateLimited));
    assert_eq!([served(&world, Aggregator).await, served(&world, Decryptor).await], [0, 0]);
    // The guesses do not keep out an owner who is invited.
    let (_, invitation) = invite(&world).await;
    assert_eq!(apply(&world, "shop", &invitation, usual).await.unwrap().state(), Accepted);
}

#[tokio::test]
async fn an_owner_sends_nothing_to_a_server_with_another_key() {
    let world = with_terms(|_| {}).await;
    let (_, real) = invite(&world).await;
    let other = Invitation::new(real.decryptor.clone(), &[7; 32], real.code.clone());
    let error = apply(&world, "shop", &other, usual).await.unwrap_err();
    assert!(error.to_string().contains("does not have the key"), "{error}");
    assert!(
        world
            .admin
            .call(Decryptor, ListApplicationsRequest {})
            .await
            .unwrap()
            .applications
            .is_empty()
    );
}

#[tokio::test]
async fn whatever_is_looser_than_the_terms_waits_with_its_concern() {
    type Change = fn(&mut NewPopulation, &mut PopulationSettings);
    let world = with_terms(|_| {}).await;
    let (_, invitation) = invite(&world).await;
    let cases: [(&str, Change); 8] = [
        ("epsilon", |new, _| new.floor.max_epsilon = Some("1.5".parse().unwrap())),
        ("99", |new, _| new.floor.min_participants = 99),
        ("could give up", |new, _| new.budget.as_mut().unwrap().epsilon = "4.1".parse().unwrap()),
        ("could give up", |new, _| new.budget.as_mut().unwrap().period = Span(6 * DAY)),
        ("no budget", |new, _| {
            *new = NewPopulation::new(&name("shop"), "https://127.0.0.1:1".into(), Floor::DEFAULT);
            new.budget = None;
            new.max_silence = None;
        }),
        ("can invent clients", |new, _| {
            new.admission = Admission::Independent;
            new.issuer = "https://127.0.0.1:1".into();
        }),
        ("1,000,001 devices", |_, settings| settings.max_registrations = 1_000_001),
        ("1 streams", |_, settings| settings.max_streams = 1),
    ];
    for (concern, change) in cases {
        let decision = apply(&world, "shop", &invitation, |new, settings| {
            change(new, settings);
            if !new.issuer.is_empty() {
                settings.issuer_keys = world.issuer.jwks();
            }
        });
        let decision = decision.await.unwrap();
        assert_eq!(decision.state(), Waiting, "{concern}");
        assert!(decision.concerns.concat().contains(concern), "{concern}: {:?}", decision.concerns);
    }
    assert_eq!([served(&world, Aggregator).await, served(&world, Decryptor).await], [0, 0]);
}

#[tokio::test]
async fn an_approval_is_for_the_application_that_the_operator_read() {
    let world = with_terms(|_| {}).await;
    let (_, invitation) = invite(&world).await;
    let asking = |devices| {
        move |_: &mut NewPopulation, settings: &mut PopulationSettings| {
            settings.max_registrations = devices
        }
    };
    apply(&world, "shop", &invitation, asking(2_000_000)).await.unwrap();
    let read = newest_application(&world).await;
    apply(&world, "shop", &invitation, asking(9_000_000)).await.unwrap();
    assert_eq!(refusal(decide(&world, read, true).await).reason, UnknownApplication);

    decide(&world, newest_application(&world).await, false).await.unwrap();
    let declined = apply(&world, "shop", &invitation, asking(9_000_000)).await.unwrap();
    assert_eq!((declined.state(), declined.reply.as_str()), (Declined, "why"));

    let (_, invitation) = invite(&world).await;
    apply(&world, "shop", &invitation, asking(2_000_000)).await.unwrap();
    decide(&world, newest_application(&world).await, true).await.unwrap();
    // Asking for more afterwards changes nothing.
    let accepted = apply(&world, "shop", &invitation, asking(9_000_000)).await.unwrap();
    assert_eq!((accepted.state(), accepted.quotas.unwrap().registrations), (Accepted, 2_000_000));
    assert_eq!(link_problem(&world, "shop").await, Unspecified);
}

#[tokio::test]
async fn open_terms_take_only_so_many_strangers() {
    let world = with_terms(|terms| terms.max_uninvited = 2).await;
    let open = world
        .admin
        .call(Decryptor, ShowTermsRequest {})
        .await
        .unwrap()
        .open_invitation
        .parse()
        .unwrap();
    let outcomes =
        join_all(["a", "b", "c", "d"].map(|name| apply(&world, name, &open, usual))).await;
    let mut states = Vec::from_iter(outcomes.into_iter().map(|outcome| outcome.unwrap().state()));
    states.sort();
    assert_eq!(states, [Waiting, Waiting, Accepted, Accepted]);
}

#[tokio::test]
async fn a_stranger_cannot_apply_for_anothers_population_with_a_token_of_its_own() {
    let world = with_terms(|terms| terms.max_uninvited = 10).await;
    let keys = [
        world.admin.signing_key(Aggregator).await.unwrap(),
        world.admin.signing_key(Decryptor).await.unwrap(),
    ];
    let descriptor: Descriptor =
        NewPopulation::open(&name("shop"), Floor::DEFAULT).describe(keys[0], &keys[1..]).unwrap();
    let application = PopulationApplication {
        name: "shop".into(),
        population_descriptor: Some(descriptor.into()),
        release_token_hash: vec![1; 32],
        ..Default::default()
    };
    let forged = application.sign(String::new(), &ed25519_dalek::SigningKey::from_bytes(&[9; 32]));
    assert_eq!(reason(call(world.decryptor.channel(), forged).await), InvalidSignature);

    let mut altered = application.sign(String::new(), &world.aggregator.signing_key().await);
    *altered.application.last_mut().unwrap() ^= 1;
    assert_eq!(reason(call(world.decryptor.channel(), altered).await), InvalidSignature);
    assert_eq!(served(&world, Decryptor).await, 0);
}

#[tokio::test]
async fn a_listed_issuer_is_no_pass_for_an_owner_who_picks_how_its_credentials_are_read() {
    const ISSUER: &str = "https://127.0.0.1:1";
    type Change = fn(&mut NewPopulation);
    let world = with_terms(|terms| {
        terms.admissions = vec![Admission::Owner, Admission::Independent];
        terms.issuers = vec![ISSUER.into()];
    })
    .await;
    let (_, invitation) = invite(&world).await;
    let cases: [(&str, Change); 3] = [
        ("by the claim \"jti\"", |new| new.subject_claim = Some("jti".into())),
        ("decryptor's audience", |new| new.audiences = vec![(Decryptor, "the-owners-own".into())]),
        ("shut out", |new| {
            new.admission = Admission::Owner;
            new.audiences = vec![(Aggregator, "heli:decryptor:rival".into())];
        }),
    ];
    for (concern, change) in cases {
        let decision = apply(&world, "shop", &invitation, |new, settings| {
            *new = NewPopulation::new(&name("shop"), ISSUER.into(), Floor::DEFAULT);
            settings.issuer_keys = world.issuer.jwks();
            change(new);
        });
        let Decision { concerns, .. } = decision.await.unwrap();
        assert!(concerns.len() == 1 && concerns[0].contains(concern), "{concerns:?}");
    }
}

#[tokio::test]
async fn an_invitation_buys_only_so_many_applications_an_hour() {
    let world = with_terms(|_| {}).await;
    let (_, invitation) = invite(&world).await;
    let request = ApplyRequest { invitation_code: invitation.code, ..Default::default() };
    let mut reasons = Vec::new();
    for _ in 0..65 {
        reasons.push(reason(call(world.decryptor.channel(), request.clone()).await));
    }
    assert_eq!((reasons[59], reasons[64]), (InvalidRequest, RateLimited));
}
