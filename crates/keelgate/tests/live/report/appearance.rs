//! Themes, contrast, narrow screens and paper.

use keelgate_lab::Browser;

use super::{ACME_LOGS, INTRUSION, Page, REMOTE_CHAIN, crowd};

/// WCAG's least ratio for small text.
const SOUND_CONTRAST: f64 = 4.5;

const VIEWS: [(&str, &[(&str, &str)]); 10] = [
    ("overview", &[]),
    ("paths", &[]),
    ("paths", &[("target", ACME_LOGS)]),
    ("subjects", &[]),
    ("subject", &[("name", "Group support")]),
    ("who-can", &[("namespace", "globex")]),
    ("tenants", &[]),
    ("findings", &[]),
    ("chain", &[]),
    ("search", &[("q", "acme")]),
];

/// The lightness of the page, and the worst contrast of any text with what lies behind it.
const MEASURE: &str = "(() => {
    const luminance = (colour) => {
        const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
        const [red, green, blue] = colour.match(/[\\d.]+/g).map((part) => linear(part / 255));
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
    };
    const behind = (element) => {
        if (!element) return 'rgb(255, 255, 255)';
        if (element.matches('.node')) return getComputedStyle(element.querySelector('rect')).fill;
        const colour = getComputedStyle(element).backgroundColor;
        return colour === 'rgba(0, 0, 0, 0)' ? behind(element.parentElement) : colour;
    };
    const hasText = (element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
    const ratios = [...document.querySelectorAll('body :not(script, noscript, title)')].filter(hasText).map((it) => {
        const ink = getComputedStyle(it)[it instanceof SVGElement ? 'fill' : 'color'];
        const pair = [luminance(ink) + 0.05, luminance(behind(it)) + 0.05];
        return Math.max(...pair) / Math.min(...pair);
    });
    return [luminance(behind(document.body)), Math.min(...ratios)];
})()";

#[track_caller]
fn is_dark(page: &Page) -> bool {
    let [lightness, contrast]: [f64; 2] = serde_json::from_value(page.evaluate(MEASURE)).unwrap();
    assert!(contrast >= SOUND_CONTRAST, "{contrast}");
    lightness < 0.5
}

#[test]
fn the_theme_follows_the_system_until_it_is_switched_and_paper_is_light() {
    let page = Page::of(&[INTRUSION, REMOTE_CHAIN].concat(), &[]);
    for (view, choices) in VIEWS {
        page.go(view, choices);
        page.emulate("screen", "light");
        assert!(!is_dark(&page));
        page.emulate("screen", "dark");
        assert!(is_dark(&page));
    }
    page.click("#theme");
    assert!(!is_dark(&page));
    page.emulate("screen", "light");
    page.click("#theme");
    assert!(is_dark(&page));
    assert_eq!(page.evaluate("document.getElementById('theme').ariaChecked"), "true");

    page.emulate("print", "dark");
    assert!(!is_dark(&page));
    page.assert_quiet();
}

#[test]
fn paper_has_the_whole_chosen_answer_and_no_other() {
    let page = Page::of(&crowd(180), &[]);
    page.go("who-can", &[("namespace", "acme")]);
    assert_eq!(page.texts("#holders tbody tr").len(), 50);
    // What the browser lays out for the printer is gone once it has printed.
    let record = "addEventListener('beforeprint', () => (window.printed = document.querySelector('main').innerText))";
    page.evaluate(record);
    page.print();
    let printed = page.evaluate("printed").as_str().unwrap().to_owned();
    assert_eq!(printed.matches("RoleBinding acme/neighbour -> edit").count(), 180);
    assert!(printed.contains("system:masters") && !printed.contains("deny-bypassed"), "{printed}");
    assert_eq!(page.texts("#holders tbody tr").len(), 50);

    page.go("paths", &[("target", ACME_LOGS)]);
    page.print();
    let steps = page.evaluate("printed").as_str().unwrap().matches("by RoleBinding acme/neighbour").count();
    assert_eq!(steps, 180);
    page.assert_quiet();
}

#[test]
fn on_a_phone_only_the_graph_and_the_matrix_scroll_sideways_and_the_target_is_in_view() {
    let page = Page::of(INTRUSION, &[]);
    page.resize(360, 740);
    let scrolling = "[document.documentElement, ...document.querySelectorAll('main div')]
        .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.className || it.tagName)";
    let mut all = Vec::new();
    for (view, choices) in VIEWS {
        page.go(view, choices);
        all.extend(serde_json::from_value::<Vec<String>>(page.evaluate(scrolling)).unwrap());
    }
    assert_eq!(all, ["graph", "grid"]);
    page.go("paths", &[("target", ACME_LOGS)]);
    assert!(page.is_in_window(".node.goal"));
    page.assert_shows(".node .name", "…");
    page.assert_quiet();
}

#[test]
fn a_chosen_cell_and_its_explanation_are_both_in_view() {
    let page = Page::of(&crowd(60), &[]);
    for (width, height) in [(1280, 800), (390, 700)] {
        page.resize(width, height);
        page.go("who-can", &[("namespace", "acme")]);
        page.click("#holders td button");
        for row in [0, 15, 15] {
            page.press(&Browser::DOWN.repeat(row));
            assert!(page.is_in_window("#cell") && page.is_in_window("td [aria-current]"), "{width}, {row}");
            let [cell, explanation] = ["td [aria-current]", "#cell"]
                .map(|it| page.evaluate(&format!("document.querySelector('{it}').getBoundingClientRect().toJSON()")));
            assert!(cell["bottom"].as_f64() <= explanation["top"].as_f64().map(|it| it + 1.0), "{width}, {row}");
        }
    }
    page.assert_quiet();
}
