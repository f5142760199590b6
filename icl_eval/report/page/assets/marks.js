// Text with marked spans.

// Python counts code points; JavaScript counts UTF-16 units.
function unitsBefore(text, codePoints) {
  let units = 0;
  for (let seen = 0; seen < codePoints; seen++) units += text.codePointAt(units) > 0xffff ? 2 : 1;
  return units;
}

// `side` is "said" in a prediction, and "truth" in its reference.
function findingSpans(text, report, side) {
  return findingsOf(report).filter((finding) => finding[side]).map(({ kind, label, [side]: place }) => ({
    kind,
    title: `${kind}: ${label}`,
    start: unitsBefore(text, place.start),
    end: unitsBefore(text, place.end),
  }));
}

// Spans may overlap, and one's `tag` is shown where it starts.
// A rule with `cutLabel` follows the first `cut` words, if there are more.
function markedText(text, spans, cut, cutLabel) {
  const cutAt = cut ? wordsOf(text)[cut]?.start : undefined;
  const edges = new Set([0, text.length, cutAt ?? 0, ...spans.flatMap((s) => [s.start, s.end])]);
  const sorted = [...edges].sort((a, b) => a - b);
  const node = Object.assign(element("div", "text"), { tabIndex: 0, dir: "auto" });
  sorted.slice(1).forEach((end, place) => {
    const start = sorted[place];
    if (start === cutAt) node.appendChild(element("span", "cut")).dataset.label = cutLabel;
    const over = spans.filter((span) => span.start <= start && end <= span.end);
    const piece = element("span", [...new Set(over.map((s) => s.kind))].join(" "), text.slice(start, end));
    piece.title = over.map((span) => span.title).join("\n");
    const tagged = over.find((span) => span.tag && span.start === start);
    if (tagged) piece.dataset.tag = tagged.tag;
    node.append(piece);
  });
  return node;
}
