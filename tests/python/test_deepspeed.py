"""DeepSpeed in a trace, held to real runs of its engine on gloo."""

import copy
import functools
import sys

import deepspeed
import pytest
import torch
import torch.distributed as dist
from gloo import on_gloo
from support import mark, marks
from torch import nn

import dtypec

pytestmark = pytest.mark.filterwarnings("ignore")

COMMON = {
    "train_micro_batch_size_per_gpu": 2,
    "gradient_accumulation_steps": 2,
    "optimizer": {"type": "Adam", "params": {"torch_adam": True}},
}
BF16 = {"bf16": {"enabled": True}}
CONFIGS = {
    "f32": {},
    "bf16": BF16,
    "fp16, casting inputs": {
        "fp16": {"enabled": True, "auto_cast": True, "loss_scale": 1},
        "zero_optimization": {"stage": 1},
    },
    "bf16, stage 2": BF16 | {"zero_optimization": {"stage": 2, "reduce_bucket_size": 100}},
    "bf16, stage 3": BF16 | {"zero_optimization": {"stage": 3, "reduce_bucket_size": 100}},
    "autocast": {"torch_autocast": {"enabled": True, "dtype": "bfloat16"}},
}


class Model(nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.register_buffer("gain", torch.ones(8))

    def forward(self, x, *, named):
        y = super().forward(x.to(self.weight.dtype))
        return y, [each.dtype for each in (x, named, self.weight, self.gain, y)]


def engine_of(model, config):
    return deepspeed.initialize(model=model, config=copy.deepcopy(COMMON | config))[0]  # config


def train(config):
    is_stage_3 = config.get("zero_optimization", {}).get("stage") == 3
    with deepspeed.zero.Init(config_dict_or_path=COMMON | config, enabled=is_stage_3):
        model = Model()
    engine = engine_of(model, config)
    x = torch.ones(2, 8, device=engine.device)
    for _ in range(2):
        y, seen = engine(x, named=x)
        engine.backward(y.float().sum())
        engine.step()
    engine.save_checkpoint("saved", client_state={"epoch": 3})
    stepped = getattr(engine.optimizer, "optimizer", engine.optimizer)
    moments = {state["exp_avg"].dtype for state in stepped.state.values()}
    return seen, moments, engine.global_steps, engine.load_checkpoint("saved")[1]["epoch"]


@pytest.fixture(scope="module")
def real():
    with pytest.MonkeyPatch.context() as patch:
        # That op would be compiled first.
        patch.setattr(sys.modules["deepspeed.comm.torch"], "build_shm_op", lambda: None)
        patch.setattr(type(deepspeed.get_accelerator()), "is_fp16_supported", lambda _: True)
        return on_gloo({name: functools.partial(train, x) for name, x in CONFIGS.items()}, 2)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_trace_sees_what_a_real_run_does(name, request):
    seen = []
    report = dtypec.check(lambda: seen.append(train(CONFIGS[name])), world_size=2)
    assert not report.findings, report
    real = request.getfixturevalue("real")  # only now, so that its forks inherit the lazy imports
    assert not isinstance(real[name][0], str), real[name][0]
    assert seen[-2:] == real[name]
    assert not deepspeed.comm.is_initialized()


@pytest.mark.parametrize("offload", ["none", "cpu"])
def test_its_compiled_optimizers_are_taken_on_trust(offload):
    zero = {"zero_optimization": {"stage": 2, "offload_optimizer": {"device": offload}}}
    report = dtypec.assert_clean(train, BF16 | zero | {"optimizer": {"type": "Adam"}}, world_size=2)
    assert list(report.trusted_ops) == ["adam_update" if offload == "cpu" else "multi_tensor_adam"]


def test_the_config_is_the_cause_of_the_models_dtype():
    def step(model, x):
        return engine_of(model, BF16)(x)  # call

    model = nn.Linear(8, 8)
    report = dtypec.check(step, model, torch.ones(2, 8), world_size=2)
    assert [error.code for error in report.errors] == ["operand-mismatch"]
    assert {"config", "call"} <= {mark(note.location) for note in report.errors[0].notes}
    assert model.weight.dtype == torch.float32


def test_a_checkpoint_that_one_rank_saves():
    def step():
        engine = engine_of(nn.Linear(8, 8), BF16)
        if dist.get_rank() == 0:
            engine.save_checkpoint("saved")  # alone

    assert marks(dtypec.check(step, world_size=2)) == [("collective-mismatch", "alone")]
