"""`pirogue.inference`, as deployment scripts use it."""

import shutil

import numpy as np
import pytest

import pirogue
from pirogue import inference

IMAGE = np.random.default_rng(0).random((2, 3, 32, 48), "f")


@pytest.fixture
def folder(root):
    return root / "examples/paddle_cnn"


def predicted(predictor, x=IMAGE):
    handle = predictor.get_input_handle(predictor.get_input_names()[0])
    handle.reshape(x.shape)
    x = x.copy()
    handle.copy_from_cpu(x)
    x[:] = 0
    output = predictor.get_output_handle(predictor.get_output_names()[0])
    assert predictor.run()
    assert output.shape() == list(output.copy_to_cpu().shape) and output.type() is inference.DataType.FLOAT32
    return output.copy_to_cpu()


def test_every_way_to_name_a_model(folder, tmp_path):
    (expected,) = pirogue.Session(folder).run({"x": IMAGE})
    program, weights = folder / "inference.json", folder / "inference.pdiparams"
    shutil.copy(program, tmp_path / "model.json")
    shutil.copy(weights, tmp_path / "other")
    in_memory = inference.Config()
    in_memory.set_model_buffer(
        program.read_bytes(), program.stat().st_size, weights.read_bytes(), weights.stat().st_size
    )
    for config in [
        inference.Config(str(program), str(weights)),
        inference.Config(folder),
        inference.Config(folder, "inference"),
        inference.Config(tmp_path / "model.json", tmp_path / "other"),
        inference.Config(in_memory),
    ]:
        np.testing.assert_array_equal(predicted(inference.create_predictor(config)), expected)


def test_settings_that_tune_paddle_change_nothing(folder):
    config = inference.Config(folder)
    expected = predicted(inference.create_predictor(config))
    config.disable_gpu()
    config.enable_mkldnn()
    config.set_mkldnn_cache_capacity(10)
    config.set_cpu_math_library_num_threads(1000)
    config.enable_memory_optim()
    config.disable_glog_info()
    config.delete_pass("conv_transpose_eltwiseadd_bn_fuse_pass")
    config.pass_builder().append_pass("interpolate_mkldnn_pass")
    config.switch_use_feed_fetch_ops(False)
    config.switch_ir_optim(True)
    pool = inference.PredictorPool(config, 2)
    np.testing.assert_array_equal(predicted(pool.retrieve(1)), expected)
    np.testing.assert_array_equal(pool.retrieve(0).run([IMAGE])[0], expected)


def test_what_cannot_be_done_is_an_error(folder):
    config = inference.Config(folder)
    predictor = inference.create_predictor(config)
    for call, cause in [
        (lambda: config.enable_tensorrt_engine(workspace_size=1 << 30), "TensorRT"),
        (lambda: config.enable_xpu(1024), "devices"),
        (lambda: config.enable_use_gpu(500, 1), "CUDA_VISIBLE_DEVICES=1"),
        (lambda: inference.create_predictor(inference.Config()), "no model"),
        (lambda: predictor.get_input_handle("image"), "there are: x"),
        (predictor.run, "'x'"),
        (predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu, "no value yet"),
    ]:
        with pytest.raises(pirogue.Error, match=cause):
            call()


def test_sequence_offsets(published):
    predictor = inference.create_predictor(inference.Config(published("rumor_lstm")))
    words, output = (
        predictor.get_input_handle(predictor.get_input_names()[0]),
        predictor.get_output_names()[0],
    )

    def scores(ids, lod):
        words.copy_from_cpu(np.array(ids)[:, None])
        words.set_lod(lod)
        predictor.run()
        return predictor.get_output_handle(output).copy_to_cpu()

    apart = np.concatenate([scores([5, 9], [[0, 2]]), scores([7, 1, 3], [[0, 3]])])
    np.testing.assert_allclose(scores([5, 9, 7, 1, 3], [[0, 2, 5]]), apart, atol=1e-6)
