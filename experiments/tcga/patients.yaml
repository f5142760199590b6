# Patients apart: no example comes from the query's patient.
# `icl-eval benchmark --out experiments/tcga` writes data/, with the splits.
reports: data/reports.csv
features: data/bags
splits: data/patients.csv
exclude: patient
out: runs/patients
