// Names as links to their views.

import { addressOf } from "./address.js";
import { parties, partiesByKey, placeOf, report, targetsByName } from "./data.js";
import { html, link, place } from "./dom.js";

export const namespacesByName = new Map(report.matrix.namespaces.items.map((it) => [it.name, it]));

/** @param {number} party */
export const subjectAddress = (party) => addressOf("subject", { name: parties[party].key });

/** @param {number} party */
export function partyLink(party) {
  const { kind, name } = parties[party];
  const own = link(subjectAddress(party), html("bdi", {}, name));
  return html("span", { class: "party" }, html("span", { class: "kind" }, kind), " ", own);
}

/**
 * The party that some text names, in any of the ways in which Keelgate writes one.
 * @type {(kind: string, name: string) => Party | undefined}
 */
function partyNamed(kind, name) {
  const account = name.match(/^system:serviceaccount:([^:]+):(.+)$/);
  if (account) return partiesByKey.get(`ServiceAccount ${account[1]}/${account[2]}`);
  const kinds = name.startsWith("arn:") ? [kind, "IAMRole", "IAMUser", "AWSAccount"] : [kind];
  return kinds.map((it) => partiesByKey.get(`${it} ${name}`)).find(Boolean);
}

/**
 * A name, as a link if the page has such a subject.
 * @type {(kind: string, name: string) => Child}
 */
export function subjectNamed(kind, name) {
  const party = partyNamed(kind, name);
  return party ? link(subjectAddress(party.id), name) : name;
}

/** @param {string} name */
export const namespaceLink = (name) =>
  namespacesByName.has(name) ? link(addressOf("who-can", { namespace: name }), name) : name;

/**
 * A target's name, as a link if the page can find its sources.
 * @param {string} name
 */
export function targetLink(name) {
  const text = html("code", {}, name);
  return targetsByName.has(name) ? link(addressOf("paths", { target: name }), text) : text;
}

const MENTION = /\b(?:(user|group|serviceaccount|namespace) "?|(?=arn:))([^\s",]*[^\s",.:;)])/gi;
const KINDS = new Map(["User", "Group", "ServiceAccount"].map((kind) => [kind.toLowerCase(), kind]));

/**
 * One of Keelgate's sentences, with a link for each subject and namespace that it mentions.
 * @param {string} text
 * @returns {Child[]}
 */
export function withLinks(text) {
  /** @type {Child[]} */
  const parts = [];
  let done = 0;
  for (const { 0: whole, 1: word = "", 2: name, index } of text.matchAll(MENTION)) {
    const kind = word.toLowerCase();
    const named = kind === "namespace" ? namespaceLink(name) : subjectNamed(KINDS.get(kind) ?? "", name);
    parts.push(text.slice(done, index + whole.length - name.length), named);
    done = index + whole.length;
  }
  return [...parts, text.slice(done)];
}

/**
 * A binding, rule, mapping or statement, with its file and line.
 * @param {number} citation
 * @returns {Child[]}
 */
export const cited = (citation) => [
  ...withLinks(report.texts[report.citations[citation][0]]),
  " ",
  place(placeOf(citation)),
];

/** @type {(citations: number[], preposition?: string) => HTMLElement[]} */
export const citedLines = (citations, preposition = "by") =>
  citations.map((citation) => html("div", { class: "via" }, `${preposition} `, ...cited(citation)));
