import pytest
from search.controllers import toy

from graphwright.search.controllers import PROMPT_PARTS, DesignSpace, Feedback, Proposal


def prompts(space, iterations, **settings):
    controller = toy.make("llm", space, **settings)
    proposals = toy.search(controller, iterations)
    return ["\n\n".join(x["content"] for x in exchange["messages"]) for exchange in controller.transcript], proposals


def continuing():
    model = toy.FakeModel()
    model.continues = True
    return model


@pytest.fixture(params=[toy.FakeModel, continuing], ids=["served", "local"])
def model(request):
    return request.param()


@pytest.mark.parametrize("left_out", PROMPT_PARTS)
def test_each_part_can_be_switched_off(left_out, model):
    parts = [part for part in PROMPT_PARTS if part != left_out]
    texts, _ = prompts(toy.space(2), 2, llm=model, prompt_parts=parts)
    assert [part for part in PROMPT_PARTS if f"# {part.title()}" in texts[-1]] == parts


def test_two_iterations_explore_and_the_rest_exploit(model):
    texts, _ = prompts(toy.space(), 4, llm=model)
    assert ["Explore" in text for text in texts] == [True, True, False, False]
    assert ["Exploit" in text for text in texts] == [False, False, True, True]


def test_a_single_graph_is_described_without_sites():
    profile = {**toy.PROFILE, "homophily": None, "test_accuracy": 0.777}
    texts, _ = prompts(DesignSpace(toy.SLOTS, glossary={"gin": "sums neighbours"}), 2, profiles=[profile])
    assert "Graph: nodes 903, edges 1264, density 0.0031, mean shortest path 6.25\n" in texts[-1]
    assert "- gin: sums neighbours" in texts[-1]
    assert not any(word in texts[-1] for word in ("site", "federated", "0.777"))


@pytest.mark.parametrize("sites", [1, 2])
@pytest.mark.parametrize(
    ("task", "words"), [("classification", "classif"), ("regression", "a number"), ("multilabel", "a set of labels")]
)
def test_the_prompt_says_what_is_predicted(task, words, sites):
    (text,), _ = prompts(toy.space(sites), 1, task=task, profiles=[toy.PROFILE] * sites)
    described = text.partition("# Task")[2].partition("# Space")[0]
    assert words in described and ("class" in described) == (task == "classification")


def test_the_prompt_stays_bounded_and_keeps_the_best():
    texts, proposals = prompts(toy.space(20), 16, profiles=[toy.PROFILE] * 20)
    assert max(map(len, texts)) < 16_000
    best = max((proposal.candidate for proposal in proposals[:150]), key=lambda c: toy.evaluate(c).score)
    last_row = texts[-1].partition("# History\n")[2].partition("\n\n")[0].splitlines()[-1]
    assert last_row.startswith(f"accuracy {100 * toy.evaluate(best).score:.1f}")
    assert f"site_20 {' '.join(best[19])} ({100 * toy.evaluate(best).site_scores[19]:.1f}/" in last_row


def test_the_history_leads_with_the_metric_when_that_is_not_accuracy():
    controller = toy.make("llm", toy.space())
    (proposal,) = controller.ask(1)
    controller.tell(proposal, Feedback(0.25, figures={"accuracy": 0.9, "micro_auc": 0.8}))
    controller.ask(1)
    row = f"score 25.0, accuracy 90.0, AUC 80.0: {' '.join(proposal.candidate[0])}"
    assert row in controller.transcript[-1]["messages"][-1]["content"].splitlines()


def test_each_request_of_each_search_lists_all_options_in_its_own_order(model):
    texts = [text for seed in (0, 1) for text in prompts(toy.space(), 3, llm=model, seed=seed)[0]]
    orders = {tuple(text.partition("layer_3: ")[2].splitlines()[0].split(" | ")) for text in texts}
    assert [sorted(order) for order in orders] == [sorted(toy.OPERATORS)] * 6
    assert toy.OPERATORS not in orders


def test_a_served_model_reads_the_history_from_worst_to_best():
    texts, proposals = prompts(toy.space(), 2)
    rows = texts[-1].partition("# History\n")[2].partition("\n\n")[0].splitlines()[1:]
    ranked = sorted((proposal.candidate for proposal in proposals[:10]), key=lambda x: toy.evaluate(x).score)
    assert [row.partition(": ")[2] for row in rows] == [" ".join(candidate[0]) for candidate in ranked]


def test_a_local_model_continues_the_best_six_after_a_higher_score():
    space, model = DesignSpace(toy.TINY, 2), continuing()
    controller = toy.make("llm", space, llm=model)
    controller.tell(Proposal(space.candidate(30), "fixed"), None)
    for number in (7, 0, 3, 1, 6, 2, 5, 4):
        score = (500 + 12 * number) / 1000
        sites = [{"accuracy": 0.25, "micro_auc": None}, {"accuracy": 0.75, "micro_auc": 0.5}]
        feedback = Feedback(score, (0.25, 0.75), {"accuracy": score, "micro_auc": 0.9}, sites)
        controller.tell(Proposal(space.candidate(number), "fixed"), feedback)
    controller.ask(1)
    turn = model.requests[0].messages[-1]
    lines = turn["content"].splitlines()
    assert turn["role"] == "assistant"
    assert [line.partition(":")[0] for line in lines] == ["52.4", "53.6", "54.8", "56.0", "57.2", "58.4", "59.4"]
    assert lines[-2:] == ["58.4: gat_sym max | gat_sym max (AUC 90.0, sites 25.0/- 75.0/50.0)", "59.4:"]


def test_the_content_free_prompt_lacks_only_the_graphs_figures_and_gives_way_to_the_history():
    model = continuing()
    prompts(toy.space(), 2, llm=model, profiles=[toy.PROFILE])
    first, second = model.requests
    assert "nodes 903" in str(first.messages) and "903" not in str(first.content_free)
    assert first.content_free[1:] == first.messages[1:]
    assert second.content_free is None
