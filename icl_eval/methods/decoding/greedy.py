"""One prompt with all the examples, and its one answer."""

from collections.abc import Sequence

from icl_eval.retrieval.retriever import Examples


class Greedy:
    def prompts(self, examples: Examples) -> list[Examples]:
        return [examples]

    def __call__(self, drafts: Sequence[str], reports: Sequence[str]) -> int:
        return 0
