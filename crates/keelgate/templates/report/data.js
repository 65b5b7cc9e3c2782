// The page's data, and looking things up in it.

/** @type {ReportData} */
export const report = JSON.parse(document.getElementById("data")?.textContent ?? "");

export const EVERYONE = "system:authenticated";
export const CLUSTER_ADMIN = 0;

/** @type {Map<string, Party>} */
export const partiesByKey = new Map();

/** @type {Party[]} */
export const parties = report.parties.map(([kind, name, maker], id) => {
  // Two names can look the same once their invisible characters are spelled out, and each needs a URL of its own.
  let key = `${kind} ${name}`;
  while (partiesByKey.has(key)) key += "\n";
  const party = { id, kind, name, key, isOfKubernetes: maker === 1, isOfAws: maker === 2 };
  partiesByKey.set(key, party);
  return party;
});

/** The targets whose sources can be found. */
export const targetsByName = new Map(report.targets.items.map((_, target) => [report.targetNames[target], target]));

/** @param {Limited<unknown>} list */
export const totalOf = (list) => list.items.length + list.omitted;

/** @param {number} party */
export const partyText = (party) => `${parties[party].kind} ${parties[party].name}`;

/** @type {(template: Template, fillings: string[]) => string} */
export const filled = (template, fillings) =>
  template.map((piece) => (typeof piece === "number" ? fillings[piece] : piece)).join("");

/**
 * Such as `rbac.yaml:12`, or nothing.
 * @param {number} citation
 */
export function placeOf(citation) {
  const [, file, line] = report.citations[citation];
  return file === null ? "" : `${report.files[file]}${line ? `:${line}` : ""}`;
}

/** @param {number[]} citations */
export const citationsText = (citations) =>
  citations.map((at) => `${report.texts[report.citations[at][0]]} ${placeOf(at)}`).join(" ");

/**
 * The same function, which works out its result for each argument only once.
 * @template K, V
 * @param {(key: K) => V} compute
 * @returns {(key: K) => V}
 */
export function remembered(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}
