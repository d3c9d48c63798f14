"""examples/recommender, built from its installed sources."""

import csv
import gzip
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from events import LOG, QUICK, cosines, histories, save_events

from harness import forward, predict, run, save_problem, train

HISTORY = [3, 17, 8]


@pytest.fixture(scope="module")
def program(prefix, build_project):
    source = prefix / "share/doc/sparsetrain/examples/recommender"
    optimise = ["-DCMAKE_BUILD_TYPE=Release"] if os.environ.get("SPARSETRAIN_SLOW_TESTS") else []
    return build_project(source, "-DCMAKE_UNITY_BUILD=ON", *optimise) / "recommender"


class Client:
    def __init__(self, port):
        self.port = port
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)

    def send(self, body, route="POST /recommend", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        body = json.dumps(body) if isinstance(body, dict) else body
        self.connection.request(*route.split(), body, headers)
        response = self.connection.getresponse()
        return response.status, json.loads(response.read())

    def recommend(self, **fields):
        status, reply = self.send(fields)
        assert status == 200, reply
        return reply

    def reload(self):
        return self.send(None, "POST /reload")


@contextmanager
def serving(program, *flags):
    with subprocess.Popen([program, "m", "--port", "0", *flags], stdout=subprocess.PIPE) as server:
        try:
            address = re.fullmatch(
                rb"Listening on http://127.0.0.1:(\d+)\n", server.stdout.readline()
            )
            client = Client(int(address[1]))
            with closing(client.connection):
                yield client
            assert server.poll() is None
        finally:
            server.kill()


def train_recommender(model="m", items=40, hidden=16, kind="--loss multinomial"):
    random = np.random.default_rng(items)
    history = scipy.sparse.random(200, items, 8 / items, "csr", np.float32, random).ceil()
    scipy.sparse.save_npz("x.npz", history)
    flags = f"{kind} --epochs 1 --hidden {hidden}"
    run(f"--data x.npz --labels x.npz --model {model} {flags}")


def best_of(model="m", items=40, k=10, values=1, exclude=HISTORY):
    """What /recommend should give for HISTORY, from NumPy."""
    row = np.zeros((1, items))
    row[0, HISTORY] = values
    scores = forward(row, model)[0]
    best = [int(item) for item in np.argsort(-scores) if item not in exclude][:k]
    return [{"item": item, "score": pytest.approx(scores[item], rel=1e-4)} for item in best]


def put_in_place(model):
    os.symlink(model, "next")
    os.replace("next", "m")


def test_columns_in_and_the_best_items_out(program):
    train_recommender()
    with serving(program) as client:
        assert client.recommend(columns=HISTORY) == {"items": best_of(), "ignored": 0}
        assert client.recommend(ids=[*HISTORY, 99]) == {"items": best_of(), "ignored": 1}
        reply = client.recommend(columns=HISTORY, values=[2, 0.5, 1], k=100, exclude_seen=False)
        assert reply["items"] == best_of(k=40, values=[2, 0.5, 1], exclude=[])
        assert len(client.recommend(columns=[])["items"]) == 10
        assert client.send(None, "GET /model") == (200, {"features": 40, "outputs": 40})


def test_ids_give_what_the_command_gives(program):
    goods = ["tea", "milk", "café", "<b>jam</b>", "a\\b", "rice", "7", "07"]
    lines = [f"u{user},{goods[(user + step) % 8]}\n" for user in range(30) for step in (0, 1, 3)]
    Path("seen.csv").write_text("user,item\n" + "".join(lines))
    run("--data seen.csv --labels seen.csv --model m --loss multinomial --epochs 2")
    run("predict --model m --data seen.csv --top-k 5 --exclude-seen --output p.csv")
    user, *cells = list(csv.reader(Path("p.csv").read_text().splitlines()))[1]
    pairs = zip(cells[::2], map(float, cells[1::2]), strict=True)
    expected = [(name, pytest.approx(score, rel=1e-4)) for name, score in pairs]
    with serving(program) as client:
        reply = client.recommend(ids=["milk", "new", "tea", "<b>jam</b>"])
    assert (user, len(expected)) == ("u0", 5)
    assert [(item["id"], item["score"]) for item in reply["items"]] == expected
    assert reply["ignored"] == 1


def test_retrieval_with_filters_and_then_ranking(program):
    events = save_events()
    run(f"{LOG} --model m {QUICK}")
    run("index --model m")
    hours = events.timestamp % 24
    clicks = events[["item"]].assign(hour=hours, click=((hours < 12) == (events.item < "i100")) * 1)
    clicks.to_csv("clicks.csv", index=False)
    run("--data clicks.csv --target click --model ranker")
    seen = histories(events)
    history = list(events.item[events.user == "u003"])
    scores = cosines(seen).loc["u003"].drop(history)
    filters = {"only": list(seen.columns[::3]), "except": [*seen.columns[::2], "gone"]}
    shortlist = scores[scores.index.isin(seen.columns[3::6])].nlargest(8).index
    clicks[:8].assign(item=shortlist, hour=20).to_csv("rows.csv", index=False)
    expected = sorted(
        zip(predict(data="rows.csv", model="ranker").ravel(), shortlist, strict=True)
    )[::-1]
    with serving(program, "--index", "--ranker", "ranker", "--shortlist", "8") as client:
        reply = client.recommend(ids=history, k=3, context={"hour": 20}, **filters)
        assert [(item["score"], item["id"]) for item in reply["items"]] == [
            (pytest.approx(score, abs=1e-5), name) for score, name in expected[:3]
        ]
        assert client.recommend(ids=history, only=[], context={"hour": None})["items"] == []
        status, reply = client.send({"ids": history})
        assert status == 400 and "hour" in reply["error"]


def test_a_classifier_has_nothing_to_exclude(program):
    save_problem()
    train("--epochs 1")
    with serving(program) as client:
        assert {item["id"] for item in client.recommend(columns=[0])["items"]} == {"0", "1", "2"}
        assert client.send({"columns": [0], "exclude_seen": True})[0] == 400


BAD_REQUESTS = [
    ("", "not JSON"),
    (b'{"ids": ["\xff"]}', "not JSON"),
    ('{"columns": [1], "values": [1e999]}', "not JSON"),
    ("[1]", "send an object"),
    ('{"ids": ' + "[" * 20000 + "]" * 20000 + "}", "ids[0] must be"),
    ({}, "either columns or ids"),
    ({"columns": [1], "ids": [1]}, "either columns or ids"),
    ({"columns": [1], "K": 3}, '"K" is not one of'),
    ({"columns": 1}, "columns must be an array"),
    *(({"columns": [1, bad]}, "columns[1] must be") for bad in (-1, 1.5, "2", None, 2**32 + 1)),
    ({"columns": [40]}, "40"),
    *(({"columns": [1, 2], "values": bad}, "one number for each") for bad in ([], [1])),
    ({"columns": [1], "values": ["1"]}, "values[0] must be"),
    ({"columns": [1], "values": [1e300]}, "finite"),
    *(({"columns": [1], "k": bad}, "from 1 to 5") for bad in (0, -1, 6, 2.5, "3", 2**64)),
    ({"columns": [1], "exclude_seen": 1}, "true or false"),
]


def test_bad_requests_are_explained(program):
    train_recommender()
    with serving(program, "--max-k", "5") as client:
        for body, phrase in BAD_REQUESTS:
            status, reply = client.send(body)
            assert status == 400 and phrase in reply["error"], (body, reply)
        assert client.send(None, "GET /recommend")[0] == 404
        assert client.send(None, Content_Type="multipart/form-data; boundary=b")[0] == 415
        assert client.recommend(columns=HISTORY)["items"] == best_of(k=5)


def test_the_limit_on_size_holds_however_the_body_comes(program):
    train_recommender()
    with serving(program, "--max-bytes", "20000") as client:
        for size, status in (20000, 200), (20001, 413), (3_000_000, 413), (100, 200):
            body = b'{"columns": [1]}'.ljust(size)
            assert client.send(body, Content_Type="application/x-www-form-urlencoded")[0] == status
            assert client.send(iter([body[:50], body[50:]]))[0] == status
            assert client.send(gzip.compress(body), Content_Encoding="gzip")[0] == status


def test_a_bad_model_leaves_the_old_one_serving(program):
    train_recommender()
    train_recommender("larger", items=60)
    before = best_of()
    good = Path("larger").read_bytes()
    with serving(program) as client:
        for contents in b"", good[:-9], good[:-1] + bytes([good[-1] ^ 1]), None:
            Path("m").unlink() if contents is None else Path("m").write_bytes(contents)
            status, reply = client.reload()
            assert status == 500 and "the old model goes on serving" in reply["error"]
            assert client.recommend(columns=HISTORY)["items"] == before
        shutil.copy("larger", "m")
        assert client.reload() == (200, {"features": 60, "outputs": 60})
        assert client.recommend(columns=HISTORY)["items"] == best_of(items=60)


def test_it_listens_on_loopback_alone_and_says_why_it_cannot_start(program):
    def assert_fails(status, phrase, *flags):
        result = subprocess.run([program, *flags], capture_output=True, text=True, timeout=20)
        assert result.returncode == status and phrase in result.stderr, result.stderr

    train_recommender()
    assert_fails(2, "name one model file")
    assert_fails(2, "absent", "absent")
    assert_fails(2, "--port must be", "m", "--port", "65536")
    assert_fails(2, "--max-k must be", "m", "--max-k", "5x")
    assert_fails(2, "--fast", "m", "--fast")
    with serving(program) as client:
        assert_fails(1, "cannot listen", "m", "--port", str(client.port))
        listening = subprocess.check_output(["ss", "-Hltn", f"sport = {client.port}"], text=True)
        assert listening.split()[3::5] == [f"127.0.0.1:{client.port}"]


# wrk counts each distinct reply, so that one which mixed two models would show.
COUNT_REPLIES = """
wrk.method, wrk.body = "POST", '{"columns": %s}'
replies = {}
function setup(thread) only_thread = thread end
function response(status, headers, body) replies[body] = (replies[body] or 0) + 1 end
function done()
  for body, count in pairs(only_thread:get("replies")) do io.write("reply ", count, " ", body) end
end
"""


def test_no_request_fails_through_100_swaps_of_model_and_index(program):
    slow = os.environ.get("SPARSETRAIN_SLOW_TESTS")
    sizes, hidden, pause = ([20_000, 40_000], 64, 0.25) if slow else ([400, 600], 16, 0.005)
    expected = []
    for items in sizes:
        train_recommender(f"m{items}", items, hidden, "--tied")
        run(f"index --model m{items}")
        put_in_place(f"m{items}")
        with serving(program, "--index") as client:
            expected.append(client.recommend(columns=HISTORY)["items"])
    assert expected[0] != expected[1]
    Path("count.lua").write_text(COUNT_REPLIES % HISTORY)
    with serving(program, "--index") as client:
        load = f"wrk -t1 -c{32 if slow else 4} -d1h --timeout 10s --latency -s count.lua"
        url = f"http://127.0.0.1:{client.port}/recommend"
        with subprocess.Popen([*load.split(), url], stdout=subprocess.PIPE, text=True) as wrk:
            try:
                time.sleep(0.2)
                for swap in range(100):
                    put_in_place(f"m{sizes[swap % 2]}")
                    assert client.reload()[0] == 200
                    assert client.recommend(columns=HISTORY)["items"] == expected[swap % 2]
                    time.sleep(pause)
            finally:
                wrk.send_signal(signal.SIGINT)
            report = wrk.communicate(timeout=20)[0]
    print(report)
    assert "Socket errors" not in report and "Non-2xx" not in report
    replies = [json.loads(body)["items"] for body in re.findall(r"^reply \d+ (.*)", report, re.M)]
    assert replies in (expected, expected[::-1])
