"""The first two layers of SmolLM2-135M, which are quick enough for CI. So few layers make no sense of a text."""

from hexrig_pipeline.language_models import llama

globals().update(llama("HuggingFaceTB/SmolLM2-135M", context=80, layers=2, greedy_tokens=4))
