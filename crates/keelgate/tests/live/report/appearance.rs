//! Themes, contrast, narrow screens and paper.

use super::{INTRUSION, Page, REMOTE_CHAIN};

/// WCAG's least ratio for small text.
const SOUND_CONTRAST: f64 = 4.5;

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
    page.choose("acme");
    page.emulate("screen", "light");
    assert!(!is_dark(&page));
    page.emulate("screen", "dark");
    assert!(is_dark(&page));
    page.click("#theme");
    assert!(!is_dark(&page));
    page.emulate("screen", "light");
    page.click("#theme");
    assert!(is_dark(&page));
    assert_eq!(page.evaluate("document.getElementById('theme').ariaChecked"), "true");

    page.emulate("print", "dark");
    page.evaluate("dispatchEvent(new Event('beforeprint'))");
    assert!(!is_dark(&page));
    assert_eq!(page.evaluate("document.querySelector('#tenants .steps').checkVisibility()"), true);
    page.assert_quiet();
}

#[test]
fn on_a_phone_only_the_graph_and_the_matrix_scroll_sideways() {
    let page = Page::of(INTRUSION, &[]);
    page.resize(360, 740);
    page.search("acme");
    assert_eq!(page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    let scrolling = "[...document.querySelectorAll('main div')]
        .filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.className).join()";
    assert_eq!(page.evaluate(scrolling), "graph,grid");
    page.assert_quiet();
}
