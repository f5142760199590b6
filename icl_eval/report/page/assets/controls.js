// What makes the static parts answer: tabs, legends, tables and explanations.
const MANY_ROWS = 12;

function wireSwitch(group) {
  const { setting: name, first } = group.dataset;
  const [tabs, ...panels] = group.children;
  const buttons = all("button", tabs);
  for (const tab of buttons) {
    tab.onclick = () => {
      const top = tabs.getBoundingClientRect().top;
      go(group.closest("section").id, { [name]: tab.value });
      scrollBy(0, tabs.getBoundingClientRect().top - top); // Tables above may change their height.
    };
  }
  onAddress(() => {
    const chosen = buttons.some((tab) => tab.value === setting(name)) ? setting(name) : first;
    buttons.forEach((tab, place) => {
      tab.ariaPressed = tab.value === chosen;
      panels[place].hidden = tab.value !== chosen;
    });
  });
}

// Pointing at a name in the legend brings its curve out. Clicking names keeps only those.
function wireChart(chart) {
  const chosen = new Set();
  const show = (pointed) => {
    for (const node of all("[data-series]", chart)) {
      const { series } = node.dataset;
      const isOut = Boolean(chosen.size || pointed) && !chosen.has(series) && series !== pointed;
      node.classList.toggle("faded", isOut);
      if (node.role) node.ariaPressed = chosen.has(series);
    }
  };
  for (const entry of all(".legend li", chart)) {
    const { series } = entry.dataset;
    Object.assign(entry, { role: "button", tabIndex: 0 });
    entry.onpointerenter = () => show(series);
    entry.onpointerleave = () => show();
    entry.onclick = () => {
      if (!chosen.delete(series)) chosen.add(series);
      show();
    };
    entry.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      entry.click();
    };
  }
}

// A heading sorts one way, then the other, then puts the rows back. Blanks stay last.
function wireSorting(table) {
  const [body] = table.tBodies;
  const rows = [...body.rows];
  const headings = all("thead th", table);
  headings.forEach((heading, column) => {
    const number = (row) => parseFloat(row.cells[column].firstChild?.textContent.replace("<", ""));
    const compare = (sign) => (a, b) => (column
      ? isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)) || 0
      : sign * byName(rowName(a), rowName(b)));
    const turns = column ? ["descending", "ascending", null] : ["ascending", "descending", null];
    heading.tabIndex = 0;
    heading.onkeydown = ({ key }) => {
      if (key === "Enter") heading.click();
    };
    heading.onclick = () => {
      const turn = turns[(turns.indexOf(heading.ariaSort) + 1) % turns.length];
      for (const each of headings) each.ariaSort = each === heading ? turn : null;
      body.append(...(turn ? rows.toSorted(compare(turn === "ascending" ? 1 : -1)) : rows));
    };
  });
}

function rowName(row) {
  const parts = all(".names > div", row).flatMap((name) => [...name.childNodes, { textContent: " " }]);
  return parts.filter((part) => part.tagName !== "SMALL").map((part) => part.textContent).join("").trim();
}

function rowFilter(rows) {
  const input = Object.assign(element("input"), { type: "search", ariaLabel: "Filter the rows" });
  input.placeholder = `Filter ${counted(rows.length)} rows`;
  input.oninput = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of rows) row.hidden = !words.every((word) => rowName(row).toLowerCase().includes(word));
  };
  return input;
}

// Says so where columns lie out of sight.
function moreColumns(frame, scroller) {
  const sign = button("More columns →", () => scroller.scrollBy(scroller.clientWidth / 2, 0));
  const update = () => {
    const hasMore = scroller.scrollLeft + scroller.clientWidth < scroller.scrollWidth - 1;
    frame.classList.toggle("more", hasMore);
    frame.classList.toggle("wide", scroller.clientWidth < scroller.scrollWidth - 1);
  };
  scroller.onscroll = update;
  new ResizeObserver(() => requestAnimationFrame(update)).observe(scroller.firstChild);
  new ResizeObserver(() => requestAnimationFrame(update)).observe(scroller);
  return sign;
}

// In a breakdown, each row's name leads to its cases.
function linkRows(rows, filter) {
  for (const row of rows) {
    const name = row.querySelector(".names > div");
    const cleared = { category: null, hospital: null, search: null, error: null, case: null };
    const link = linkTo(element("a"), "cases", { ...cleared, [filter]: rowName(row) });
    link.append(...[...name.childNodes].filter((part) => part.tagName !== "SMALL"));
    name.prepend(link);
  }
}

function wireTable(frame) {
  const scroller = frame.firstChild;
  const rows = all("tbody tr", frame);
  const filter = frame.closest("[data-filter]")?.dataset.filter;
  if (filter) linkRows(rows, filter);
  wireSorting(scroller.firstChild);
  const hasMany = rows.length > MANY_ROWS;
  frame.prepend(element("div", "tools", hasMany && rowFilter(rows), moreColumns(frame, scroller)));
}

// The browser's own tooltips are slow, and a finger never gets one.
function showTip({ target }) {
  const owner = target.closest("abbr, figure polygon");
  const tip = byId("tip");
  tip.hidden = !owner;
  if (!owner) return;
  owner.dataset.tip ??= owner.title || owner.textContent;
  owner.removeAttribute("title");
  owner.querySelector("title")?.remove();
  tip.textContent = owner.dataset.tip;
  const { left, top, bottom } = owner.getBoundingClientRect();
  const fitsBelow = bottom + tip.offsetHeight + 8 < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(left, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${fitsBelow ? bottom + 8 : top - tip.offsetHeight - 8}px`;
}

all(".switch").forEach(wireSwitch);
all(".chart").forEach(wireChart);
all(".table").forEach(wireTable);
addEventListener("pointerover", showTip);
addEventListener("scroll", () => (byId("tip").hidden = true), true);
