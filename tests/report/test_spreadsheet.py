import csv

import pandas as pd

from icl_eval.support.spreadsheet import write_csv


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"=id": ["=1+1", " @a", "a\r=b"], "gain": [-0.1, 1 / 3, None]})

    write_csv(frame, tmp_path / "out.csv")

    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=id", "gain"],
            ["'=1+1", "-0.1"],
            ["' @a", repr(1 / 3)],
            ["a\r=b", ""],
        ]
