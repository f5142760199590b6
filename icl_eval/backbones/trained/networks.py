"""MI-Gen, its baselines and the slide classifiers, as models for `run`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, Generic, TypeVar

import torch
from accelerate.utils.memory import clear_device_cache
from safetensors import SafetensorError
from safetensors.torch import load_file

from icl_eval.backbones.engine.sampling import with_noise
from icl_eval.backbones.protocol import Failure, Generation, Model, ModelOptions, Request
from icl_eval.models.checkpoint import Checkpoint
from icl_eval.models.classifiers.network import CLASSIFIERS, Classifier
from icl_eval.models.generators.design import Design
from icl_eval.models.generators.network import GENERATORS, Generator, in_batches
from icl_eval.models.generators.vocabulary import END, Vocabulary
from icl_eval.models.sampling import read_patches
from icl_eval.prompting.messages import feature_parts
from icl_eval.support.errors import CaseError, InputError, first_line
from icl_eval.support.files import digest
from icl_eval.support.hardware import choose_device

Network = TypeVar("Network", bound=torch.nn.Module)
EXAMPLES_THEN_SLIDE = (
    "{% for example in examples %}{{ assistant }}{{ example.report }}{% endfor %}"
    "{{ user }}{{ query.images }}"
)


def open_network(name: str, checkpoint: Checkpoint, options: ModelOptions) -> Model:
    kind = checkpoint.manifest.kind
    if kind in GENERATORS:
        return GeneratorModel(name, checkpoint, options)
    if kind in CLASSIFIERS:
        return ClassifierModel(name, checkpoint, options)
    raise InputError(f"{name} holds a '{kind}', which this icl-eval does not know. Upgrade it.")


class NetworkModel(Model, Generic[Network]):
    sees_images = False
    takes_examples = False
    reads_prompts = False
    checkpoint: Checkpoint

    def __init__(self, name: str, checkpoint: Checkpoint, options: ModelOptions) -> None:
        self.name, self.checkpoint, self._manifest = name, checkpoint, checkpoint.manifest
        self._device = choose_device(options.device)
        # These networks are small, and in half precision a report would depend on its batch.
        self._dtype = options.dtype or "float32"
        self._revision = checkpoint.revision()  # It covers the decoding settings.
        self.fingerprint = digest(self._revision, self._dtype)

    @property
    def details(self) -> Mapping[str, Any]:
        kind = self._manifest.kind
        return {"kind": kind, "revision": self._revision, "dtype": self._dtype}

    def generate(self, requests: Iterable[Request]) -> Iterator[Generation | Failure]:
        failures: list[Failure] = []
        for _, alike in groupby(requests, key=lambda r: (r.max_new_tokens, bool(r.temperature))):
            asked = {request.id: request for request in alike}
            for batch in in_batches(self._bags(asked.values(), failures)):
                half = None if self._dtype == "float32" else getattr(torch, self._dtype)
                with (
                    torch.no_grad(),
                    torch.autocast(torch.device(self._device).type, half, enabled=bool(half)),
                ):
                    results = list(self._answer([asked[id_] for id_ in batch], [*batch.values()]))
                yield from results
        yield from failures

    def close(self) -> None:
        if vars(self).pop("_network", None) is not None:
            clear_device_cache(garbage_collection=True)

    def _bags(
        self, requests: Iterable[Request], failures: list[Failure]
    ) -> Iterator[tuple[str, torch.Tensor]]:
        most, sampling = (self._manifest.settings[name] for name in ("max_patches", "sampling"))
        for request in requests:
            assert request.bags is not None, "A checkpoint's arm is in visual mode `tokens`."
            case_id = feature_parts(request.messages)[0]["id"]
            try:
                bag = read_patches(request.bags, case_id, most, sampling)
            except CaseError as error:
                failures.append(Failure(id=request.id, reason=str(error)))
            else:
                yield request.id, bag.to(self._device)

    @cached_property
    def _network(self) -> Network:
        network = self._build()
        try:
            network.load_state_dict(load_file(self.checkpoint.weights))
        except (SafetensorError, RuntimeError) as error:
            raise InputError(
                f"{self.checkpoint.weights} is damaged, or another network's "
                f"({first_line(error)}). Copy the checkpoint again."
            ) from error
        return network.to(self._device).eval()

    def _build(self) -> Network:
        raise NotImplementedError

    def _answer(
        self, requests: Sequence[Request], bags: Sequence[torch.Tensor]
    ) -> Iterator[Generation | Failure]:
        raise NotImplementedError

    def _not_finite(self, request_id: str) -> Failure:
        reason = f"{self.name} gave values that are not finite. Try --dtype float32."
        return Failure(id=request_id, reason=reason)


class GeneratorModel(NetworkModel[Generator]):
    own_prompt = EXAMPLES_THEN_SLIDE

    def __init__(self, name: str, checkpoint: Checkpoint, options: ModelOptions) -> None:
        super().__init__(name, checkpoint, options)
        self._design = Design.model_validate(self._manifest.network["design"])
        self.takes_examples = bool(self._design.example_weight)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._manifest.network["vocabulary"])

    def _build(self) -> Generator:
        manifest, words = self._manifest, len(self._vocabulary)
        return Generator(manifest.kind, self._design, features=manifest.feature_width, words=words)

    def _answer(
        self, requests: Sequence[Request], bags: Sequence[torch.Tensor]
    ) -> Iterator[Generation | Failure]:
        def noise(chances: torch.Tensor, slides: list[int], place: int) -> torch.Tensor:
            return with_noise(chances, [(requests[slide], place) for slide in slides])

        limit, sampled = requests[0].max_new_tokens, requests[0].temperature
        examples = [list(map(self._vocabulary.encode, _examples(each))) for each in requests]
        read = self._network.read(bags)
        reports = self._network.write(read, limit, noise if sampled else None, examples)
        for request, tokens in zip(requests, reports, strict=True):
            if not tokens:
                yield self._not_finite(request.id)
                continue
            yield Generation(
                id=request.id,
                text=self._vocabulary.decode(tokens),
                finish="stop" if tokens[-1] == END else "length",
                output_tokens=len(tokens),
            )


def _examples(request: Request) -> list[str]:
    parts = (part for message in request.messages for part in message["content"])
    return [part["text"] for part in parts if part["type"] == "text"]


class ClassifierModel(NetworkModel[Classifier]):
    """Its text is the name of a class."""

    samples = False

    def _build(self) -> Classifier:
        manifest = self._manifest
        return Classifier(
            manifest.kind,
            features=manifest.feature_width,
            width=manifest.network["width"],
            classes=len(manifest.network["classes"]),
        )

    def _answer(
        self, requests: Sequence[Request], bags: Sequence[torch.Tensor]
    ) -> Iterator[Generation | Failure]:
        for request, bag in zip(requests, bags, strict=True):
            chances = self._network.log_chances(bag)
            name = self._manifest.network["classes"][int(chances.argmax())]
            failed = chances.isnan().any()
            yield self._not_finite(request.id) if failed else Generation(id=request.id, text=name)
