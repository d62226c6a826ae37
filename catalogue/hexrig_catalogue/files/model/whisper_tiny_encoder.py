"""Whisper-tiny's encoder, on the log-mel spectrogram of 30 seconds of synthesized vowels."""

import torch
import transformers

NAME = "openai/whisper-tiny"
RATE_HZ = 16_000
FORMANTS_HZ = ((730, 1090, 2440), (530, 1840, 2480), (270, 2290, 3010), (570, 840, 2410), (300, 870, 2240))
expect = {"task": "embedding"}


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.WhisperModel.from_pretrained(NAME, attn_implementation="eager").encoder

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.encoder(features).last_hidden_state


def vowel(formants_hz: tuple[int, int, int], pitch_hz: float) -> torch.Tensor:
    """Half a second: the harmonics of a voice, shaped by the mouth's resonances."""
    time_s = torch.arange(RATE_HZ // 2) / RATE_HZ
    harmonics_hz = pitch_hz * torch.arange(1, 30)[:, None]
    gains = (1 / (1 + ((harmonics_hz - torch.tensor(formants_hz)) / 90) ** 2)).sum(1, keepdim=True)
    return (gains * torch.sin(2 * torch.pi * harmonics_hz * time_s)).sum(0) * torch.hann_window(len(time_s)) / 20


def inputs() -> tuple[torch.Tensor, ...]:
    sound = torch.cat([vowel(FORMANTS_HZ[step % 5], 110 + 10 * (step % 7)) for step in range(60)])
    sound += torch.randn_like(sound) / 1000
    prepare = transformers.AutoFeatureExtractor.from_pretrained(NAME)
    return (prepare(sound.numpy(), sampling_rate=RATE_HZ, return_tensors="pt").input_features,)
