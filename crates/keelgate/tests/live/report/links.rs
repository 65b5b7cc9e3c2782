//! Every view has a URL.

use super::{ACME_LOGS, Page, crowd};

impl Page {
    /// What the view says, and what its controls show. The order of the graph's arrows says nothing.
    fn state(&self) -> serde_json::Value {
        self.evaluate(
            "[document.title, document.getElementById('view').innerText.split('\\n').sort(),
                ...[...document.querySelectorAll('select, input')].map((it) => [it.value, it.checked])]",
        )
    }
}

#[test]
fn a_view_survives_leaving_the_page_and_opens_from_a_shared_link() {
    let page = Page::of(&crowd(60), &[]);
    let choose_a_cell = || {
        page.follow("nav a[href='#/who-can']");
        page.pick("globex");
        page.pick("acme");
        page.follow("#controllers");
        page.click("#holders .sort");
        page.click("#holders .all");
        page.click("#holders tbody tr:last-child td button");
    };
    let choose_a_path = || {
        page.go("paths", &[("target", ACME_LOGS)]);
        page.click("#sources .filter");
        page.press("user-5");
        page.click(".node[aria-current=false]");
    };
    let choose_a_subject = || page.follow("#sources tbody a");
    let search = || page.search("user-1");
    for choose in [&choose_a_cell as &dyn Fn(), &choose_a_path, &choose_a_subject, &search] {
        choose();
        let (state, link) = (page.state(), page.evaluate("location.href"));
        page.visit("about:blank");
        page.back();
        assert_eq!(page.state(), state, "{link}");
        page.visit("about:blank");
        page.visit(link.as_str().unwrap());
        assert_eq!(page.state(), state, "{link}");
    }
}

#[test]
fn back_returns_to_the_choice_before() {
    let page = Page::of("", &[]);
    page.follow("nav a[href='#/who-can']");
    page.pick("globex");
    let of_globex = page.state();
    page.pick("acme");
    assert_ne!(page.state(), of_globex);
    page.after("history.back()");
    assert_eq!(page.state(), of_globex);
    page.assert_quiet();
}
