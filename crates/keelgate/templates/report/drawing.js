// Paths as a picture. Shortest paths to one target form a tree, which is drawn in layers with the target on the right.

import { parties, partyText } from "./data.js";
import { counted, roving, svg } from "./dom.js";
import { stepKey } from "./steps.js";

/**
 * @typedef {object} Branch
 * @property {Branch | null} parent Null for the target.
 * @property {Map<string, Branch>} children By their steps.
 * @property {Route} route From here to the target.
 * @property {number} row
 */

const BOX = { width: 142, height: 58, padding: 9 };
const GAP = { across: 92, down: 14, elbow: 16, margin: 6 };
/** A wide picture shrinks this far to fit, and then scrolls. */
const LEAST_SCALE = { wide: 0.75, narrow: 0.88 };
/** There is room for the target and just one layer before it. */
const isNarrow = () => innerWidth < 640;
const NAME_SIZE = 13;

/** @type {Record<string, string>} */
const STEP_LABELS = {
  "argo-cd": "Argo CD",
  "aws-action": "IAM action",
  "approve-csr": "approve CSR",
  "edit-aws-auth": "edit aws-auth",
  flux: "Flux",
  login: "log in",
  "sign-csr": "sign CSR",
};

/**
 * @param {Route[]} routes
 * @returns {Branch[]} The target, and then each branch after its parent, from top to bottom.
 */
function layOut(routes) {
  /** @type {Branch} */
  const root = { parent: null, children: new Map(), route: { ...routes[0], answer: "yes", steps: [] }, row: 0 };
  // The longest first, so that they run straight along the top.
  for (const route of routes.toSorted((a, b) => b.steps.length - a.steps.length)) {
    let parent = root;
    for (const step of route.steps.toReversed()) {
      const source = step === route.steps[0] ? route.source : step.from;
      const answer = step.doubts.length ? "unknown" : parent.route.answer;
      const own = { ...route, source, answer, steps: [step, ...parent.route.steps] };
      const name = `${source} ${stepKey(step)}`;
      /** @type {Branch} */
      const branch = parent.children.get(name) ?? { parent, children: new Map(), route: own, row: 0 };
      parent.children.set(name, branch);
      parent = branch;
    }
  }
  let row = 0;
  /** @type {(branch: Branch) => Branch[]} */
  const visit = (branch) => {
    branch.row = branch.children.size ? row : row++;
    // Where only the layer before the target is in view, its boxes should not stand far apart.
    const children = [...branch.children.values()].sort((a, b) => (isNarrow() ? a.children.size - b.children.size : 0));
    return [branch, ...children.flatMap(visit)];
  };
  return visit(root);
}

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/**
 * A name in at most two lines of a box. If it is longer it loses its middle, since names tend to differ at the end.
 * @param {string} name
 */
function boxLines(name) {
  ruler.font = `600 ${NAME_SIZE}px ${getComputedStyle(document.body).fontFamily}`;
  const fits = (/** @type {string} */ text) => ruler.measureText(text).width <= BOX.width - 2 * BOX.padding;
  if (fits(name)) return [name];
  const characters = [...name];
  let end = 1;
  while (end < characters.length && fits(characters.slice(0, end + 1).join(""))) end++;
  const afterMark = characters.slice(0, end).findLastIndex((character) => "/:-@. ".includes(character)) + 1;
  const split = afterMark > 0 && fits(characters.slice(afterMark).join("")) ? afterMark : end;
  const [first, rest] = [characters.slice(0, split).join(""), characters.slice(split)];
  if (fits(rest.join(""))) return [first, rest.join("")];
  let kept = 1;
  while (kept < rest.length && fits(`…${rest.slice(-kept - 1).join("")}`)) kept++;
  return [first, `…${rest.slice(-kept).join("")}`];
}

/** @type {(kind: string, name: string) => SVGElement[]} */
function box(kind, name) {
  const lines = boxLines(name);
  const top = lines.length > 1 ? 17 : 24;
  const line = (/** @type {string} */ text, /** @type {number} */ number) =>
    svg("text", { class: "name", x: BOX.padding, y: top + 16 + 15 * number, "font-size": NAME_SIZE }, text);
  return [
    svg("rect", { width: BOX.width, height: BOX.height, rx: 7 }),
    svg("text", { class: "kind", x: BOX.padding, y: top }, kind),
    ...lines.map(line),
  ];
}

/**
 * An arrow from the right side of one box to the left side of the next, with the kind of step on it.
 * @param {Step} step
 * @param {{x: number, y: number}} from
 * @param {{x: number, y: number}} to
 */
