"""Joins HistGen's annotation file, which has no cancer types, with a table of patients' types.

python add_categories.py annotation.json categories.csv reports.csv
"""

import sys

import pandas as pd

import icl_eval

annotation, categories, out = sys.argv[1:]
types = pd.read_csv(categories, dtype=str).set_index("patient").category
cases = pd.DataFrame(icl_eval.load_dataset(annotation).cases)[["id", "patient", "split", "report"]]
cases.assign(category=cases.patient.map(types)).to_csv(out, index=False)
