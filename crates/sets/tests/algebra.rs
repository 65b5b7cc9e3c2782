//! Random expressions, judged by trying every tuple of a small alphabet.
#![allow(clippy::unwrap_used, clippy::indexing_slicing, reason = "a test fails by panicking")]

use std::rc::Rc;

use fastrand::Rng;
use keelgate_sets::{Axis, Family, Flag, Pattern, Set, Sets};

const AXES: [Axis; 2] = [Axis(0), Axis(1)];

fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
    match pattern.split_first() {
        None => text.is_empty(),
        Some((b'*', rest)) => (0..=text.len()).any(|skipped| by_definition(rest, &text[skipped..])),
        Some((b'?', rest)) => !text.is_empty() && by_definition(rest, &text[1..]),
        Some((first, rest)) => text.first() == Some(first) && by_definition(rest, &text[1..]),
    }
}

/// Every text of a, b and x up to this length.
fn texts(length: usize) -> Vec<String> {
    let (mut all, mut done) = (vec![String::new()], 0);
    while all[done].len() < length {
        all.extend(['a', 'b', 'x'].map(|letter| format!("{}{letter}", all[done])));
        done += 1;
    }
    all
}

fn word(rng: &mut Rng, letters: &[u8], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| char::from(*rng.choice(letters).unwrap())).collect()
}

enum Expression {
    Matches(usize, Vec<String>),
    Flag(usize),
    Join(u8, Box<[Expression; 2]>),
}

impl Expression {
    fn random(rng: &mut Rng, depth: u8) -> Self {
        match rng.u8(..8) {
            2.. if depth > 0 => Self::Join(rng.u8(..3), Box::new([(); 2].map(|()| Self::random(rng, depth - 1)))),
            0 => Self::Flag(rng.usize(..3)),
            // A long list makes the other operand a small one, which takes its own way through a merge.
            1 => Self::Matches(
                rng.usize(..2),
                (0..60).map(|_| word(rng, b"abx", 4) + ["", "", "a*"][rng.usize(..3)]).collect(),
            ),
            _ => Self::Matches(rng.usize(..2), vec![word(rng, b"ab*", 3)]),
        }
    }

    fn holds(&self, tuple: [&str; 2], flags: u8) -> bool {
        match self {
            Self::Matches(axis, patterns) => {
                patterns.iter().any(|it| by_definition(it.as_bytes(), tuple[*axis].as_bytes()))
            }
            Self::Flag(number) => flags >> number & 1 == 1,
            Self::Join(0, parts) => parts[0].holds(tuple, flags) && parts[1].holds(tuple, flags),
            Self::Join(1, parts) => parts[0].holds(tuple, flags) || parts[1].holds(tuple, flags),
            Self::Join(_, parts) => parts[0].holds(tuple, flags) && !parts[1].holds(tuple, flags),
        }
    }

    fn set(&self, sets: &Sets, flags: &[Flag]) -> Set {
        match self {
            Self::Matches(axis, patterns) => sets.one_of(AXES[*axis], patterns.iter().map(|it| Pattern::glob(it))),
            Self::Flag(number) => sets.flagged(flags[*number]),
            Self::Join(operation, parts) => [Sets::and, Sets::or, Sets::minus][usize::from(*operation)](
                sets,
                parts[0].set(sets, flags),
                parts[1].set(sets, flags),
            ),
        }
    }
}

fn has(sets: &Sets, set: Set, tuple: [&str; 2]) -> bool {
    sets.fix(sets.fix(set, AXES[1], tuple[1]), AXES[0], tuple[0]) == Set::ALL
}

