"""Trains a small denoiser under DeepSpeed, with ZeRO stage 2 in bf16.

deepspeed --num_gpus 2 deepspeed_diffusion.py
"""

import argparse

import deepspeed
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import TensorDataset

CHANNELS, WIDTH, TIMESTEPS = 16, 128, 1000
CONFIG = {
    "train_micro_batch_size_per_gpu": 8,
    "gradient_accumulation_steps": 2,
    "gradient_clipping": 1.0,
    "optimizer": {"type": "AdamW", "params": {"lr": 1e-4}},
    "scheduler": {"type": "WarmupLR", "params": {"warmup_num_steps": 100}},
    "bf16": {"enabled": True},
    "zero_optimization": {"stage": 2},
}


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Linear(CHANNELS, WIDTH)
        self.times = nn.Embedding(TIMESTEPS, WIDTH)
        self.body = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.GELU())
        self.out = nn.Linear(WIDTH, CHANNELS)

    def forward(self, latents, timesteps):
        x = self.patches(latents) + self.times(timesteps)[:, None]
        return self.out(x + self.body(x))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--local_rank", type=int, default=-1)
    parser.add_argument("--epochs", type=int, default=2)
    args = deepspeed.add_config_arguments(parser).parse_args()

    model, data = Denoiser(), TensorDataset(torch.randn(1024, 64, CHANNELS))
    engine, _, loader, _ = deepspeed.initialize(args, model, training_data=data, config=CONFIG)

    for epoch in range(args.epochs):
        for (latents,) in loader:
            # The engine casts the model to bf16, but not its inputs.
            latents = latents.to(engine.device)
            noise = torch.randn_like(latents)
            timesteps = torch.randint(TIMESTEPS, (len(latents),), device=engine.device)
            sigma = (timesteps / TIMESTEPS)[:, None, None]
            noisy = (1 - sigma) * latents + sigma * noise
            prediction = engine(noisy.to(torch.bfloat16), timesteps)
            loss = F.mse_loss(prediction.float(), noise - latents)
            engine.backward(loss)
            engine.step()
        if engine.global_rank == 0:
            print(f"epoch {epoch}: loss {loss.item():.4f}")
        engine.save_checkpoint("checkpoints", client_state={"epoch": epoch})


if __name__ == "__main__":
    main()
