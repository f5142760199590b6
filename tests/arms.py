"""Rows and run folders made by hand, for tests of scoring and of the report."""

from dataclasses import fields

from icl_eval.data.arm import Arm
from icl_eval.data.prediction import Prediction

AXES = {axis.name for axis in fields(Arm)}


def make_row(name, **values):
    """`values` are the row's and its arm's together, as in a line of predictions.jsonl."""
    axes = {key: values.pop(key) for key in AXES & values.keys()}
    usual = {"decode": "greedy"} if axes.get("model") else {"method": name}
    return Prediction(axes=Arm(name=name, **usual | axes), **values)
