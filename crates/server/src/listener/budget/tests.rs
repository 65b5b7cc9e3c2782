use super::*;

fn budget() -> &'static Budget {
    Box::leak(Box::new(Budget::new(1 << 20, usize::MAX)))
}

fn holding(claim: Claim, kind: Kind, kibibytes: usize) -> Claim {
    claim.set(kind, kibibytes << 10);
    claim
}

fn is_shed(claim: &Claim) -> bool {
    claim.poll_shed(&Context::from_waker(Waker::noop())).is_ready()
}

#[test]
fn a_flood_sheds_its_own_oldest_and_spares_other_listeners_kinds_and_sizes() {
    let budget = budget();
    let others = [(Kind::Idle, 32), (Kind::Authenticated, 32), (Kind::Anonymous, 2), (Kind::Anonymous, 100)]
        .map(|(kind, size)| holding(budget.claim(1), kind, size));
    let elsewhere = holding(budget.claim(2), Kind::Anonymous, 32);
    let flood: Vec<_> = (0..100).map(|_| holding(budget.claim(1), Kind::Anonymous, 32)).collect();
    assert!(!others.iter().any(is_shed) && !is_shed(&elsewhere));
    assert!(flood[..70].iter().all(is_shed) && !flood[80..].iter().any(is_shed));
    assert!(budget.is_crowded());
    drop((flood, others, elsewhere));
    assert_eq!([&budget.live, &budget.leaving].map(|sum| sum.load(Relaxed)), [0, 0]);
}

#[test]
fn a_client_that_keeps_sending_outlives_a_flood_of_its_like_and_one_that_trickles_does_not() {
    let budget = budget();
    let body = || {
        let claim = holding(budget.claim(1), Kind::Anonymous, 32);
        claim.receive(PROGRESS_BYTES);
        claim
    };
    let (sending, trickling) = (body(), body());
    let flood = (0..100).map(|_| {
        sending.receive(PROGRESS_BYTES);
        trickling.receive(1);
        body()
    });
    let _flood: Vec<_> = flood.collect();
    assert_eq!([&sending, &trickling].map(is_shed), [false, true]);
}

#[test]
fn shedding_a_request_closes_its_connection_only_once_it_cannot_be_refused() {
    let connection = budget().claim(1);
    let request = holding(connection.for_request(), Kind::Anonymous, 2048);
    assert_eq!([&request, &connection].map(is_shed), [true, false]);
    request.answer(0);
    request.change_unsent(|_| 1 << 20);
    assert!(is_shed(&connection));
}

#[test]
fn only_an_answer_that_stands_still_ends_its_connection_and_a_user_gets_longer() {
    let (budget, start) = (budget(), Instant::now());
    let [stranger, user, slow, idle] = [Kind::Anonymous, Kind::Authenticated, Kind::Anonymous, Kind::Authenticated]
        .map(|kind| holding(budget.claim(1), kind, 0));
    [&stranger, &user, &slow].iter().for_each(|claim| claim.change_unsent(|_| 1000));
    for second in 0..100 {
        slow.change_unsent(|unsent| unsent - 1);
        budget.sweep(start + Duration::from_secs(second));
        assert_eq!([&stranger, &user, &slow, &idle].map(is_shed), [second > 10, second > 60, false, false]);
    }
}

#[tokio::test]
async fn a_users_stalled_stream_is_reset_and_its_connection_stays() {
    let (budget, start) = (budget(), Instant::now());
    let connection = holding(budget.claim(1), Kind::Authenticated, 0);
    let request = Arc::new(connection.for_request());
    request.waive();
    request.answer(0);
    request.change_unsent(|_| 1000);
    let held = Arc::clone(&request);
    let task = tokio::spawn(async move {
        let _held = held;
        std::future::pending::<()>().await;
    });
    request.set_task(task.abort_handle());
    drop(request);
    (0..=61).for_each(|second| budget.sweep(start + Duration::from_secs(second)));
    assert!(tokio::time::timeout(AUTHENTICATED_STALL, task).await.unwrap().unwrap_err().is_cancelled());
    budget.sweep(start + 2 * AUTHENTICATED_STALL);
    assert!(!is_shed(&connection));
}
