// Finds routes in the graph, as analysis/src/graph/search.rs does: the most certain, and of those the cheapest.

import { EVERYONE, parties, remembered, report } from "./data.js";
import { Heap } from "./heap.js";
import { routeAlong } from "./steps.js";

/**
 * How a search came to a node: by an edge from an earlier arrival, or by starting there.
 * @typedef {{node: number, certainty: Certainty, cost: number, order: number, edge?: Edge, before?: Arrival}} Arrival
 * @typedef {{node: number, edge: Edge, order: number}} Neighbour
 */

const SPECULATIVE = 2;
/** @type {Record<Answer, number>} */
export const ANSWER_ORDER = { yes: 0, unknown: 1, no: 2 };

/**
 * Dijkstra's algorithm.
 * @param {{node: number, certainty: Certainty}[]} starts
 * @param {(node: number) => Neighbour[]} neighbours
 */
function explore(starts, neighbours) {
  /** @type {Heap<Arrival>} */
  const waiting = new Heap((a, b) => a.certainty - b.certainty || a.cost - b.cost || a.order - b.order);
  for (const start of starts) waiting.push({ ...start, cost: 0, order: -1 });
  /** @type {Map<number, Arrival>} */
  const arrivals = new Map();
  for (let before = waiting.pop(); before; before = waiting.pop()) {
    if (arrivals.has(before.node)) continue;
    arrivals.set(before.node, before);
    for (const { node, edge, order } of neighbours(before.node)) {
      const [certainty, cost] = [Math.max(before.certainty, edge[1]), before.cost + edge[2]];
      if (!arrivals.has(node)) waiting.push({ node, certainty, cost, order, edge, before });
    }
  }
  return arrivals;
}

/**
 * The edges back to where the search started, and that node.
 * @param {Arrival} arrival
 */
function retrace(arrival) {
  const edges = [];
  let at = arrival;
  for (; at.edge && at.before; at = at.before) edges.push(at.edge);
  return { edges, origin: at.node };
}

/** What a search from a target needs: the edges into each node, who holds each target, and who starts where. */
const reversed = remembered((/** @type {Graph} */ graph) => {
  /** @type {Neighbour[][]} */
  const incoming = graph.nodes.map(() => []);
  let order = 0;
  graph.nodes.forEach(([, edges], node) => {
    for (const edge of edges) incoming[edge[0]].push({ node, edge, order: order++ });
  });
  const nodesByHolds = Map.groupBy(graph.nodes.keys(), (node) => graph.nodes[node][2]);
  const held = [...nodesByHolds].flatMap(([holds, nodes]) => report.holds[holds].map((hold) => ({ hold, nodes })));
  const holders = Map.groupBy(held, ({ hold }) => hold[0]);
  return { incoming, holders, sourcesAt: Map.groupBy(graph.sources, ([, node]) => node) };
});

/** @type {(graph: Graph, target: number) => Route[]} */
function routesIn(graph, target) {
  const { incoming, holders, sourcesAt } = reversed(graph);
  const holds = new Map(holders.get(target)?.flatMap(({ hold, nodes }) => nodes.map((node) => [node, hold])));
  const starts = [...holds].map(([node, hold]) => ({ node, certainty: hold[1] }));
  const arrivals = [...explore(starts, (node) => incoming[node]).values()];
  const found = arrivals.flatMap((arrival) => sourcesAt.get(arrival.node)?.map((start) => ({ start, arrival })) ?? []);

  // That something unread might let anyone through is said once, of everyone.
  const anyoneMay = found.some(({ start }) => parties[start[0]].name === EVERYONE);
  const isImplied = (/** @type {Party} */ { kind, name }) =>
    ["User", "Group", "ServiceAccount"].includes(kind) && name !== EVERYONE && name !== "system:unauthenticated";
  const routes = found.flatMap(({ start: [source, start, alone = []], arrival }) => {
    const { edges, origin } = retrace(arrival);
    const hold = holds.get(origin);
    if (!hold || (anyoneMay && arrival.certainty === SPECULATIVE && isImplied(parties[source]))) return [];
    return [{ alone, route: routeAlong(graph, { source, start, edges, hold }) }];
  });

  // A combination is news only if it gets further than each of its names does alone.
  const answers = new Map(routes.map(({ route }) => [route.source, ANSWER_ORDER[route.answer]]));
  const isNews = (/** @type {typeof routes[0]} */ { alone, route }) =>
    alone.every((party) => ANSWER_ORDER[route.answer] < (answers.get(party) ?? ANSWER_ORDER.no));
  return routes.filter(isNews).map(({ route }) => route);
}

/**
 * @param {Graph} graph
 * @param {Map<number, number>} starts For each node that the search starts at, the party that it stands for.
 * @returns {Reached[]}
 */
