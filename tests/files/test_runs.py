import math

import numpy as np
import pandas as pd
import pytest

from budgetdoe import InputError
from budgetdoe.files import read_runs

RUNS = np.array([[12e6, 2e9, 1.44e17, 3.5], [1.3e9, 2e12, 1.56e22, np.nan]])

SAME = {
    "canonical": "params,tokens,loss\n12M,2B,3.5\n1.3B,2T,\n",
    "loss 0 for unfinished": "Loss,Tokens,Params\n3.5,2B,12M\n0,2T,1.3B\n",
    "letters": "N,D,L,d_k\n12M,2B,3.5,64\n1.3B,2T,,64\n",
    "tokens implied": "Model Size,Training FLOPs,final_loss\n12M,1.44e17,3.5\n1.3B,1.56e22,\n",
    "flops partly blank": "params,tokens,flops,loss\n12M,2B,,3.5\n1.3B,2T,1.56e22,\n",
    "units in the header": "Params (M),tokens_B,valLoss\n12,2,3.5\n1300,2000,\n",
    "perplexity": f"n_params,tokens_seen,eval/ppl\n12M,2B,{math.exp(3.5)}\n1.3B,2T,0\n",
    "perplexity beside its loss": "params,tokens,val_ppl,val_loss\n12M,2B,33.1,3.5\n1.3B,2T,,\n",
    "the plain name wins": "params,params_no_embed,tokens,loss,loss_b\n12M,1,2B,3.5,9\n1.3B,1,2T,,9\n",
    "tracker export": (
        '"Name","eval/loss","throughput/total_tokens","throughput/tokens_per_second","loss_scale","parameter_count"\n'
        '"a","3.5","2000000000","5","1024","12000000"\n"b","","2000000000000","","1024","1300000000"\n'
    ),
    "tracker history": (
        "throughput/total_tokens,a - loss,a - loss__MIN,a - loss__MAX,a - parameter_count,b - loss,"
        "b - parameter_count\n"
        "1B,3.9,3.9,3.9,12M,,\n2B,3.5,3.5,3.5,,,\n2T,,,,,,1.3B\n"
    ),
}


def read(tmp_path, text, *columns, **options):
    (tmp_path / "runs.csv").write_text(text)
    return read_runs(tmp_path / "runs.csv", *columns, **options)


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_exports_give_the_same_runs(tmp_path, text):
    np.testing.assert_allclose(read(tmp_path, text)[["params", "tokens", "flops", "loss"]], RUNS, rtol=1e-14)


def test_two_losses_are_ambiguous_until_one_is_named(tmp_path):
    text = "params,tokens,train/loss,eval/loss,lr\n1M,1B,3.1,3.4,0.01\n"
    with pytest.raises(InputError, match=r"could be the loss: train/loss, eval/loss\. Choose one with --column loss="):
        read(tmp_path, text, required=())
    with pytest.raises(InputError, match="Did you mean 'loss'"):
        read(tmp_path, text, {"los": "eval/loss"})
    runs = read(tmp_path, text, {"loss": "eval/loss"})
    assert runs.loc[0, ["loss", "train/loss", "lr"]].tolist() == [3.4, 3.1, 0.01]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("params,tokens\n1,2\n", "no loss column .* --column loss=NAME"),
        ("params,steps,loss\n1,2,3\n", "no tokens column .* --column tokens=NAME"),
        ("Step,a - loss,b - loss\n1,3,4\n", "no params column"),
        ("params,tokens,loss\n1,2,3\n1,2,crashed\n", "'loss' holds 'crashed' in row 2"),
        ("params,tokens,ppl\n1,2,0.5\n", "perplexity is at least 1"),
        ("params (M),tokens,loss\n12M,2B,3\n", "would have 1.2e.13 params"),
    ],
)
def test_errors_name_the_column_and_the_remedy(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_plan_needs_no_loss_and_a_compute_table_no_sizes(tmp_path):
    assert read(tmp_path, "params,tokens\n1M,1B\n", required=["params"]).flops[0] == 6e15
    assert read(tmp_path, "params,tokens,loss\n1M,1B,\n").loss.isna().all()
    assert list(read(tmp_path, "compute,loss\n1e18,3\n")) == ["flops", "loss"]


def test_diverged_runs_are_kept_as_they_are(tmp_path):
    assert read(tmp_path, "flops,loss\n1,3\n2,5.7e10\n3,inf\n").loss.tolist() == [3, 5.7e10, np.inf]


def test_published_sweeps_read_as_they_stand(real_data):
    for path in (real_data / "runs").glob("[!r]*.csv"):
        names = ["params", "tokens", "flops", "loss"]
        np.testing.assert_allclose(read_runs(path)[names], pd.read_csv(path)[names], rtol=1e-14)


def test_a_column_that_is_named_as_a_count_takes_any_suffix(tmp_path):
    runs = read(tmp_path, "a,d,loss\n70m,300m,3\n160m,600m,2\n", {"params": "a"})
    assert runs[["params", "tokens"]].to_numpy().tolist() == [[70e6, 3e8], [160e6, 6e8]]


@pytest.mark.parametrize("rows", [1, 150], ids=["short", "long"])
@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("recipe", {}),
        ("Version", {"by": "version", "keep": ["version"]}),
        ("release", {"by": "version", "columns": {"version": "release"}}),
    ],
)
def test_recipes_stay_as_they_were_typed(tmp_path, header, options, rows):
    path = tmp_path / "runs.csv"
    path.write_text(f"params,tokens,loss,{header}\n" + "2e7,4e8,4.7,1.1\n2e7,4e8,4.6,1.10\n" * rows)
    assert read_runs(path, **options)[options.get("by", "recipe")].tolist() == ["1.1", "1.10"] * rows
