"""Asks the judge's model for ratings, and keeps its replies in the cache."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.fetcher import AnswerFetcher, Question
from icl_eval.backbones.loading import SERVER_PREFIX, open_models
from icl_eval.backbones.protocol import Failure, Generation, Model, ModelOptions
from icl_eval.metrics.base import Rules
from icl_eval.prompting.messages import Messages, text_of
from icl_eval.prompting.template import Template
from icl_eval.ratings.replies import read_rating
from icl_eval.support.errors import InputError, count
from icl_eval.support.files import cache_folder, digest
from icl_eval.support.progress import progress

REPLY_TOKENS = 1024
SCALE = re.compile(r"\{#-?\s*scale:\s*(-?\d+)\s+to\s+(\d+)\s*-?#\}", flags=re.IGNORECASE)


class Rater:
    """Making one checks the model and the template, and loads no weights."""

    def __init__(self, rules: Rules) -> None:
        self._template = Template.load(
            rules.options.get("judge_prompt", "default"), "prompts/judge"
        )
        self._lowest, self._highest = _scale(self._template)
        self._require_both_reports()
        self._tokens = rules.options.get("judge_tokens", REPLY_TOKENS)
        if not isinstance(self._tokens, int) or self._tokens < 1:
            raise InputError(f"judge_tokens is {self._tokens!r}. Give a number above 0.")
        model = self._model = _open(rules)
        if model.fingerprint is None:  # Nothing could find its replies again.
            self._scratch = TemporaryDirectory(prefix="icl-eval-", ignore_cleanup_errors=True)
            folder = Path(self._scratch.name)
        else:
            folder = cache_folder("judge") / model.fingerprint
        # Made here, since under a launcher every process must take part, and only one scores.
        self._fetcher = AnswerFetcher(model, AnswerLog(folder))
        prompt = f"{self._template.name}@{digest(self._template.source)[:8]}"
        version = (model.fingerprint or "own")[:12]
        self.signature = f"{model.name}@{version},prompt={prompt},tokens={self._tokens}"

    def rate(self, pairs: Sequence[tuple[str, str]]) -> tuple[list[float | None], list[str]]:
        """Each pair's score from 0 to 1, or None; and notes on those that have none."""
        questions = [self._question(*pair) for pair in pairs]
        answered = {}
        with closing(self._model), progress("Judging", len(questions)) as advance:
            for place, reply in self._fetcher.ask(questions):
                answered[place] = reply.result
                advance(1)
        results = [answered[place] for place in range(len(questions))]
        scores = [self._score(each) if isinstance(each, Generation) else None for each in results]
        unscored = [each for each, score in zip(results, scores, strict=True) if score is None]
        return scores, list(self._notes(unscored, len(results)))

    def _question(self, prediction: str, reference: str) -> Question:
        messages = self._messages(prediction, reference)
        return Question(
            messages=lambda _: messages, max_new_tokens=self._tokens, group=digest(reference)
        )

    def _messages(self, prediction: str, reference: str) -> Messages:
        # Longer than any in the reports, so that neither can end its own quotation.
        longest = max(map(len, re.findall("`+", f"{prediction} {reference}")), default=0)
        fence = "`" * max(longest + 1, 3)
        return self._template.fill(prediction=prediction, reference=reference, fence=fence)

    def _score(self, reply: Generation) -> float | None:
        # The token cap may have cut a 10 to a 1.
        text = re.sub(r"(?<!\S)\S+\Z", "", reply.text) if reply.finish == "length" else reply.text
        rating = read_rating(text, self._lowest, self._highest)
        return None if rating is None else (rating - self._lowest) / (self._highest - self._lowest)

    def _notes(self, unscored: Sequence[Generation | Failure], asked: int) -> Iterator[str]:
        if unread := [each for each in unscored if isinstance(each, Generation)]:
            capped = sum(each.finish == "length" for each in unread)
            yield (
                f"{len(unread):,} of the judge's {count(asked, 'reply', 'replies')} gave no clear "
                f"rating from {self._lowest} to {self._highest}. One ends {unread[0].text[-80:]!r}."
                + f" {capped:,} hit the token cap: raise --judge-tokens."
                * bool(capped)
            )
        if failed := [each for each in unscored if isinstance(each, Failure)]:
            yield (
                f"{len(failed):,} of {count(asked, 'request')} to the judge failed, and will be "
                f"sent again next time. The first: {failed[0].reason}"
            )
        if "decoding" in self._model.details:
            yield f"The judge was {self._model.details['decoding']}."
        if not self._fetcher.reusable:
            yield (
                f"The judge {self._model.name} has no `fingerprint`, so its replies are not saved. "
                "Give it one, and change it whenever its replies could change."
            )

    def _require_both_reports(self) -> None:
        samples = {name: f"sample-{name}-text" for name in ("prediction", "reference")}
        shown = " ".join(map(text_of, self._messages(**samples))).lower()
        for name, sample in samples.items():
            if sample not in shown:
                raise InputError(f"{self._template.where} never shows {{{{ {name} }}}}. Add it.")


def _scale(template: Template) -> tuple[int, int]:
    stated = SCALE.search(template.source)
    if stated is None or int(stated[1]) >= int(stated[2]):
        raise InputError(
            f"{template.where} must state its worst and best rating, the lower one first. "
            "Add a line such as {# scale: 0 to 5 #}."
        )
    return int(stated[1]), int(stated[2])


def _open(rules: Rules) -> Model:
    given, url = rules.options.get("judge"), rules.options.get("judge_base_url")
    if given is None:
        raise InputError(
            "The metric judge needs a model. Give --judge a hub id, a folder, openai:NAME with "
            "--base-url, or module:attribute."
        )
    if url and not str(given).startswith(SERVER_PREFIX):
        raise InputError("--judge-base-url is for a served judge. Give --judge openai:NAME.")
    running = {**rules.running, **({"base_url": url} if url else {})}
    models = open_models(given, ModelOptions(text_only=True, **running))
    if len(models) != 1 or models[0].checkpoint is not None:
        raise InputError("Give --judge one model that reads text. A checkpoint reads slides.")
    return models[0]
