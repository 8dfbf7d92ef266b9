"""Trains a small image classifier with automatic mixed precision."""

import argparse
import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


class NoiseImages(Dataset):
    def __init__(self, length, classes):
        self.length = length
        self.classes = classes

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return torch.randn(3, 32, 32), index % self.classes


class ConvNet(nn.Module):
    def __init__(self, classes, width=64):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
            nn.Conv2d(width, 2 * width, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(1),
        )
        self.head = nn.Linear(2 * width, classes)

    def forward(self, images):
        return self.head(self.features(images).flatten(1))


@torch.no_grad()
def evaluate(model, loader, device):
    model.eval()
    correct = 0
    for images, labels in loader:
        logits = model(images.to(device))
        correct += (logits.argmax(1) == labels.to(device)).sum().item()
    model.train()
    return correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--output", default="runs")
    args = parser.parse_args()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    options = {"batch_size": args.batch_size, "num_workers": 4, "pin_memory": True}
    train_loader = DataLoader(NoiseImages(50_000, 10), shuffle=True, **options)
    val_loader = DataLoader(NoiseImages(10_000, 10), **options)

    model = ConvNet(10).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    scaler = torch.amp.GradScaler()
    os.makedirs(args.output, exist_ok=True)

    step = 0
    for epoch in range(args.epochs):
        for images, labels in train_loader:
            images = images.to(device, non_blocking=True)
            labels = labels.to(device, non_blocking=True)
            with torch.autocast("cuda", dtype=torch.float16):
                loss = F.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()

            step += 1
            if step % 1000 == 0:
                accuracy = evaluate(model, val_loader, device)
                print(f"epoch {epoch} step {step} loss {loss.item():.3f} accuracy {accuracy:.1%}")
                state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save(state, os.path.join(args.output, "last.pt"))
        scheduler.step()


if __name__ == "__main__":
    main()
