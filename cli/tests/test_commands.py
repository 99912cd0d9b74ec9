import os
import pty
import re
import shlex
import signal
import subprocess
import time
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from conftest import MISBEHAVING, PROGRAM, ROOT, results, run

SMALL = "gemm m=1..6 n=3 k=4"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["chekc"], ['"chekc"', '"check"']),
        (["check", "--sute", "ck"], ['"--sute"', '"--suite"']),
        (["check", "--suite", "conformence"], ['"conformence"', '"conformance"']),
        (["check", "--suite", "gone.cases"], ["gone.cases", "No such file"]),
        (["check", "--backend", "cubals"], ['"cubals"', '"cublas"']),
        (["check", "--backend", "cblas:libopenblsa.so.0"], ["libopenblsa", "cblas:libopenblas.so.0"]),
        (["check", "--backend", "cblas:libm.so.6"], ["libm.so.6", "not a CBLAS library"]),
        (["check", "--backend", "./gone.so"], ["gone.so"]),
        (["check", "--backend", "faulty:rase"], ['"rase"', '"race"']),
        (["check", "--algo", "eigne", SMALL], ['"eigne"', '"eigen"']),
        (["check", "--arith", "hoper", SMALL], ['"hoper"', '"hopper"']),
        (["check", "--shard", "2/2", SMALL], ["--shard", "outside 0..1"]),
        (["check", "--json", "no/such/folder.jsonl", SMALL], ["no/such/folder.jsonl"]),
        (["check", SMALL + " property=transpose"], ['"transposition"']),
        (["check", "gemm m=1000000 n=1000000 k=2"], ["GiB of memory"]),
        (["fuzz"], ["--time or --cases"]),
        (["fuzz", "--time", "soon"], ['"soon"']),
    ],
)
def test_bad_usage_names_the_cause(arguments, words):
    output = run(*arguments, status=2)
    assert all(word in output for word in words), output


def test_a_run_that_tests_nothing_fails():
    assert "nothing was tested" in run("check", "--backend", MISBEHAVING, SMALL + " a=f16", status=3)
    run("check", "--backend", MISBEHAVING, SMALL + " a=f16,f32")
    run("check", "--backend", MISBEHAVING, "--require-all", SMALL + " a=f16,f32", status=1)
    Path("empty.cases").write_text("# nothing\n")
    run("check", "--suite", "empty.cases", status=3)


def test_a_missing_gpu_is_named():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    assert "no usable NVIDIA GPU" in run("check", "--backend", "cublas", SMALL, status=3, env=hidden)


def test_a_failure_shows_values_places_and_a_reproducer_that_fails():
    output = run("check", "--backend", "faulty:edge-unwritten", "gemm", "m=1", "n=160", "k=1500", status=1)
    assert "rows 0; columns 128-159" in output
    assert re.search(r"d\[0,128\] is unwritten, expected -?\d", output)
    reproducer = shlex.split(re.search("reproduce: (.*)", output)[1])
    assert reproducer[-1] == "gemm m=1 n=96 k=1024 a=f32 b=f32 d=f32 data=exact"
    run(*reproducer[1:], status=1)


def test_failures_that_shrink_alike_are_reported_once():
    output = run("check", "--backend", MISBEHAVING + ":zeros", SMALL, "--json", "r.jsonl", status=1)
    assert output.count("FAIL") == 1
    assert [result["status"] for result in results("r.jsonl")] == ["pass"] * 2 + ["fail"] * 4
    assert {"backend", "algorithm", "device", "version", "backend_version", "seed", "shard"} <= results("r.jsonl")[
        0
    ].keys()
    run("check", "--backend", MISBEHAVING + ":zeros", SMALL, "--fail-fast", "--json", "r.jsonl", status=1)
    assert len(results("r.jsonl")) == 3


def test_known_failures_are_counted_apart():
    Path("known").write_text("m=3..5 algo=loop  # vendor bug 7\n")
    check = ["check", "--backend", MISBEHAVING + ":zeros", "--known", "known"]
    assert "vendor bug 7" in run(*check, "gemm m=1..5 n=3 k=4")
    run(*check, SMALL, status=1)


def test_two_backends_must_both_pass():
    run("check", "--suite", "paddle-blas", "--vs", "cblas:libblas.so.3", "--criterion", "ulp")
    assert ", not in cpu" in run("check", "--vs", MISBEHAVING + ":zeros", SMALL, status=1)


@pytest.mark.parametrize(
    ("suite", "criterion"), [("paddle-fp8", "rmse"), ("cutlass-gemv", "equal"), ("ck", "allclose")]
)
def test_suites_pass_by_their_own_comparators(suite, criterion):
    assert criterion in run("check", "--suite", suite, "--criterion", criterion)


def test_a_mismatch_by_equality_is_written_to_a_file():
    run(
        "check", "--backend", MISBEHAVING + ":zeros", "--criterion", "equal", "gemm m=3 n=3 k=4 data=integers", status=1
    )
    (dump,) = Path("gemmcheck-mismatches").iterdir()
    assert "elements of d are wrong" in run("verify", dump, status=1)


