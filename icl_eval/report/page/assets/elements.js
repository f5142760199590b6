// Text enters the page only through `append` and properties, so it is never markup.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (number) => number.toLocaleString("en");
const caption = (...parts) => element("p", "caption", parts.filter(Boolean).join(" · "));
const byName = new Intl.Collator("en", { numeric: true }).compare;

// Children that are null, false or empty are left out.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// A long name may break after each slash.
function breakable(name) {
  return element("span", "", ...name.split(/(?<=\/)/).flatMap((part) => [part, element("wbr")]));
}

function button(text, onclick, more) {
  return Object.assign(element("button", "", text), { type: "button", onclick }, more);
}