function arrow(step, from, to) {
  const [start, y, end, endY] = [from.x + BOX.width, from.y + BOX.height / 2, to.x - 1, to.y + BOX.height / 2];
  const elbow = end - GAP.elbow;
  const turn = y === endY ? "" : `H${elbow - 6}q6 0 6-6V${endY + 6}q0-6 6-6`;
  const words = (STEP_LABELS[step.kind] ?? step.kind.replaceAll("-", " ")).split(" ");
  const lines = words.join(" ").length > 9 ? words : [words.join(" ")];
  const x = (start + elbow) / 2;
  return svg(
    "g",
    { class: step.doubts.length ? "edge unknown" : "edge" },
    svg("path", { class: "line", d: `M${start} ${y}${turn}H${end - 6}` }),
    svg("path", { class: "tip", d: `M${end} ${endY}l-8-4v8z` }),
    ...lines.map((line, number) => svg("text", { x, y: y - 6 - 12 * (lines.length - 1 - number) }, line)),
    step.doubts.length > 0 && svg("text", { class: "doubted", x, y: y + 15 }, "unknown"),
  );
}

/**
 * @param {string} target
 * @param {Route[]} routes
 * @param {Route} first The one to start with.
 * @param {(route: Route, isByReader: boolean) => void} onChoice
 */
export function drawGraph(target, routes, first, onChoice) {
  const [root, ...branches] = layOut(routes);
  const layers = Math.max(...branches.map((branch) => branch.route.steps.length));
  /** @param {Branch} branch */
  const corner = (branch) => ({
    x: GAP.margin + (layers - branch.route.steps.length) * (BOX.width + GAP.across),
    y: GAP.margin + branch.row * (BOX.height + GAP.down),
  });
  const moved = (/** @type {Branch} */ branch) => `translate(${corner(branch).x} ${corner(branch).y})`;

  const edges = svg("g", { "aria-hidden": "true" });
  const drawn = branches.map((branch) => {
    const { source, answer, steps } = branch.route;
    const { kind, name } = parties[source];
    const label = `${partyText(source)}: ${answer}, ${counted(steps.length, "step")}`;
    const attributes = { class: `node ${answer}`, role: "button", tabindex: -1, transform: moved(branch) };
    const short = kind.startsWith("IAM") ? name.replace(/.*\//, "…/") : name;
    const node = svg("g", attributes, svg("title", {}, label), ...box(kind, short));
    const edge = arrow(steps[0], corner(branch), corner(branch.parent ?? root));
    node.addEventListener("click", () => choose(branch));
    node.addEventListener("focus", () => choose(branch));
    // Where a dashed arrow shares its end with a solid one, the solid one shows.
    edges[edge.matches(".unknown") ? "prepend" : "append"](edge);
    return { branch, node, edge };
  });

  /** @param {Branch} chosen */
  function choose(chosen, isByReader = true) {
    const way = new Set();
    for (let at = /** @type {Branch | null} */ (chosen); at; at = at.parent) way.add(at);
    for (const { branch, node, edge } of drawn) {
      node.setAttribute("aria-current", String(branch === chosen));
      node.classList.toggle("on", way.has(branch));
      // Arrows share their ends, and the last is drawn on top.
      if (edge.classList.toggle("on", way.has(branch))) edges.append(edge);
    }
    onChoice(chosen.route, isByReader);
  }

  const [, action, object] = target.match(/^(?:(\S+) on )?(.*)$/) ?? [];
  const goal = svg("g", { class: "node goal", transform: moved(root) }, svg("title", {}, target));
  goal.append(...box(action ?? "Target", object));
  const width = corner(root).x + BOX.width + GAP.margin;
  const height = Math.max(...branches.map((branch) => corner(branch).y)) + BOX.height + GAP.margin;
  const attributes = { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": `Paths to ${target}` };
  const picture = svg("svg", attributes, edges, goal, ...drawn.map(({ node }) => node));
  picture.style.setProperty("--widest", `${width}px`);
  picture.style.setProperty("--narrowest", `${width * LEAST_SCALE[isNarrow() ? "narrow" : "wide"]}px`);

  roving(picture, (from, key) => {
    const here = drawn.find(({ node }) => node === from)?.branch;
    return here && drawn.find(({ branch }) => branch === beside(here, key, branches))?.node;
  });
  const start = drawn.find(({ branch }) => branch.route.source === first.source) ?? drawn[0];
  start.node.setAttribute("tabindex", "0");
  choose(start.branch, false);
  return picture;
}

/** @type {(here: Branch, key: string, branches: Branch[]) => Branch | null | undefined} */
function beside(here, key, branches) {
  if (key === "ArrowRight") return here.parent;
  if (key === "ArrowLeft") return [...here.children.values()][0];
  const layer = branches.filter((branch) => branch.route.steps.length === here.route.steps.length);
  return layer[layer.indexOf(here) + (key === "ArrowDown" ? 1 : -1)];
}
