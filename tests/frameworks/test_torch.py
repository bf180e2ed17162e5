"""The package with the real torch and Lightning, and beside other large libraries."""

import json
import sys

import lightning
import numpy as np
import pytest
import torch
import zarr
from conftest import DATA, REPOSITORY, python, run

import chunkfeed.torch

SAMPLES = 1009


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    path = tmp_path_factory.mktemp("linear") / "data.zarr"
    x = np.random.default_rng(0).normal(size=(SAMPLES, 8)).astype("f4")
    group = zarr.create_group(path)
    group.create_array("x", data=x, chunks=(50, 8))
    group.create_array("y", data=x @ np.arange(8, dtype="f4"), chunks=(300,))
    return path


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefdFD"])
def test_tensors_and_capsules_have_every_type(tmp_path, dtype):
    np.save(tmp_path / "a", values := (np.arange(24).reshape(4, 3, 2) % 5).astype(dtype))
    wanted = torch.from_numpy(values)
    loader = chunkfeed.torch.Loader(tmp_path / "a.npy", batch_size=4, indices=torch.arange(4))
    (batch,) = loader
    assert (batch["_indices"].dtype, batch["_valid"].dtype) == (torch.int64, torch.bool)
    # The capsules that a GPU's arrays travel in, made here for host memory.
    memory = next(iter(chunkfeed.Loader(tmp_path / "a.npy", batch_size=4)))["data"].base
    capsule = chunkfeed._native.capsule
    lent = [torch.from_dlpack(capsule(memory, versioned, False)) for versioned in (False, True)]
    del memory
    for tensor in [batch["data"], *lent]:
        assert (tensor.dtype, tensor.tolist()) == (wanted.dtype, wanted.tolist())


