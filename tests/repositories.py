"""Git repositories laid out as HIPT and PathRep-Bench are."""

import subprocess

import numpy as np
import torch

from tests.cohorts import write_csv

EMBEDDINGS = "3-Self-Supervised-Eval/embeddings_slide_lib/vit256mean_tcga_slide_embeddings"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    git(folder, "init", "--quiet")
    git(folder, "config", "uploadpack.allowFilter", "true")  # As GitHub does.
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Add the data")
    return git(folder, "rev-parse", "HEAD")


def generated_cases(patients=24):
    """Rows as reports.csv should have them, and each one's bag."""
    rng = np.random.default_rng(0)
    rows = [
        {
            "id": f"TCGA-{n // 2:02}-{n:04}-01Z-00-DX1.a{n}",
            "report": f'{("Colon", "Lung")[n // 2 % 2]} carcinoma, "type {n}", of 5 µm cells.',
            "category": ("COAD", "LUSC")[n // 2 % 2],
        }
        for n in range(patients)
    ]
    return rows, {row["id"]: rng.normal(size=(3, 8)).astype(np.float16) for row in rows}


def write_repositories(folder, rows, bags):
    """The options of `run_benchmark`. Both hold more than the cases, in another order."""
    hipt, pathrep = folder / "HIPT", folder / "PathRep-Bench"
    (hipt / EMBEDDINGS).mkdir(parents=True)
    spare = [row["id"][:12] + "-01Z-00-DX9.second" for row in rows[:5]] + ["TCGA-ZZ-NONE-01Z"]
    for name, bag in (bags | {name: np.full((2, 8), n) for n, name in enumerate(spare)}).items():
        torch.save(torch.from_numpy(bag.astype(np.float32)), hipt / EMBEDDINGS / f"{name}.pt")

    (pathrep / "data").mkdir(parents=True)
    no_slide = {"id": "TCGA-ZZ-LOST", "report": "No slide.", "category": "BRCA"}
    for part, own in (("val", [no_slide, *rows[::2]]), ("test", rows[1::2][::-1])):
        listed = [
            {"text": "Line\nbreak", "type_code": r["category"], "bcr_patient_barcode": r["id"][:12]}
            for r in own
        ]
        write_csv(pathrep / "data" / f"{part}.csv", listed)
        written = [
            {"slno": number, "preds": " " + row["report"].replace(" ", " \n\n", 2) + "\n"}
            for number, row in enumerate(own)
        ]
        (summaries := pathrep / "extras" / f"{part}-summarization").mkdir(parents=True)
        write_csv(summaries / "summaries.csv", written[::-1])
    return {
        "features_repo": hipt,
        "features_commit": commit(hipt),
        "reports_repo": pathrep,
        "reports_commit": commit(pathrep),
    }


def as_options(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
