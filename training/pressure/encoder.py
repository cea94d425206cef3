"""The frozen language model that turns each prompt into a vector."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from rppg_engine.engine import RunError

SMALL_ENCODER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_BATCH = 36


class Encoder:
    """Any causal language model that transformers can load, by its name on the hub or from a folder."""

    def __init__(self, name: str) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            self._model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, use_safetensors=True)
        except (OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0]
            raise RunError(
                f"cannot load the encoder {name}: {cause}\n"
                f"Name a folder or another model with --encoder. The shipped weights use --encoder {SMALL_ENCODER}"
            ) from None
        self._model.eval()

    @torch.inference_mode()
    def embed(self, prompts: Sequence[str]) -> NDArray[np.float32]:
        """The last token's final hidden state for each prompt, (prompts, width)."""
        tokens = [torch.tensor(ids) for ids in self._tokenizer(list(prompts))["input_ids"]]
        states = []
        for start in range(0, len(tokens), _BATCH):
            batch = tokens[start : start + _BATCH]
            # Padding goes on the right, where a causal model cannot see it.
            padded = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
            last = torch.tensor([len(ids) - 1 for ids in batch])
            mask = (torch.arange(padded.shape[1]) <= last[:, None]).long()
            hidden = self._model(input_ids=padded, attention_mask=mask, use_cache=False).last_hidden_state
            states.append(hidden[torch.arange(len(batch)), last])
        return torch.cat(states).numpy()
