"""The first half of the pipeline: from a query and an arm to its examples and notes."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from icl_eval.data.arm import GREEDY, Arm
from icl_eval.data.case import Case
from icl_eval.methods.context import NoteRequest, consult
from icl_eval.methods.decoding import example_sets
from icl_eval.methods.parts import Methods
from icl_eval.methods.selectors import select
from icl_eval.retrieval.pools import Pools
from icl_eval.retrieval.retriever import Examples

NEIGHBOURS = 10


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Job:
    """One report to write. Nothing in it depends on the model."""

    arm: Arm
    query: Case
    repeat: int
    seed: int
    slide: Case  # The one shown as the query's.
    example_sets: Sequence[Examples]  # For each draft, in the selector's order.
    neighbours: Examples  # For context and decodings: the examples, then the selector's next.
    notes: tuple[tuple[str, str | NoteRequest], ...]  # By context method.

    @property
    def examples(self) -> Examples:
        return tuple(dict.fromkeys(example for each in self.example_sets for example in each))

    def arranged(self, examples: Examples) -> Examples:
        """In the arm's order."""
        if self.arm.order is None:
            return examples
        ranked = sorted(examples, key=lambda example: -example.similarity)
        if self.arm.order == "shuffled":
            random.Random(self.seed).shuffle(ranked)
        return tuple(ranked[::-1] if self.arm.order == "nearest-last" else ranked)

    def cases_shown(self) -> Iterator[Case]:
        """Those whose slides a model needs for it."""
        yield self.slide
        yield from (example.case for example in self.examples)
        for _, note in self.notes:
            if isinstance(note, NoteRequest) and note.with_draft:
                yield note.sources[0].case


def make_jobs(arms: Sequence[Arm], pools: Pools, methods: Methods, repeats: int = 1) -> list[Job]:
    """A query's jobs lie together, so that a backbone can share their prompts' beginnings."""
    maker = _JobMaker(pools, methods)
    by_query: dict[str, list[Job]] = {query.id: [] for query in pools.queries}
    for arm in arms:
        draws = [maker.jobs(arm, repeat) for repeat in range(repeats)]
        # An arm with no chance in it gives the same every time, and is run once.
        contents = [list(map(_content, jobs)) for jobs in draws] if repeats > 1 else []
        if not arm.temperature and all(each == contents[0] for each in contents):
            draws = draws[:1]
        for job in (job for jobs in draws for job in jobs):
            by_query[job.query.id].append(job)
    return [job for jobs in by_query.values() for job in jobs]


class _JobMaker:
    def __init__(self, pools: Pools, methods: Methods) -> None:
        self._pools, self._methods = pools, methods
        self._made: dict[tuple[Arm, int], list[Job]] = {}
        self._selected: dict[tuple[object, ...], Examples] = {}

    def jobs(self, arm: Arm, repeat: int) -> list[Job]:
        """Arms that differ only in how the model is asked share one call of each method."""
        shared = replace(arm, model=None, prompt=None, order=None, temperature=None)
        if (shared, repeat) not in self._made:
            made = (self._job(arm, case, repeat) for case in self._pools.queries)
            self._made[shared, repeat] = [job for job in made if job]
        return [
            job if job.arm is arm else replace(job, arm=arm) for job in self._made[shared, repeat]
        ]

    def _job(self, arm: Arm, case: Case, repeat: int) -> Job | None:
        query, candidates = self._pools.offer(arm, case, repeat)
        selector = self._methods.selector(arm)

        def chosen(k: int, *, exactly: bool = True) -> Examples:
            key = selector.name, k, exactly, arm.features, arm.pool_size, case.id, repeat
            if key not in self._selected:
                self._selected[key] = select(selector, query, candidates, k, exactly=exactly)
            return self._selected[key]

        examples = neighbours = chosen(arm.k or 0)
        if arm.context or arm.decode != GREEDY:
            # They follow the selector, so that a random arm owes nothing to retrieval.
            wider = chosen(min(NEIGHBOURS, len(candidates)), exactly=False)
            neighbours += tuple(example for example in wider if example not in examples)
        slide: Case | None = case
        if arm.control == "swapped-slide":
            shown = {case.patient, *(example.case.patient for example in examples)}
            drawn = candidates.sample(len(examples) + NEIGHBOURS, "swap")
            slide = next((other for other, _ in drawn if other.patient not in shown), None)
        if slide is None:
            return None
        decoding = self._methods.decodings[arm.decode or GREEDY]
        return Job(
            arm=arm,
            query=case,
            repeat=repeat,
            seed=query.seed,
            slide=slide,
            example_sets=example_sets(decoding, examples, candidates),
            neighbours=neighbours,
            notes=tuple(
                (name, consult(self._methods.context[name], query, neighbours, candidates))
                for name in arm.context
            ),
        )


def _content(job: Job) -> object:
    return job.slide.id, [job.arranged(each) for each in job.example_sets], job.notes
