"""A stage's key holds all the code that it imports, so an edit to one model must not reach another's training."""

import grimp
import pytest

MODELS = {f"vcap_lib.models.{name}" for name in ("discriminators", "generator", "s2vt", "spans", "transformer")}
OWN_TRAINING = {"vcap_lib.training.discriminating", "vcap_lib.training.proposing"}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("vcap_lib", exclude_type_checking_imports=True, cache_dir=None)


def test_no_model_imports_another(graph):
    assert [(model, other) for model in MODELS for other in graph.find_upstream_modules(model) & MODELS] == []


def test_training_and_decoding_import_no_particular_model(graph):
    shared = (graph.find_children("vcap_lib.training") | graph.find_children("vcap_lib.decoding")) - OWN_TRAINING
    imported = {each for module in shared for each in graph.find_upstream_modules(module)}
    assert imported & {*MODELS, "vcap_lib.models.fusions"} == set()
