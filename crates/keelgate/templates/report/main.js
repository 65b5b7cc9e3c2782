// The frame around the views: which one is shown, the search box, the theme, and printing.

import { address, addressOf, choice, note } from "./address.js";
import { report } from "./data.js";
import { byId, empty, fill, folded, goTo, html, paper, withCode } from "./dom.js";
import { chainView } from "./views/chain.js";
import { coverageView } from "./views/coverage.js";
import { findingsView } from "./views/findings.js";
import { matrixView } from "./views/matrix.js";
import { overviewView } from "./views/overview.js";
import { pathsView } from "./views/paths.js";
import { searchView } from "./views/search.js";
import { subjectsView, subjectView } from "./views/subjects.js";
import { tenantsView } from "./views/tenants.js";

const VIEWS = new Map(
  Object.entries({
    overview: overviewView,
    paths: pathsView,
    subjects: subjectsView,
    subject: subjectView,
    "who-can": matrixView,
    tenants: tenantsView,
    findings: findingsView,
    chain: chainView,
    coverage: coverageView,
    search: searchView,
  }),
);
const DOUBTED = "More may have access than this page shows: not everything could be read or tried.";
const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** Lays out the view that the URL names. */
function showView() {
  const { view } = address();
  const { title, content } = VIEWS.get(view)?.() ?? { title: "No such view", content: [empty("No such view.")] };
  fill(byId("view"), ...content);
  document.title = `${title} · Keelgate access report`;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = [addressOf(view), addressOf(`${view}s`)].includes(tab.getAttribute("href") ?? "") ? "page" : null;
  }
  if (document.activeElement !== searchBox || view !== "search") searchBox.value = choice("q");
  // A picture that is wider than the window starts at its target, which is on the right.
  for (const graph of document.querySelectorAll(".graph")) graph.scrollLeft = graph.scrollWidth;
}

function followAddress() {
  const control = document.activeElement?.closest("#view :is(select, input)")?.id;
  showView();
  if (control) return byId(control)?.focus();
  scrollTo(0, history.state?.scroll ?? 0);
  if (document.activeElement === searchBox && address().view === "search") return;
  /** @type {HTMLElement | null} */ (document.querySelector("#view h2"))?.focus({ preventScroll: true });
  goTo(choice("at") ? byId(choice("at")) : null);
}

function showAbout() {
  const { inputs, facts, doubts, unreadLogins, version } = report.about;
  const all = [...doubts, ...(unreadLogins ? [`IAM principals may be missing: ${unreadLogins}`] : [])];
  const reasons = all.map((doubt) => html("p", {}, ...withCode(doubt)));
  const names = inputs.flatMap((name) => [", ", html("bdi", {}, name)]).slice(1);
  fill(
    byId("about"),
    html(
      "p",
      {},
      "Describes ",
      ...(names.length ? names : ["Kubernetes’ defaults alone"]),
      ". ",
      ...facts.map((it) => `${it}. `),
    ),
    reasons.length > 0 &&
      html(
        "div",
        { class: "notice" },
        folded([DOUBTED], () => reasons),
      ),
  );
  fill(byId("version"), `Made by Keelgate ${version}.`);
}

function startSearch() {
  searchBox.addEventListener("input", () => {
    if (address().view === "search") note({ q: searchBox.value });
    else history.pushState({ isFromSearchBox: true }, "", addressOf("search", { q: searchBox.value }));
    showView();
  });
  document.addEventListener("keydown", (event) => {
    const stops = [searchBox, ...document.querySelectorAll(".hit")];
    const here = stops.indexOf(/** @type {Element} */ (event.target));
    const move = { ArrowDown: 1, ArrowUp: -1, Enter: here === 0 ? 1 : 0 }[event.key];
    if (here >= 0 && move) goTo(stops[here + move]);
    else if (here >= 0 && event.key === "Escape" && history.state?.isFromSearchBox) history.back();
    else if (
      event.key === "/" &&
      !event.ctrlKey &&
      !event.metaKey &&
      !document.activeElement?.matches("select, [type=search]")
    ) {
      searchBox.focus();
      searchBox.select();
    } else return;
    event.preventDefault();
  });
}

function startTheme() {
  const [system, chosen] = [matchMedia("(prefers-color-scheme: dark)"), document.documentElement.dataset];
  const isDark = () => (chosen.theme ? chosen.theme === "dark" : system.matches);
  const show = () => byId("theme").setAttribute("aria-checked", String(isDark()));
  byId("theme").addEventListener("click", () => {
    chosen.theme = isDark() ? "light" : "dark";
    show();
  });
  system.addEventListener("change", show);
  show();
}

function startNavigation() {
  addEventListener("hashchange", followAddress);
  // Back returns to where the reader was on the page.
  document.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a"))
      history.replaceState({ ...history.state, scroll: scrollY }, "");
  });
  byId("skip").addEventListener("click", () => goTo(byId("view")));
  for (const event of ["beforeprint", "afterprint"]) {
    addEventListener(event, () => {
      paper.isPrinting = event === "beforeprint";
      showAbout();
      showView();
    });
  }
}

startTheme();
startSearch();
startNavigation();
showAbout();
showView();
goTo(choice("at") ? byId(choice("at")) : null);
