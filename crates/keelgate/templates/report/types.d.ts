// The data, as src/commands/report writes it. A number that is named after a table is a position in that table.

type Answer = "yes" | "unknown" | "no";
/** 0 is sure, 1 is doubtful, and 2 rests on something that was not read. */
type Certainty = number;
/** Text with gaps: 0 for a namespace, and 1 for a name. */
type Template = (string | number)[];
type Limited<T> = { items: T[]; omitted: number };

type StoredParty = [kind: string, name: string, maker?: number];
type Citation = [text: number, file: number | null, line: number];
type Phrase = [kind: string, action: Template, leading: string, ending: string];
type Particulars = { from?: number; to?: number; doubts?: number[]; isDefault?: boolean };
type StoredStep = [phrase: number, citations: number[], particulars?: Particulars];
type StoredRoute = { source: number; answer: Answer; steps: number[] };
type Label = [usualSteps: number[], others?: [placeList: number, steps: number[]][]];
type Hold = [target: number, certainty: Certainty, isWhole: number, place: number, within?: number];
/** An edge with a label starts a step. One with -1 in its place is part of the step before. */
type Edge = [to: number, certainty: Certainty, cost: number, label: number, place?: number | null, doubtText?: number];
type GraphNode = [party: number | null, edges: Edge[], holds: number, lastLabel?: number];
type Start = [party: number, node: number, partiesAlone?: number[]];
type Graph = { name: string; isPartial: boolean; remedy: string; sources: Start[]; nodes: GraphNode[] };

type Cell = [answer: Answer, citations: number[], reasonText?: number];
type MatrixRow = [party: number, cells: (number | null)[], isBuiltIn?: boolean];
type MatrixColumn = { title: string; verb: string; group: string; resource: string; subresource: string };
type Namespace = { name: string; rows: Limited<MatrixRow> };

type Right = { answer: Answer; requests: Template; except: Template[]; doubts: number[] };
type Grant = [citation: number | null, namespaceText: number, rightList: number, throughParty?: number];
type Listing = { grants: number[]; open?: number; notes?: number[]; cannotLogIn?: boolean };

type Change = { remove: { citation: number; owner: string | null }[]; closes: number[] };
type Changes = { target: number; items: Change[]; isIncomplete: boolean };
type Invariant = {
  name: string;
  place: string;
  state: "fails" | "unknown" | "holds";
  failure: string | null;
  target: string | null;
  routes: StoredRoute[];
};
type Intrusion = { by: string; target: string; route: StoredRoute };
type Tenant = {
  set: string;
  name: string;
  account: number;
  role: number;
  data: string[];
  answer: Answer;
  intrusions: Limited<Intrusion>;
};
type Finding = { id: string; severity: string; message: string; fix: string; place: string };
type Fields = [field: string, patterns: string[]][];
type Rule = {
  name: string;
  effect: string;
  dryRun: boolean;
  matches: Fields;
  except: Fields | null;
  when: string[];
  reason: string;
  place: string;
  expiry?: string;
  hasExpired?: boolean;
};
type Entry = {
  name: string;
  kind: string;
  place: string | null;
  failurePolicy: string | null;
  timeout: string | null;
  conditions: string[];
  rules: Rule[];
};

interface ReportData {
  about: {
    version: string;
    inputs: string[];
    facts: string[];
    bindings: number;
    roles: number;
    policies: number;
    principals: number;
    firstAlternative: string | null;
    doubts: string[];
    unreadLogins: string | null;
  };
  changes: Changes[];
  invariants: { items: Invariant[]; passedRequests: number; problems: string[] };
  /** The first of `targetNames`. Only these can be searched for. */
  targets: Limited<[family: string, blindText?: number]> & { asked: number[] };
  graphs: Graph[];
  matrix: { columns: MatrixColumn[]; namespaced: number; cluster: Limited<MatrixRow>; namespaces: Limited<Namespace> };
  /** For each of the first parties, a position in `distinctListings`. */
  listings: number[];
  tenants: Limited<Tenant> & { reached: number; unknown: number };
  findings: Limited<Finding> & {
    errors: number;
    warnings: number;
    suppressed: number;
    incomplete: string | null;
    kinds: Record<string, string>;
  };
  chain: { entries: Entry[]; unused: string[] };
  coverage: string[];
  warnings: Limited<string>;
  isCut: boolean;

  parties: StoredParty[];
  targetNames: string[];
  texts: string[];
  files: string[];
  citations: Citation[];
  phrases: Phrase[];
  steps: StoredStep[];
  places: [namespaceText: number, nameOrTarget: string | number][];
  lists: number[][];
  labels: Label[];
  holds: Hold[][];
  cells: Cell[];
  rights: Right[];
  grants: Grant[];
  distinctListings: Listing[];
}

// What the scripts make of it.

type Party = { id: number; kind: string; name: string; key: string; isOfKubernetes: boolean; isOfAws: boolean };
/** Its text ends where the name of `to` belongs. */
type Step = {
  kind: string;
  from: number;
  to: number | null;
  text: string;
  citations: number[];
  doubts: string[];
  isDefault: boolean;
};
type Route = { source: number; answer: Answer; steps: Step[]; isBuiltIn: boolean };
type Reached = { target: number; isWhole: boolean; route: Route };

type Child = Node | string | false | null | undefined;
type Attributes = Record<string, string | number>;
/** What a view shows, and what the window's title calls it. */
type View = { title: string; content: Child[] };
