import gc
import os
import sys
import weakref
from collections import Counter

import pytest
import torch
from builders import QUICK_FEDERATION, small_graph
from search.controllers import toy

from graphwright import FederatedClassifier, NodeClassifier
from graphwright.base.errors import InputError
from graphwright.search.controllers import FALLBACK, DesignSpace, connect
from graphwright.search.controllers.base import never
from graphwright.search.controllers.constrained import END
from graphwright.search.controllers.decoders import TREE_MODELS, Reading, TreeDecoder, make_decoder
from graphwright.search.controllers.local_model import LocalModel


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


def untrained(transformers, model_type, sliding_window=None):
    config = transformers.AutoConfig.for_model(
        model_type,
        sliding_window=sliding_window,
        num_key_value_heads=1,
        vocab_size=256,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=1800,
        initializer_range=0.3,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.fixture(scope="module")
def model_folder(transformers, tmp_path_factory):
    """An untrained model with one token per byte."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    folder = tmp_path_factory.mktemp("model")
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    untrained(transformers, "llama").save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(model_folder):
    return connect(f"hf:{model_folder}", seed=0)


@pytest.mark.parametrize("federated", [False, True])
def test_the_models_weights_are_freed_when_a_fit_ends(model_folder, federated, monkeypatch):
    """The garbage collector may come too late for the next fit, which loads them again."""
    weights, build = [], LocalModel.__init__

    def watched(self, name, network, *arguments, **options):
        weights.extend(map(weakref.ref, network.parameters()))
        build(self, name, network, *arguments, **options)

    monkeypatch.setattr(LocalModel, "__init__", watched)
    graph, llm, settings = small_graph(), f"hf:{model_folder}", {"iterations": 1, "candidates": 2}
    if federated:
        fitted = FederatedClassifier(llm=llm, clients=2, jobs=1, settings=QUICK_FEDERATION | settings)
    else:
        fitted = NodeClassifier("llm", llm=llm, jobs=1, settings=settings | {"epochs": 2, "trials": 0})
    gc.disable()
    try:
        fitted.fit(graph)
        assert weights and not any(weight() is not None for weight in weights)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("model_type", "window"), [*((name, None) for name in TREE_MODELS), ("mistral", 8), ("gpt2", None)]
)
def test_cached_logits_equal_those_of_a_whole_pass(transformers, model_type, window):
    network, prompt = untrained(transformers, model_type, window), [number % 251 for number in range(300)]
    opening = Reading(network).continued(prompt[:30], never)
    opening.continued([1, 2, 3], never)  # leaves no trace in the opening
    decoder = make_decoder(opening.continued(prompt[30:], never), never)
    assert (decoder.width > 1) == (model_type != "gpt2" and window is None)
    for texts in ([(5, 6), (5, 9), (5, 6)], [(5, 6, 7, 8), (), (1,), (5, 6, 7)], [(5,), (5, 9, 2)], [(1,)]):
        answers = decoder.logits([(text, (*range(20), END)) for text in texts])
        for text, logits in zip(texts, answers, strict=True):
            whole = network(torch.tensor([[*prompt, *text]])).logits[0, -1]
            expected = [*whole[:20].tolist(), whole[20:].logsumexp(0).item()]
            assert logits == pytest.approx(expected, abs=1e-4)


def test_an_untrained_model_gives_valid_new_and_repeatable_candidates(model):
    first, second = (toy.search(toy.make("llm", DesignSpace(toy.TINY, 2), llm=model), 3, 6) for _ in range(2))
    assert first == second
    assert len({proposal.candidate for proposal in first if proposal.origin == "llm"}) == 18


def test_a_resumed_search_goes_on_alike_with_a_model_that_has_read_nothing(model):
    space, settings = DesignSpace(toy.TINY, 2), {"profiles": [toy.PROFILE] * 2, "proposals": 2}
    original = toy.make("llm", space, llm=model, **settings)
    proposals = toy.search(original, 5, 4)
    resumed = toy.make("llm", space, llm=connect(model.name, seed=0), replay=original.transcript[:3], **settings)
    assert toy.search(resumed, 5, 4) == proposals
    assert resumed.transcript == original.transcript


def test_before_any_score_no_option_gains_by_its_place_or_its_name(model):
    space = DesignSpace({"layer": toy.TINY["layer"], "width": tuple(map(str, range(100, 200)))})
    controller = toy.make("llm", space, llm=model, temperature=0.1)
    counts = Counter(proposal.candidate[0][0] for proposal in controller.ask(90))
    assert [counts[option] for option in toy.TINY["layer"]] == pytest.approx([30] * 3, abs=10)


def test_a_stop_keeps_the_finished_candidates(model, monkeypatch):
    monkeypatch.setattr(TreeDecoder, "width", 4)

    def ask(patience):
        checks = iter(range(10_000))
        controller = toy.make("llm", DesignSpace(toy.TINY, 2), llm=model)
        return controller.ask(30, stop=lambda: next(checks) > patience), next(checks)

    ask(10_000)  # from here on the prompt's opening has been read
    assert ask(1)[0] == []
    proposals, _ = ask(ask(10_000)[1] - 2)
    assert 0 < len(proposals) < 30 and {proposal.origin for proposal in proposals} == {"llm"}


def test_a_prompt_that_cannot_fit_is_reported(model):
    controller = toy.make("llm", toy.space(20), llm=model)
    assert controller.ask(1)[0].origin == FALLBACK
    assert "the model reads 1800" in controller.transcript[0]["error"]


@pytest.mark.parametrize(("folder", "message"), [("", "Cannot load"), ("missing", "no folder")])
def test_a_folder_without_a_model_is_an_input_error(transformers, tmp_path, folder, message):
    with pytest.raises(InputError, match=message):
        connect(f"hf:{tmp_path / folder}", seed=0)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"pip install transformers"):
        connect("hf:any", seed=0)


@pytest.mark.llm
@pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_TEST_LLM"), reason="set GRAPHWRIGHT_TEST_LLM to download")
def test_a_search_with_a_real_model():
    model = connect("hf:HuggingFaceTB/SmolLM2-135M-Instruct", seed=0)
    controller = toy.make("llm", toy.space(2), llm=model, profiles=[toy.PROFILE] * 2)
    proposals = toy.search(controller, 3, count=2)
    assert len({proposal.candidate for proposal in proposals if proposal.origin == "llm"}) == 6
    assert [exchange["error"] for exchange in controller.transcript] == [None] * 3
    assert all(exchange["prompt_tokens"] > exchange["completion_tokens"] > 0 for exchange in controller.transcript)
