"""The exact messages behind a run's model arms."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from icl_eval.backbones.answers import AnswerLog
from icl_eval.prompting.messages import with_images_in
from icl_eval.runs.folder import RunFolder, read_prediction_lines, require_not_run_file
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath
from icl_eval.support.lines import write_lines


def export_prompts(run: StrPath, *, out: StrPath | None = None) -> list[dict[str, Any]]:
    """`arm`, `id` and `messages` for each model prediction; also written to `out`, if given."""
    folder = RunFolder(run)
    folder.read_config()
    prompts = list(_prompts(folder))
    if not prompts:
        raise InputError(f"{run} has no finished model arm, so no prompts. Run it with --model.")
    if out is not None:
        require_not_run_file(Path(out))
        write_lines(Path(out), prompts)
    return prompts


def _prompts(folder: RunFolder) -> Iterator[dict[str, Any]]:
    messages = AnswerLog(folder.answers).messages()
    for row in read_prediction_lines(folder.predictions, strict=False):
        if row.answer in messages:
            shown = with_images_in(messages[row.answer], folder.views)
            repeat = {"repeat": row.repeat} if row.repeat else {}
            yield {"arm": row.arm, "id": row.id, **repeat, "messages": shown}
