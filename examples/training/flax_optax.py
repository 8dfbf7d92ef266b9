"""Trains a small recurrent language model with Flax and Optax, in bf16 with f32 weights."""

import argparse
import math
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import serialization
from flax.training.train_state import TrainState

VOCABULARY, LENGTH = 256, 64


class Recurrence(nn.Module):
    dtype: jnp.dtype

    @nn.compact
    def __call__(self, x):
        batch, _, width = x.shape
        gates = nn.sigmoid(nn.Dense(width, dtype=self.dtype)(x))
        values = nn.Dense(width, dtype=self.dtype)(x)

        def advance(state, inputs):
            gate, value = inputs
            state = gate * state + (1 - gate) * value
            return state, state

        initial = jnp.zeros((batch, width), self.dtype)
        _, states = jax.lax.scan(advance, initial, (gates.swapaxes(0, 1), values.swapaxes(0, 1)))
        return states.swapaxes(0, 1)


class LanguageModel(nn.Module):
    width: int
    layers: int
    dtype: jnp.dtype = jnp.bfloat16

    @nn.compact
    def __call__(self, tokens, training):
        x = nn.Embed(VOCABULARY, self.width, dtype=self.dtype)(tokens)
        for _ in range(self.layers):
            y = Recurrence(self.dtype)(nn.LayerNorm(dtype=self.dtype)(x))
            x = x + nn.Dropout(0.1, deterministic=not training)(y)
        return nn.Dense(VOCABULARY, dtype=self.dtype)(x).astype(jnp.float32)


def cross_entropy(logits, tokens):
    return optax.softmax_cross_entropy_with_integer_labels(logits[:, :-1], tokens[:, 1:]).mean()


@jax.jit
def train_step(state, tokens, key):
    def loss_of(params):
        rngs = {"dropout": jax.random.fold_in(key, state.step)}
        return cross_entropy(state.apply_fn({"params": params}, tokens, True, rngs=rngs), tokens)

    loss, gradients = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=gradients), loss


@jax.jit
def evaluate(state, tokens):
    return cross_entropy(state.apply_fn({"params": state.params}, tokens, False), tokens)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--output", type=Path, default=Path("checkpoints"))
    args = parser.parse_args()

    random = np.random.default_rng(0)
    text = (random.integers(VOCABULARY, size=(4608, 1)) + np.arange(LENGTH)) % VOCABULARY
    training, validation = np.split(text.astype(np.int32), [4096])
    steps = len(training) // args.batch_size

    model = LanguageModel(args.width, args.layers)
    init_key, dropout_key = jax.random.split(jax.random.key(0))
    params = model.init(init_key, training[:1], False)["params"]
    schedule = optax.warmup_cosine_decay_schedule(0, 3e-4, steps // 2, args.epochs * steps)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optimizer)

    best = math.inf
    for epoch in range(args.epochs):
        order = random.permutation(len(training))[: steps * args.batch_size]
        for rows in order.reshape(steps, args.batch_size):
            state, loss = train_step(state, training[rows], dropout_key)
        if not jnp.isfinite(loss):
            raise FloatingPointError("the loss has diverged")

        held_out = np.mean([evaluate(state, batch) for batch in np.split(validation, 4)])
        print(f"epoch {epoch}: loss {loss:.3f}, perplexity {math.exp(held_out):.1f}")
        if held_out < best:
            best = held_out
            args.output.mkdir(exist_ok=True)
            (args.output / "best.msgpack").write_bytes(serialization.to_bytes(state.params))


if __name__ == "__main__":
    main()
