// The list of cases. Only the rows in view exist, and the open one, which never scrolls away.
const ROW_HEIGHT = 30;
const list = { node: byId("list"), queries: [], figure: null, open: -1 };

function listRow(place, top) {
  const query = list.queries[place];
  const { id } = data.cases[query];
  const row = element("div", "", element("span", "", id), element("b", "", list.figure(query)));
  Object.assign(row, { id: `row-${place}`, title: id, role: "option", ariaSelected: place === list.open });
  Object.assign(row, { ariaPosInSet: place + 1, ariaSetSize: list.queries.length });
  row.style.cssText = `top: ${top}px; height: ${ROW_HEIGHT}px`;
  row.onclick = () => openListed(place);
  return row;
}

function drawList() {
  const { node, queries, open } = list;
  node.firstChild.style.height = `${queries.length * ROW_HEIGHT}px`;
  const [top, bottom] = [node.scrollTop, node.scrollTop + node.clientHeight];
  const end = Math.min(queries.length, Math.ceil(bottom / ROW_HEIGHT) + 3);
  const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - 3);
  const places = Array.from({ length: Math.max(0, end - first) }, (_, step) => first + step);
  if (open >= 0 && !places.includes(open)) places[open < first ? "unshift" : "push"](open);
  const pinned = Math.max(top, Math.min(open * ROW_HEIGHT, bottom - ROW_HEIGHT));
  node.firstChild.replaceChildren(...places.map((place) => (
    listRow(place, place === open ? pinned : place * ROW_HEIGHT)
  )));
  node.setAttribute("aria-activedescendant", open < 0 ? "" : `row-${open}`);
}

function scrollListToOpen() {
  const { node, open } = list;
  const top = open * ROW_HEIGHT;
  node.scrollTop = Math.min(top, Math.max(node.scrollTop, top + ROW_HEIGHT - node.clientHeight));
  drawList();
}

function openListed(place, how) {
  const query = list.queries[Math.max(0, Math.min(place, list.queries.length - 1))];
  if (query !== undefined) choose({ case: data.cases[query].id }, how);
}

list.node.onscroll = drawList;
list.node.onkeydown = (event) => {
  const page = Math.floor(list.node.clientHeight / ROW_HEIGHT) - 1;
  const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
  if (!(event.key in steps) || event.altKey) return;
  event.preventDefault();
  // Browsers limit how often the address may change, so a held key saves it when it is let go.
  openListed(list.open + steps[event.key], event.repeat ? null : "replaceState");
  scrollListToOpen();
  byId(`row-${list.open}`)?.scrollIntoView({ block: "nearest" });
};
list.node.onkeyup = () => saveAddress("replaceState");
new ResizeObserver(drawList).observe(list.node);
