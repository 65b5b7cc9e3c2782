// The list of subjects, and all that is known of one of them.

import { addressOf, choice } from "../address.js";
import {
  CLUSTER_ADMIN,
  citationsText,
  EVERYONE,
  filled,
  parties,
  partiesByKey,
  partyText,
  remembered,
  report,
  targetsByName,
} from "../data.js";
import { badge, cutNotice, empty, heading, html, link, notice, quiet, withCode } from "../dom.js";
import { actingAs, narrowerThan } from "../kin.js";
import { cited, partyLink, subjectAddress, subjectNamed, targetLink, withLinks } from "../names.js";
import { doubtLine } from "../path.js";
import { ANSWER_ORDER, reachedBy, reachedByAny, routesTo, sourceParties } from "../routes.js";
import { naturally, routeColumns, table } from "../table.js";

/** @typedef {{grant: Grant, right: Right, verbs: string, objects: string}} HeldRight */

const OUTSIDERS = ["OIDCProvider", "SAMLProvider", "AWSAccount", "Public"];

/**
 * Undefined for a party that a limit left without.
 * @param {number} party
 * @returns {Listing | undefined}
 */
export const listingOf = (party) => report.distinctListings[report.listings[party]];

/** How surely each source becomes cluster-admin. */
const adminAnswers = remembered(() => new Map(routesTo(CLUSTER_ADMIN).map((route) => [route.source, route.answer])));

/** @returns {View} */
export function subjectsView() {
  const rows = parties.toSorted((a, b) => naturally(a.kind, b.kind) || naturally(a.name, b.name));
  const admin = (/** @type {Party} */ party) => adminAnswers(null).get(actingAs(party).id);
  const ownGrants = (/** @type {Party} */ party) =>
    listingOf(party.id)?.grants.filter((grant) => report.grants[grant][3] === undefined).length;
  /** @type {import("../table.js").Column<Party>[]} */
  const columns = [
    {
      title: "Name",
      cell: ({ id, name }) => link(subjectAddress(id), html("bdi", {}, name)),
      text: ({ name }) => name,
    },
    { title: "Kind", style: "narrow", cell: ({ kind }) => kind, text: ({ kind }) => kind },
    {
      title: "Own grants",
      style: "narrow minor",
      cell: (it) => ownGrants(it)?.toString(),
      rank: (it) => -(ownGrants(it) ?? 0),
    },
    {
      title: "To cluster-admin",
      style: "narrow",
      cell: (party) => admin(party) && badge(admin(party) ?? "", admin(party) ?? ""),
      rank: (party) => ANSWER_ORDER[admin(party) ?? "no"],
    },
  ];
  const about = "Every user, group, service account and IAM principal that the inputs name, or that a path passes.";
  return {
    title: "Subjects",
    content: [heading("Subjects", about), table({ id: "subjects", noun: "subjects", rows, columns })],
  };
}

/** What holds for someone whom the inputs do not name. */
export const ofTheUnnamed = () => [
  "Someone whom the inputs do not name still has the rights of their groups, of any pattern that they fit, and of ",
  subjectNamed("Group", EVERYONE),
  ".",
];

/** @returns {View} */
export function subjectView() {
  const party = partiesByKey.get(choice("name"));
  const back = html("p", { class: "back" }, link(addressOf("subjects"), "All subjects"));
  if (!party) {
    const absent = empty("This page has no such subject. ", ...ofTheUnnamed());
    return { title: choice("name"), content: [back, heading(choice("name")), absent] };
  }
  const title = html("span", {}, html("span", { class: "kind" }, party.kind), " ", html("bdi", {}, party.name));
  const asTarget = targetsByName.has(party.name) && party.kind === "IAMRole";
  // An outsider has rights of its own only where a mapping lets its whole account log in.
  const hasLogin = !OUTSIDERS.includes(party.kind) || listingOf(party.id)?.grants.length;
  const content = [
    back,
    heading(
      title,
      remarkOn(actingAs(party)),
      asTarget && link(addressOf("paths", { target: party.name }), "Who can become it"),
    ),
    html("h3", { class: "part" }, "What it gets to, by any path"),
    ...reachPart(actingAs(party)),
    ...(hasLogin ? [html("h3", { class: "part" }, "Its rights in the cluster"), ...rightsPart(party)] : []),
  ];
  return { title: `${party.kind} ${party.name}`, content };
}

/** @param {Party} party */
function remarkOn({ id, kind }) {
  if (!sourceParties.has(id)) {
    return "No binding names it by itself. Its paths are those of whoever acts as it, with the groups that they bring. Its rights are without those groups. ";
  }
  if (kind === "User") return "Who is in which group is not among the inputs, so its groups may give it more. ";
  if (kind === "Group") return "What any member has, whatever its other groups. ";
  if (!OUTSIDERS.includes(kind)) return "";
  return "An ordinary holder of this name. Narrower claims, and the users and roles of an account, are subjects of their own. ";
}

