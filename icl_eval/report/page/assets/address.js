// All that the reader has chosen lives in the address, as #section?name=value&...
// The page is drawn from it and nothing else, so reload, Back and a link all show the same.
const address = { section: "", settings: new URLSearchParams(), listeners: [] };

const setting = (name) => address.settings.get(name);
const redraw = () => address.listeners.forEach((listener) => listener());
const showSection = () => byId(address.section)?.scrollIntoView();

function onAddress(listener) {
  address.listeners.push(listener);
  listener();
}

function readAddress() {
  const [, section, settings] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  Object.assign(address, { section, settings: new URLSearchParams(settings) });
  redraw();
}

// A value of null takes a setting away, and an array gives it several times.
function addressWith(section, changes) {
  const settings = new URLSearchParams(address.settings);
  for (const [name, value] of Object.entries(changes)) {
    settings.delete(name);
    for (const each of [value ?? []].flat()) settings.append(name, each);
  }
  return { section, settings };
}

function hashOf({ section, settings }) {
  return `#${section}${settings.size ? "?" : ""}${String(settings).replaceAll("%2F", "/")}`;
}

function saveAddress(how) {
  if (hashOf(address) !== location.hash) history[how](null, "", hashOf(address));
}

// `how` is "replaceState" for a step too small to go Back to, or null to save it later.
function go(section, changes, how = "pushState") {
  Object.assign(address, addressWith(section, changes));
  if (how) saveAddress(how);
  redraw();
}

// Its address is kept current, so that it can be copied or opened in another tab.
function linkTo(link, section, changes = {}) {
  const refresh = () => (link.href = hashOf(addressWith(section, changes)));
  link.onpointerenter = link.onfocus = link.onclick = refresh;
  refresh();
  return link;
}

let shownSection;
onAddress(() => (shownSection = address.section));
addEventListener("hashchange", () => {
  const before = shownSection;
  readAddress();
  if (address.section !== before) showSection();
});
for (const link of all("nav a")) {
  linkTo(link, link.hash.slice(1)).addEventListener("click", ({ target }) => {
    if (target.href === location.href) showSection();
  });
}
readAddress();
