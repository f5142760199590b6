// Which cases are listed, and in what order.
const GROUPS = ["category", "hospital"];
const ENDINGS = { length: "Ended by the token cap", refusal: "The model refused" };
const MOSTLY = 0.5;

const groupOf = (query, by) => data.cases[query][by] || "unknown";

// Its kinds of error, as they read in the filter.
function errorsOf(report) {
  if (report.errors) return report.errors;
  const grave = graveErrorsOf(report);
  const wrong = findingsOf(report).filter(({ kind }) => kind !== "matched");
  report.errors = new Set([
    grave.length && "Grave: any",
    ...grave.map((error) => `Grave: ${error}`),
    ...wrong.map(({ kind, field }) => `${kind === "missed" ? "Missed" : "Invented"}: ${fieldName(field)}`),
    report.finish && `Output: ${ENDINGS[report.finish].toLowerCase()}`,
    !textOf(report).trim() && "Output: empty",
    report.copied > MOSTLY && "Output: over half is copied",
  ].filter(Boolean));
  return report.errors;
}

// A search is words, which must all be found. One that names a category or a hospital means that.
// A number stays with the word before it, as in "grade 3"; quotes keep any words together.
function searchTerms(search) {
  const queries = data.cases.slice(0, data.queries);
  const groupNamed = (word) => GROUPS.find((by) => queries.some((each) => each[by]?.toLowerCase() === word));
  const tokens = search.toLowerCase().match(/"[^"]+"?|[^\s"]+/g) ?? [];
  const terms = [];
  for (const token of tokens) {
    const isNumber = /^(\d|[ivx]+[abc]?\W*$)/.test(token);
    const last = terms.at(-1);
    const by = groupNamed(token);
    if (isNumber && last && !last.by && !last.isQuoted) last.text += ` ${token}`;
    else terms.push({ text: token.replaceAll('"', ""), by, isQuoted: token.startsWith('"') });
  }
  return terms.map((term) => ({ ...term, pattern: patternOf(term.text) }));
}

// A short word must start a word, and a number that follows one must end there.
// "grade 3" also finds "grade: 3" and "grade of 3", and "Gleason 7" finds "Gleason sum score: 7".
function patternOf(text) {
  const parts = text.trim().split(/\s+/).map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const start = text.length < 4 ? "(?<![a-z0-9])" : "";
  const end = / (\d+|[ivx]+)$/.test(text) ? "(?![0-9iv])" : "";
  return new RegExp(start + parts.join("[\\s:]+(?:(?:of|is|score|sum)[\\s:]+)*") + end, "i");
}

function isFound(query, report, terms) {
  const own = data.cases[query];
  const texts = [own.id, own.category ?? "", own.hospital ?? "", textOf(own), textOf(report)];
  return terms.every(({ by, text, pattern }) => (
    by ? own[by]?.toLowerCase() === text : texts.some((each) => pattern.test(each))
  ));
}

// By their names in the address. `value` is null where a case has none.
function sortsOf(arm) {
  const [rival] = otherArms();
  const primary = data.metrics.find(({ key }) => key === data.primary);
  const score = ({ key }) => (query) => arm.scores[key][query];
  const lead = (query) => {
    const [own, other] = [arm, rival].map((each) => each.scores[primary.key][query]);
    return own === null || other === null ? null : own - other;
  };
  const copied = (query) => reportOf(arm, query).copied ?? null;
  const measures = [
    ...data.metrics.map((metric) => ({ ...metric, value: score(metric) })),
    rival && { ...primary, key: "difference", title: `${primary.title} minus ${rival.name}'s`, value: lead },
    { key: "copied", title: "copied share", sign: 1, value: copied, text: percent },
  ].filter(Boolean);
  const sorts = measures.flatMap((measure) => [["highest", -1], ["lowest", 1]].map(([end, way]) => (
    [`${measure.key}-${end}`, { ...measure, way, label: `${measure.title}, ${end} first` }]
  )));
  return new Map([...sorts, ["run", { ...primary, way: 0, value: score(primary), label: "order in the run" }]]);
}

function sortName(sorts) {
  const best = sorts.get("run").sign > 0 ? "highest" : "lowest";
  return sorts.has(setting("sort")) ? setting("sort") : `${data.primary}-${best}`;
}

// Ties go by the sum of a case's ranks on all metrics, so the worst of many zeros come first.
function sorted(queries, arm, { value, way, sign }) {
  if (!way) return queries;
  const merit = new Map(queries.map((query) => [query, 0]));
  for (const metric of data.metrics) {
    const own = (query) => metric.sign * arm.scores[metric.key][query];
    const scored = queries.filter((query) => arm.scores[metric.key][query] !== null);
    const ranks = new Map(scored.map(own).sort((a, b) => a - b).map((each, rank) => [each, rank]));
    for (const query of scored) merit.set(query, merit.get(query) + ranks.get(own(query)) / scored.length);
  }
  return queries.toSorted((a, b) => (value(a) === null) - (value(b) === null)
    || way * (value(a) - value(b))
    || way * sign * (merit.get(a) - merit.get(b)));
}

// The listed queries, and for each filter how many cases each of its choices would leave.
function selection(arm, sort) {
  const terms = searchTerms(setting("search") ?? "");
  const filters = [...GROUPS, "error"];
  const counts = Object.fromEntries(filters.map((name) => [name, new Map()]));
  const queries = [];
  for (let query = 0; query < data.queries; query++) {
    const report = reportOf(arm, query);
    if (!report || !isFound(query, report, terms)) continue;
    const has = (name) => (name === "error" ? [...errorsOf(report)] : [groupOf(query, name)]);
    const failed = filters.filter((name) => setting(name) && !has(name).includes(setting(name)));
    if (!failed.length) queries.push(query);
    for (const name of filters.filter((each) => failed.every((other) => other === each))) {
      for (const choice of has(name)) counts[name].set(choice, (counts[name].get(choice) ?? 0) + 1);
    }
  }
  return { queries: sorted(queries, arm, sort), counts, terms };
}
