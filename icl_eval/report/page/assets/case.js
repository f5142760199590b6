// The open case: its reference beside each chosen arm's report, then each arm's examples.
const BY_RULES = "Rules, not a pathologist, made these marks. "
  + "“Invented” means only that they did not find the same in the reference.";
const NO_FINDINGS = "No findings are marked, since this version of icl-eval did not score the clinical metric here.";

const scoreText = (value) => value?.toFixed(3) ?? "-";

function drawCase(query) {
  const arms = [mainArm(), ...otherArms()];
  const reports = arms.map((arm) => reportOf(arm, query));
  const copies = arms.map((arm, place) => reports[place] && copying(arm, reports[place]));
  const strip = pictureStrip(query, reports[0]);
  return [
    caseHeading(query, arms),
    strip,
    strip && reports[0] && !arms[0].sawViews && caption(`${arms[0].name} saw none of these views.`),
    marksKey(),
    sideBySide(
      referenceColumn(query, reports[0]),
      ...arms.map((arm, place) => armColumn(query, arm, reports[place], copies[place]))),
    ...arms.map((arm, place) => reports[place] && examplesOf(query, arm, reports[place], copies[place])),
  ];
}

function sideBySide(...columns) {
  const scroller = Object.assign(element("div", "", element("div", "columns", ...columns)), { id: "across" });
  const frame = element("div", "table", scroller);
  frame.prepend(element("div", "tools", moreColumns(frame, scroller)));
  return frame;
}

function caseHeading(query, arms) {
  const own = data.cases[query];
  const draws = Math.max(...arms.map((arm) => arm.draws[query].length));
  const shown = Math.max(...arms.map((arm) => drawOf(arm, query)));
  const drawButtons = Array.from({ length: draws > 1 ? draws : 0 }, (_, draw) => button(
    `Draw ${draw + 1}`,
    () => choose({ draw: draw ? draw + 1 : null }),
    { id: `draw-${draw + 1}`, ariaPressed: draw === shown },
  ));
  const { open, queries } = list;
  return element("header", "",
    element("div", "",
      element("h3", "", own.id),
      caption(
        ...GROUPS.map((by) => own[by] && `${by} ${own[by]}`),
        open < 0 ? "not among the listed cases" : `${counted(open + 1)} of ${counted(queries.length)} listed`,
      )),
    element("div", "actions",
      ...drawButtons,
      button("← Previous", () => openListed(open - 1), { id: "previous", disabled: open <= 0 }),
      button("Next →", () => openListed(open + 1), { id: "next", disabled: open === queries.length - 1 })),
  );
}

function referenceColumn(query, report) {
  const text = textOf(data.cases[query]);
  const label = `Only the clinical metric reads past word ${data.cut}`;
  const body = markedText(text, findingSpans(text, report, "truth"), data.cut, label);
  const marked = data.comparisons.length > 0 && report && " Its marks compare it with the first arm.";
  return element("div", "column",
    element("div", "", element("h4", "", "Reference"), caption(`The pathologist's report.${marked || ""}`)),
    element("div"),
    Object.assign(body, { id: "reference" }));
}

function armColumn(query, arm, report, copied) {
  const isMain = arm === mainArm();
  const others = otherArms().filter((other) => other !== arm).map(({ name }) => name);
  const remove = button("×", () => choose({ with: others.length ? others : "" }), { ariaLabel: `Remove ${arm.name}` });
  const heading = element("div", "", element("h4", "", breakable(arm.name), !isMain && remove), caption(arm.meaning));
  if (!report) {
    return element("div", "column", heading, element("div"), element("p", "notice", "It has no report for this case."));
  }
  const text = textOf(report);
  const isLimit = data.wordLimit && data.wordLimit <= (data.cut ?? Infinity);
  const cut = isLimit ? data.wordLimit : data.cut;
  const label = `${isLimit ? "No metric" : "Only the clinical metric"} reads past word ${cut}`;
  const body = markedText(text, [...findingSpans(text, report, "said"), ...copied.spans], cut, label);
  if (isMain) body.id = "prediction";
  return element("div", "column", heading, scoresOf(query, arm), body, aboutReport(report));
}

function scoresOf(query, arm) {
  const draws = arm.draws[query].length;
  const sortedBy = setting("sort")?.replace(/-\w+$/, "");
  const metrics = data.metrics.filter(({ key, headline }) => headline || key === data.primary || key === sortedBy);
  return element("div", "",
    element("div", "figures", ...metrics.map(({ key, title }) => (
      element("div", "", element("small", "", title), element("b", "", scoreText(arm.scores[key][query])))
    ))),
    draws > 1 && element("p", "caption draws",
      `These scores are over all ${draws} draws. Below is draw ${drawOf(arm, query) + 1}.`));
}

function aboutReport(report) {
  const findings = findingsOf(report);
  const grave = graveErrorsOf(report);
  const lists = data.statuses.toReversed().map((status) => {
    const own = findings.filter(({ kind }) => kind === status);
    const { wording = [], named = [] } = Object.groupBy(own, ({ field }) => (field === "wording" ? field : "named"));
    const words = wording.length > 0 && `compared word by word: ${wording.map(({ value }) => value).join(", ")}`;
    const chips = [...named.map(({ label }) => label), words].filter(Boolean).map((text) => element("span", status, text));
    const title = element("b", "", status[0].toUpperCase() + status.slice(1));
    return chips.length > 0 && element("p", "findings", title, ...chips);
  });
  return element("div", "",
    caption(
      report.copied !== undefined && `${percent(report.copied)} of its 4-grams are copied`,
      ENDINGS[report.finish],
      report.slide !== undefined && `It was shown the slide of ${data.cases[report.slide].id}`,
    ),
    report.thoughts !== undefined && element("details", "thoughts",
      element("summary", "", "Its reasoning, which is not scored"),
      element("div", "text", data.texts[report.thoughts])),
    grave.length > 0 && element("p", "findings grave", element("b", "", "Grave"), grave.join(", ")),
    ...lists);
}

function marksKey() {
  const isMarked = data.comparisons.length > 0;
  return element("p", "caption key",
    ...(isMarked ? data.statuses : []).map((status) => element("span", status, status)),
    element("span", "copied from-0", "from one example"),
    element("span", "copied stock", "in several examples"),
    isMarked ? BY_RULES : NO_FINDINGS);
}

function examplesOf(query, arm, report, copied) {
  if (!report.examples.length) return null;
  const own = data.cases[query];
  const cards = report.examples.map((place, example) => {
    const shown = data.cases[place];
    const { spans, alone, shared } = copied.examples[example];
    const similarity = report.similarities[example]?.toFixed(3);
    const cutLabel = arm.hasModel ? "The prompt held only the text above" : "Only the text above could be copied";
    return element("div", `example ${colourOf(example)}`,
      element("h5", "", element("b", "", String(example + 1)), shown.id),
      caption(
        similarity && `similarity ${similarity}`,
        ...GROUPS.map((by) => shown[by] && `${by} ${shown[by]}${shown[by] === own[by] ? " (the query's)" : ""}`),
      ),
      element("p", "share", `${percent(alone)} of the report's words come from it`,
        shared > 0 && ` alone, and ${percent(shared)} from passages that other examples have too`),
      markedText(textOf(shown), spans, arm.exampleWords, cutLabel));
  });
  const title = arm.hasModel ? `The examples of ${arm.name}, in the order shown` : `What ${arm.name} drew on`;
  return element("div", "examples",
    element("h4", "", title),
    arm !== mainArm() && pictureStrip(query, report),
    element("div", "cards", ...cards));
}
