import os
import shutil

import pytest
from PIL import Image

from icl_eval.metrics.results.audit import copied_share
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.metrics.scorer import Scorer
from icl_eval.runs.folder import RunFolder
from icl_eval.runs.schema import CaseRecord, Run, RunConfig
from tests.arms import make_row

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
REPORTS = (
    "Colon, resection: Invasive adenocarcinoma, grade 2, {} mm. Margins are negative.",
    "Lung, lobectomy: Squamous cell carcinoma, grade 3, {} mm. Necrosis is present.",
    "Breast, excision: Invasive ductal carcinoma, grade 1, {} mm. HER2 is negative.",
)


class Study:
    """Synthetic cases, to which a test adds arms. The real scorer and run folder do the rest."""

    def __init__(self, path, size=24):
        self.folder, self.rows = RunFolder(path), []
        self.cases = [
            {
                "id": f"case-{n}",
                "report": REPORTS[n % 3].format(n),
                "hospital": f"H{n % 2}",
                "category": f"C{n % 3}",
                "views": [],
            }
            for n in range(size)
        ]

    def add(self, name, *, step=3, text=None, **settings):
        """Each case repeats the report `step` places on: a multiple of 3 has its diagnosis."""
        if "k" in settings:
            selector = "nearest" if settings["k"] else None
            model = {"kind": "model", "model": name.split("/")[0], "visual_mode": "pixels"}
            settings = model | {"selector": selector} | settings
        for place, case in enumerate(self.cases):
            source = self.cases[(place + step) % len(self.cases)]
            shown = [source] if settings.get("k", 1) else []
            written = source["report"] if text is None else text
            row = make_row(
                name,
                **{"kind": "model-free"} | settings,
                **{key: case[key] for key in ("id", "hospital", "category")},
                prediction=written,
                reference=case["report"],
                patient=case["id"],
                examples=tuple(example["id"] for example in shown),
                similarities=(0.625,) * len(shown),
                same_hospital=float(source["hospital"] == case["hospital"]) if shown else None,
                copied=copied_share(written, [example["report"] for example in shown]),
            )
            self.rows.append(row)
        return self

    def add_sweep(self, **settings):
        self.add("random", step=1, **settings).add("m/k0", k=0, text="Tissue.", **settings)
        return self.add("m/k1", k=1, step=2, **settings).add("m/k3", k=3, **settings)

    def add_views(self):
        self.folder.views.mkdir(parents=True)
        for place, case in enumerate(self.cases):
            case["views"] = [f"{place}.png"]
            Image.new("RGB", (512, 512), (10 * place, 0, 0)).save(
                self.folder.views / f"{place}.png"
            )
        return self

    def score(self, **options):
        return score_arms(self.rows, Scorer(**{"metrics": ["bleu", "clinical"]} | options))

    def save(self, *, labels=None, failures=(), **options):
        self.scores = self.score(**options)
        run = Run(
            folder=self.folder.path,
            config=RunConfig(format_version=2, example_words=100, base_url="private-address"),
            predictions=tuple(self.rows),
            failures=tuple(failures),
            cases={case["id"]: CaseRecord(**case) for case in self.cases},
            scores=self.scores,
            labels=labels,
        )
        self.folder.write(run)
        return self.folder.path


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "run")


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        reason = "chromium is not on PATH"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def browse(chromium):
    """Open a file with no network. An error in the page or a request for more fails the test."""
    context = chromium.new_context(offline=True)
    context.set_default_timeout(10_000)
    problems = []

    def open_file(path, address=""):
        page, url = context.new_page(), path.absolute().as_uri()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on(
            "request",
            lambda request: request.url.split("#")[0] == url or problems.append(request.url),
        )
        page.goto(url + address)
        if page.locator("#case").count():
            page.wait_for_selector("#case > *")
        return page

    yield open_file
    context.close()
    assert not problems
