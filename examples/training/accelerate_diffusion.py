"""Trains a latent diffusion model with accelerate and diffusers, on random images.

accelerate launch accelerate_diffusion.py --mixed-precision bf16
"""

import argparse

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from accelerate.utils import set_seed
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DModel
from diffusers.optimization import get_cosine_schedule_with_warmup
from diffusers.training_utils import EMAModel
from torch.utils.data import DataLoader

DTYPES = {"no": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mixed-precision", choices=DTYPES, default="fp16")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--output", default="runs/diffusion")
    args = parser.parse_args()

    accelerator = Accelerator(mixed_precision=args.mixed_precision, gradient_accumulation_steps=2)
    set_seed(0)
    weight_dtype = DTYPES[args.mixed_precision]

    vae = AutoencoderKL(block_out_channels=(32,)).requires_grad_(False)
    vae.to(accelerator.device, dtype=weight_dtype)
    unet = UNet2DModel(
        sample_size=16,
        in_channels=4,
        out_channels=4,
        layers_per_block=1,
        block_out_channels=(32,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
    )
    ema = EMAModel(unet.parameters())
    ema.to(accelerator.device)
    noise_scheduler = DDPMScheduler()

    dataset = torch.rand(1000, 3, 16, 16) * 2 - 1
    loader = DataLoader(dataset, batch_size=16, shuffle=True)
    optimizer = torch.optim.AdamW(unet.parameters(), lr=1e-4)
    scheduler = get_cosine_schedule_with_warmup(optimizer, 100, args.epochs * len(loader))
    unet, optimizer, loader, scheduler = accelerator.prepare(unet, optimizer, loader, scheduler)

    for epoch in range(args.epochs):
        for images in loader:
            with accelerator.accumulate(unet):
                latents = vae.encode(images.to(weight_dtype)).latent_dist.sample()
                latents = latents * vae.config.scaling_factor
                noise = torch.randn_like(latents)
                last = noise_scheduler.config.num_train_timesteps
                timesteps = torch.randint(last, (len(latents),), device=latents.device)
                noisy = noise_scheduler.add_noise(latents, noise, timesteps)
                loss = F.mse_loss(unet(noisy, timesteps).sample.float(), noise.float())

                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(unet.parameters(), 1.0)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                ema.step(unet.parameters())
        accelerator.print(f"epoch {epoch}: loss {accelerator.gather(loss).mean().item():.4f}")
        accelerator.save_state(f"{args.output}/state")

    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        unet = accelerator.unwrap_model(unet)
        ema.copy_to(unet.parameters())
        unet.save_pretrained(f"{args.output}/unet")
    accelerator.end_training()


if __name__ == "__main__":
    main()
