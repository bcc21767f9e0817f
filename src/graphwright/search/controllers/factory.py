"""Controllers and language models by name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphwright.base.errors import InputError
from graphwright.search.controllers.base import Controller
from graphwright.search.controllers.evolution import EvolutionController
from graphwright.search.controllers.language_model import LanguageModel
from graphwright.search.controllers.llm import Exchange, LlmController
from graphwright.search.controllers.prompt import PROMPT_PARTS, GraphStats, Prompt
from graphwright.search.controllers.random_search import RandomController
from graphwright.search.controllers.reinforce import ReinforceController
from graphwright.search.controllers.screening import ScreenedController
from graphwright.search.controllers.space import DesignSpace
from graphwright.tables.options import TaskName

CONTROLLERS = ("llm", "random", "evolution", "rl")


def make_controller(
    name: str,
    space: DesignSpace,
    *,
    seed: int,
    proposals: int = 1,
    llm: LanguageModel | None = None,
    profiles: Sequence[GraphStats] = (),
    task: TaskName = "classification",
    prompt_parts: Sequence[str] = PROMPT_PARTS,
    temperature: float = 0.5,
    replay: Sequence[Mapping[str, Any]] = (),
    on_exchange: Callable[[Exchange], object] | None = None,
) -> Controller:
    """Return one of ``CONTROLLERS``. Only ``"llm"`` uses the arguments after ``proposals``.

    Args:
        proposals: How many it makes for each candidate. Among several, a surrogate chooses.
        llm: The model to ask, from ``connect``.
        profiles: Each site's ``nodes``, ``edges``, ``density``, ``mean_shortest_path`` and ``homophily``.
        task: What the networks are to predict.
        prompt_parts: The parts of the prompt to include.
        replay: The transcript of an earlier run, whose replies are used before the model is asked.
        on_exchange: Called with each new exchange, once it is in the controller's ``transcript``.
    """
    if proposals < 1:
        raise InputError(f"proposals is {proposals}. Use 1 for no surrogate, or more, such as 4.")
    controller: Controller
    match name:
        case "random":
            controller = RandomController(space, seed=seed)
        case "evolution":
            controller = EvolutionController(space, seed=seed)
        case "rl":
            controller = ReinforceController(space, seed=seed)
        case "llm":
            if llm is None:
                raise InputError("The llm controller needs a model. Pass --llm MODEL or --llm hf:NAME.")
            controller = LlmController(
                space,
                seed=seed,
                model=llm,
                prompt=Prompt(space, profiles, prompt_parts, task),
                temperature=temperature,
                replay=replay,
                on_exchange=on_exchange,
            )
        case _:
            raise InputError(f"Unknown controller {name!r}. Choose one of {', '.join(CONTROLLERS)}.")
    return ScreenedController(controller, proposals) if proposals > 1 else controller


def connect(model: str, *, seed: int) -> LanguageModel:
    """Return a model that is known to answer, or raise ``InputError``.

    Args:
        model: ``hf:NAME`` for a Hugging Face model or folder run in this process. Any other name is that
            of a model on the server given by ``OPENAI_BASE_URL`` and ``OPENAI_API_KEY``.
    """
    if not model.removeprefix("hf:").strip():
        raise InputError(f"{model!r} names no model. Pass --llm MODEL or --llm hf:NAME.")
    if model.startswith("hf:"):
        from graphwright.search.controllers.local_model import LocalModel

        return LocalModel.load(model.removeprefix("hf:"), seed=seed)

    from graphwright.search.controllers.served_model import ServedModel

    return ServedModel.connect(model, seed=seed)
