"""Under autocast a series of 192 steps reaches the FFT in f16: "cuFFT only supports dimensions
whose sizes are powers of two when computing in half precision"."""

import torch


def case(fixed):
    def periods(embed, series):
        with torch.autocast("cuda", torch.float16):
            hidden = embed(series)  # cause
            if fixed:
                hidden = hidden.float()
            spectrum = torch.fft.rfft(hidden, dim=1)  # error
            return spectrum.abs().mean(dim=(0, 2))

    return periods, (torch.nn.Linear(7, 16), torch.randn(2, 192, 7)), {}
