# Hospitals apart: no example comes from the query's hospital, and no model trains on it.
# `icl-eval benchmark --out experiments/tcga` writes data/, with the splits.
reports: data/reports.csv
features: data/bags
splits: data/hospitals.csv
exclude: hospital
out: runs/hospitals
