// The case browser. It draws only the open case; cases.py describes the data.
const data = JSON.parse(document.getElementById("data").textContent);
const ui = Object.fromEntries(
  ["arm", "sort", "search", "found", "list", "case"].map((id) => [id, document.getElementById(id)]),
);
const ENDINGS = { length: "The token cap ended this output.", refusal: "The model refused." };
const NO_FINDINGS = "Findings are marked when this version of icl-eval scored the clinical metric.";
const FIELD_NAMES = { her2: "HER2", er: "ER", pr: "PR", pt: "pT", pn: "pN", gleason: "Gleason" };
const lowerTexts = [];
let listed = [];
let opened;

const arm = () => data.arms[ui.arm.value];
const percent = (share) => `${Math.round(100 * share)}%`;
const caption = (...parts) => element("p", "caption", parts.filter(Boolean).join(" · "));

const sorts = [
  ...[...Object.entries(data.metrics), ["copied", "copied share"]].flatMap(([key, title]) => [
    { key, sign: -1, label: `${title}, highest first` },
    { key, sign: 1, label: `${title}, lowest first` },
  ]),
  { key: data.primary, sign: 0, label: "order in the run" },
];

function figure(key, query) {
  return key === "copied" ? arm().rows[query].copied : arm().scores[key][query];
}

function figureText(key, query) {
  const value = figure(key, query);
  if (value === null) return "-";
  return key === "copied" ? percent(value) : value.toFixed(3);
}

function matches(query, wanted) {
  const { id, hospital, category, text } = data.cases[query];
  const lower = (place) => (lowerTexts[place] ??= data.texts[place].toLowerCase().replace(/\s+/g, " "));
  return [id, hospital, category].some((name) => name?.toLowerCase().includes(wanted))
    || [text, arm().rows[query].text].some((place) => lower(place).includes(wanted));
}

function showList({ keepCase }) {
  const { key, sign } = sorts[ui.sort.value];
  const wanted = ui.search.value.trim().toLowerCase().replace(/\s+/g, " ");
  const rank = (query) => (figure(key, query) === null ? Number.MAX_VALUE : sign * figure(key, query));
  listed = data.queries.filter((query) => arm().rows[query] && (!wanted || matches(query, wanted)));
  listed.sort((a, b) => rank(a) - rank(b));
  const buttons = document.createDocumentFragment();
  for (const query of listed) {
    const { id } = data.cases[query];
    const button = element("button", "", element("span", "", id), element("b", "", figureText(key, query)));
    Object.assign(button, { title: id, tabIndex: -1, onclick: () => openCase(query) });
    buttons.append(button);
  }
  ui.list.replaceChildren(buttons);
  ui.found.textContent = `${listed.length} of ${data.queries.length} cases`;
  openCase(keepCase && listed.includes(opened) ? opened : listed[0]);
}

function openCase(query) {
  opened = query;
  const before = ui.list.querySelector("[aria-current]");
  before?.removeAttribute("aria-current");
  before?.setAttribute("tabindex", -1);
  if (query === undefined) return ui.case.replaceChildren(caption("No case matches the search."));
  const button = ui.list.children[listed.indexOf(query)];
  button.setAttribute("aria-current", true);
  button.tabIndex = 0;
  const [frame, box] = [ui.list, button].map((node) => node.getBoundingClientRect());
  ui.list.scrollTop += Math.min(0, box.top - frame.top) + Math.max(0, box.bottom - frame.bottom);
  const row = arm().rows[query];
  ui.case.replaceChildren(heading(query, row), sideBySide(query, row), examples(query, row));
}

function views({ id, views: names }) {
  const images = names.filter((name) => data.views[name]).map((name) => (
    Object.assign(new Image(), { src: data.views[name], alt: `A view of ${id}` })
  ));
  return images.length ? element("div", "views", ...images) : null;
}

function heading(query, row) {
  const own = data.cases[query];
  const titles = { ...data.metrics, ...(row.copied === null ? {} : { copied: "copied" }) };
  const figures = Object.entries(titles).map(([key, title]) => (
    element("div", "", element("small", "", title), element("b", "", figureText(key, query)))
  ));
  const pictures = views(own);
  return element("div", "query", pictures, element("div", "",
    element("h3", "", own.id),
    caption(
      own.hospital && `hospital ${own.hospital}`,
      own.category && `category ${own.category}`,
      pictures && !arm().sawViews && "this arm saw no views",
      ENDINGS[row.finish],
    ),
    element("div", "figures", ...figures),
    ...findingLists(row),
  ));
}