function reachedIn(graph, starts) {
  const onward = (/** @type {number} */ from) =>
    graph.nodes[from][1].map((edge, order) => ({ node: edge[0], edge, order }));
  /** @type {Map<number, {hold: Hold, arrival: Arrival, certainty: Certainty}>} */
  const best = new Map();
  const seen = new Set();
  const sure = [...starts.keys()].map((node) => ({ node, certainty: 0 }));
  // The arrivals come in order, so a list of holds has no more to give the second time.
  for (const arrival of explore(sure, onward).values()) {
    const holds = graph.nodes[arrival.node][2];
    for (const hold of seen.has(holds) ? [] : report.holds[holds]) {
      const [certainty, known] = [Math.max(arrival.certainty, hold[1]), best.get(hold[0])];
      const isBetter = !known || (certainty - known.certainty || known.hold[2] - hold[2]) < 0;
      if (isBetter) best.set(hold[0], { hold, arrival, certainty });
    }
    seen.add(holds);
  }
  return [...best].flatMap(([target, { hold, arrival, certainty }]) => {
    const around = best.get(hold[4] ?? -1);
    if (around?.hold[2] && around.certainty <= certainty) return [];
    const { edges, origin } = retrace(arrival);
    const source = /** @type {number} */ (starts.get(origin));
    const route = routeAlong(graph, { source, start: origin, edges: edges.reverse(), hold });
    return route.steps.length ? [{ target, isWhole: Boolean(hold[2]), route }] : [];
  });
}

/**
 * Why there is no one answer, given that of each alternative. It follows analysis/src/estate/gather/agreement.rs.
 * @param {Answer[]} answers
 */
function disagreement(answers) {
  const all = report.graphs.map((graph, at) => ({ ...graph, answer: answers[at] }));
  const whole = Map.groupBy(
    all.filter(({ isPartial }) => !isPartial),
    ({ answer }) => answer,
  );
  if (whole.size > 1) {
    const more = (/** @type {number} */ count) => (count > 1 ? ` and ${count - 1} more` : "");
    const parts = [...whole].map(([answer, those]) => `${answer} in ${those[0].name}${more(those.length)}`);
    return `it is ${parts.join(", and ")}: name one of them with -f`;
  }
  const alone = answers[0] === "no" && all.find(({ answer }) => answer !== "no");
  return alone && `it is ${alone.answer} in ${alone.name}${alone.remedy}`;
}

/**
 * One list from that of each alternative. What is missing from a list is a no there.
 * @template {{route: Route}} T
 * @param {T[][]} lists
 * @param {(item: T) => number} keyOf
 * @returns {T[]}
 */
function joined(lists, keyOf) {
  /** @type {Map<number, {item: T, answers: Answer[]}>} */
  const all = new Map();
  lists.forEach((list, alternative) => {
    for (const item of list.toSorted((a, b) => ANSWER_ORDER[a.route.answer] - ANSWER_ORDER[b.route.answer])) {
      const entry = all.get(keyOf(item)) ?? { item, answers: lists.map(() => /** @type {Answer} */ ("no")) };
      if (entry.answers[alternative] === "no") entry.answers[alternative] = item.route.answer;
      all.set(keyOf(item), entry);
    }
  });
  return [...all.values()].map(({ item, answers }) => {
    const [doubt, last] = [lists.length > 1 && disagreement(answers), item.route.steps.at(-1)];
    if (!doubt || !last) return item;
    const steps = item.route.steps.with(-1, { ...last, doubts: [...last.doubts, doubt] });
    return { ...item, route: { ...item.route, answer: "unknown", steps } };
  });
}

/**
 * What `reach --to` gives.
 * @param {number} target
 */
export function routesTo(target) {
  const lists = report.graphs.map((graph) => routesIn(graph, target).map((route) => ({ route })));
  return joined(lists, ({ route }) => route.source).map(({ route }) => route);
}

/** The parties that are a source in some alternative. The others are only passed through. */
export const sourceParties = new Set(report.graphs.flatMap((graph) => graph.sources.map(([party]) => party)));

/**
 * What `reach --from` gives, or for a party that is no source, what whoever has become it gets to. Null if the graph
 * knows nothing of the party.
 * @param {number} party
 */
export function reachedBy(party) {
  const starts = report.graphs.map(({ sources, nodes }) =>
    sourceParties.has(party)
      ? sources.flatMap(([source, node]) => (source === party ? node : []))
      : nodes.flatMap(([own], node) => (own === party ? node : [])),
  );
  if (!starts.flat().length) return null;
  const lists = report.graphs.map((graph, at) => reachedIn(graph, new Map(starts[at].map((node) => [node, party]))));
  return joined(lists, ({ target }) => target);
}

/**
 * What any of some sources gets to, each by the best route of one of them.
 * @param {Set<number>} some
 */
export function reachedByAny(some) {
  const startsIn = (/** @type {Graph} */ { sources }) =>
    new Map(sources.filter(([source]) => some.has(source)).map(([source, node]) => [node, source]));
  const lists = report.graphs.map((graph) => reachedIn(graph, startsIn(graph)));
  return joined(lists, ({ target }) => target);
}
