// Text with marked spans. Text enters the page only through `append`, so it is never markup.
"use strict";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child || child === ""));
  return node;
}

// The words of Python's str.split(), on which the audit counts copying.
function words(text) {
  const pattern = /[^\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+/g;
  return Array.from(text.matchAll(pattern), (match) => (
    { word: match[0], start: match.index, end: match.index + match[0].length }
  ));
}

function grams(text, order) {
  const all = words(text);
  return all.slice(order - 1).map((last, place) => ({
    key: all.slice(place, place + order).map(({ word }) => word).join(" "),
    start: all[place].start,
    end: last.end,
  }));
}

// The stretches of `text` whose n-grams are also in one of `sources`.
function copiedSpans(text, sources, order) {
  const known = new Set(sources.flatMap((source) => grams(source, order).map(({ key }) => key)));
  const spans = [];
  for (const { key, start, end } of grams(text, order)) {
    if (!known.has(key)) continue;
    if (spans.length && start <= spans.at(-1).end) spans.at(-1).end = end;
    else spans.push({ start, end, kind: "copied" });
  }
  return spans;
}

// Python counts code points; JavaScript counts UTF-16 units.
function unitsBefore(text, codePoints) {
  let units = 0;
  for (let seen = 0; seen < codePoints; seen++) units += text.codePointAt(units) > 0xffff ? 2 : 1;
  return units;
}

// Spans may overlap. A rule with `cutLabel` follows the first `cut` words, if there are more.
function markedText(text, spans, cut, cutLabel) {
  const cutAt = cut ? words(text)[cut]?.start : undefined;
  const edges = new Set([0, text.length, cutAt ?? 0, ...spans.flatMap((s) => [s.start, s.end])]);
  const sorted = [...edges].sort((a, b) => a - b);
  const node = element("div", "text");
  node.tabIndex = 0;
  node.dir = "auto";
  sorted.slice(1).forEach((end, place) => {
    const start = sorted[place];
    if (start === cutAt) node.appendChild(element("span", "cut")).dataset.label = cutLabel;
    const over = spans.filter((span) => span.start <= start && end <= span.end);
    const piece = element("span", [...new Set(over.map((s) => s.kind))].join(" "), text.slice(start, end));
    piece.title = over.map((span) => span.title).filter(Boolean).join("\n");
    node.append(piece);
  });
  return node;
}
