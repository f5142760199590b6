// The case browser: its controls write to the address, and all of it is drawn from there.
const NARROWING = ["search", "category", "hospital", "error"];
let listedFor;
let opened;

// The address always names the open case and its arm, so that no other change loses them.
function choose(changes, how) {
  go("cases", { case: data.cases[opened]?.id, arm: mainArm().name, ...changes }, how);
}

// A narrower list keeps the open case if it has it, and otherwise opens its first.
function narrow(name, value, how) {
  choose({ [name]: value || null }, how);
  if (list.open < 0) choose({ case: data.cases[list.queries[0]]?.id }, "replaceState");
}

function fill(id, choices, chosen) {
  byId(id).replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  byId(id).value = chosen;
}

function drawFilter(name, counts) {
  const chosen = setting(name) ?? "";
  const names = [...new Set([...counts.keys(), chosen])].filter(Boolean).sort(byName);
  const choices = names.map((each) => [each, `${each} (${counted(counts.get(each) ?? 0)})`]);
  fill(name, [["", "all"], ...choices], chosen);
}

function drawSelection() {
  const arm = mainArm();
  const sorts = sortsOf(arm);
  const sort = sorts.get(sortName(sorts));
  const { queries, counts, terms } = selection(arm, sort);
  const spare = data.arms.filter((each) => each !== arm && !otherArms().includes(each));
  fill("arm", data.arms.map(({ name, label }) => [name, label]), arm.name);
  fill("with", [["", "add an arm…"], ...spare.map(({ name, label }) => [name, label])], "");
  fill("sort", [...sorts].map(([name, { label }]) => [name, label]), sortName(sorts));
  for (const name in counts) drawFilter(name, counts[name]);
  byId("found").textContent = [
    `${counted(queries.length)} of ${counted(data.queries)} ${isSample() ? "sampled " : ""}cases`,
    ...terms.filter(({ by }) => by).map(({ by, text }) => `“${text}” is read as a ${by}, unless in quotes`),
    sort.way && new Set(queries.map(sort.value)).size < queries.length && "ties are ordered by the other metrics",
  ].filter(Boolean).join(" · ");
  list.queries = queries;
  list.figure = (query) => (sort.value(query) === null ? "-" : (sort.text ?? scoreText)(sort.value(query)));
  list.node.scrollTop = 0;
}

function nothingOpen() {
  if (setting("case") === null) return caption("No case matches.");
  const sample = isSample() ? ", which holds only a sample" : "";
  return element("p", "notice", `The case ${setting("case")} is not in this page${sample}.`);
}

function drawBrowser() {
  const wanted = JSON.stringify([
    mainArm().name, otherArms().map(({ name }) => name), ...["sort", "draw", ...NARROWING].map(setting),
  ]);
  const isNewOrder = listedFor !== undefined && wanted !== listedFor;
  if (wanted !== listedFor) drawSelection();
  listedFor = wanted;
  if (byId("search").value !== (setting("search") ?? "")) byId("search").value = setting("search");

  const named = data.cases.findIndex(({ id }, place) => id === setting("case") && place < data.queries);
  const before = opened;
  opened = setting("case") === null ? list.queries[0] ?? -1 : named;
  list.open = list.queries.indexOf(opened);
  drawList();
  if (opened !== before && !isNewOrder) scrollListToOpen();

  const focused = document.activeElement.id;
  const across = byId("across")?.scrollLeft ?? 0;
  byId("case").replaceChildren(...(opened < 0 ? [nothingOpen()] : drawCase(opened).filter(Boolean)));
  byId("across")?.scrollTo(across, 0);
  byId(focused)?.focus({ preventScroll: true });
}

function wireBrowser() {
  const others = () => otherArms().map(({ name }) => name);
  byId("arm").onchange = ({ target }) => choose({ arm: target.value });
  byId("with").onchange = ({ target }) => {
    choose({ with: [...others(), target.value] });
    byId("across")?.scrollTo(byId("across").scrollWidth, 0);
  };
  byId("sort").onchange = ({ target }) => choose({ sort: target.value });
  byId("search").oninput = ({ target }) => (
    narrow("search", target.value, setting("search") ? "replaceState" : "pushState")
  );
  byId("search").form.onsubmit = (event) => event.preventDefault();
  for (const name of [...GROUPS, "error"]) byId(name).onchange = ({ target }) => narrow(name, target.value);
  onAddress(drawBrowser);
  if (address.settings.size) showSection();
}

unpack().then(wireBrowser);
