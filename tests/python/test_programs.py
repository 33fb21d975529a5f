"""Loading, inspecting, sharding, checking and training."""

import html.parser
import json
import os

import numpy as np
import pytest

import pirogue

TENSOR_PARALLEL = {"mesh": "tp=3", "shard": {"up": "[_, tp]", "down": "[tp, _]"}}


def test_a_paddle_model_says_what_it_takes(root):
    program = pirogue.load(root / "examples/paddle_cnn")
    assert program.inputs == {"x": ("f32", (-1, 3, -1, -1))}
    assert program.op_counts["conv2d"] > 0 and "x : f32[?, 3, ?, ?]" in repr(program)
    image = np.random.default_rng(0).random((1, 3, 64, 32))
    (whole,) = pirogue.Session(program).run({"x": image})
    assert list(program.output_types({"x": image.shape}).values()) == [("f32", whole.shape)]
    session = pirogue.Session(program, mesh="p=2", shard={"x": "[_, _, p, _]"}, threads=2)
    np.testing.assert_allclose(session.run({"x": image})[0], whole, atol=1e-5)
    assert min(session.bytes_received()) > 0 and program.meshes == []


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(pirogue.Error, match="nothing.pirb"):
        pirogue.load(tmp_path / "nothing.pirb")


def test_saving_and_weights(mlp, tmp_path):
    mlp.program.save(tmp_path / "mlp.pirb")
    mlp.expect(pirogue.Session(tmp_path / "mlp.pirb").run({"x": mlp.x})[0])
    mlp.program.save(tmp_path / os.fsdecode(b"caf\xe9.pirb"))
    assert pirogue.load(tmp_path / os.fsdecode(b"caf\xe9.pirb")).inputs == mlp.program.inputs
    bare = pirogue.parse(mlp.program.text())
    assert bare.parameters == {"up": ("f32", (64, 96)), "down": ("f32", (96, 5))}
    assert bare.parameter_bytes == mlp.up.nbytes + mlp.down.nbytes
    np.savez(tmp_path / "up.npz", up=mlp.up)
    given = [tmp_path / "up.npz", "random", {"down": mlp.down.astype("d")}]
    mlp.expect(pirogue.Session(bare, params=given).run({"x": mlp.x})[0])
    assert np.isfinite(pirogue.Session(bare, params="random").run({"x": mlp.x})[0]).all()
    with pytest.raises(pirogue.Error, match="no weight for 'up'"):
        pirogue.Session(bare).run({"x": mlp.x})


def test_shardings_and_the_report(mlp):
    session = pirogue.Session(mlp.program, **TENSOR_PARALLEL)
    mlp.expect(session.run({"x": mlp.x})[0])
    assert session.program.meshes == [pirogue.Mesh({"tp": 3})]
    report = session.program.report({"x": mlp.x})
    assert report.bytes_received == session.bytes_received() == report.json()["bytes_received"]
    assert "partial(sum: tp)" in repr(report) and "No data moves" in report.explanation()
    assert max(session.memory_bytes()) < mlp.program.parameter_bytes
    moving = pirogue.Session(mlp.program, mesh="p=2", shard={"x": "[p, _]", "hidden": "[_, _]"})
    moving.run({"x": mlp.x})
    assert moving.program.report({"x": mlp.x}).bytes_received == moving.bytes_received() != [0, 0]
    assert session.program.rank_program(1, {"x": (7, 64)}).parameters["up@1"].shape == (64, 32)


def test_a_plan_on_two_meshes(mlp, tmp_path):
    (tmp_path / "plan").write_text("mesh @a = [p = 1]\nmesh @b = [q = 2] ranks from 1\nup = @a[_, _]\n")
    session = pirogue.Session(
        mlp.program, plan=tmp_path / "plan", shard={"down": "@b[_, q]"}, micro_batches=2
    )
    mlp.expect(session.run({"x": mlp.x})[0])
    assert session.bytes_received()[2] > 0


def test_auto_searches_for_the_first_inputs(mlp):
    x = np.tile(mlp.x, (300, 1))
    plan = mlp.program.auto(2, {"x": x}, memory_limit="1GB")
    assert "mesh" in plan.text and 0 < plan.memory < 1e9 and plan.seconds > 0
    for options in [{"ranks": 2}, {"mesh": "p=2"}, {"ranks": 2, "input_shapes": {"x": [2100, 64]}}]:
        session = pirogue.Session(mlp.program, auto=True, **options)
        mlp.expect(session.run({"x": x})[0], x)
        assert len(session.memory_bytes()) == 2
    with pytest.raises(pirogue.Error, match="least"):
        mlp.program.auto(2, {"x": x}, memory_limit="1KiB")


