"""NCF and DLRM against PyTorch, against plain references for their metrics, and on several ranks."""

import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from harness import (
    DEVICE,
    HONE,
    IN_FP32,
    assert_close,
    assert_same_steps,
    hone,
    saved_tensors,
    train,
    write_rows,
)
from launching import TOLERANCE, mpirun, run, words_of
from recommenders import COLUMNS, DLRM, NCF, Reference, click_rows, write_ratings

# isort: split
from recommender_quality import click_figures, compare, histories, ranking_figures, write_table

CLICKS = click_rows(300)


def write_config(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


class Case:
    """A model that has trained a little, so that no bias is zero."""

    def __init__(self, kind, folder):
        self.is_ncf, self.start = kind == "ncf", folder / "start"
        self.file = (
            write_ratings(folder / "u.data", 12, 60, 9)
            if self.is_ncf
            else write_rows(folder / "rows.jsonl", CLICKS)
        )
        self.fresh = {"model": write_config(folder, NCF if self.is_ncf else DLRM), "dataset": self.file} | (
            {} if self.is_ncf else COLUMNS
        )
        hone("train", **self.fresh, **IN_FP32, output_dir=self.start, max_steps=20, learning_rate=0.02)

    def batches(self, reference, size):
        if self.is_ncf:
            return lambda step: reference.rating_batch(self.file, histories(self.file), step, size)
        return lambda step: reference.click_batch(
            CLICKS[step % math.ceil(len(CLICKS) / size) * size :][:size]
        )


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return {kind: Case(kind, tmp_path_factory.mktemp(kind)) for kind in ("ncf", "dlrm")}


@pytest.fixture(params=["ncf", "dlrm"])
def case(request, cases):
    return cases[request.param]


def test_the_loss_and_every_gradient_are_pytorchs(case, tmp_path):
    rate, reference = 2.0**16, Reference(case.start)
    (theirs,) = reference.train(case.batches(reference, 256), "sgd", 0, 0, math.inf, 1)
    (ours,) = train(
        case.start, case.file, tmp_path, optim="sgd", learning_rate=rate, max_grad_norm=0, max_steps=1
    )
    before, after = saved_tensors(case.start), saved_tensors(tmp_path)
    assert_close("loss", ours["loss"], theirs["loss"])
    gradients = {name: p.grad.to_dense() for name, p in reference.model.named_parameters()}
    assert_close("gradients", {name: (before[name] - after[name]) / rate for name in before}, gradients)


@pytest.mark.parametrize("optim", ["adamw", "adagrad", "rowwise_adagrad"])
@pytest.mark.parametrize(("size", "accumulation", "offload"), [(90, 1, "none"), (30, 3, "all")])
def test_ten_steps_are_pytorchs(case, tmp_path, optim, size, accumulation, offload):
    reference = Reference(case.start)
    theirs = reference.train(case.batches(reference, 90), optim, 0.01, 1e-5, 0.1, 10)
    assert any(entry["grad_norm"] > 0.1 for entry in theirs), "nothing was clipped"
    options = {
        "optim": optim,
        "learning_rate": 0.01,
        "adam_epsilon": 1e-5,
        "max_grad_norm": 0.1,
        "lr_scheduler_type": "constant",
    }
    options |= {"per_device_train_batch_size": size, "gradient_accumulation_steps": accumulation}
    options |= {"offload": offload, "gradient_checkpointing": offload == "all"}
    assert_same_steps(train(case.start, case.file, tmp_path, max_steps=10, **options), theirs)
    before, after = saved_tensors(case.start), saved_tensors(tmp_path)
    changes = {name: p - before[name] for name, p in reference.model.named_parameters()}
    assert_close("changes", {name: after[name] - before[name] for name in before}, changes)


def test_bf16_keeps_fp32_weights_and_stays_near(cases, tmp_path):
    case = cases["dlrm"]
    logs = {
        precision: train(case.start, case.file, tmp_path / precision, max_steps=10, precision=precision)
        for precision in ("fp32", "bf16")
    }
    assert {tensor.dtype for tensor in saved_tensors(tmp_path / "bf16").values()} == {torch.float32}
    assert logs["bf16"] != logs["fp32"]
    assert_close("losses", *([entry["loss"] for entry in log] for log in logs.values()), 1e-2)


def test_ncfs_metrics_and_recommendations_are_those_of_a_plain_ranking(cases):
    case = cases["ncf"]
    reference, users = Reference(case.start), histories(case.file)

    def scores_of(user, items):
        return reference.rating_logits([(user, item) for item in items]).sigmoid().tolist()

    theirs = ranking_figures(users, scores_of)
    assert 0 < theirs["ndcg_at_10"] < theirs["hr_at_10"] < 1
    ours = json.loads(hone("eval", "--json", model=case.start, dataset=case.file, **IN_FP32))
    assert_close("metrics", {key: ours[key] for key in theirs}, theirs, 1e-9)

    unmet = [item for item in reference.ids["items"] if item not in users["7"]]
    best = sorted(zip(scores_of("7", unmet), unmet, strict=True), reverse=True)[:10]
    listed = json.loads(hone("recommend", "--json", model=case.start, user=7, **IN_FP32))["items"]
    assert [entry["item"] for entry in listed] == [item for _, item in best]
    assert_close("scores", [entry["score"] for entry in listed], [score for score, _ in best])


def test_dlrms_metrics_and_predictions_are_pytorchs_on_unknown_values_and_longer_lists(cases, tmp_path):
    rows = [
        *CLICKS,
        CLICKS[0] | {"shop": 99, "tags": [1] * 9},
        *(row | {"label": 1 - row["label"]} for row in CLICKS[:50]),
    ]
    logits, labels = Reference(cases["dlrm"].start).click_batch(rows)
    pq.write_table(table := pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    pq.write_table(table.drop_columns("label"), tmp_path / "unlabelled.parquet")
    options = {"model": cases["dlrm"].start, **IN_FP32}
    ours = json.loads(hone("eval", "--json", dataset=tmp_path / "rows.parquet", **options))
    assert_close("metrics", {key: ours[key] for key in ("auc", "loss")}, click_figures(logits, labels))
    scores = hone("predict", dataset=tmp_path / "unlabelled.parquet", **options).split()
    assert_close("scores", list(map(float, scores)), logits.sigmoid())


def test_ncf_beats_popularity_on_planted_data(tmp_path):
    options = {"model": write_config(tmp_path, NCF), "learning_rate": 0.01, "device": DEVICE}
    figures = compare("ratings", write_ratings(tmp_path / "u.data", 400, 200, 25), [], HONE, options)
    assert figures["hone"]["hr_at_10"] > 1.5 * figures["baseline"]["hr_at_10"], figures


def test_dlrm_beats_logistic_regression_on_planted_data(tmp_path):
    rows = [{name: cell for name, cell in row.items() if name != "tags"} for row in click_rows(6000)]
    options = {
        "model": write_config(tmp_path, DLRM),
        "learning_rate": 0.1,
        "num_train_epochs": 8,
        "device": DEVICE,
    }
    figures = compare("clicks", write_table(tmp_path / "rows.csv", rows), ["price", "age"], HONE, options)
    assert figures["hone"]["auc"] > figures["baseline"]["auc"] + 0.1, figures


def test_ranks_with_divided_tables_give_one_ranks_result_and_resume_on_another_number(case, tmp_path):
    options = case.fresh | {
        "device": "cpu",
        "threads": 1,
        "max_steps": 8,
        "save_steps": 4,
        "logging_steps": 1,
        "adam_epsilon": 1e-5,
    }
    options |= {} if case.is_ncf else {"eval_split": 50, "optim": "rowwise_adagrad"}

    def result_of(name, launcher, size, **more):
        own = {"output_dir": tmp_path / name, "per_device_train_batch_size": size} | more
        run([*launcher, HONE, "train", *words_of(options | own)])
        log = json.loads((tmp_path / name / "trainer_state.json").read_text())["log_history"]
        figures = {f"{key} {i}": value for i, entry in enumerate(log) for key, value in entry.items()}
        return figures | saved_tensors(tmp_path / name)

    one = result_of("one", [], 120)
    assert_close("two ranks", result_of("two", mpirun(2), 60), one, TOLERANCE)
    assert_close(
        "three ranks", result_of("three", mpirun(3), 20, gradient_accumulation_steps=2), one, TOLERANCE
    )
    halfway = tmp_path / "two/checkpoint-4"
    assert_close("resumed alone", result_of("alone", [], 120, resume_from_checkpoint=halfway), one, TOLERANCE)
    result_of("again", mpirun(2), 60, resume_from_checkpoint=halfway)
    assert_close("resumed", saved_tensors(tmp_path / "again"), saved_tensors(tmp_path / "two"), 0)

    evaluation = [
        HONE,
        "eval",
        "--json",
        *words_of({"model": tmp_path / "two", "dataset": case.file, "device": "cpu"}),
    ]
    assert_close(
        "eval", *(json.loads(run([*launcher, *evaluation]).stdout) for launcher in (mpirun(2), [])), TOLERANCE
    )
