"""Keeps a reasoning model's working apart from its report."""

import re
from dataclasses import replace

from icl_eval.backbones.protocol import Generation

# Patterns for what opens and what closes a model's working.
THOUGHTS = (
    ("<think>", "</think>"),  # Qwen, DeepSeek, GLM, Patho-R1 and most others.
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("<mm:think>", "</mm:think>"),  # MiniMax
    ("◁think▷", "◁/think▷"),  # Kimi-VL
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    ("<unused94>(?:thought)?", "<unused95>"),  # MedGemma
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Command
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    ("Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),  # Apriel
    (  # gpt-oss
        r"<\|channel\|>analysis<\|message\|>",
        r"(?:<\|end\|><\|start\|>assistant)?<\|channel\|>final<\|message\|>",
    ),
)
# The same for the report, where a model wraps that too.
REPORTS = (
    ("<answer>", "</answer>"),
    ("<response>", "</response>"),  # Granite
    (r"<\|START_RESPONSE\|>", r"<\|END_RESPONSE\|>"),
    (r"\[BEGIN FINAL RESPONSE\]", r"\[END FINAL RESPONSE\]"),
)
MARKER = re.compile("|".join(marker for pair in THOUGHTS + REPORTS for marker in pair))


def apart_from_thoughts(generation: Generation) -> Generation:
    """The generation with its working in `thoughts`. With nothing but working, `text` is empty."""
    if not MARKER.search(generation.text):
        return generation
    text, working = generation.text, [generation.thoughts or ""]
    while parts := _split_report(text) or _split_thoughts(text):
        working.append(parts[0].strip())
        text = parts[1].strip()
    if text == generation.text:
        return generation
    return replace(generation, text=text, thoughts="\n\n".join(filter(None, working)) or None)


def is_marker(token: str) -> bool:
    """Whether a token is, or in gpt-oss begins, one of the markers."""
    return token == "<|channel|>" or MARKER.fullmatch(token) is not None


def left_open(prompt: str) -> str:
    """The marker with which a chat template began the model's working for it, if it did."""
    found = (re.search(rf"{opens}\s*\Z", prompt) for opens, _ in THOUGHTS)
    return next((match[0] for match in found if match), "")


def _split_thoughts(text: str) -> tuple[str, str] | None:
    """One stretch of working, and the rest. A marker inside a sentence opens nothing."""
    for opens, closes in THOUGHTS:
        first = re.search(f"(?P<opens>{opens})|{closes}", text)
        if first is None:
            continue
        before, after = text[: first.start()], text[first.end() :]
        if not first["opens"]:  # The prompt opened it.
            return before, after
        if not before.rpartition("\n")[2].strip():
            working, *rest = re.split(closes, after, maxsplit=1)  # The token cap may leave no rest.
            return working, before + "".join(rest).lstrip()
    return None


def _split_report(text: str) -> tuple[str, str] | None:
    """What lies around a wrapped report, and the report. The wrapper starts or ends the text."""
    for opens, closes in REPORTS:
        inside = f"(?P<report>(?:(?!{opens}|{closes}).)*)"
        last = re.search(rf"{opens}{inside}{closes}\s*\Z", text, re.DOTALL)
        if found := last or re.match(rf"\s*{opens}{inside}(?:{closes}|\Z)", text, re.DOTALL):
            around = text[: found.start()] + text[found.end() :]
            return MARKER.sub("", around), found["report"]
    return None
