"""Fine-tunes a Llama under FSDP2. The `script` benchmark checks this file.

torchrun --nproc-per-node 8 finetune_llama.py MODEL_FOLDER TOKENS_FILE
"""

import argparse
import os

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from transformers import LlamaForCausalLM, get_cosine_schedule_with_warmup

LENGTH = 2048


class Sequences(Dataset):
    def __init__(self, tokens):
        self.tokens = tokens

    def __len__(self):
        return len(self.tokens) // LENGTH

    def __getitem__(self, index):
        return torch.from_numpy(self.tokens[index * LENGTH : (index + 1) * LENGTH].astype(np.int64))


def load(tokens):
    data = Sequences(tokens)
    return DataLoader(data, batch_size=2, sampler=DistributedSampler(data), num_workers=2)


@torch.no_grad()
def evaluate(model, loader):
    model.eval()
    total = torch.zeros((), device="cuda")
    for batch in loader:
        batch = batch.cuda()
        total += model(input_ids=batch, labels=batch).loss
    dist.all_reduce(total, dist.ReduceOp.AVG)
    model.train()
    return total.item() / len(loader)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("tokens")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")

    model = LlamaForCausalLM.from_pretrained(args.model, dtype=torch.float32, use_cache=False)
    model.gradient_checkpointing_enable()
    model.train()
    policy = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for layer in model.model.layers:
        fully_shard(layer, mp_policy=policy)
    fully_shard(model, mp_policy=policy)

    tokens = np.memmap(args.tokens, dtype=np.uint16, mode="r")
    split = len(tokens) * 9 // 10
    train_loader, val_loader = load(tokens[:split]), load(tokens[split:])
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
    schedule = get_cosine_schedule_with_warmup(optimizer, 100, args.epochs * len(train_loader))

    for epoch in range(args.epochs):
        train_loader.sampler.set_epoch(epoch)
        for step, batch in enumerate(train_loader):
            batch = batch.cuda()
            loss = model(input_ids=batch, labels=batch).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            if step % 10 == 0 and dist.get_rank() == 0:
                print(f"epoch {epoch} step {step} loss {loss.item():.3f}")

        val_loss = evaluate(model, val_loader)
        if dist.get_rank() == 0:
            print(f"epoch {epoch} validation loss {val_loss:.3f}")
        dcp.save(get_model_state_dict(model), checkpoint_id=f"checkpoints/epoch{epoch}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
