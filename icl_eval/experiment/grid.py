"""The arms that a run's settings ask for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from icl_eval.backbones.protocol import Model
from icl_eval.data.arm import GREEDY, Arm
from icl_eval.experiment.settings import Settings
from icl_eval.methods.controls import CONTROLS
from icl_eval.methods.parts import Methods
from icl_eval.methods.pipeline import Materials
from icl_eval.plugins import Part
from icl_eval.support.errors import InputError

Features = Sequence[str | None]  # The names of the sets; [None] where there is one.


def baseline_arms(settings: Settings, methods: Methods, features: Features) -> list[Arm]:
    """With each pool and each set of features, so that a model's rival had what it had."""
    base = Arm(kind="model-free", exclude=settings.exclude, word_limit=settings.word_limit)
    sizes = settings.pool_size or [None]
    arms = [
        replace(base, method=part.name, pool_size=size, features=_features_of(part, name))
        for part, name, size in product(methods.baselines.values(), features, sizes)
    ]
    arms += [
        replace(base, kind="control", method=m, pool_size=s) for m, s in product(CONTROLS, sizes)
    ]
    return list(dict.fromkeys(arms))


def model_arms(
    models: Sequence[Model], settings: Settings, materials: Materials, features: Features
) -> list[Arm]:
    """The plain arms are always there, since context and decoding are judged against them."""
    arms = [arm for model in models for arm in _arms_of(model, settings, materials, features)]
    seeing = [arm for arm in arms if arm.visual_mode != "none"]
    if settings.control and not seeing:
        raise InputError(
            f"--control {settings.control[0]} needs a model that sees the slide. Give a vision "
            "model and --slides, or a checkpoint, and leave --text-only out."
        )
    arms += [replace(a, kind="control", control=c) for c, a in product(settings.control, seeing)]
    return list(dict.fromkeys(arms))


def _arms_of(
    model: Model, settings: Settings, materials: Materials, features: Features
) -> Iterator[Arm]:
    methods, mode, fields = materials.methods, materials.visual_mode(model), settings.fields or ()
    base = Arm(
        kind="model",
        model=model.name,
        k=0,
        prompt="default",
        decode=GREEDY,
        visual_mode=mode,
        exclude=settings.exclude,
        word_limit=settings.word_limit,
    )
    temperatures = [float(each) for each in settings.temperature] if model.samples else [0.0]
    if not model.takes_examples:
        yield from (replace(base, temperature=temperature) for temperature in temperatures)
        return
    assert settings.k, "The plan sets it."
    prompts, orders = list(materials.templates), settings.order
    if not model.reads_prompts:
        prompts, orders, fields = ["default"], None, ()
        methods = replace(methods, context={}, context_sets=())
    for prompt in prompts:
        template, sees = materials.template(model, prompt), mode != "none"
        template.check(k=max(settings.k), sees_slides=sees, context=methods.context, fields=fields)
        is_reworded = template.has_own_instruction(sees_slides=sees, fields=fields)
        for name, size, temperature, selector, order, decoding, context, k in product(
            features,
            settings.pool_size or [None],
            temperatures,
            methods.selectors.values(),
            orders or [None],
            methods.decodings.values(),
            [(), *methods.context_sets],
            settings.k,
        ):
            has_own_prompts = decoding.trait("prompts") is not None
            searches = k > 0 or bool(context)
            yield replace(
                base,
                k=k,
                prompt=prompt,
                temperature=temperature,
                context=context,
                selector=selector.name if k else None,
                features=(_features_of(selector, name) if k else name) if searches else None,
                pool_size=size if searches else None,
                # One example has no order, and one draft leaves nothing to choose.
                order=order if k > 1 and has_own_prompts else None,
                decode=decoding.name if k > 1 or has_own_prompts else GREEDY,
                fields=fields,
                own_instruction=k == 0 and is_reworded,
            )


def _features_of(part: Part, name: str | None) -> str | None:
    return name if part.trait("uses_features", True) else None
