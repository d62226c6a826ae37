"""all-MiniLM-L6-v2 with mean pooling, embedding four padded sentences."""

import torch
import transformers

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = (
    "The train to the airport leaves every twenty minutes.",
    "How do I turn off notifications at night?",
    "Slice the onions thinly, then fry them in butter until they are soft and golden.",
    "Rain is likely tomorrow.",
)
expect = {"task": "embedding"}


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(NAME, attn_implementation="eager")

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        weights = mask[..., None].float()
        return (states * weights).sum(1) / weights.sum(1)


def inputs() -> list[tuple[torch.Tensor, ...]]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    encoded = [tokenizer(text, padding="max_length", max_length=32, return_tensors="pt") for text in SENTENCES]
    return [(each.input_ids, each.attention_mask) for each in encoded]
