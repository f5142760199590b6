"""Write the tables of docs/configuration.md from the declared settings."""

import re
from pathlib import Path

from icl_eval.experiment.settings import Experiment

PAGE = Path(__file__).parents[1] / "docs" / "configuration.md"
CHANGES = {
    "adds": "Adds to it",
    "rescores": "Scores it again",
    "free": "Is allowed",
    "fixed": "Is refused",
    "fixed by answers": "Is refused once a model has answered",
}


def with_tables(page: str) -> str:
    for group, settings in Experiment.by_group().items():
        lines = ["| Setting | Meaning | In a saved run, a new value |", "|---|---|---|"]
        for name, about in settings.items():
            default = Experiment.shown_default(name)
            choices = f" One of {about.metavar.replace('|', ', ')}." * ("|" in about.metavar)
            text = about.help + ("" if name == "splits" else choices)
            text += f" Default: `{default}`." * bool(default)
            lines.append(f"| `{name}` | {text.replace('<', '&lt;')} | {CHANGES[about.change]} |")
        table = f"<!-- settings: {group} -->\n" + "".join(f"{line}\n" for line in lines)
        page = re.sub(rf"<!-- settings: {group} -->\n(\|.*\n)*", lambda _, new=table: new, page)
    return page


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