/** @param {Party} party */
function reachPart(party) {
  const rows = reachedBy(party.id);
  if (!rows) return [empty(...withCode("This page has no paths from it. `keelgate reach --from` finds them."))];
  const own = new Map(rows.map((row) => [row.target, row]));
  const isMore = (/** @type {Reached} */ { target, isWhole, route }) => {
    const known = own.get(target);
    return !known || (ANSWER_ORDER[route.answer] - ANSWER_ORDER[known.route.answer] || +known.isWhole - +isWhole) < 0;
  };
  const more = reachedByAny(narrowerThan(party)).filter(isMore);
  const isOfCluster = ["User", "Group", "ServiceAccount"].includes(party.kind);
  const unreadLogins = !isOfCluster && report.about.unreadLogins;
  const lead = rows.length ? "There may be more" : "That is unknown";
  const nothing = more.length
    ? ["Nothing by this name alone."]
    : [
        "It reaches no Secret, no role and nothing in AWS, and cannot become cluster-admin. ",
        link(addressOf("coverage"), "Coverage"),
        " says what was not read.",
      ];
  const none = () =>
    report.about.doubts.length ? notice("That is unknown: no path was found in what was read.") : empty(...nothing);
  /** @type {import("../table.js").Column<Reached>} */
  const who = {
    title: "As",
    cell: ({ route }) => partyLink(route.source),
    text: ({ route }) => partyText(route.source),
  };
  const aboutMore = more.some(({ target }) => target === CLUSTER_ADMIN) ? ", and can become cluster-admin" : "";
  return [
    unreadLogins && notice(...withCode(`${lead}: ${unreadLogins}.`)),
    more.length > 0 && notice(`Some who fit this name may get further${aboutMore}: see below.`),
    rows.length ? reachedTable("reached", rows) : !unreadLogins && none(),
    more.length > 0 && html("h3", { class: "part" }, "What more it gets to, if it is also one of these"),
    more.length > 0 && reachedTable("reached-further", more, [who]),
  ];
}

/** @type {(id: string, rows: Reached[], more?: import("../table.js").Column<Reached>[]) => HTMLElement} */
function reachedTable(id, rows, more = []) {
  const name = (/** @type {Reached} */ { target }) => report.targetNames[target];
  rows.sort(
    (a, b) =>
      Number(b.target === CLUSTER_ADMIN) - Number(a.target === CLUSTER_ADMIN) ||
      ANSWER_ORDER[a.route.answer] - ANSWER_ORDER[b.route.answer] ||
      a.route.steps.length - b.route.steps.length ||
      naturally(name(a), name(b)),
  );
  /** @type {import("../table.js").Column<Reached>[]} */
  const columns = [
    { title: "Target", cell: (it) => [targetLink(name(it)), !it.isWhole && quiet(" at least in part")], text: name },
    ...more,
    ...routeColumns((/** @type {Reached} */ { route }) => route),
  ];
  return table({ id, noun: "targets", rows, columns, atFirst: 15 });
}

/** @param {Party} party */
function rightsPart(party) {
  const listing = listingOf(party.id);
  if (!listing)
    return [
      cutNotice({ items: report.listings, omitted: parties.length - report.listings.length }, "subjects’ rights"),
    ];
  if (listing.cannotLogIn) return [empty("None: nothing maps it to a user, so it cannot log in.")];
  // What it has by its own name comes before what everyone has.
  const grants = listing.grants.map((at) => report.grants[at]);
  const commonness = (/** @type {Grant} */ grant) => {
    const group = parties[grant[3] ?? -1]?.name;
    return group === undefined ? 0 : ["system:serviceaccounts", EVERYONE].indexOf(group) + 2;
  };
  const rows = grants
    .sort((a, b) => commonness(a) - commonness(b))
    .flatMap((grant) =>
      report.lists[grant[2]].map((at) => {
        const [verbs, objects] = filled(report.rights[at].requests, [report.texts[grant[1]]]).split(/ on (.*)/s);
        return { grant, right: report.rights[at], verbs, objects };
      }),
    );
  const open = report.texts[listing.open ?? -1];
  return [
    ...(listing.notes ?? []).map((note) => html("p", { class: "aside" }, ...withLinks(report.texts[note]), ".")),
    open && notice(`${rows.length ? "There may be more" : "That is unknown"}: ${open}.`),
    rows.length ? table({ id: "rights", noun: "rights", rows, columns: RIGHT_COLUMNS }) : !open && empty("None."),
  ];
}

/** @param {HeldRight} row */
const exceptionsOf = ({ grant, right }) => right.except.map((it) => `except ${filled(it, [report.texts[grant[1]]])}`);

/** @type {import("../table.js").Column<HeldRight>[]} */
const RIGHT_COLUMNS = [
  { title: "Verbs", style: "verbs", cell: ({ verbs }) => verbs, text: ({ verbs }) => verbs },
  {
    title: "On",
    style: "wide",
    cell: (row) => [
      html("div", { class: "objects" }, ...withLinks(row.objects)),
      ...exceptionsOf(row).map((text) => html("div", { class: "except" }, text)),
      ...row.right.doubts.map((doubt) => doubtLine(report.texts[doubt])),
    ],
    text: (row) => [row.objects, ...exceptionsOf(row)].join(" "),
  },
  {
    title: "Answer",
    style: "narrow",
    cell: ({ right }) => badge(right.answer, right.answer),
    text: ({ right }) => right.answer,
    rank: ({ right }) => ANSWER_ORDER[right.answer],
  },
  {
    title: "By",
    style: "grant",
    cell: ({ grant: [citation, , , group] }) => [
      html("div", { class: "by" }, ...(citation === null ? ["nothing that was read"] : cited(citation))),
      group !== undefined && html("div", { class: "via" }, "through ", partyLink(group)),
    ],
    text: ({ grant: [citation, , , group] }) =>
      `${citationsText(citation === null ? [] : [citation])} ${parties[group ?? -1]?.name ?? ""}`,
  },
];
