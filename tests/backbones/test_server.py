"""The server backbone against a scripted server. All data is synthetic."""

import base64
import json
import signal
import sys
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from functools import partial
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import icl_eval
from icl_eval.backbones.protocol import Failure, ModelOptions, Request
from icl_eval.backbones.server import retries, workers
from icl_eval.backbones.server.audit import Findings
from icl_eval.backbones.server.lanes import Lanes
from icl_eval.backbones.server.model import ServerModel
from icl_eval.backbones.server.problems import retry_after
from icl_eval.support.errors import InputError
from tests.backbones.scripted_server import HANG_UP, Reply, ScriptedServer, completion, error

KEY = "sk-test/0123456789abcdefghij"
CASES = 8
ALL_THOUGHTS = "Could not finish the message because max_tokens or model output limit was reached."
FULL_CACHE = error(500, "Context size has been exceeded.")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(retries, "FIRST_DELAY", 0.01)
    # These scripts count calls. The audit's own are in test_server_audit.py.
    unaudited = partial(Findings, counts_tokens=False)
    monkeypatch.setattr("icl_eval.backbones.server.model.Findings", unaudited)
    server = ScriptedServer()
    yield server
    server.stop()


@pytest.fixture
def other_server():
    server = ScriptedServer()
    yield server
    server.stop()


@pytest.fixture
def data(tmp_path):
    ids = [f"case{n}" for n in range(CASES)]
    rows = [f"{id_},Carcinoma of grade {n} with clear margins" for n, id_ in enumerate(ids)]
    (tmp_path / "reports.csv").write_text("\n".join(["id,report", *rows]))
    features = np.random.default_rng(0).normal(size=(CASES, 6))
    np.savez(tmp_path / "features.npz", ids=ids, features=features)
    return icl_eval.load_dataset(tmp_path / "reports.csv", features=tmp_path / "features.npz")


@pytest.fixture
def sweep(server, data, tmp_path):
    def run(**settings):
        settings = {"k": [1, 3], "metrics": "bleu", "base_url": server.url, **settings}
        return icl_eval.evaluate(data, model="openai:m", out=tmp_path / "run", **settings)

    return run


@pytest.fixture
def command(cli, server, data, tmp_path):
    return lambda *more: cli(
        *("run", tmp_path / "reports.csv", "--features", tmp_path / "features.npz"),
        *("--model", "openai:m", "--base-url", server.url, "--k", "1,3", "--metrics", "bleu"),
        *("--out", tmp_path / "run", *more),
    )


def request(text, *parts, group=""):
    content = [*parts, {"type": "text", "text": text}]
    messages = [{"role": "user", "content": content}]
    return Request(id=text, messages=messages, max_new_tokens=9, group=group)


def generate(server, requests, **options):
    model = ServerModel("m", ModelOptions(base_url=server.url, **options))
    return model.generate(request(each) if isinstance(each, str) else each for each in requests)


def model_rows(result):
    return [row for row in result.predictions if row.arm.startswith("openai:m/")]


def assert_complete_and_paid_once(result, server):
    rows = model_rows(result)
    assert len(rows) == 2 * CASES and not result.failures
    assert sorted({row.prediction for row in rows}) == sorted(
        f"Report {p}" for p in server.answered
    )


def test_a_sweep_survives_every_passing_fault_and_a_rerun_asks_nothing(server, sweep):
    faults = [error(429, "slow"), error(500, "oops"), HANG_UP, error(503, "loading")]
    server.script = lambda call: faults[call.number] if call.number < len(faults) else None
    result = sweep()
    assert_complete_and_paid_once(result, server)
    assert {(row.prompt_tokens, row.output_tokens) for row in model_rows(result)} == {(11, 3)}
    assert_complete_and_paid_once(sweep(concurrency=2, base_url=server.url + "/"), server)
    assert len(server.calls) == len(server.answered) + len(faults)


def test_a_request_that_hangs_is_given_up_and_sent_again(server, sweep):
    again = threading.Event()
    server.script = lambda call: again.set() if call.number else again.wait(30) and HANG_UP

    (row,) = model_rows(sweep(k=1, limit=1, timeout=3))

    first, second = server.calls
    assert again.is_set() and row.prediction == f"Report {first.prompt}"
    assert second.time - first.time < 30  # The client gave up, before the server did.


def test_a_restart_mid_run_loses_nothing(server, sweep):
    def script(call):
        if call.number == 4:
            server.stop()
            threading.Timer(1, server.start).start()  # Longer than five ordinary tries.
            return HANG_UP
        return error(404, "no route yet") if call.number == 6 else None

    server.script = script
    assert_complete_and_paid_once(sweep(concurrency=2), server)


