// The query's views beside its examples', all at one size.

function picture({ place, title, className }) {
  const { id, views } = data.cases[place];
  const images = views.filter((name) => data.views.has(name)).map((name) => (
    Object.assign(new Image(), { src: data.views.get(name), alt: `A view of ${id}` })
  ));
  const shown = images.length ? images : [element("small", "", "No view in this page")];
  return element("figure", className, element("div", "views", ...shown), element("figcaption", "", title));
}

// Null where the page has no view of any of them.
function pictureStrip(query, report) {
  const own = [{ place: query, title: "Query" }];
  if (report?.slide !== undefined) own.push({ place: report.slide, title: "Shown in its place" });
  const examples = (report?.examples ?? []).map((place, example) => (
    { place, title: `Example ${example + 1}`, className: colourOf(example) }
  ));
  const subjects = [...own, ...examples];
  if (!subjects.some(({ place }) => data.cases[place].views.some((name) => data.views.has(name)))) return null;
  return element("div", "strip", ...subjects.map((subject, place) => (
    button(picture(subject), () => enlarge(subjects, Math.max(place, 1)), { title: "Enlarge" })
  )));
}

// The query beside one of the others. The arrows go through those.
function enlarge(subjects, place) {
  const dialog = byId("enlarged");
  const others = subjects.length - 1;
  const step = (by) => others && enlarge(subjects, 1 + ((place - 1 + by + others) % others));
  const named = (subject) => picture({ ...subject, title: `${subject.title}: ${data.cases[subject.place].id}` });
  const close = button("Close", () => dialog.close());
  dialog.replaceChildren(
    element("div", "actions",
      others > 1 && button("← Previous", () => step(-1)),
      others > 1 && button("Next →", () => step(1)),
      close),
    element("div", "large", ...[subjects[0], subjects[place]].filter(Boolean).map(named)),
  );
  dialog.onkeydown = ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") step(key === "ArrowLeft" ? -1 : 1);
  };
  if (!dialog.open) dialog.showModal();
  close.focus();
}

addEventListener("hashchange", () => byId("enlarged").close());
