"""A frozen Hugging Face language model, run on a text prompt followed by given vectors."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from tsfast.ops.dispatch import is_reference

Ids = Sequence[int]


def _from_pretrained(kind: str, name: str, **options: Any) -> Any:
    try:
        import transformers
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "time_llm needs transformers: pip install transformers", name="transformers"
        ) from None
    logs = transformers.utils.logging
    verbosity, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()  # It would list the layers that are left out on purpose.
    logs.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            return getattr(transformers, kind).from_pretrained(
                name, trust_remote_code=False, **options
            )
    except (OSError, ValueError) as error:
        raise OSError(
            f"cannot load the language model {name!r}; set llm_model to a folder, or to a name on "
            f"the Hugging Face hub, with safetensors weights ({str(error).splitlines()[0]})"
        ) from error
    finally:
        logs.set_verbosity(verbosity)
        if bars:
            logs.enable_progress_bar()


@lru_cache(maxsize=4)
def configuration(name: str) -> Any:
    return _from_pretrained("AutoConfig", name)


class LanguageModel:
    """Not a torch module, so that a model around it neither trains nor saves it."""

    @torch.inference_mode(False)  # Or weights first loaded there could never serve in training.
    def __init__(self, name: str, layers: int, device: torch.device, dtype: torch.dtype) -> None:
        config = copy.deepcopy(configuration(name))
        config.num_hidden_layers = layers
        self.name, self.device = name, device
        self.network = _from_pretrained("AutoModel", name, config=config, use_safetensors=True)
        self.network.to(device, dtype).eval().requires_grad_(False)
        self.words = self.network.get_input_embeddings().weight
        self.is_causal = any(getattr(part, "is_causal", False) for part in self.network.modules())
        self.most_positions = getattr(config, "max_position_embeddings", None)
        self._tokenizer: Any = None
        self._shared: tuple[Ids, Any] = ((), None)
        for part in self.network.modules():
            for child, layer in part.named_children():
                if type(layer).__name__ == "NewGELUActivation":  # The same formula, in one pass.
                    setattr(part, child, nn.GELU("tanh"))

    def tokenised(self, texts: list[str]) -> list[list[int]]:
        self._tokenizer = self._tokenizer or _from_pretrained("AutoTokenizer", self.name)
        return self._tokenizer(texts, verbose=False)["input_ids"]

    def after(self, prompts: Sequence[Ids], vectors: Tensor, opening: Ids = ()) -> Tensor:
        """The last states of `vectors` [batch, tokens, width], each row after its own prompt.

        In a causal model no prompt needs a gradient, and the tokens of `opening` that all prompts
        start with are computed once.
        """
        longest, count = max(map(len, prompts)), vectors.shape[1]
        if self.most_positions and longest + count > self.most_positions:
            raise ValueError(
                f"a prompt of {longest} tokens and {count} patches exceed the "
                f"{self.most_positions} positions of {self.name}; shorten content or the window"
            )
        in_stages = self.is_causal and not is_reference()
        shared = 0
        while in_stages and shared < min(len(opening), *(len(ids) - 1 for ids in prompts)):
            if any(ids[shared] != opening[shared] for ids in prompts):
                break
            shared += 1
        # Padding is masked and takes no position, so that no row depends on the others.
        rows = [[-1] * (longest - len(ids)) + list(ids[shared:]) for ids in prompts]
        ids = torch.tensor(rows, device=self.device)
        mask = nn.functional.pad(ids >= 0, (shared, count), value=True).long()
        positions, words = (mask.cumsum(1) - 1).clamp(min=0), self.words[ids.clamp(min=0)]

        def states(inputs: Tensor, end: int, cache: Any) -> Any:
            return self.network(
                inputs_embeds=inputs,
                attention_mask=mask[:, :end],
                position_ids=positions[:, end - inputs.shape[1] : end],
                cache=cache,
                use_cache=in_stages,
            )

        if not in_stages:
            whole = torch.cat([words, vectors.to(words.dtype)], 1)
            return states(whole, longest + count, None).last_hidden_state[:, longest:]
        with torch.no_grad():
            cache = self._cache_of(tuple(opening[:shared]), len(ids))
            cache = states(words, longest, cache).cache
        return states(vectors.to(words.dtype), longest + count, cache).last_hidden_state

    def _cache_of(self, opening: Ids, rows: int) -> Any:
        if not opening:
            return None
        known, cache = self._shared
        if known != opening:
            ids = torch.tensor([opening], device=self.device)
            with (
                torch.inference_mode(False),
                torch.no_grad(),
                torch.autocast(ids.device.type, enabled=False),
            ):
                cache = self.network(input_ids=ids.clone(), use_cache=True).cache
            self._shared = opening, cache
        cache = copy.deepcopy(cache)
        cache.batch_repeat_interleave(rows)
        return cache


language_model = lru_cache(maxsize=1)(LanguageModel)
"""Models around the same frozen weights share one copy of them."""
