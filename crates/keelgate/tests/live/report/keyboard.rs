//! Using the page with no mouse.

use keelgate_lab::Browser;

use super::{ACME_LOGS, Page, crowd};

impl Page {
    fn has_focus_in(&self, selector: &str) -> bool {
        self.evaluate(&format!("document.activeElement.matches('{selector}')")) == true
    }

    #[track_caller]
    fn tab_to(&self, selector: &str) {
        let is_reached = (0..30).any(|_| {
            self.press(Browser::TAB);
            self.has_focus_in(selector)
        });
        assert!(is_reached, "Tab never reaches {selector}");
    }
}

#[test]
fn tab_and_arrows_walk_the_graph_and_the_matrix() {
    let page = Page::of("", &[]);
    page.press(Browser::TAB);
    assert!(page.has_focus_in(".skip"));
    page.tab_to("#theme");
    assert_eq!(page.evaluate("getComputedStyle(document.activeElement).outlineStyle"), "solid");

    page.go("paths", &[("target", ACME_LOGS)]);
    assert!(page.has_focus_in("h2"));
    page.tab_to(".node");
    page.assert_shows("#path h3", "saml-provider/staff");
    page.press(&Browser::RIGHT.repeat(3));
    page.assert_shows("#path h3", "User ci");
    page.press(Browser::DOWN);
    page.assert_shows("#path h3", "Group deployers");
    assert_eq!(page.texts("#path li").len(), 3);
    assert_eq!(page.evaluate("getComputedStyle(document.querySelector('.node:focus rect')).strokeWidth"), "3.5px");

    page.press(Browser::TAB);
    assert!(page.has_focus_in("#path a"), "the graph is one stop");
    page.tab_to("#sources summary");
    page.press(Browser::ENTER);
    page.settle();
    page.assert_shows("#sources li", "by statement 1 of inline policy");

    page.go("who-can", &[]);
    page.tab_to("#namespace");
    page.press("g");
    page.settle();
    assert!(page.has_focus_in("#namespace"));
    page.tab_to("td button");
    page.press(Browser::DOWN);
    page.assert_shows("#cell", "tenant-secrets");
    page.press(&[Browser::RIGHT, Browser::RIGHT, Browser::RIGHT, Browser::LEFT].concat());
    page.assert_shows("#cell h3", "Group support");
    page.assert_shows("#cell p", "create pods in namespace globex");
    page.assert_quiet();
}

#[test]
fn search_spans_the_views_and_leads_to_what_it_finds() {
    let page = Page::of(&crowd(12), &[]);
    page.search("SUPPORT");
    let sections = page.texts("#results h3").concat();
    assert!(["Subjects", "Findings", "Chain"].iter().all(|name| sections.contains(name)), "{sections}");
    page.assert_shows("[role=status]", "results");
    page.press(&Browser::ENTER.repeat(2));
    page.settle();
    assert_eq!(page.texts("h2"), ["Group support"]);

    page.search("user-1");
    assert_eq!(page.texts("#found-Subjects .hit"), ["user-1", "user-10", "user-11", "user-12"]);
    page.click("h1");
    page.search("\"user-1\"");
    assert_eq!(page.texts(".hit"), ["user-1"]);
    page.press("x");
    page.assert_shows("#results .empty", "still has the rights of their groups");
    page.after("document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape', bubbles: true}))");
    assert_eq!(page.texts("h2"), ["Group support"]);
    page.assert_quiet();
}
