// The cases, as cases.py describes them, and what the address says to show of them.
const FIELD_NAMES = {
  her2: "HER2", er: "ER", pr: "PR", pt: "pT", pn: "pN", pm: "pM", gleason: "Gleason", size_mm: "size in mm",
  other: "other findings", wording: "words of an unknown diagnosis",
};
let data;

function inflate(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = letters.charCodeAt(place);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text();
}

async function unpack() {
  const packed = byId("data").textContent;
  data = JSON.parse(packed.startsWith("{") ? packed : await inflate(packed));
  data.views = new Map(Object.entries(JSON.parse(byId("views").textContent)));
}

const armNamed = (name) => data.arms.find((arm) => arm.name === name);
const mainArm = () => armNamed(setting("arm")) ?? armNamed(data.firstArm);
const isSample = () => data.queries < data.allQueries;
const textOf = (owner) => data.texts[owner.text];
const fieldName = (field) => FIELD_NAMES[field] ?? field.replaceAll("_", " ");

// Those beside the main one.
function otherArms() {
  const names = setting("with") === null ? [data.firstRival] : address.settings.getAll("with");
  return [...new Set(names)].map(armNamed).filter((arm) => arm && arm !== mainArm());
}

// Which of an arm's repeats is shown, from 0.
function drawOf(arm, query) {
  const wanted = Number(setting("draw")) - 1;
  return arm.draws[query][wanted] ? wanted : 0;
}

// Undefined where a control has none for the case.
const reportOf = (arm, query) => arm.draws[query][drawOf(arm, query)];

// Each finding with its status, and where the prediction and the reference state it.
function findingsOf(report) {
  return (data.comparisons[report?.comparison]?.marks ?? []).map(([status, ...places]) => {
    const [said, truth] = places.map((place) => {
      if (place === null) return null;
      const [field, value, start, end] = data.stated[place];
      return { field, value, start, end };
    });
    const kind = data.statuses[status];
    const [own, other] = kind === "missed" ? [truth, said] : [said, truth];
    let label = own.field === "other" ? own.value : `${fieldName(own.field)}: ${own.value}`;
    if (other && other.value !== own.value) {
      label += ` (${kind === "missed" ? "predicted" : "reference"}: ${other.value})`;
    }
    return { ...own, kind, label, said: kind !== "missed" && said, truth: kind !== "invented" && truth };
  });
}

const graveErrorsOf = (report) => data.comparisons[report.comparison]?.grave ?? [];
