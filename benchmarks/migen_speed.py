"""MI-Gen beside the same network written the plain way, at the paper's sizes.

    python benchmarks/migen_speed.py [--patches 10000] [--written 100]

The bag, the report and the weights are random, and the same on both sides, as are the dropout
masks. Each measurement has a process of its own, and memory is that process's peak, torch included.
The plain training step in float32 needs about 10 GB. It fails if the two sides' outputs differ.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

FEATURES, WORDS, REPORT_TOKENS, WARM_UP_PATCHES = 1024, 3000, 600, 1024
TOLERANCE = {"float32": 1e-4, "bfloat16": 2e-2}  # Of the loss and the gradient's norm, relative.


def measure(job: str, side: str, dtype: str, patches: int, written: int) -> dict:
    import migen_plain as plain
    import torch

    from icl_eval.models.generators.design import Design
    from icl_eval.models.generators.network import Generator
    from icl_eval.models.generators.vocabulary import END

    torch.manual_seed(0)
    network = Generator("migen", Design(), features=FEATURES, words=WORDS)
    network.decoder.output.bias.data[END] = -100  # So that random weights write to the limit.
    optimizer = torch.optim.Adam(network.parameters(), lr=0, weight_decay=5e-5, fused=True)
    whole_bag, report = torch.randn(patches, FEATURES), torch.randint(3, WORDS, (REPORT_TOKENS,))

    def step(bag, _):
        torch.manual_seed(1)
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = plain.loss(network, bag, report) if side == "plain" else network([bag], [report])
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        return [loss.item(), norm.item()]

    @torch.no_grad()
    def search(bag, tokens):
        if side == "plain":
            return plain.write(network, bag, tokens)
        return network.write(network.read([bag]), tokens)[0]

    network.train(job == "step")
    work = step if job == "step" else search
    work(whole_bag[:WARM_UP_PATCHES], 2)
    started = time.perf_counter()
    output = work(whole_bag, written)
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gigabytes = peak * (1 if sys.platform == "darwin" else 1024) / 1e9
    return {"seconds": seconds, "gigabytes": gigabytes, "output": output}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--patches", type=int, default=10_000)
    parser.add_argument("--written", type=int, default=100, help="tokens of beam search")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        print(json.dumps(measure(*arguments.one, arguments.patches, arguments.written)))
        return
    from icl_eval.support.hardware import choose_precision

    precisions = dict.fromkeys(["float32", choose_precision("cpu")])
    print(f"{arguments.patches} patches; a step on {REPORT_TOKENS} tokens; ", end="")
    print(f"a search of {arguments.written} tokens with 3 beams")
    print(f"{'':17}{'plain s':>9}{'ours s':>9}{'ratio':>7}{'plain GB':>10}{'ours GB':>9}  output")
    agreed = True
    for job, dtype in [*(("step", each) for each in precisions), ("search", "float32")]:
        command = [sys.executable, *sys.argv, "--one", job]
        plain, ours = (
            json.loads(subprocess.check_output([*command, side, dtype]))
            for side in ("plain", "ours")
        )
        if job == "step":
            gap = max(abs(a / b - 1) for a, b in zip(ours["output"], plain["output"], strict=True))
            same, verdict = gap < TOLERANCE[dtype], f"loss and gradient norm within {gap:.0e}"
        else:
            same = ours["output"] == plain["output"]
            verdict = f"{'the same' if same else 'other'} {len(ours['output'])} tokens"
        agreed &= same
        print(
            f"{job:7}{dtype:10}{plain['seconds']:9.1f}{ours['seconds']:9.1f}"
            f"{plain['seconds'] / ours['seconds']:7.1f}"
            f"{plain['gigabytes']:10.2f}{ours['gigabytes']:9.2f}  {verdict}",
            flush=True,
        )
    if not agreed:
        raise SystemExit("The two disagree.")


if __name__ == "__main__":
    main()