def test_torchrun_trains_and_resumes_on_more_ranks(linear, tmp_path):
    def train(ranks, *flags):
        launch = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", ranks]
        script = [REPOSITORY / "examples/train_ddp.py", linear, "--checkpoint", tmp_path / "run.pt"]
        result = run(
            *["-m", "torch.distributed.run", *launch, *script, *flags],
            program=sys.executable,
            env={"GLOO_SOCKET_IFNAME": "lo"},
            timeout=300,
        )
        return [json.loads(line) for line in result.stdout.splitlines()]

    steps = train(2, "--batch-size", 12, "--steps", 60)  # an epoch is 43, the last with one sample
    assert len(steps) == 120
    steps += train(3, "--batch-size", 7)
    epochs = [[step for step in steps if step["epoch"] == epoch] for epoch in range(3)]
    for epoch in epochs:
        assert sorted(i for step in epoch for i in step["samples"]) == list(range(SAMPLES))
    assert max(step["loss"] for step in epochs[2]) < steps[0]["loss"] / 1000


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.trained, self.validated = [], []

    def loss(self, batch):
        return ((self.layer(batch["x"])[:, 0] - batch["y"]) ** 2).mean()

    def training_step(self, batch):
        self.trained.append((self.current_epoch, batch["_indices"].tolist()))
        return self.loss(batch)

    def validation_step(self, batch):
        self.validated += batch["_indices"].tolist()
        self.log("loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


@pytest.mark.filterwarnings("ignore")
def test_lightning_fits_validates_and_resumes_from_every_checkpoint(linear, tmp_path):
    def fit(checkpoint=None, callbacks=()):
        model = Model()
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        train = chunkfeed.torch.Loader(linear, batch_size=200, shuffle=True, indices=range(909))
        held_out = chunkfeed.torch.Loader(linear, batch_size=30, indices=range(909, SAMPLES))
        trainer.fit(model, train, held_out, ckpt_path=checkpoint)
        return model, trainer

    saver = lightning.pytorch.callbacks.ModelCheckpoint
    whole, trainer = fit(
        callbacks=[
            saver(tmp_path, "step{step}", every_n_train_steps=1, save_top_k=-1),
            saver(tmp_path, "epoch{step}", every_n_epochs=1, save_top_k=-1),
        ]
    )
    assert len(whole.trained) == 15
    assert whole.trained[0][1] != whole.trained[5][1]
    assert whole.validated[-300:] == list(range(909, SAMPLES)) * 3
    assert trainer.callback_metrics["loss"] < 1
    checkpoints = list(tmp_path.glob("*.ckpt"))
    assert len(checkpoints) == 18
    for checkpoint in checkpoints:
        step = int(checkpoint.stem.split("=")[1])
        assert fit(checkpoint)[0].trained == whole.trained[step:], checkpoint.name


@pytest.mark.filterwarnings("ignore")
def test_a_look_at_a_batch_leaves_lightning_whole_epochs(linear):
    loader = chunkfeed.torch.Loader(linear, batch_size=200, shuffle=True)

    class Looking(Model):
        def on_train_epoch_start(self):
            next(iter(loader))

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(accelerator="cpu", max_epochs=3, **quiet).fit(model := Looking(), loader)
    for epoch in range(3):
        seen = [n for when, numbers in model.trained if when == epoch for n in numbers]
        assert sorted(seen) == list(range(SAMPLES))


@pytest.mark.parametrize("generator", [None, torch.Generator().manual_seed(1)])
def test_a_sampler_draws_anew_each_epoch_and_alike_on_each_rank(linear, generator):
    sampler = torch.utils.data.WeightedRandomSampler([0, 1] * 50, 60, generator=generator)

    def epochs(**options):
        torch.seed()
        before = torch.get_rng_state()
        loader = chunkfeed.torch.Loader(linear, batch_size=60, sampler=sampler, **options)
        drawn = [batch["_indices"].tolist() for _ in range(2) for batch in loader]
        assert torch.equal(torch.get_rng_state(), before)
        return drawn

    first, second = epochs()
    assert first != second
    assert {number % 2 for number in first + second} == {1}
    assert epochs(rank=1, world_size=2) == [first[30:], second[30:]]


class WithItsOwnGenerator:
    def __init__(self, seed):
        self.rng, self.samples = np.random.default_rng(seed), 40

    def __iter__(self):
        return iter(self.rng.permutation(self.samples).tolist())

    def __len__(self):
        return self.samples


def test_ranks_agree_on_a_sampler_whatever_its_own_generator_does(linear):
    samplers, seen = [WithItsOwnGenerator(rank) for rank in range(2)], []
    for rank, sampler in enumerate(samplers):
        loader = chunkfeed.torch.Loader(
            linear, batch_size=4, sampler=sampler, rank=rank, world_size=2
        )
        assert len(loader) == 5
        sampler.samples = 48
        seen += [number for batch in loader for number in batch["_indices"].tolist()]
    assert sorted(seen) == list(range(48))


@pytest.mark.filterwarnings("ignore")
def test_lightning_predicts_with_a_subclass_as_it_is(linear):
    class Scaled(chunkfeed.torch.Loader):
        def __init__(self, scale):
            super().__init__(linear, batch_size=2, indices=lambda epoch: [epoch + 1])
            self.factor = scale

        def __iter__(self):
            return (self.factor * batch["_indices"].item() for batch in super().__iter__())

    class Predicting(Model):
        def predict_step(self, batch):
            return batch

        def predict_dataloader(self):
            return Scaled(7)

    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    assert (trainer.predict(Predicting(), Scaled(5)), trainer.predict(Predicting())) == ([5], [7])


def test_what_would_divide_or_batch_the_samples_again_is_refused(linear):
    loader = chunkfeed.torch.Loader(linear, batch_size=4)
    sampler = torch.utils.data.DistributedSampler(loader.dataset, num_replicas=2, rank=0)
    with pytest.raises(ValueError, match="would divide them again"):
        chunkfeed.torch.Loader(linear, batch_size=4, sampler=sampler)
    with pytest.raises(TypeError, match="return it from get_train_dataloader"):
        next(iter(torch.utils.data.DataLoader(loader, batch_size=2)))
    assert next(iter(torch.utils.data.DataLoader(loader.dataset, 3)))["x"].shape == (3, 8)


class Wrapped(torch.utils.data.IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers_are_refused(start):
    loader = Wrapped(chunkfeed.torch.Loader(DATA / "ten.npy", batch_size=2))
    with pytest.raises(chunkfeed.Error, match="needs no DataLoader workers"):
        list(
            torch.utils.data.DataLoader(loader, None, num_workers=1, multiprocessing_context=start)
        )


@pytest.mark.parametrize("first", ["chunkfeed", "others"])
def test_other_libraries_work_in_the_same_process(serve, first):
    code = """
        import sys
        def others():
            import grpc, google.protobuf.struct_pb2, pyarrow.flight, pyarrow.parquet
            import grpc_tools.protoc, tensorstore, torch
            with grpc.insecure_channel(sys.argv[2], [("grpc.enable_http_proxy", 0)]) as channel:
                assert b"rows.zarr" in channel.unary_unary("/chunkfeed.v1.Feed/List")(b"")
            store = {"driver": "zarr3", "kvstore": f"file://{sys.argv[3]}/rows.zarr"}
            rows = tensorstore.open(store).result().read().result()
            return torch.from_numpy(pyarrow.array(rows.ravel()).to_numpy().copy()).numpy().tobytes()
        def ours():
            import chunkfeed
            loader = chunkfeed.Loader("rows.zarr", server=sys.argv[2], batch_size=100)
            return b"".join(batch["data"].tobytes() for batch in loader)
        turns = [ours, others] if sys.argv[1] == "chunkfeed" else [others, ours]
        print(len({turn() for turn in turns * 2}))
    """
    assert python(code, first, serve().address, DATA).stdout == "1\n"


def test_the_module_exports_only_its_entry_point():
    symbols = run("-D", "--defined-only", "-j", chunkfeed._native.__file__, program="nm").stdout
    assert symbols.split() == ["PyInit__native"]


@pytest.mark.parametrize("stored", ["f4", "f8", "i4"])
def test_bfloat16_rounds_as_torch_does(tmp_path, stored):
    high = np.arange(2**16, dtype="u4") << 16
    bits = np.concatenate([high + low for low in (0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF)])
    floats = bits.view("f4")
    values = bits.view("i4") if stored == "i4" else floats[np.abs(floats) < 3.38e38].astype(stored)
    if stored != "i4":
        values = np.append(values, np.array([np.inf, -np.inf, np.nan], stored))
    np.save(tmp_path / "a", values)
    options = {"batch_size": len(values), "dtype": {"data": torch.bfloat16}}
    (batch,) = chunkfeed.torch.Loader(tmp_path / "a.npy", **options)
    wanted = torch.from_numpy(values).to(torch.bfloat16)
    torch.testing.assert_close(batch["data"], wanted, rtol=0, atol=0, equal_nan=True)


def test_a_process_group_made_after_first_use_still_gives_the_rank(monkeypatch):
    loader = chunkfeed.torch.Loader(DATA / "ten.npy", batch_size=1)
    assert len(loader) == 10
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    with pytest.warns(UserWarning, match="before torch.distributed was set up"):
        assert [batch["data"].item() for batch in loader] == [1, 3, 5, 7, 9]