#[test]
fn every_operation_agrees_with_trying_each_tuple() {
    let (texts, mut empty) = (texts(3), 0);
    for seed in 0..300 {
        let (mut rng, sets) = (Rng::with_seed(seed), Sets::new(usize::MAX));
        let flags = ["f", "g", "h"].map(|name| sets.flag(Family::Fact, name));
        let (expression, values) = (Expression::random(&mut rng, 4), rng.u8(..8));
        let chosen: Rc<[Flag]> = (0..3).filter(|it| values >> it & 1 == 1).map(|it| flags[it]).collect();
        let open = expression.set(&sets, &flags);
        let (set, possible) = (sets.settle(open, Family::Fact, &chosen), sets.either(open, Family::Fact));
        let rows = sets.any(sets.cover(set).iter().map(|row| sets.product(row)));
        let (projected, whole) = (sets.exists(set, AXES[1]..=AXES[1]), sets.any(sets.split(set, AXES[0])));
        assert!(sets.includes(rows, set) && sets.includes(whole, set) && sets.includes(set, whole), "seed {seed}");
        for first in &texts {
            for second in texts.iter().filter(|_| rng.u8(..4) == 0) {
                let tuple = [first.as_str(), second.as_str()];
                let holds = expression.holds(tuple, values);
                assert_eq!(has(&sets, set, tuple), holds, "seed {seed}: {tuple:?}");
                assert_eq!(has(&sets, possible, tuple), (0..8).any(|it| expression.holds(tuple, it)), "seed {seed}");
                assert!(!holds || (has(&sets, projected, tuple) && !sets.is_empty(set)), "seed {seed}: {tuple:?}");
            }
        }
        match sets.witness(set) {
            Some(point) => {
                assert!(expression.holds(AXES.map(|axis| point.text(axis)), values), "seed {seed}: {point:?}")
            }
            None => empty += 1,
        }
        assert_eq!(sets.witness(set).is_none(), sets.is_empty(set), "seed {seed}");
    }
    assert!((20..200).contains(&empty), "{empty}");
}

#[test]
fn an_intersection_matches_what_both_patterns_do() {
    let (mut rng, texts) = (Rng::with_seed(1), texts(5));
    for _ in 0..400 {
        let written = [(); 2].map(|()| word(&mut rng, b"ab**?", 4));
        let [a, b] = written.each_ref().map(|it| Pattern::wildcard(it));
        let both = a.intersection(&b).unwrap();
        for text in &texts {
            let [in_a, in_b] = written.each_ref().map(|it| by_definition(it.as_bytes(), text.as_bytes()));
            assert_eq!(both.iter().any(|it| it.matches(text)), in_a && in_b, "{written:?} {text}");
            assert!(!a.includes(&b) || in_a || !in_b, "{written:?} {text}");
        }
    }
}

#[test]
fn a_witness_that_avoids_one_pattern_does_not_land_on_an_excluded_literal() {
    let sets = Sets::new(usize::MAX);
    let glob = |text| sets.matching(AXES[0], &Pattern::glob(text));
    let set = sets.minus(glob("prod*"), sets.or(glob("*a*"), glob("prod")));
    let text = sets.witness(set).unwrap().text(AXES[0]).to_owned();
    assert!(text.starts_with("prod") && text != "prod" && !text.contains('a'), "{text}");
}

#[test]
fn a_long_run_of_flags_is_settled_for_each_one() {
    let sets = Sets::new(usize::MAX);
    let flags: Vec<Flag> = (0..500).map(|it| sets.flag(Family::Fact, &it.to_string())).collect();
    let even = sets.any(flags.iter().step_by(2).map(|it| sets.flagged(*it)));
    for (number, flag) in flags.iter().enumerate() {
        assert_eq!(sets.settle(even, Family::Fact, &[*flag].into()), Set::from(number % 2 == 0));
    }
}

#[test]
fn patterns_that_exclude_one_another_stay_small_and_others_hit_the_budget() {
    let is_exhausted = |glob: fn(usize) -> String| {
        let sets = Sets::new(500_000);
        let own = |it| sets.and(sets.matching(AXES[0], &Pattern::glob(&glob(it))), sets.is(AXES[1], &it.to_string()));
        sets.any((100..300).map(own));
        sets.is_exhausted()
    };
    assert!(!is_exhausted(|it| format!("*-{it}")) && is_exhausted(|it| format!("*-{it}-*")));
}