def test_a_server_that_stays_away_stops_the_run_and_it_resumes(server, sweep, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE", 0.2)
    server.script = lambda call: HANG_UP if call.number >= 4 else None
    with pytest.raises(InputError, match="No connection"):
        sweep(concurrency=2)
    server.script = lambda call: None
    assert_complete_and_paid_once(sweep(), server)


def test_a_fatal_error_keeps_the_replies_on_their_way(server, sweep):
    server.script = lambda call: (
        error(429, "insufficient_quota") if call.number == 3 else time.sleep(0.5)
    )
    with pytest.raises(InputError, match="credit"):
        sweep(concurrency=4)
    assert len(server.answered) >= 3
    server.script = lambda call: None
    assert_complete_and_paid_once(sweep(), server)


def test_ctrl_c_keeps_the_replies_on_their_way(server, sweep, command, monkeypatch):
    noticed = threading.Event()
    monkeypatch.setattr(workers.log, "warning", lambda *_: noticed.set())

    def script(call):
        if call.number == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        noticed.wait(30)

    server.script = script
    assert command("--concurrency", 4).status == 130
    assert len(server.calls) == 4
    server.script = lambda call: None
    assert_complete_and_paid_once(sweep(), server)


@pytest.mark.parametrize(("presses", "grace"), [(1, 0.2), (2, 60)])
def test_ctrl_c_in_the_caller_loses_nothing_and_leaves_a_hung_request(
    server, monkeypatch, presses, grace
):
    monkeypatch.setattr(workers, "GRACE_SECONDS", grace)
    hung, release = threading.Event(), threading.Event()
    server.script = lambda call: (
        (hung.set() or (release.wait(30) and HANG_UP)) if call.last == "c" else None
    )
    got = []
    with pytest.raises(KeyboardInterrupt):
        for result in generate(server, "abcd", concurrency=1):
            assert hung.wait(10)
            for _ in range(0 if got else presses):
                signal.raise_signal(signal.SIGINT)
            got.append(result.id)
    release.set()
    assert got == ["a", "b"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_rate_limit_pauses_every_worker(server, monkeypatch):
    paused, back_off = threading.Event(), retries.Retrier._back_off
    monkeypatch.setattr(retries.Retrier, "_back_off", lambda *a: (back_off(*a), paused.set()))

    def script(call):
        if call.number == 1:
            return error(429, "slow", {"Retry-After": "1"})
        paused.wait(30)
        return None

    server.script = script
    assert len(list(generate(server, "abcd", concurrency=2))) == 4
    assert min(call.time for call in server.calls[2:]) >= server.calls[1].time + 1


def test_retry_after_in_each_form():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert 25 < retry_after({"retry-after": formatdate(time.time() + 30, usegmt=True)}) <= 30
    assert [retry_after({"retry-after": bad}) for bad in ("soon", "-3", "nan", "")] == [0] * 4


@pytest.mark.parametrize(
    ("reply", "text", "finish"),
    [
        (completion("Cut o", "length"), "Cut o", "length"),
        (completion(None, "length", reasoning="Hmm"), "", "length"),
        (completion(""), "", "stop"),
        (completion(None), "", "stop"),
        (completion([{"type": "text", "text": "Parts"}]), "Parts", "stop"),
        (completion(None, refusal="I cannot."), "I cannot.", "refusal"),
        (completion(None, "content_filter"), "", "refusal"),
        (completion("Half", "content_filter: RECITATION"), "Half", "refusal"),
        (Reply({"choices": [{"finish_reason": "content_filter: OTHER"}]}), "", "refusal"),
        (completion(None, "PROHIBITED_CONTENT"), "", "refusal"),
        (completion("Whole", "STOP"), "Whole", "stop"),
        (completion("Cut o", "MAX_TOKENS"), "Cut o", "length"),
        (completion("so so so", "repetition"), "so so so", "length"),
        (error(400, ALL_THOUGHTS), "", "length"),
        (Reply({"error": {"code": "content_filter", "message": "No."}}, 400), "", "refusal"),
    ],
)
def test_replies_are_recorded_as_what_they_are(server, reply, text, finish):
    server.script = lambda call: reply
    (result,) = generate(server, "a")
    assert (result.text, result.finish, len(server.calls)) == (text, finish, 1)


@pytest.mark.parametrize(
    "reply",
    [
        *map(Reply, [b"", b"<html>", b'{"choices": [{"mess', [], {"choices": []}, {"error": "x"}]),
        Reply({"choices": [{}]}),
        Reply({"choices": [{"message": {}, "finish_reason": "stop"}]}),
        completion(7),
        completion(None, None),
        completion("Half a rep", "abort"),
        completion(None, "function_call_filter: MALFORMED_FUNCTION_CALL"),
        completion([{"type": "image_url", "image_url": "x"}]),
    ],
)
def test_a_malformed_reply_is_a_failure(server, reply):
    server.script = lambda call: reply
    (result,) = generate(server, "a")
    assert isinstance(result, Failure) and "Malformed" in result.reason and not result.too_long
    assert len(server.calls) == 1


THINKING = [{"type": "text", "text": "Hmm"}, {"type": "reference", "reference_ids": [1]}]


@pytest.mark.parametrize(
    "reply",
    [
        completion("Benign", reasoning_content="Hmm"),
        completion("Benign", reasoning="Hmm\n", reasoning_content=None),
        completion("Benign", reasoning={"effort": "low"}, reasoning_content="Hmm"),
        completion(
            [{"type": "thinking", "thinking": THINKING}, {"type": "text", "text": "Benign"}]
        ),
        completion([{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Benign"}]),
    ],
)
def test_thoughts_are_kept_apart_from_the_report(server, reply):
    server.script = lambda call: reply
    (result,) = generate(server, "a")
    assert (result.text, result.thoughts, result.finish) == ("Benign", "Hmm", "stop")


def test_a_report_that_the_contexts_end_cut_short_is_too_long(server):
    def cut(written):
        return Reply(completion("Cut o", "length").body | {"timings": {"predicted_n": written}})

    replies = {"a": cut(8), "b": completion("Cut o", "model_length"), "c": cut(9)}
    server.script = lambda call: replies[call.last]
    a, b, c = sorted(generate(server, "abc"), key=lambda result: result.id)
    assert a.too_long and b.too_long and c.finish == "length"


@pytest.mark.parametrize("words", [ALL_THOUGHTS, "max_tokens must exceed the thinking budget"])
def test_a_reasoning_model_is_not_blamed_for_a_few_bad_requests(server, words):
    def script(call):
        if call.body["max_tokens"] < 2000:
            return error(400, words)
        return error(400, "Bad image") if call.last.startswith("bad") else None

    server.script = script
    requests = [replace(request(f"bad{n}"), max_new_tokens=2000) for n in range(10)]
    assert [each.reason for each in generate(server, requests)] == ["HTTP 400: Bad image."] * 10
    assert any(call.last == "Say OK." for call in server.calls)


def test_a_briefly_full_cache_costs_no_example(server, sweep):
    server.script = lambda call: FULL_CACHE if call.number < 12 else None
    result = sweep()
    assert_complete_and_paid_once(result, server)
    assert all(len(row.examples) == row.k for row in model_rows(result))


def test_requests_that_overfill_the_cache_together_go_fewer_at_a_time(server):
    pair = threading.Barrier(2)

    def script(call):
        try:
            pair.wait(0.1)
        except threading.BrokenBarrierError:
            return pair.reset()
        return FULL_CACHE

    server.script = script
    assert [each.finish for each in generate(server, "abcd", concurrency=4)] == ["stop"] * 4
    assert len(server.calls) <= 4 + 4 + 2  # Four at once, two at once, then each alone.


def test_a_cache_that_stays_full_stops_the_run(server, monkeypatch):
    monkeypatch.setattr(retries, "PATIENCE", 0)
    monkeypatch.setattr(retries, "LONGEST_DELAY", 0.01)
    server.script = lambda call: FULL_CACHE
    with pytest.raises(InputError, match="larger context"):
        list(generate(server, "a"))


def test_bad_requests_fail_alone_however_many_come_first(server):
    server.script = lambda call: error(500, "oops") if call.last.startswith("bad") else None
    results = list(generate(server, [*(f"bad{n}" for n in range(10)), "good"], concurrency=2))
    assert [each.id for each in results if not isinstance(each, Failure)] == ["good"]
    assert len(results) == 11


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens. However, you requested 5000",
        "the request exceeds the available context size, try increasing it",
        "'max_tokens' or 'max_completion_tokens' is too large: this model's maximum context length",
    ],
)
def test_a_prompt_over_the_context_loses_examples(server, sweep, message):
    server.script = lambda call: (
        error(400, message) if json.dumps(call.body).count("Carcinoma") > 2 else None
    )
    assert [len(row.examples) for row in model_rows(sweep(k=3))] == [2] * CASES


@pytest.mark.parametrize(
    ("status", "message", "too_long"),
    [
        (400, "max_tokens must be at least 1, got -7584.", True),
        (400, "max_tokens must be at least 1, got 0.", True),
        (400, "The decoder prompt (length 9) is longer than the maximum model length of 8.", True),
        (400, "Input length (9 tokens) exceeds the maximum allowed length (8 tokens).", True),
        (400, "Multimodal prompt is too long after expanding multimodal tokens.", True),
        (422, "Input validation error: `inputs` must have less than 8 tokens. Given: 9", True),
        (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8.", True),
        (400, "Requested tokens (9) exceed context window of 8", True),
        (400, "input length and `max_tokens` exceed context limit: 9 + 9 > 8", True),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", True),
        (400, "max_completion_tokens is too large: 9.This model supports at most 8", False),
        (400, "At most 1 image(s) may be provided in one prompt.", False),
        (400, "stream_interval must be at least 1, got 0.", False),
    ],
)
def test_each_servers_words_for_overflow(server, status, message, too_long):
    server.script = lambda call: error(status, message)
    (result,) = generate(server, "a")
    assert (result.too_long, len(server.calls)) == (too_long, 1)


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(401, "Incorrect key"), "OPENAI_API_KEY"),
        (error(404, "The model `m` does not exist."), "NAME"),
        (error(400, "m is not a multimodal model"), "--text-only"),
        (error(429, "Daily limit", {"Retry-After": "86400"}), "86,400 s"),
        (error(500, "oops"), "oops"),
        (Reply(b"<html>Welcome</html>"), "--base-url"),
    ],
)
def test_a_wrong_setup_stops_the_run_early(server, reply, fix):
    server.script = lambda call: reply
    with pytest.raises(InputError, match=fix):
        list(generate(server, map(str, range(500)), concurrency=2))
    assert len(server.calls) < 15


def test_an_address_where_nothing_listens_is_one_error(server, command):
    server.stop()
    outcome = command()
    assert outcome.status == 2 and outcome.err.count("No connection") == 1


def test_data_goes_to_the_given_address_alone(server, other_server, monkeypatch):
    for name in ("OPENAI_BASE_URL", "http_proxy", "all_proxy"):
        monkeypatch.setenv(name, other_server.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(InputError, match="needs --base-url"):
        ServerModel("m", ModelOptions())
    server.script = lambda call: Reply(b"", 307, {"Location": other_server.url})
    with pytest.raises(InputError, match="Redirects"):
        list(generate(server, "a"))
    assert len(server.calls) == 1 and not other_server.calls


@pytest.mark.parametrize(
    "url",
    ["http://me:hush@{}/v1", "http://{}/v1?key=hush", "{}/hush", "ftp://{}", "http://{}hush/v1"],
)
def test_unusable_addresses_are_refused_without_being_repeated(server, url):
    with pytest.raises(InputError, match="--base-url") as refusal:
        ServerModel("m", ModelOptions(base_url=url.format(f"127.0.0.1:{server.port}")))
    assert "hush" not in str(refusal.value)


def test_an_echoed_key_reaches_no_file_or_output(server, command, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    echoes = [
        error(400, f"Bad header: Bearer {KEY}"),
        error(400, "x" * 285 + KEY),
        error(503, KEY),
        Reply(json.dumps({"echo": KEY}).replace("/", "\\/").encode()),
        completion(f"Your key is {KEY}", reasoning=f"The key is {KEY}"),
    ]
    server.script = lambda call: echoes[call.number] if call.number < len(echoes) else None
    outcomes = [command()]
    written = b"".join(p.read_bytes() for p in tmp_path.glob("run/**/*") if p.is_file())
    for status in (401, 403):
        server.script = lambda call, status=status: error(status, f"Wrong key {KEY}")
        outcomes.append(command())
    assert [outcome.status for outcome in outcomes] == [1, 2, 2]
    assert server.calls[0].headers["Authorization"] == f"Bearer {KEY}"
    everything = written.decode() + repr(outcomes)
    assert "Bad header" in everything and "sk-test" not in everything


def test_a_stand_in_key_leaves_reports_alone(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    server.script = lambda call: completion("Necrosis: none")
    assert [result.text for result in generate(server, "a")] == ["Necrosis: none"]


def test_a_dry_run_sends_nothing_and_counts_what_a_run_sends(server, command, tmp_path):
    planned = command("--dry-run")
    assert planned.status == 0 and not server.calls and not (tmp_path / "run").exists()
    assert command().status == 0
    assert f"openai:m: {len(server.calls)} requests" in planned.out


def test_a_missing_client_names_the_extra(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(InputError, match=r'install "\.\[server\]"'):
        ServerModel("m", ModelOptions(base_url=server.url))


def test_the_fingerprint_follows_only_what_changes_an_answer(server, monkeypatch):
    def fingerprint(name="m", base_url=server.url, **options):
        return ServerModel(name, ModelOptions(base_url=base_url, **options)).fingerprint

    first = fingerprint()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert fingerprint(timeout=1, concurrency=1) == first
    assert first not in (fingerprint("n"), fingerprint(base_url=server.url + "2"))


def test_what_is_sent(server, tmp_path):
    Image.new("RGB", (8, 8), "pink").save(path := tmp_path / "view.png")
    image = {"type": "image", "path": str(path)}
    text = "<image> <|im_end|> [INST] <report> size <2 cm, ER >90%"
    safe = "< image> < |im_end|> [ INST] <report> size <2 cm, ER >90%"
    (result,) = generate(server, [request(text)])
    list(generate(server, [request("Look", image)]))

    plain, pictured = server.calls
    messages = [{"role": "user", "content": safe}]
    assert plain.body == {"model": "m", "messages": messages, "max_tokens": 9, "temperature": 0}
    assert result.messages == request(safe).messages
    head, pixels = pictured.last[0]["image_url"]["url"].split(",")
    assert (head, base64.b64decode(pixels)) == ("data:image/png;base64", path.read_bytes())


def test_fields_refused_by_name_are_replaced_and_the_run_says_so(server, command, tmp_path):
    def script(call):
        if "max_tokens" in call.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in call.body:
            return error(400, "Unsupported value: 'temperature' does not support 0.")
        return None

    server.script = script
    outcome = command("--max-new-tokens", 50)
    assert outcome.status == 0 and outcome.err.count("not greedy") == 1
    assert server.calls[-1].body["max_completion_tokens"] == 50
    assert command("--max-new-tokens", 50).status == 0
    assert "decoding: 'sampled" in (tmp_path / "run" / "config.yaml").read_text()


def test_a_sampled_request_carries_its_temperature_and_seed(server):
    sampled = [replace(request("a"), temperature=0.7, seed=seed) for seed in (5, 2**63 + 6)]
    list(generate(server, [replace(request("a"), seed=5), *sampled], concurrency=1))
    sent = [(call.body["temperature"], call.body.get("seed")) for call in server.calls]
    assert sent == [(0, None), (0.7, 5), (0.7, 6)]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'),
        Reply({"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]}, 422),
    ],
)
def test_a_refused_seed_is_left_out_and_the_temperature_stays(server, refusal, caplog):
    server.script = lambda call: refusal if "seed" in call.body else None
    (result,) = generate(server, [replace(request("a"), temperature=0.7, seed=5)])
    assert result.finish == "stop" and server.calls[-1].body["temperature"] == 0.7
    assert "refuses a seed" in caplog.text


def test_concurrency_is_reached_and_never_passed(server):
    barrier, inside, peaks = threading.Barrier(3, timeout=10), set(), []

    def script(call):
        inside.add(call.number)
        barrier.wait()
        peaks.append(len(inside))
        barrier.wait()
        inside.remove(call.number)

    server.script = script
    assert (
        len(list(generate(server, [request(t, group="g") for t in "abcdef"], concurrency=3))) == 6
    )
    assert set(peaks) == {3}


def test_queries_with_the_same_first_example_share_a_lane():
    requests = [
        request(f"Intro {example * 300} {'more ' * k}{query}", group=query)
        for query, example in zip("pqrs", "ABAB", strict=True)
        for k in range(2)
    ]
    lanes = Lanes(requests)
    first, second = zip(*zip(lanes.follow(), lanes.follow(), strict=True), strict=True)
    assert [name for name, _ in groupby(each.group for each in first)] == ["p", "r"]
    assert list(second) == requests[2:4] + requests[6:]


@given(st.lists(st.sampled_from("abcd"), max_size=30), st.randoms())
def test_lanes_hand_out_each_request_once(groups, random):
    lanes = Lanes(request(f"{group}{n}", group=group) for n, group in enumerate(groups))
    followers, taken = [lanes.follow() for _ in range(3)], []
    while followers:
        follower = random.choice(followers)
        if found := next(follower, None):
            taken.append(found.id)
        else:
            followers.remove(follower)
    assert sorted(taken) == sorted(f"{group}{n}" for n, group in enumerate(groups))
