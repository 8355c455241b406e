"""What a change reruns, and what happens when something is wrong."""

import subprocess
import sys

import h5py
import pandas as pd
import pytest
import torch

from misrank.workflow import digest
from workspace import TARGETS, Workspace

MODEL_RULES = {"export_model", "cache_mean_bank", "cache_activations", "score_circuits"}
MODEL_RULES |= {"train_stand_in", "validate_closure", "search_circuits", "restore_cases"}


def test_a_second_run_does_nothing(copy):
    assert "Nothing to be done" in copy.snakemake(*TARGETS)


def test_where_and_how_jobs_run_reruns_nothing(copy):
    assert (
        copy.change(compute={"batch_size": 3, "threads": 2, "device": "cpu"}).pending(*TARGETS)
        == {}
    )


def test_a_change_to_the_bootstrap_runs_no_model(copy):
    copy.change(bootstrap={"seed": 1}, suites={"human": {"bootstrap_draws": 50}})
    assert copy.pending("tables").keys() == {"bootstrap_pairs", "write_tables", "write_verdicts"}


def test_a_change_of_metrics_runs_no_model(copy):
    pending = copy.change(analysis={"metrics": ["pd"]}).pending()
    assert "compute_scores" in pending and not MODEL_RULES & pending.keys()


def test_one_more_seed_scores_only_new_shards(study, copy):
    old = {path: path.stat().st_mtime_ns for path in copy.results.glob("tasks/*/logits/**/*.h5")}
    copy.change(tasks=["acronym"], edits={"seeds": [810, 811, 5]})
    pending = copy.pending("write_tables")
    assert MODEL_RULES & pending.keys() == {"score_circuits"} and pending["score_circuits"] == 1
    copy.snakemake("write_tables")
    assert old == {path: path.stat().st_mtime_ns for path in old}
    before, after = (w.table("scores").query("task == 'acronym'") for w in (study, copy))
    assert len(after) > len(before) == len(before.merge(after))


def test_shard_size_and_core_count_change_nothing(study, copy):
    copy.change(tasks=["greater_than"], suites={"human": {"seeds_per_shard": 1}})
    copy.snakemake("write_tables", cores=1)
    assert (copy.results / "tasks/greater_than/logits/edit/811.h5").exists()
    for name in ("scores", "circuits", "misranking", "misranking_by_band", "misranked_pairs"):
        before, after = (w.table(name).query("task == 'greater_than'") for w in (study, copy))
        pd.testing.assert_frame_equal(before, after, check_exact=True, check_dtype=False)


def test_another_size_needs_no_new_search(copy):
    pending = copy.change(discovery={"size": 20}).pending("write_tables")
    assert "extract_circuits" in pending and "search_circuits" not in pending


def test_a_methods_setting_reruns_that_method_alone(copy):
    pending = copy.change(discovery={"eap_ig": {"steps": 3}}).pending("write_tables")
    assert (pending["search_circuits"], pending["score_circuits"]) == (1, 1)


def test_restoration_leaves_the_masks_and_q_alone(copy):
    pending = copy.change(restoration={"seed": 1}).pending("tables")
    assert pending.keys() == {"select_cohort", "restore_cases", "write_restoration_tables"}


def test_a_cohort_without_any_case_is_reported(copy):
    copy.change(
        tasks=["case_25"], analysis={"metrics": ["kl"]}, restoration={"min_deficit_pp": 100}
    )
    output = copy.snakemake()
    assert "interpbench (stand-in): 0 of the 8 cases wanted could be found" in output
    assert "Case 25 (stand-in)" in output and "report.html for the figures" in output
    assert copy.table("restoration").empty and "flipped" in copy.table("restoration")
    assert copy.table("restoration_cohort")["shortfall"].tolist() == [4, 2, 2]


def test_counterfactual_donors_small_batches_and_full_logits(study, copy):
    shard = "tasks/acronym/logits/reference.h5"
    copy.change(prompts={"donors": "counterfactual"}, scoring={"full_logits": True})
    copy.change(compute={"batch_size": 3}).snakemake(f"{copy.settings['results']}/{shard}")
    with h5py.File(study.results / shard) as before, h5py.File(copy.results / shard) as after:
        for name in ("test/mean/kl", "test/zero/kl"):
            assert after[name][...] == pytest.approx(before[name][...], abs=1e-5)
        group = after["test/resample"]
        assert (group["kl"][0] != before["test/resample/kl"][0]).any()
        assert group["logits"].shape == (3, 3, 7, 3, 50257)
        assert (group["logits"][0].argmax(-1) == group["top_token"][0]).all()


def test_the_report_is_built(copy):
    copy.snakemake(*TARGETS, "--report", "report.html")
    page = (copy.folder / "report.html").read_text()
    assert all(name in page for name in ("misranking.csv", "case_25.png", "summary.txt"))


def test_a_bad_setting_is_refused_before_any_job(tmp_path):
    output = Workspace(tmp_path, {"edits": {"seed": [1]}}).snakemake(succeeds=False)
    assert "The setting `edits` has the unknown key 'seed'. Did you mean 'seeds'?" in output
    assert "Traceback" not in output and not (tmp_path / "results").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_refused_before_any_job(tmp_path):
    output = Workspace(tmp_path, {"compute": {"device": "cuda"}}).snakemake(succeeds=False)
    assert "torch finds no GPU" in output
    assert "Traceback" not in output and not (tmp_path / "results").exists()


def test_a_truncated_cache_is_named_and_gives_no_table(copy):
    shard = copy.results / "tasks/acronym/logits/reference.h5"
    shard.write_bytes(shard.read_bytes()[:5000])
    tables = copy.table("misranking")
    output = copy.snakemake("tables", succeeds=False)
    assert "reference.h5 was cut short or changed after it was written. Delete it" in output
    assert copy.table("misranking").equals(tables)


def test_a_steps_digest_follows_its_code_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(digest, "PACKAGE", tmp_path)
    (tmp_path / "step.py").write_text("from misrank.helper import f")

    def digest_with(helper, other=""):
        (tmp_path / "helper.py").write_text(helper)
        (tmp_path / "other.py").write_text(other)
        digest._read.cache_clear()
        return digest.code_digest("misrank.step")

    first = digest_with("def f(): return 1")
    assert first == digest_with('"""Doc."""\ndef f():\n    "Doc."\n    return (1)  # why', "x = 1")
    assert first != digest_with("def f(): return 2")


def test_model_steps_do_not_depend_on_the_analysis():
    modules = digest.dependencies(*(f"misrank.steps.{rule}" for rule in MODEL_RULES))
    assert "misrank.engine.execute" in modules
    later = ("misrank.analysis", "misrank.report", "misrank.config", "misrank.workflow")
    assert [module for module in modules if module.startswith(later)] == []


def test_the_steps_after_a_shard_start_without_torch():
    rules = (
        "compute_scores find_pairs bootstrap_pairs write_tables plot_bands plot_scatter summarise"
        " find_cases select_cohort write_restoration_tables extract_circuits plot_methods"
    )
    imports = "".join(f"import misrank.steps.{rule};" for rule in rules.split())
    code = f"import sys, misrank.workflow.study; {imports} print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