def test_check_and_profile(mlp):
    session = pirogue.Session(mlp.program, **TENSOR_PARALLEL)
    check = session.check({"x": mlp.x})
    assert check and 0 < check.max_abs_error < 1e-3
    assert not session.check({"x": mlp.x}, tolerance=0)
    profile = session.profile({"x": mlp.x}, runs=2)
    assert len(profile.ranks) == 3 and sum(op.flops for op in profile.ops) >= 2 * 7 * 96 * (64 + 5)
    assert profile.kinds[0].kind in repr(profile) and json.loads(profile.trace())["traceEvents"]


def test_narrow_weights(mlp, tmp_path):
    (exact,) = pirogue.Session(mlp.program).run({"x": mlp.x})
    (narrow,) = pirogue.Session(mlp.program, weights="int8").run({"x": mlp.x})
    assert 0 < np.linalg.norm(narrow - exact) < 0.03 * np.linalg.norm(exact)
    assert mlp.program.narrow_weights("int8", now=True).parameter_bytes < mlp.program.parameter_bytes / 2


@pytest.mark.parametrize(
    "options",
    [{}, TENSOR_PARALLEL, {"mesh": "dp=2", "shard": {"x": "[dp, _]"}, "zero": 3, "recompute": "hidden"}],
)
def test_a_training_step_and_its_checkpoint(mlp, tmp_path, options):
    training = {"minimize": "loss", "optimizer": "sgd:lr=1e-4"}
    session = pirogue.Session(mlp.with_loss, **training, **options)
    assert session.check({"x": mlp.x}, steps=2)
    y, _ = session.run({"x": mlp.x})
    gradient = np.maximum(mlp.x @ mlp.up, 0).T @ (2 * y / y.size)
    np.testing.assert_allclose(session.state("down"), mlp.down - 1e-4 * gradient, atol=1e-5)
    path = tmp_path / "state.safetensors"
    session.save_state(path)
    assert (pirogue.read_safetensors(path)["up"] == session.state("up")).all()
    resumed = pirogue.Session(mlp.with_loss, load_state=path, **training)
    path.unlink()
    assert (resumed.clone().state("up") == session.state("up")).all()
    np.testing.assert_allclose(resumed.run({"x": mlp.x})[1], session.run({"x": mlp.x})[1], rtol=1e-4)
    session.reset_state()
    assert (session.state("down") == mlp.down).all()


def test_sharded_tensors(mlp):
    x = pirogue.ShardedTensor(mlp.x, "dp=2", "[dp, _]")
    assert (x.shape, x.dtype, x.local_shape(1)) == ((7, 64), "f32", (3, 64))
    assert (x.local(0) == mlp.x[:4]).all() and (x.reshard("[_, dp]").local(1) == mlp.x[:, 32:]).all()
    (y,) = pirogue.Session(mlp.program, mesh="dp=2", shard={"x": "[dp, _]"}).run_sharded({"x": x})
    assert y.dims == "[dp, _]"
    mlp.expect(np.asarray(y))


class Tags(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = {}
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.found[tag] = dict(attrs)


def test_a_notebook_draws_them_and_names_stay_text():
    b = pirogue.Builder("dp=2")
    b.output("y", b.input('"><img src=x>', "f32", [4, 6]).shard("[dp, _]").sum())
    for drawn in b.build(), pirogue.ShardedTensor(np.ones((4, 6)), "dp=2", "[dp, _]"):
        tags = Tags(drawn._repr_html_()).found
        assert set(tags) <= {"pre", "iframe"}
        page = tags["iframe"]["srcdoc"]
        assert "dp" in page and "img" not in Tags(page).found


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "tpu"}, "device must be one of cpu, cuda"),
        ({"weights": "int3"}, "int8"),
        ({"shard": {"x": "[p, _]"}}, "no mesh"),
        ({"mesh": "p=2", "shard": {"z": "[p, _]"}}, "'z'"),
        ({"mesh": "p=2", "shard": {"z": "[p, _]"}, "minimize": "loss"}, "'z'"),
        ({"mesh": "p=0"}, "p"),
        ({"optimizer": "sgd"}, "optimizer needs minimize"),
        ({"minimize": "loss", "optimizer": "sdg"}, "sdg"),
        ({"ranks": 2}, "ranks needs auto"),
        ({"threads": -1}, "threads"),
        ({"threads": 2.5}, "threads must be int"),
        ({"seed": -1}, "seed"),
        ({"mesh": 2}, "a mesh is written"),
        ({"mesh": "p=2", "shard": {"x": ["p", None]}}, "a sharding is text"),
        ({"zero": 1}, "zero needs minimize"),
        ({"auto": True}, "auto needs mesh or ranks"),
        ({"auto": True, "ranks": 2, "memory_limit": "much"}, "memory_limit"),
        ({"plan": "no-such.plan"}, "no-such.plan"),
    ],
)
def test_bad_options(mlp, options, cause):
    with pytest.raises(pirogue.Error, match=cause):
        pirogue.Session(mlp.with_loss, **options)


def test_a_session_on_the_cpu_has_no_device(mlp):
    with pytest.raises(pirogue.Error, match="on the CPU"):
        pirogue.Session(mlp.program).run_on_device({"x": mlp.x})
