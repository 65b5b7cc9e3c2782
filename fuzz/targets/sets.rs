//! The algebra of sets, against brute force. The input is a program for a stack machine. Beside each set on the stack
//! lies a function that decides a tuple by definition, and every tuple of short texts is put to both.

#![no_main]

use std::rc::Rc;
use std::sync::LazyLock;

use keelgate_sets::{Axis, Family, Flag, Pattern, PatternIndex, Set, Sets};

const AXES: [Axis; 2] = [Axis(0), Axis(1)];
const MAX_STEPS: usize = 16;

/// Every text of up to three letters. No pattern has an `x`.
static TEXTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let (mut all, mut done) = (vec![String::new()], 0);
    while all[done].len() < 3 {
        all.extend(['a', 'b', 'x'].map(|letter| format!("{}{letter}", all[done])));
        done += 1;
    }
    all
});

/// For two texts, the values of the two flags under which the tuple is in the set, as one bit for each of the four.
type Judge = Rc<dyn Fn([&str; 2]) -> u8>;

const ALWAYS: u8 = 0b1111;
const FLAGGED: [u8; 2] = [0b1010, 0b1100];

libfuzzer_sys::fuzz_target!(|program: &[u8]| {
    let (sets, mut bytes) = (Sets::new(usize::MAX), program.iter().map(|byte| usize::from(*byte)));
    let flags = ["f", "g"].map(|name| sets.flag(Family::Doubt, name));
    let (mut stack, mut globs) = (Vec::<(Set, Judge)>::new(), Vec::new());
    for _ in 0..MAX_STEPS {
        let Some(byte) = bytes.next() else { break };
        let (axis, count) = (byte >> 3 & 1, byte >> 4);
        let mut pop = || stack.pop().unwrap_or((Set::ALL, Rc::new(|_| ALWAYS)));
        let result: (Set, Judge) = match byte & 7 {
            0 | 1 => {
                let own: Vec<String> = (0..=count).map_while(|_| Some(glob(bytes.next()?, bytes.next()?))).collect();
                globs.extend(own.clone());
                let set = sets.one_of(AXES[axis], own.iter().map(|it| Pattern::wildcard(it)));
                (set, Rc::new(move |tuple| ALWAYS * u8::from(own.iter().any(|it| matches(it, tuple[axis])))))
            }
            2 => (sets.flagged(flags[axis]), Rc::new(move |_| FLAGGED[axis])),
            operation @ 3..=5 => {
                let ((b, in_b), (a, in_a)) = (pop(), pop());
                match operation {
                    3 => (sets.and(a, b), Rc::new(move |tuple| in_a(tuple) & in_b(tuple))),
                    4 => (sets.or(a, b), Rc::new(move |tuple| in_a(tuple) | in_b(tuple))),
                    _ => (sets.minus(a, b), Rc::new(move |tuple| in_a(tuple) & !in_b(tuple))),
                }
            }
            6 => {
                let (set, judge) = pop();
                (sets.not(set), Rc::new(move |tuple| ALWAYS & !judge(tuple)))
            }
            _ => {
                let ((set, judge), text) = (pop(), TEXTS[count].as_str());
                let fixed =
                    move |[first, second]: [&str; 2]| judge(if axis == 0 { [text, second] } else { [first, text] });
                (sets.fix(set, AXES[axis], text), Rc::new(fixed))
            }
        };
        stack.push(result);
    }
    if let Some((set, judge)) = stack.pop() {
        check_set(&sets, set, &judge, flags, !globs.iter().any(|it| it.contains('?')));
    }
    check_patterns(&globs);
});

/// Up to five places. A `?` is rare, since with one some answers may be too careful.
fn glob(shape: usize, letters: usize) -> String {
    let letter = |place: usize| match (letters | shape >> 3 << 8) >> (2 * place) & 3 {
        3 if shape >= 0xe0 => '?',
        number => ['a', 'b', '*', '*'][number],
    };
    (0..(shape & 7).min(5)).map(letter).collect()
}

fn matches(glob: &str, text: &str) -> bool {
    match glob.split_at_checked(1) {
        None => text.is_empty(),
        Some(("*", rest)) => (0..=text.len()).any(|skipped| matches(rest, &text[skipped..])),
        Some(("?", rest)) => !text.is_empty() && matches(rest, &text[1..]),
        Some((first, rest)) => text.strip_prefix(first).is_some_and(|text| matches(rest, text)),
    }
}

fn check_set(sets: &Sets, open: Set, judge: &Judge, flags: [Flag; 2], is_exact: bool) {
    // The judge's bit for when only the first flag is set.
    const SETTLED: u8 = 0b0010;
    let set = sets.settle(open, Family::Doubt, &[flags[0]].into());
    let [sure, _, possible] = sets.grade(open).0;
    let rows = sets.any(sets.cover(set).iter().map(|row| sets.product(row)));
    let (whole, projected) = (sets.any(sets.split(set, AXES[0])), sets.exists(set, AXES[1]..=AXES[1]));
    let is_empty = sets.is_empty(set);
    for first in TEXTS.iter() {
        let rests = [set, whole, sure, possible, rows, projected].map(|set| sets.fix(set, AXES[0], first));
        for second in TEXTS.iter() {
            let [set, whole, sure, possible, rows, projected] =
                rests.map(|it| sets.fix(it, AXES[1], second) == Set::ALL);
            let wanted = judge([first, second]);
            let holds = wanted & SETTLED != 0;
            assert_eq!([set, whole, sure, possible], [holds, holds, wanted == ALWAYS, wanted != 0], "{first} {second}");
            assert!(!holds || (rows && projected && !is_empty), "{first} {second}");
        }
    }
    if is_exact {
        let witness = sets.witness(set);
        assert_eq!(witness.is_none(), is_empty);
        assert!(witness.is_none_or(|point| judge(AXES.map(|axis| point.text(axis))) & SETTLED != 0));
    }
}

fn check_patterns(globs: &[String]) {
    let [first, .., last] = globs else { return };
    let [a, b] = [first, last].map(|it| Pattern::wildcard(it));
    let (both, mut index) = (a.intersection(&b), PatternIndex::default());
    globs.iter().for_each(|glob| index.insert(&Pattern::wildcard(glob), glob));
    for text in TEXTS.iter() {
        let [in_a, in_b] = [first, last].map(|it| matches(it, text));
        assert!(both.as_ref().is_none_or(|both| both.iter().any(|it| it.matches(text)) == (in_a && in_b)));
        assert!(!a.includes(&b) || in_a || !in_b);
        assert_eq!(index.find(text).count(), globs.iter().filter(|it| matches(it, text)).count());
    }
}
