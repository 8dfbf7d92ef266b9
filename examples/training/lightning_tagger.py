"""Trains a sequence tagger with Lightning, on random tokens.

python lightning_tagger.py --precision bf16-mixed
"""

import argparse

import lightning
import numpy as np
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy

WORDS, TAGS, LENGTH = 5000, 9, 32


def sinusoids(length, width):
    angles = np.arange(length)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)


class Tagger(lightning.LightningModule):
    def __init__(self, width=128, lr=3e-4):
        super().__init__()
        self.save_hyperparameters()
        self.embedding = nn.Embedding(WORDS, width)
        self.register_buffer("positions", torch.from_numpy(sinusoids(LENGTH, width)).float())
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=1)
        self.head = nn.Linear(width, TAGS)
        self.accuracy = MulticlassAccuracy(TAGS)

    def forward(self, tokens):
        return self.head(self.encoder(self.embedding(tokens) + self.positions))

    def training_step(self, batch, batch_idx):
        tokens, tags = batch
        loss = F.cross_entropy(self(tokens).flatten(0, 1), tags.flatten())
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, batch_idx):
        tokens, tags = batch
        logits = self(tokens).flatten(0, 1)
        self.log("val_loss", F.cross_entropy(logits, tags.flatten()), sync_dist=True)
        self.accuracy(logits, tags.flatten())
        self.log("val_accuracy", self.accuracy)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)


def make_loader(size, shuffle):
    tokens, tags = torch.randint(WORDS, (size, LENGTH)), torch.randint(TAGS, (size, LENGTH))
    return DataLoader(TensorDataset(tokens, tags), batch_size=32, shuffle=shuffle, num_workers=2)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--precision", default="bf16-mixed")
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        accelerator="gpu",
        precision=args.precision,
        max_epochs=args.epochs,
        gradient_clip_val=1.0,
        callbacks=[ModelCheckpoint(monitor="val_loss")],
        default_root_dir="runs/tagger",
    )
    trainer.fit(Tagger(), make_loader(4000, shuffle=True), make_loader(500, shuffle=False))


if __name__ == "__main__":
    main()
