// Which example each passage of a prediction came from.

// The words of Python's str.split(), on which the audit counts copying.
function wordsOf(text) {
  const pattern = /[^\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+/g;
  return Array.from(text.matchAll(pattern), (match) => (
    { word: match[0], start: match.index, end: match.index + match[0].length }
  ));
}

// Every longest run of `least` or more words that two texts share. `at` is its place in `source`.
function sharedRuns(words, source, least) {
  const places = Map.groupBy(source.keys(), (place) => source[place].word);
  const same = (first, at) => words[first] && words[first].word === source[at]?.word;
  return words.flatMap(({ word }, first) => (places.get(word) ?? []).flatMap((at) => {
    if (same(first - 1, at - 1)) return [];
    let length = 1;
    while (same(first + length, at + length)) length++;
    return length >= least ? [{ first, at, length }] : [];
  }));
}

// A word goes to the example that shares the longest run through it. Where several share runs as
// long, as they do a stock phrase, it goes to them all. Gives each word's `{ example, at }`s.
function originsOf(words, sources) {
  const best = words.map(() => ({ length: 0, origins: [] }));
  sources.forEach((source, example) => {
    for (const { first, at, length } of sharedRuns(words, source, data.copiedOrder)) {
      for (let step = 0; step < length; step++) {
        const own = best[first + step];
        if (length > own.length) Object.assign(own, { length, origins: [] });
        if (length === own.length && own.origins.at(-1)?.example !== example) {
          own.origins.push({ example, at: at + step });
        }
      }
    }
  });
  return best.map(({ origins }) => origins);
}

// Joins neighbouring words that have the same owners, which are places among the examples.
function passageSpans(words, owners) {
  const spans = [];
  owners.forEach((own, place) => {
    if (!own?.length) return;
    if (String(own) === String(owners[place - 1])) {
      spans.at(-1).end = words[place].end;
      return;
    }
    const tag = own.map((example) => example + 1).join(",");
    const kind = `copied ${own.length > 1 ? "stock" : colourOf(own[0])}`;
    const title = own.length > 1 ? `In examples ${tag} alike` : `From example ${tag}`;
    spans.push({ start: words[place].start, end: words[place].end, kind, title, tag });
  });
  return spans;
}

const colourOf = (example) => `from-${example % 6}`;

// The spans to mark in a report, and for each example its own spans and its share of the words.
// Only as much of an example counts as the arm was shown.
function copying(arm, report) {
  const words = wordsOf(textOf(report));
  const sources = report.examples.map((place) => (
    wordsOf(textOf(data.cases[place])).slice(0, arm.exampleWords ?? undefined)
  ));
  const origins = originsOf(words, sources);
  const owners = origins.map((own) => own.map(({ example }) => example));
  const share = (counts) => owners.filter(counts).length / (words.length || 1);
  const examples = sources.map((source, example) => {
    const inSource = [];
    origins.forEach((own, place) => {
      const origin = own.find((each) => each.example === example);
      if (origin && inSource[origin.at]?.length !== 1) inSource[origin.at] = owners[place];
    });
    return {
      spans: passageSpans(source, inSource).map((span) => ({ ...span, tag: null })),
      alone: share((own) => own.length === 1 && own[0] === example),
      shared: share((own) => own.length > 1 && own.includes(example)),
    };
  });
  return { spans: passageSpans(words, owners), examples };
}
