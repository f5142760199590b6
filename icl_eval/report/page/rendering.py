"""The templates in assets/. Every value is escaped unless a template says otherwise."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from icl_eval.report.meanings import TERMS
from icl_eval.report.page.frame import Frame, outline
from icl_eval.support.errors import count

ASSETS = Path(__file__).with_name("assets")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(Frame=Frame, outline=outline, count=count, TERMS=TERMS)
    return environment
