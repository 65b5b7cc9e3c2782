// Turns a path through the graph into steps, as analysis/src/graph/export/mod.rs describes.

import { filled, parties, remembered, report } from "./data.js";

/** The steps of a label for the places that do not get its usual ones. */
const unusualSteps = remembered((/** @type {number} */ label) => {
  const others = report.labels[label][1] ?? [];
  return new Map(others.flatMap(([list, steps]) => report.lists[list].map((place) => [place, steps])));
});

/** @param {number | null} [place] */
function textsOfPlace(place) {
  if (typeof place !== "number") return [];
  const [namespace, name] = report.places[place];
  return [report.texts[namespace], typeof name === "number" ? report.targetNames[name] : name];
}

/**
 * @param {number} stored
 * @param {{from: number, to?: number | null, place?: number | null, doubts?: number[]}} path What the path says of it.
 * @returns {Step}
 */
function stepOf(stored, path) {
  const [phrase, citations, own = {}] = report.steps[stored];
  const [kind, action, leading, ending] = report.phrases[phrase];
  const to = own.to ?? path.to ?? null;
  return {
    // Reading a Secret leads to someone only if it holds a token.
    kind: kind === "request" && to !== null ? "token-secret" : kind,
    from: own.from ?? path.from,
    to,
    text: filled(action, textsOfPlace(path.place)) + (to === null ? ending : leading),
    citations,
    doubts: [...new Set([...(own.doubts ?? []), ...(path.doubts ?? [])])].map((at) => report.texts[at]),
    isDefault: own.isDefault ?? false,
  };
}

/** @type {(label: number, path: Parameters<typeof stepOf>[1]) => Step[]} */
function stepsOfLabel(label, path) {
  const stored = unusualSteps(label).get(path.place ?? -1) ?? report.labels[label][0];
  const earlier = { from: path.from, place: path.place };
  return stored.map((step, at) => stepOf(step, at === stored.length - 1 ? path : earlier));
}

/** @param {Step} step */
export const stepKey = (step) => `${step.from} ${step.to} ${step.text}`;

/**
 * @param {Graph} graph
 * @param {{source: number, start: number, edges: Edge[], hold: Hold}} path
 * @returns {Route}
 */
export function routeAlong(graph, { source, start, edges, hold: [target, , , placeOfTarget] }) {
  const partyAt = (/** @type {number} */ node) => graph.nodes[node][0];
  const end = edges.at(-1)?.[0] ?? start;
  // Only hubs hold Secrets, and only identities hold anything else.
  const endsWithinStep = partyAt(end) === null;
  /** @type {Step[]} */
  const all = [];
  edges.forEach(([, , , label], first) => {
    if (label < 0) return;
    let last = first;
    while (edges[last + 1]?.[3] === -1) last++;
    const free = edges.slice(first + 1, last + 1);
    const isEnd = endsWithinStep && last === edges.length - 1;
    const path = {
      from: partyAt(edges[first - 1]?.[0] ?? start) ?? source,
      to: isEnd ? null : partyAt(edges[last][0]),
      place: free.map((edge) => edge[4]).find((place) => typeof place === "number") ?? (isEnd ? placeOfTarget : null),
      doubts: free.flatMap((edge) => edge[5] ?? []),
    };
    all.push(...stepsOfLabel(label, path));
  });
  const lastLabel = graph.nodes[end][3];
  if (lastLabel !== undefined && !endsWithinStep && !report.targetNames[target].startsWith("arn:")) {
    all.push(...stepsOfLabel(lastLabel, { from: partyAt(end) ?? source, place: placeOfTarget }));
  }
  // Two identities that work together may be reached by the same first steps.
  const steps = [...new Map(all.map((step) => [stepKey(step), step])).values()];
  const { isOfKubernetes, isOfAws } = parties[source];
  const answer = steps.some((step) => step.doubts.length) ? "unknown" : "yes";
  return { source, answer, steps, isBuiltIn: isOfAws || (isOfKubernetes && Boolean(steps[0]?.isDefault)) };
}

/**
 * A route that Keelgate found, and not this page.
 * @param {StoredRoute} route
 * @returns {Route}
 */
export const storedRoute = ({ source, answer, steps }) => ({
  source,
  answer,
  steps: steps.map((step) => stepOf(step, { from: source })),
  isBuiltIn: false,
});