// Each finding with its status, and where the prediction and the reference state it.
function findings(row) {
  return (row.findings ?? []).map(([status, ...places]) => {
    const [said, truth] = places.map((place) => {
      if (place === null) return null;
      const [field, value, start, end] = data.findings[place];
      return { field, value, start, end };
    });
    const kind = data.statuses[status];
    const [own, other] = kind === "missed" ? [truth, said] : [said, truth];
    let label = own.value;
    if (own.field !== "other") label = `${FIELD_NAMES[own.field] ?? own.field.replaceAll("_", " ")}: ${label}`;
    if (other && other.value !== own.value) {
      label += ` (${kind === "missed" ? "predicted" : "reference"}: ${other.value})`;
    }
    return { kind, label, said: kind !== "missed" && said, truth: kind !== "invented" && truth };
  });
}

function findingLists(row) {
  if (!row.findings) return [caption(NO_FINDINGS)];
  const all = findings(row);
  return data.statuses.map((status) => {
    const chips = all.filter(({ kind }) => kind === status).map((f) => element("span", status, f.label));
    const title = element("b", "", status[0].toUpperCase() + status.slice(1));
    return element("p", "findings", title, ...(chips.length ? chips : ["none"]));
  });
}

function findingSpans(text, row, side) {
  return findings(row).filter((finding) => finding[side]).map(({ kind, label, [side]: place }) => ({
    kind,
    title: `${kind}: ${label}`,
    start: unitsBefore(text, place.start),
    end: unitsBefore(text, place.end),
  }));
}

function sideBySide(query, row) {
  const [prediction, reference] = [row.text, data.cases[query].text].map((place) => data.texts[place]);
  const sources = row.examples.map((place) => data.texts[data.cases[place].text]);
  const pane = (id, title, text, spans) => {
    const isLimit = id === "prediction" && data.wordLimit && data.wordLimit <= (data.cut ?? Infinity);
    const cut = isLimit ? data.wordLimit : data.cut;
    const label = `${isLimit ? "No metric" : "Only the clinical metric"} reads past word ${cut}`;
    const body = Object.assign(markedText(text, spans, cut, label), { id });
    return element("div", "", element("h4", "", title), body);
  };
  const key = [...(row.findings ? data.statuses : []), "copied"].map((kind) => (
    element("span", kind, kind === "copied" ? "copied from an example" : kind)
  ));
  return element("div", "",
    element("div", "pair",
      pane("prediction", "Prediction", prediction, [
        ...findingSpans(prediction, row, "said"),
        ...copiedSpans(prediction, sources, data.copiedOrder),
      ]),
      pane("reference", "Reference", reference, findingSpans(reference, row, "truth")),
    ),
    element("p", "caption key", ...key),
  );
}

function examples(query, row) {
  const own = data.cases[query];
  const cards = row.examples.map((place, rank) => {
    const example = data.cases[place];
    const text = data.texts[example.text];
    const about = (name) => example[name]
      && `${name} ${example[name]}${example[name] === own[name] ? " (the query's)" : ""}`;
    const similarity = row.similarities[rank]?.toFixed(3);
    const line = caption(similarity && `similarity ${similarity}`, about("hospital"), about("category"));
    line.prepend(element("b", "", example.id), " · ");
    const spans = copiedSpans(text, [data.texts[row.text]], data.copiedOrder);
    const body = markedText(text, spans, arm().exampleWords, "The prompt held only the text above");
    return element("div", "example", views(example), element("div", "", line, body));
  });
  return element("div", "", element("h4", "", cards.length ? "Examples" : "No examples"), ...cards);
}

ui.arm.append(...data.arms.map(({ label }, place) => new Option(label, place)));
ui.arm.value = data.arms.findIndex(({ name }) => name === data.firstArm);
ui.sort.append(...sorts.map(({ label }, place) => new Option(label, place)));
ui.sort.value = sorts.findIndex(({ key }) => key === data.primary);
ui.arm.onchange = ui.search.oninput = () => showList({ keepCase: true });
ui.sort.onchange = () => showList({ keepCase: false });
ui.list.onkeydown = (event) => {
  const place = listed.indexOf(opened) + { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (listed[place] === undefined) return;
  event.preventDefault();
  openCase(listed[place]);
  ui.list.children[place].focus({ preventScroll: true });
};
showList({ keepCase: false });
