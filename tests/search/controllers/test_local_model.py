import os
import sys

import pytest
import torch
from search.controllers import toy

from graphwright.errors import InputError
from graphwright.search.controllers import FALLBACK, Space, connect
from graphwright.search.controllers.base import never
from graphwright.search.controllers.local_model import CachedDecoder


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def network(transformers):
    config = transformers.LlamaConfig(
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
        return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture(scope="module")
def model(transformers, network, tmp_path_factory):
    """An untrained model with one token per byte, loaded from a folder."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    folder = tmp_path_factory.mktemp("model")
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    network.save_pretrained(folder)
    return connect(f"hf:{folder}", seed=0)


def test_cached_logits_equal_those_of_a_whole_pass(network):
    prompt = [number % 251 for number in range(300)]
    decoder = CachedDecoder(network, prompt, never)
    for written in ([5, 6], [5, 6, 7, 8], [5, 9], [5, 9], [], [1]):
        expected = network(torch.tensor([prompt + written])).logits[0, -1, :20].tolist()
        assert decoder.logits(written, range(20)) == pytest.approx(expected, abs=1e-4)


def test_an_untrained_model_gives_valid_new_and_repeatable_candidates(model):
    first, second = (toy.search(toy.make("llm", Space(toy.TINY, 2), llm=model), 3, 6) for _ in range(2))
    assert first == second
    assert len({proposal.candidate for proposal in first if proposal.origin == "llm"}) == 18


def test_a_stop_keeps_the_finished_candidates(model):
    checks = iter(range(10_000))
    proposals = toy.make("llm", Space(toy.TINY, 2), llm=model).ask(30, stop=lambda: next(checks) > 25)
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
    with pytest.raises(InputError, match=r'pip install "graphwright\[hf\]"'):
        connect("hf:any", seed=0)


@pytest.mark.llm
@pytest.mark.skipif(not os.environ.get("GRAPHWRIGHT_TEST_LLM"), reason="set GRAPHWRIGHT_TEST_LLM to download")
def test_a_search_with_a_real_model():
    model = connect("hf:HuggingFaceTB/SmolLM2-135M-Instruct", seed=0)
    controller = toy.make("llm", toy.space(2), llm=model, profiles=[toy.PROFILE] * 2)
    proposals = toy.search(controller, 3, count=2)
    assert len({proposal.candidate for proposal in proposals if proposal.origin == "llm"}) == 6
    assert [exchange["error"] for exchange in controller.transcript] == [None] * 3
    assert all(
        exchange["prompt_tokens"] > exchange["completion_tokens"] > 0 for exchange in controller.transcript
    )
