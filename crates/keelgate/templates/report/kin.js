// Subjects that overlap: one caller can be written in two ways, or fit the names of several.

import { parties, partiesByKey, report } from "./data.js";
import { sourceParties } from "./routes.js";

const WILDCARD = /[*?]/;

/**
 * False only if no text fits both patterns. It compares what stands before their first and after their last wildcard.
 * @type {(a: string, b: string) => boolean}
 */
export function mayOverlap(a, b) {
  const [one, other] = [a.split(WILDCARD), b.split(WILDCARD)];
  /** @type {(parts: string[], whole: string) => boolean} */
  const frames = (parts, whole) =>
    parts.length === 1 ? parts[0] === whole : whole.startsWith(parts[0]) && whole.endsWith(parts[parts.length - 1]);
  if (other.length === 1) return frames(one, b);
  if (one.length === 1) return frames(other, a);
  const [x, y] = [one[one.length - 1], other[other.length - 1]];
  return (one[0].startsWith(other[0]) || other[0].startsWith(one[0])) && (x.endsWith(y) || y.endsWith(x));
}

/**
 * The service account that a user name such as `system:serviceaccount:shop:web` is, or else the party itself.
 * @param {Party} party
 */
export function actingAs(party) {
  const name = party.kind === "User" && party.name.match(/^system:serviceaccount:([^:]+):([^:]+)$/);
  const account = name && !sourceParties.has(party.id) && partiesByKey.get(`ServiceAccount ${name[1]}/${name[2]}`);
  return account || party;
}

/**
 * Takes apart a name such as `PROVIDER with sub=repo:acme/* and env=prod`.
 * @param {string} name
 */
function holderOf(name) {
  const [provider, claims = ""] = name.split(/ with (.*)/s);
  return { provider, claims: claims.split(" and ").map((it) => it.split(/=(.*)/s)) };
}

/**
 * A test of whether someone who fits an outsider's name may also be another party.
 * @type {(party: Party) => (other: Party) => boolean}
 */
function mayAlsoBe({ kind, name }) {
  if (kind === "AWSAccount") {
    const account = name.split(":")[4];
    return (other) => ["IAMRole", "IAMUser"].includes(other.kind) && other.name.split(":")[4] === account;
  }
  if (!kind.endsWith("Provider")) return () => false;
  const own = holderOf(name);
  return (other) => {
    const { provider, claims } = holderOf(other.name);
    const fits = (/** @type {string[]} */ [claim, value = ""]) =>
      own.claims.every(([it, pattern = ""]) => it !== claim || mayOverlap(pattern, value));
    return other.kind === kind && provider === own.provider && claims.every(fits);
  };
}

/**
 * The other sources that someone who fits a party's name may be: a token with narrower claims, a role of an account,
 * or a user who is also in some group.
 * @param {Party} party
 */
export function narrowerThan(party) {
  const isOne = mayAlsoBe(party);
  const sources = report.graphs.flatMap((graph) => graph.sources);
  const found = sources.filter(([other, , alone]) => alone?.includes(party.id) || isOne(parties[other]));
  return new Set(found.map(([other]) => other).filter((other) => other !== party.id));
}