def test_a_terminal_gets_a_progress_bar_and_kernels_do_not_print_into_results():
    leader, follower = pty.openpty()
    command = [PROGRAM, "fuzz", "--backend", MISBEHAVING + ":prints", "--time", "0.5", "m=1..2 n=2 k=2"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=follower, check=True)
    assert re.search(rb"\[#*-*\] +\d+%", os.read(leader, 4096))
    command = [PROGRAM, "check", "--backend", MISBEHAVING + ":prints", "gemm m=3 n=2 k=2 repeat=999"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "noise from" in done.stderr and "noise from" not in done.stdout


def test_shards_merge_into_the_whole_run():
    check = ["check", "--backend", MISBEHAVING + ":zeros", "gemm m=1..4 n=3 k=1..5 a=f32,f16"]
    run(*check, "--json", "whole.jsonl", status=1)
    for shard in range(3):
        run(*check, "--shard", f"{shard}/3", "--json", f"{shard}.jsonl", status=1)
    run("report", "2.jsonl", "0.jsonl", "1.jsonl", "1.jsonl", "--json", "merged.jsonl", status=1)

    def essence(path):
        return [{key: value for key, value in row.items() if key not in ("seconds", "shard")} for row in results(path)]

    assert essence("merged.jsonl") == essence("whole.jsonl")


def test_a_lost_or_cut_shard_fails_the_report():
    for shard in range(2):
        run("check", SMALL, "--shard", f"{shard}/2", "--json", f"{shard}.jsonl")
    run("report", "0.jsonl", "1.jsonl")
    assert "shard 1/2 is missing" in run("report", "0.jsonl", status=1)
    Path("1.jsonl").write_text(Path("1.jsonl").read_text()[:-20])
    assert "only 2 of its 3" in run("report", "0.jsonl", "1.jsonl", status=1)
    assert "line 1" in run("report", ROOT / "README.md", status=2)


def test_report_lists_changes():
    run("check", "--backend", MISBEHAVING + ":zeros", "gemm m=1..3 n=2 k=2 a=f32,f16", "--json", "now.jsonl", status=1)
    swapped = {"pass": "fail", "fail": "pass", "unsupported": "pass"}
    before = re.sub('"status":"(.*?)"', lambda found: f'"status":"{swapped[found[1]]}"', Path("now.jsonl").read_text())
    Path("before.jsonl").write_text(before)
    output = run("report", "now.jsonl", "--baseline", "before.jsonl", status=1)
    assert all(line in output for line in ("New failures: 1", "Fixed: 2", "Newly unsupported: 3"))


def test_stored_results_still_open():
    assert "2 passed, 1 failed" in run("report", Path(__file__).parent / "results-format-1.jsonl", status=1)


def test_markup_in_names_stays_text():
    backend = Path("<script>alert(1)<").absolute() / "script>'.so"
    backend.parent.mkdir()
    backend.symlink_to(MISBEHAVING)
    output = run("check", "--backend", f"{backend}:error", SMALL, "--junit", "r.xml", "--html", "r.html", status=1)
    assert shlex.split(re.search("reproduce: (.*)", output)[1])[3] == f"{backend}:error"
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("6", "4")
    assert "<b>bad</b> &" in suite.find("testcase/failure").get("message")

    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(Path("r.html").read_text())
    assert tags.count("script") == 1 and "b" not in tags
    assert any("<script>alert(1)</script>" in text for text in texts)


def test_a_fuzz_seed_repeats_and_its_corpus_is_replayed_first():
    fuzz = ["fuzz", "--backend", "faulty:k-tail-int8", "--corpus", "corpus", "a=i8 d=i32 m=1..9 n=1..9 k=1..99"]
    seed = re.match(r"seed (\d+)", run(*fuzz, "--cases", 200, "--json", "1.jsonl", status=1))[1]
    run(*fuzz, "--cases", 200, "--seed", seed, "--json", "2.jsonl", status=1)
    first, second = ([row["case"] for row in results(name)] for name in ("1.jsonl", "2.jsonl"))
    assert len(second) > 200 and sorted(second[-200:]) == sorted(first)
    assert "k=35" in run(*fuzz, "--cases", 0, status=1)
    run("check", "--suite", "corpus")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_fuzz_runs_that_share_a_corpus_loses_no_finding(stop):
    fuzz = [PROGRAM, "fuzz", "--backend", MISBEHAVING + ":zeros", "--time", "10m", "m=1..9 n=1..9 k=1..9 data=exact"]
    runs = [subprocess.Popen([*fuzz, "--json", f"{i}.jsonl"], stdout=subprocess.DEVNULL) for i in range(2)]
    while not all(Path(f"{i}.jsonl").exists() and '"fail"' in Path(f"{i}.jsonl").read_text() for i in range(2)):
        assert all(process.poll() is None for process in runs)
        time.sleep(0.02)
    for process in runs:
        process.send_signal(stop)
        assert process.wait() == (-stop if stop == signal.SIGKILL else 1)
    assert "0 passed" in run("check", "--backend", MISBEHAVING + ":zeros", "--suite", "gemmcheck-corpus", status=1)


def test_bench_gives_no_time_for_a_wrong_result():
    assert "x as fast" in run("bench", "--vs", "cblas:libopenblas.so.0", "gemm m=64 n=64 k=64")
    output = run("bench", "--backend", "faulty:k-tail-int8", "gemm m=8 n=8 k=35 a=i8", status=1)
    assert "no time: fail" in output and " us " not in output
