"""One step of a streaming denoiser: an STFT magnitude, a causal convolution and a GRU."""

import torch
from torch import Tensor, nn

FRAME, BINS, WIDTH, TAPS = 256, 129, 48, 3


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fourier = torch.fft.rfft(torch.diag(torch.hann_window(FRAME)))
        self.register_buffer("fourier", torch.cat([fourier.real, fourier.imag], 1))
        self.convolution = nn.Conv1d(BINS, WIDTH, TAPS)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, BINS)

    def forward(self, frame: Tensor, cache_in: Tensor, hidden_in: Tensor) -> dict[str, Tensor]:
        real, imaginary = (frame @ self.fourier).chunk(2, dim=-1)
        magnitude = torch.sqrt(real**2 + imaginary**2 + 1e-9)
        window = torch.cat([cache_in, magnitude.unsqueeze(2)], dim=2)
        x, hidden_out = self.gru(torch.relu(self.convolution(window)).transpose(1, 2), hidden_in)
        return {"mask": torch.sigmoid(self.head(x[:, 0])), "cache_out": window[:, :, 1:], "hidden_out": hidden_out}


torch.manual_seed(0)
model = Denoiser().eval()
step = {
    "frame": torch.zeros(1, FRAME),
    "cache_in": torch.zeros(1, BINS, TAPS - 1),
    "hidden_in": torch.zeros(1, 1, WIDTH),
}
